import asyncio
import json
from contextlib import aclosing
from typing import Any

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.utils import telemetry
from google.protobuf.json_format import ParseDict
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import Context, Deps, Orchestrator, Policy, skill, tool
from orchestrator.app.orchestrator import engine_of
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.services.valkey import valkey
from tests.serving.servers import SECRET, RpcError, message, pending, pick, serving, state, value


class Shop:
    """Skills whose effects can be counted. Each `app()` is another server's copy."""

    def __init__(self):
        self.charges, self.stopped = [], []
        self.started, self.go = asyncio.Event(), asyncio.Event()

    def app(self, **options):
        @tool
        async def charge(amount: int) -> int:
            self.charges.append(amount)
            return amount

        @tool(read_only=True)
        async def whoami(owner: Deps[str]) -> str:
            return owner

        @skill(uses=[charge])
        async def buy(ctx: Context, amount: int) -> dict[str, int]:
            """Buy something."""
            return {"paid": await ctx.call(charge(amount))}

        @skill(uses=[charge])
        async def slow(ctx: Context) -> int:
            self.started.set()
            try:
                await self.go.wait()
            finally:
                self.stopped.append(True)
            return await ctx.call(charge(1))

        @skill
        async def greet(ctx: Context) -> str:
            return f"Hello {await ctx.ask_user('Who?')}"

        @skill
        async def broken(ctx: Context) -> None:
            raise RuntimeError("SECRET-123")

        @skill
        async def echo(ctx: Context, it: Any) -> Any:
            return it

        @skill(uses=[whoami])
        async def me(ctx: Context) -> str:
            return await ctx.call(whoami())

        return Orchestrator([buy, slow, greet, broken, echo, me], **options)


@pytest.fixture
def shop():
    return Shop()


async def code_of(request):
    with pytest.raises(RpcError) as caught:
        await request
    return caught.value.code


async def eventually(check):
    async with asyncio.timeout(90):
        while not await check():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_the_official_client_streams_answers_lists_and_cancels(shop, location, binding):
    def request(content, **fields):
        return ParseDict({"message": message(content, **fields)}, types.SendMessageRequest())

    async with serving(shop.app(), location) as served, served.alice.http() as http:
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
        client = await create_client(served.url, client_config=config)
        asked = [event async for event in client.send_message(request(pick("greet")))]
        task_id, status = asked[0].task.id, asked[-1].status_update.status
        assert (status.state, status.message.parts[0].text) == (
            types.TaskState.TASK_STATE_INPUT_REQUIRED,
            "Who?",
        )

        events = [event async for event in client.send_message(request("Ada", taskId=task_id))]
        assert [e.WhichOneof("payload") for e in events] == ["task", "artifact_update", "status_update"]
        task = await client.get_task(types.GetTaskRequest(id=task_id))
        assert task.artifacts[0].parts[0].text == "Hello Ada"

        other = await served.alice.send(pick("slow"), wait=False)
        cancelled = await client.cancel_task(types.CancelTaskRequest(id=other["id"]))
        assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED
        first = await client.list_tasks(types.ListTasksRequest(page_size=1))
        second = await client.list_tasks(
            types.ListTasksRequest(page_size=1, page_token=first.next_page_token)
        )
        assert [each.id for each in (*first.tasks, *second.tasks)] == [other["id"], task_id]


async def test_the_card_lists_entry_points_and_keeps_the_versions_apart(shop):
    async with (
        serving(shop.app(policy=Policy(deny=["me"])), settings={"version": "7.2"}) as served,
        httpx.AsyncClient(trust_env=False) as anonymous,
    ):
        card = (await anonymous.get(f"{served.url}/.well-known/agent-card.json")).json()
        assert (await anonymous.get(f"{served.url}/health")).json() == {"status": "ok"}
    assert [each["id"] for each in card["skills"]] == ["buy", "slow", "greet", "broken", "echo"]
    assert card["version"] == "7.2"
    assert {(i["url"].rstrip("/"), i["protocolVersion"]) for i in card["supportedInterfaces"]} == {
        (served.url, "1.0")
    }
    assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]["scheme"] == "Bearer"


