"""Plain text with one contextId is one conversation, and is its owner's alone."""

import asyncio

import pytest

from orchestrator import MiniAgent, Orchestrator, Policy, RemoteAgent, ToolMessage, UserMessage, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.serving.servers import RpcError, pending, pick, serving, state, value


def recite(request):
    """It answers with all that its user has said, so an answer shows what it remembers."""
    last = request.messages[-1]
    if not isinstance(last, ToolMessage) and request.goal in ("pay", "look"):
        return call_tool(request.goal)
    said = (each.text.split()[-1].strip('"') for each in request.messages if isinstance(each, UserMessage))
    return say(" ".join(said))


@skill
async def diary(ctx, text: str) -> str:
    return await ctx.call(MiniAgent(text, conversation="diary"))


@tool(read_only=True, source="page:a")
async def look() -> str:
    return "The shop opens at nine."


@pytest.fixture
def paid():
    return []


@pytest.fixture
def server(location, paid):
    @tool
    async def pay() -> str:
        paid.append(1)
        return "Paid"

    def server(**settings):
        app = Orchestrator(
            [diary, pay], model=ScriptedModel(recite), policy=Policy(approve="pay"), store=location
        )
        return serving(
            app,
            location,
            agent=lambda text: MiniAgent(text, [pay, look]),
            settings={"approvers": ("bob",)} | settings,
        )

    return server


def approval(task):
    return {"id": pending(task)[0]["id"], "action": "approve"}


async def test_a_context_that_the_server_named_is_remembered_after_a_restart(location):
    def restarted():
        return serving(Orchestrator(model=ScriptedModel(recite)), location)

    async with restarted() as served:
        first = await served.alice.send("one")
        assert value(await served.alice.send("other")) == "other"
    async with restarted() as served:
        assert value(await served.alice.send("two", contextId=first["contextId"])) == "one two"
    kept = await Orchestrator(store=location).conversations.get(f"a2a:{first['contextId']}", owner="alice")
    assert len(kept) == 4


async def test_any_context_id_is_one_conversation_of_its_sender(server):
    ids = ["c", '\x1f"alice"\x1fa2a:c', "c\x00", "é" * 1024, "é" * 1023]
    async with server() as served:
        for n, id in enumerate(ids):
            assert value(await served.alice.send(f"a{n}", contextId=id)) == f"a{n}"
            assert value(await served.carol.send(f"c{n}", contextId=id)) == f"c{n}"
        for n, id in enumerate(ids):
            assert value(await served.alice.send("more", contextId=id)) == f"a{n} more"
        with pytest.raises(RpcError, match="1 to 1,024 characters"):
            await served.alice.send("hello", contextId="c" * 1025)
        with pytest.raises(RpcError, match=r"(?i)no such task|not found"):
            await served.carol.send("hello", taskId='\x1f"alice"\x1fa2a:c')


async def test_a_skills_conversation_is_the_owners_and_no_context_id_names_it(server):
    async with server() as served:
        await served.alice.send(pick("diary", text="secret"))
        assert value(await served.carol.send(pick("diary", text="mine"))) == "mine"
        assert value(await served.alice.send("peek", contextId="diary")) == "peek"
        assert value(await served.alice.send(pick("diary", text="more"))) == "secret more"


async def test_a_waiting_task_blocks_no_turn_and_ends_in_its_owners_conversation(server, paid, location):
    async with server() as served:
        await served.alice.send("look", contextId="c")
        held = await served.alice.send("pay", contextId="c")
        assert value(await served.alice.send("news", contextId="c")) == "look pay news"
        again = await served.alice.send("pay", contextId="c")
        assert (state(held), pending(again)[0]["kind"]) == ("input-required", "effect")
        await served.alice.share(held, "bob")
    async with server() as served:
        assert value(await served.bob.send(approval(held), taskId=held["id"])) == "look pay"
        assert value(await served.bob.send("peek", contextId=held["contextId"])) == "peek"
    *_, update, answer = await Orchestrator(store=location).conversations.get("a2a:c", owner="alice")
    assert "has finished" in update.text and answer.text == "look pay" and paid == [1]


async def test_a_conversation_expires_with_the_last_task_of_its_context(server, location):
    app = Orchestrator(store=location)

    async def left(runs):
        async with asyncio.timeout(30):
            while len(await app.runs.runs()) > runs:
                await asyncio.sleep(0.02)
        return [each.id for each in await app.conversations.list(owner="alice")]

    async with server(expire_after=0.1) as served:
        held = await served.alice.send("pay", contextId="waits")
        for id in "waits", "over":
            await served.alice.send("hello", contextId=id, wait=False)
        while (await served.alice.rpc("ListTasks"))["totalSize"] > 1:
            await asyncio.sleep(0.02)
        assert await left(runs=1) == ["a2a:waits"]
        await served.alice.rpc("CancelTask", id=held["id"])
        assert await left(runs=0) == []


async def test_calls_of_a_remote_agent_share_no_memory(server):
    async with server() as served:
        remote = RemoteAgent("shop", served.url, token="token-alice")

        @skill(uses=[remote])
        async def twice(ctx):
            return [await ctx.call(remote("one")), await ctx.call(remote("two"))]

        assert (await Orchestrator([twice]).run(twice())).unwrap() == ["one", "two"]


async def test_turns_that_a_stop_interrupts_or_finds_queued_are_carried_on(location):
    slow = ScriptedModel(lambda request: recite(request).options(delay=60 * (request.goal == "two")))
    async with serving(app := Orchestrator(model=slow), location) as served:
        await served.alice.send("one", contextId="c")
        tasks = []
        for text in "two", "three":
            tasks.append(await served.alice.send(text, contextId="c", wait=False))
            while len(slow.requests) < 2 or len(await app.runs.runs()) <= len(tasks):
                await asyncio.sleep(0.01)
    async with serving(Orchestrator(model=ScriptedModel(recite)), location) as served:
        answers = [value(await served.alice.until(task, "completed")) for task in tasks]
    assert answers == ["one two", "one two three"]
