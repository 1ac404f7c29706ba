"""`RemoteAgent` against the A2A SDK's own server, on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Message, Part, Task
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

from orchestrator import (
    Context,
    Limits,
    MiniAgent,
    Orchestrator,
    OutcomeUnknown,
    RemoteAgent,
    Restart,
    Usage,
    skill,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.services.process import HOST, free_port
from tests.store.kit import Machine


class Agent(AgentExecutor):
    """Does what its first message says."""

    def __init__(self):
        self.messages, self.headers = [], []
        self.working, self.cancelled = asyncio.Event(), asyncio.Event()
        self.on_message = None

    async def execute(self, context, queue):
        self.messages.append(message := MessageToDict(context.message))
        self.headers.append(context.call_context.state["headers"])
        if self.on_message:
            self.on_message()
        part, task = message["parts"][0], TaskUpdater(queue, context.task_id, context.context_id)
        text = part.get("text")
        if text == "chat":
            reply = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "hello"}]}
            return await queue.enqueue_event(ParseDict(reply, Message()))
        if not context.current_task:
            new = {"id": context.task_id, "contextId": context.context_id, "status": {"state": 1}}
            await queue.enqueue_event(ParseDict(new, Task()))
        secret = task.new_agent_message([Part(text="SECRET-123")])
        if text == "hang":
            self.working.set()
            await asyncio.Event().wait()
        elif text == "raise":
            raise RuntimeError("SECRET-123")
        elif text in ("failed", "reject", "requires_auth"):
            await getattr(task, text)(secret)
        elif text == "ask":
            await task.requires_input(task.new_agent_message([Part(text="Which city?")]))
        else:
            await task.add_artifact([ParseDict(part, Part())])
            report = {"orchestrator": {"status": "ok", "calls": 2, "tokens": 600, "cost": 0.25}}
            await task.complete(
                task.new_agent_message([Part(text="ok")], report if text == "spend" else None)
            )

    async def cancel(self, context, queue):
        self.cancelled.set()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def served(binding="JSONRPC", advertised=None, wrap=lambda app: app):
    agent = Agent()
    with socket.create_server((HOST, 0)) as listener:
        agent.url = f"http://{HOST}:{listener.getsockname()[1]}"
        interface = {"url": advertised or agent.url, "protocolBinding": binding, "protocolVersion": "1.0"}
        card = ParseDict({"name": "sample", "supportedInterfaces": [interface]}, AgentCard())
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        routes = [
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/"),
            *create_rest_routes(handler),
        ]
        server = uvicorn.Server(
            uvicorn.Config(wrap(Starlette(routes=routes)), log_config=None, ws="none", lifespan="off")
        )
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield agent
        finally:
            server.should_exit = True
            await serving
            await handler.aclose()


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
async def agent(request):
    async with served(request.param) as agent:
        yield agent


def asking(remote, **options):
    @skill(uses=[remote], **options)
    async def boss(ctx: Context, messages: list[str]) -> list:
        return [await ctx.call(remote(message)) for message in messages]

    return boss


async def test_text_a_direct_reply_and_a_skills_input_come_back(agent):
    app = Orchestrator()
    assert (await app.run(asking(RemoteAgent("peer", agent.url))(["héllo", "chat"]))).value == [
        "héllo",
        "hello",
    ]
    add = RemoteAgent("add", agent.url, skill="sum")
    assert (await app.run(add(terms=[1, 2.5]))).value == {"skill": "sum", "input": {"terms": [1, 2.5]}}
    assert (await app.run(add(terms=2**53 + 1))).error.rule == "invalid_arguments"


async def test_a_model_calls_it_like_any_tool(agent):
    weather = RemoteAgent("weather", agent.url, skill="forecast", parameters={"city": str})
    model = ScriptedModel(
        {"Plan": [call_tool("weather", town="Oslo"), call_tool("weather", city="Oslo"), say("ok")]}
    )
    (await Orchestrator(model=model).run(MiniAgent("Plan", uses=[weather]))).unwrap()
    assert [each["parts"][0]["data"]["input"] for each in agent.messages] == [{"city": "Oslo"}]
    assert f'FACT from "a2a:{agent.url}"' in model.requests[-1].messages[-1].text


@pytest.mark.parametrize("trusted", [False, True])
async def test_goals_go_only_to_a_trusted_agent(agent, trusted):
    boss = asking(RemoteAgent("peer", agent.url, trusted=trusted))
    await Orchestrator(limits=Limits(max_calls=9, timeout=50)).run(
        boss(["x"]), goal="Merger", constraints="Be brief"
    )
    sent = agent.messages[0]["metadata"]["orchestrator"]
    assert (sent["path"], sent["constraints"], sent["limits"]["max_calls"]) == (["boss"], ["Be brief"], 4)
    assert 0 < sent["limits"]["timeout"] < 50
    assert ("Merger" in str(agent.messages)) == trusted


@pytest.mark.parametrize(
    ("how", "status"),
    [("raise", "failed"), ("failed", "failed"), ("reject", "refused"), ("requires_auth", "failed")],
)
async def test_a_remote_failure_gives_no_text_and_no_fact(agent, how, status):
    result = await Orchestrator().run(asking(RemoteAgent("peer", agent.url))([how]))
    assert (result.status, result.claims) == (status, ())
    assert "SECRET" not in f"{result.error.message} {result.error.traceback}"


async def test_a_cancellation_stops_the_remote_task(agent):
    async with Orchestrator().start(asking(RemoteAgent("peer", agent.url))(["hang"])) as run:
        await agent.working.wait()
        run.cancel()
        assert (await run.result()).status == "cancelled"
    await asyncio.wait_for(agent.cancelled.wait(), 30)


async def test_a_question_goes_to_our_person_and_without_one_the_task_is_cancelled(agent):
    boss = asking(RemoteAgent("peer", agent.url))
    app = Orchestrator(store=":memory:")
    async with app.start(boss(["ask"])) as run:
        async for event in run.events():
            if item := getattr(event, "pending", None):
                break
        assert item.question == "The remote agent 'peer' asks: \"Which city?\""
        await app.answer(run.run_id, item.id, "Oslo")
        assert (await run.result()).value == ["Oslo"]
    assert not agent.cancelled.is_set()
    assert "needs a store" in (await Orchestrator().run(boss(["ask"]))).error.message
    await asyncio.wait_for(agent.cancelled.wait(), 30)


async def test_reported_usage_is_charged_up_to_what_was_offered(agent):
    app = Orchestrator(limits=Limits(max_tokens=1_000), store=":memory:")
    result = await app.run(asking(RemoteAgent("peer", agent.url))(["spend", "spend"]))
    assert [each["metadata"]["orchestrator"]["limits"]["max_tokens"] for each in agent.messages] == [
        500,
        250,
    ]
    assert result.usage == Usage(6, 750, 0.5) == (await app.runs.history(result.run_id)).calls[(0,)].usage


async def test_a_message_id_is_kept_over_a_crash_and_nowhere_else(agent, tmp_path):
    boss, machine = asking(RemoteAgent("peer", agent.url, idempotent=True)), Machine(tmp_path / "runs.db")
    agent.on_message = lambda: setattr(machine.store, "dead", len(agent.messages) == 1)
    assert (await machine.app(boss).run(boss(["x", "x"]), run_id="r")).status == "failed"
    assert (await machine.app(boss).resume("r")).value == ["x", "x"]
    await Orchestrator().run(boss(["x"]), run_id="r")
    await Orchestrator().run(asking(RemoteAgent("peer", agent.url), restart=Restart(1))(["failed"]))
    ids = [each["messageId"] for each in agent.messages]
    assert ids[0] == ids[1] and len(ids) == 6 and len(set(ids)) == 5


async def test_the_token_is_sent_and_kept_nowhere(agent, tmp_path, monkeypatch):
    app = Orchestrator(store=tmp_path / "runs.db")
    boss = asking(RemoteAgent("peer", agent.url, token_env="PEER_TOKEN"))
    for bad in ("", "hunter2\nx"):
        monkeypatch.setenv("PEER_TOKEN", bad)
        assert "PEER_TOKEN must hold the token" in (await app.run(boss(["x"]))).error.message
    monkeypatch.setenv("PEER_TOKEN", "hunter2\r\n")
    assert (await app.run(boss(["x", "raise"]))).status == "failed"
    assert agent.headers[0]["authorization"] == "Bearer hunter2"
    assert b"hunter2" not in (tmp_path / "runs.db").read_bytes()


@pytest.mark.parametrize(
    "url", ["http://agent.invalid", "https://u:hunter2@agent.invalid", "https://a.invalid?hunter2", "a"]
)
def test_a_url_that_would_expose_a_secret_is_refused(url):
    with pytest.raises(ValueError, match="url is") as caught:
        RemoteAgent("peer", url, token="hunter2")
    assert "hunter2" not in str(caught.value)


async def test_a_card_cannot_send_the_work_elsewhere():
    async with served() as other, served(advertised=other.url) as agent:
        result = await Orchestrator().run(RemoteAgent("peer", agent.url)("x"))
    assert "points to" in result.error.message and not other.messages


async def test_a_dropped_connection_has_an_unknown_outcome_and_is_not_restarted():
    def dropping(app):
        async def drop(scope, receive, send):
            async def cut(event):
                if scope["method"] == "GET" or event["type"] == "http.response.start":
                    await send(event)

            await app(scope, receive, cut)

        return drop

    async with served(wrap=dropping) as agent:
        result = await Orchestrator().run(asking(RemoteAgent("peer", agent.url), restart=Restart(2))(["x"]))
    assert (result.error.exception, len(agent.messages)) == (OutcomeUnknown, 1)


def failing(method, times):
    """The agent takes these requests, and then answers them with an internal error."""

    def wrap(app):
        async def fail(scope, receive, send):
            nonlocal times
            body = await Request(scope, receive).body()
            rest = {"SendMessage": "/message:send", "GetTask": "/tasks/"}[method] in scope["path"]
            wanted = (rest and not scope["path"].endswith(":cancel")) or method.encode() in body
            messages = asyncio.Queue()
            messages.put_nowait({"type": "http.request", "body": body})
            if not (wanted and times):
                return await app(scope, messages.get, send)
            times -= 1
            await app(scope, messages.get, asyncio.Queue().put)
            error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "Internal error"}}
            await JSONResponse(error, 500 if rest else 200)(scope, receive, send)

        return fail

    return wrap


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_an_internal_error_has_an_unknown_outcome_and_is_not_sent_again(binding):
    async with served(binding, wrap=failing("SendMessage", 3)) as agent:
        result = await Orchestrator().run(asking(RemoteAgent("peer", agent.url), restart=Restart(2))(["x"]))
    assert (result.error.exception, len(agent.messages)) == (OutcomeUnknown, 1)


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_failed_polls_are_tried_again(binding):
    async with served(binding, wrap=failing("GetTask", 3)) as agent:
        result = await Orchestrator().run(RemoteAgent("peer", agent.url)("x"))
    assert (result.unwrap(), len(agent.messages), agent.cancelled.is_set()) == ("x", 1, False)


async def test_a_task_that_cannot_be_polled_is_left_running(monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.client.remote_task.PATIENCE", 0.2)
    async with served(wrap=failing("GetTask", 1_000)) as agent:
        result = await Orchestrator().run(RemoteAgent("peer", agent.url)("hang").options(restart=Restart(2)))
        assert (result.error.exception, len(agent.messages)) == (OutcomeUnknown, 1)
        assert agent.messages[0]["taskId"] in result.error.message and not agent.cancelled.is_set()


async def test_an_agent_that_is_not_there_is_a_plain_failure():
    result = await Orchestrator().run(RemoteAgent("peer", f"http://{HOST}:{free_port()}")("x"))
    assert "cannot be reached" in result.error.message and result.error.exception is None