async def test_plain_text_goes_to_the_main_agent(shop):
    async with serving(shop.app(model=ScriptedModel({"main": [say("Hi")]}))) as served:
        assert value(await served.alice.send("Say hi")) == "Hi"


async def test_bad_requests_are_refused_and_leave_no_task(shop):
    deep = "x"
    for _ in range(40):
        deep = {"a": deep}
    async with serving(shop.app()) as served:
        for content in pick("charge", amount=1), "no model", {"skil": "buy"}, pick("echo", it=deep), [1]:
            assert await code_of(served.alice.send(content)) == -32602
        assert await code_of(served.alice.send("", parts=[{"raw": "eA=="}])) == -32005
        assert (await served.alice.rpc("ListTasks"))["tasks"] == []
        task = await served.alice.send(pick("buy", amount="lots"))
    assert (state(task), task["status"]["message"]["parts"]) == (
        "rejected",
        [{"text": "refused (invalid_arguments)"}],
    )
    assert shop.charges == []


async def test_a_large_integer_crosses_exactly_as_json_text(shop):
    part = {"text": json.dumps(pick("echo", it=[2**60 + 1])), "mediaType": "application/json"}
    async with serving(shop.app()) as served:
        assert json.loads(value(await served.alice.send("", parts=[part]))) == [2**60 + 1]


async def test_no_exception_text_reaches_the_caller(shop, caplog):
    async with serving(shop.app()) as served:
        task = await served.alice.send(pick("broken"))
    assert state(task) == "failed" and "SECRET" not in str(task) and "artifacts" not in task
    assert "SECRET-123" in caplog.text


async def test_a_repeated_message_id_names_one_task_and_charges_once(shop, location):
    async with serving(shop.app(), location) as one, serving(shop.app(), location) as two:
        sends = (node.alice.send(pick("buy", amount=5), messageId="m") for node in (one, two, one, two))
        tasks = [*await asyncio.gather(*sends), await two.alice.send(pick("buy", amount=5), messageId="m")]
        assert await code_of(one.alice.send(pick("buy", amount=6), messageId="m")) == -32602
    assert len({task["id"] for task in tasks}) == 1
    assert [value(task) for task in tasks] == [{"paid": 5}] * 5 and shop.charges == [5]


async def test_a_cancel_on_another_node_stops_running_and_parked_tasks_for_good(shop, location):
    apps = [shop.app(policy=Policy(approve=["charge"])) for _ in range(2)]
    settings = {"approvers": ("alice",)}
    async with (
        serving(apps[0], location, settings=settings) as one,
        serving(apps[1], location, settings=settings) as two,
    ):
        running, parked = (
            await one.alice.send(pick("slow"), wait=False),
            await one.alice.send(pick("buy", amount=5)),
        )
        await shop.started.wait()
        for task in running, parked:
            assert state(await two.alice.rpc("CancelTask", id=task["id"])) == "canceled"

        async def both_runs_ended():
            return [info.status for info in await apps[0].runs.runs()] == ["cancelled"] * 2

        await eventually(both_runs_ended)
        shop.go.set()
        approval = {"id": pending(parked)[0]["id"], "action": "approve"}
        assert await code_of(one.alice.send(approval, taskId=parked["id"])) == -32004
        assert [state(await one.alice.get(task)) for task in (running, parked)] == ["canceled"] * 2
    assert shop.stopped and shop.charges == []


async def test_a_subscriber_on_another_node_gets_every_event(shop, location):
    async with serving(shop.app(), location) as one, serving(shop.app(), location) as two:
        task = await one.alice.send(pick("greet"))
        assert not engine_of(one.server._app).supervisor_of(task["id"])
        async with aclosing(two.alice.stream("SubscribeToTask", id=task["id"])) as events:
            assert state((await anext(events))["task"]) == "input-required"
            for node in one, two:  # a repeated answer is one answer
                assert value(await node.alice.send("Ada", taskId=task["id"], messageId="m")) == "Hello Ada"
            rest = [event async for event in events]
    assert [state(e["statusUpdate"]) if "statusUpdate" in e else "artifact" for e in rest] == [
        "working",
        "artifact",
        "completed",
    ]


async def test_a_follow_up_to_a_running_task_starts_nothing(shop):
    async with serving(shop.app()) as served:
        task = await served.alice.send(pick("slow"), wait=False)
        assert await code_of(served.alice.send("again", taskId=task["id"])) == -32004
        shop.go.set()
        await served.alice.until(task, "completed")
    assert shop.charges == [1]


@pytest.mark.boundary("api")
async def test_a_request_without_a_good_token_gets_nothing(shop):
    async with serving(shop.app()) as served:
        for header in "", "Bearer token-mallory":
            for method, path in ("POST", "/"), ("GET", "/tasks"), ("POST", "/tasks/x:share"):
                reply = await served.alice.request(method, path, headers={"Authorization": header})
                assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.boundary("api")
async def test_another_owners_task_looks_like_a_missing_one(shop, location):
    async with serving(shop.app(), location, deps=str.upper) as served:
        task, bob = await served.alice.send(pick("greet"), messageId="m", contextId="c"), served.bob
        for method, path, body in (
            ("GET", "/tasks/ID", None),
            ("POST", "/tasks/ID:cancel", None),
            ("POST", "/tasks/ID:subscribe", None),
            ("POST", "/tasks/ID:share", {"owner": "carol"}),
            ("GET", "/tasks/ID/shares", None),
            ("GET", "/tasks/ID/pushNotificationConfigs", None),
            ("POST", "/tasks/ID/pushNotificationConfigs", {"url": "https://127.0.0.1:1/"}),
        ):
            real, missing = [
                await bob.request(method, path.replace("ID", each), json=body) for each in (task["id"], "x")
            ]
            assert (real.status_code, real.text) == (404, missing.text)
        assert await code_of(bob.send("Eve", taskId=task["id"])) == -32001
        assert (await bob.rpc("ListTasks", contextId="c"))["totalSize"] == 0
        assert value(await bob.send(pick("me"), messageId="m")) == "BOB"
        assert state(await served.alice.get(task)) == "input-required"


@pytest.mark.boundary("api")
async def test_a_sharee_only_reads_and_loses_its_stream_on_revocation(shop, location):
    async with serving(shop.app(), location) as served:
        alice, bob = served.alice, served.bob
        task = await alice.send(pick("greet"))
        assert (await alice.share(task, "bob")).json() == {"owners": ["bob"]}
        assert await bob.get(task) == task
        assert await code_of(bob.send("Eve", taskId=task["id"])) == 403
        assert await code_of(bob.rpc("CancelTask", id=task["id"])) == 403
        assert (await bob.share(task, "carol")).status_code == 403
        async with aclosing(bob.stream("SubscribeToTask", id=task["id"])) as events:
            await anext(events)
            await alice.share(task, "bob", "revoke")
            await alice.send("Ada", taskId=task["id"])
            assert await code_of(anext(events)) == -32001
        assert await code_of(bob.get(task)) == -32001


@pytest.mark.boundary("api")
async def test_only_a_listed_approver_who_can_see_the_task_approves(shop, location):
    app = shop.app(policy=Policy(approve=["charge"]))
    async with serving(app, location, settings={"approvers": ("carol",)}) as served:
        task, question = (
            await served.alice.send(pick("buy", amount=5)),
            await served.alice.send(pick("greet")),
        )
        (item,) = pending(task)
        assert (item["kind"], item["arguments"]) == ("approval", {"amount": 5})
        approval = {"id": item["id"], "action": "approve"}
        assert await code_of(served.carol.send(approval, taskId=task["id"])) == -32001
        for shared, reader in (task, "bob"), (task, "carol"), (question, "carol"):
            await served.alice.share(shared, reader)
        for caller in served.alice, served.bob:
            assert await code_of(caller.send(approval, taskId=task["id"])) == 403
        assert await code_of(served.alice.send("yes", taskId=task["id"])) == -32602
        assert await code_of(served.carol.send("Eve", taskId=question["id"])) == 403
        assert shop.charges == []
        assert value(await served.carol.send(approval, taskId=task["id"])) == {"paid": 5}
        assert (await app.runs.history(task["id"])).decisions[item["id"]].by == "carol"


async def test_an_approver_changes_arguments_and_a_bad_edit_leaves_the_task_waiting(shop, location):
    app = shop.app(policy=Policy(approve=["charge"]))
    async with serving(app, location, settings={"approvers": ("alice",)}) as served:
        task = await served.alice.send(pick("buy", amount=5))

        def decide(action, amount):
            word = {"id": pending(task)[0]["id"], "action": action, "arguments": {"amount": amount}}
            return served.alice.send(word, taskId=task["id"])

        assert await code_of(decide("approve", "all")) == await code_of(decide("reject", 3)) == -32602
        assert state(await decide("approve", 3)) == "completed" and shop.charges == [3]


async def test_limits_refuse_one_owner_and_not_the_next(shop):
    async with serving(shop.app(), settings={"max_running": 1, "max_body": 2000}) as served:
        await served.alice.send(pick("slow"), wait=False)
        assert await code_of(served.alice.send(pick("buy", amount=1))) == 429
        rest = await served.alice.request("POST", "/message:send", json={"message": message(pick("slow"))})
        assert rest.status_code == 429 and "1 tasks running" in rest.text
        assert state(await served.bob.send(pick("buy", amount=1))) == "completed"

        async def endless():
            for _ in range(3):
                yield b" " * 1000

        for path in "/", "/message:send":
            for body in b" " * 2001, endless():
                assert (await served.bob.request("POST", path, content=body)).status_code == 413


async def test_request_rate_and_open_streams_are_limited_for_each_owner(shop):
    async with serving(shop.app(), settings={"requests_per_second": 1, "max_open_requests": 1}) as served:
        codes = [(await served.alice.request("GET", "/tasks")).status_code for _ in range(20)]
        assert codes[:5] == [200] * 5 and 429 in codes
        task = await served.bob.send(pick("greet"))
        async with aclosing(served.bob.stream("SubscribeToTask", id=task["id"])) as events:
            await anext(events)
            assert "open at once" in (await served.bob.request("GET", "/tasks")).text


async def test_expiry_logs_and_removes_an_ended_task_and_its_run_but_no_other(shop, location, caplog):
    caplog.set_level("INFO", "orchestrator.a2a")
    async with serving(app := shop.app(), location, settings={"expire_after": 0.5}) as served:
        running = await served.alice.send(pick("slow"), wait=False)
        waiting = await served.alice.send(pick("greet"))
        ended = await served.alice.send(pick("buy", amount=1), wait=False)

        async def is_logged():
            return f"Task {ended['id']} was deleted" in caplog.text

        await eventually(is_logged)
        kept = {running["id"], waiting["id"]}
        assert {info.run_id for info in await app.runs.runs()} == kept
        assert {task["id"] for task in (await served.alice.rpc("ListTasks"))["tasks"]} == kept


async def test_a_task_that_a_stop_interrupts_is_carried_on_at_the_next_start(shop, location):
    async with serving(shop.app(), location) as served:
        waiting = asyncio.create_task(served.alice.send(pick("slow")))
        await shop.started.wait()
    assert state(task := await waiting) in ("submitted", "working")
    shop.go.set()
    async with serving(shop.app(), location) as served:
        assert value(await served.alice.until(task, "completed")) == 1
    assert shop.charges == [1]


@pytest.mark.parametrize("run_has_ended", [False, True])
async def test_a_task_whose_run_had_not_begun_or_had_ended_is_finished_at_the_next_start(
    shop, location, run_has_ended
):
    async with serving(app := shop.app(), location) as served:
        served.server._jobs.start = lambda *_, **__: None  # as if the server died once the task was stored
        task = await served.alice.send(pick("buy", amount=5), wait=False)
        if run_has_ended:
            await app.run(app.entry_points["buy"](5), run_id=task["id"])
    async with serving(shop.app(), location) as served:
        assert value(await served.alice.until(task, "completed")) == {"paid": 5}
    assert shop.charges == [5]


async def test_a_resent_message_gets_a_task_going_that_a_failed_server_had_stored(shop, location):
    async with serving(shop.app(), location) as failed, serving(shop.app(), location) as other:
        failed.server._jobs.start = lambda *_, **__: None
        await failed.alice.send(pick("buy", amount=5), wait=False, messageId="m")
        assert value(await other.alice.send(pick("buy", amount=5), messageId="m")) == {"paid": 5}


async def test_rest_replies_are_plain_json_unless_the_caller_asks_for_a2as_type(shop):
    async with serving(shop.app()) as served:
        for accept, kind in ("*/*", "application/json"), ("application/a2a+json",) * 2:
            reply = await served.alice.request("GET", "/tasks/none", headers={"Accept": accept})
            assert reply.headers["content-type"] == kind


async def test_a_request_makes_the_runs_spans_only_and_joins_the_callers_trace(shop):
    provider, exporter, trace = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter(), "ab" * 16
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    async with serving(shop.app(tracer_provider=provider)) as served:
        served.alice.headers["traceparent"] = f"00-{trace}-{'cd' * 8}-01"
        await served.alice.send(pick("buy", amount=1))
    spans = {(span.name, f"{span.context.trace_id:x}") for span in exporter.get_finished_spans()}
    assert spans == {("invoke_agent buy", trace), ("execute_tool charge", trace)}
    assert not telemetry.otel_enabled


async def test_the_main_agent_carries_on_after_an_approval(shop):
    model = ScriptedModel({"main": [call_tool("buy", amount=5), say("Bought")]})
    app = shop.app(model=model, policy=Policy(approve=["charge"]))
    async with serving(app, settings={"approvers": ("alice",)}) as served:
        task = await served.alice.send("Buy for 5")
        task = await served.alice.send({"id": pending(task)[0]["id"], "action": "approve"}, taskId=task["id"])
    assert value(task) == "Bought" and shop.charges == [5]


@pytest.mark.service
async def test_a_task_waits_out_an_outage_of_its_store(shop, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    monkeypatch.setattr("orchestrator.a2a.server.jobs.ATTEMPTS", 2)
    monkeypatch.setattr("supervisors.journal.write_buffer.PATIENCE", 0)

    async def held_up_thrice():
        return caplog.text.count("was held up") >= 3

    with valkey(folder=tmp_path) as first:
        async with serving(shop.app(), first.fresh_url()) as served:
            task = await served.alice.send(pick("slow"), wait=False)
            await shop.started.wait()
            first.process.kill()
            first.process.wait()
            shop.go.set()
            assert (await served.alice.request("GET", "/health")).status_code == 503
            assert await code_of(served.alice.get(task)) == 503
            await eventually(held_up_thrice)
            with valkey(folder=tmp_path, port=first.port):
                assert value(await served.alice.until(task, "completed")) == 1
    assert shop.charges == [1]


async def test_a_task_that_cannot_be_started_fails_without_saying_why(shop, monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.server.jobs.ATTEMPTS", 2)

    async def deps(owner):
        raise KeyError("SECRET-123")

    async with serving(shop.app(), deps=deps) as served:
        task = await served.alice.send(pick("me"))
    assert state(task) == "failed" and "SECRET" not in str(task)
