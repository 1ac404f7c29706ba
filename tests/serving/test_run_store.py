"""The `Store` protocol, on SQLite and on a real Valkey."""

import asyncio

import pytest

from orchestrator import Context, Decision, Orchestrator, Policy, RunActive, StoreError, skill, tool
from orchestrator.storage.backends import store_at
from tests.store.kit import Machine


@pytest.fixture
async def stores(location):
    pair = store_at(location), store_at(location)
    for store in pair:
        store.open()
    yield pair
    for store in pair:
        for info in await store.runs():
            await store.release(info.run_id)
        await store.close()


async def test_what_one_writes_another_reads(stores):
    one, other = stores
    await one.create("r", "name", "gôal \ud800", b"\x00first")
    await one.append("r", b"", "running", False)
    await one.append("r", b"\xff" * 2_000_000, "needs_input", True)
    run = await other.read("r")
    assert run.chunks == [b"\x00first", b"", b"\xff" * 2_000_000]
    assert (run.info.name, run.info.goal, run.info.status, run.info.active) == (
        "name",
        "gôal ?",
        "needs_input",
        True,
    )
    assert await other.runs() == [run.info] == [await other.info("r")]


async def test_only_the_owner_appends(stores):
    one, other = stores
    await one.create("r", "", "", b"1")
    for store in stores:
        with pytest.raises(RunActive):
            await store.acquire("r")
        with pytest.raises(RunActive):
            await store.delete("r")
        with pytest.raises(StoreError, match="already"):
            await store.create("r", "", "", b"x")
    await other.release("r")
    with pytest.raises(StoreError, match="taken over"):
        await other.append("r", b"x", "ok", False)
    await one.release("r")
    assert (await other.read("r")).info.status == "interrupted"
    await other.acquire("r")
    with pytest.raises(StoreError, match="taken over"):
        await one.append("r", b"x", "ok", False)
    await other.append("r", b"2", "ok", False)
    assert (await one.read("r")).chunks == [b"1", b"2"]


async def test_one_of_many_acquires_wins(stores):
    await stores[0].create("r", "", "", b"1")
    await stores[0].release("r")
    tries = await asyncio.gather(*(store.acquire("r") for store in stores * 5), return_exceptions=True)
    assert [type(each) for each in tries if each is not None] == [RunActive] * 9


async def test_the_first_decision_stands(stores):
    one, other = stores
    await one.create("r", "", "", b"1")
    first = Decision("0.1", "approve", "", "ann", 1.5)
    await other.decide("r", first)
    for later in (first, Decision("0.1", "reject", "no", "bob", 2.0)):
        with pytest.raises(StoreError, match="already decided by ann: approve"):
            await one.decide("r", later)
    assert await one.decisions("r") == (await one.read("r")).decisions == [first]


async def test_a_reader_can_skip_what_it_has_seen(stores):
    one, other = stores
    made = [Decision(item, "approve", "", "ann", 9.0 - len(item)) for item in ("b", "ccc", "aa")]
    for run_id in "r", "neighbour":
        await one.create(run_id, "", "", b"0")
    for number, decision in enumerate(made, 1):
        await one.decide("r", decision)
        await one.decide("neighbour", Decision(str(number), "reject", "", "bob", 1.0))
        await one.append("r", b"%d" % number, "running", False)
    for after in range(6):
        assert await other.decisions("r", after) == made[after:]
        run = await other.read("r", after, decisions_after=1)
        assert (run.chunks, run.decisions) == ([b"0", b"1", b"2", b"3"][after:], made[1:])


async def test_odd_ids_stay_apart_and_are_listed_newest_first(stores):
    ids = ["a", "a:chunks", "a%3Achunks", "a:decisions", "*", "{a}", "é 日本", "format", "x" * 200]
    for run_id in ids:
        await stores[0].create(run_id, "", "", run_id.encode())
    assert [info.run_id for info in await stores[1].runs()] == ids[::-1]
    assert [(await stores[1].read(run_id)).chunks for run_id in ids] == [[each.encode()] for each in ids]


async def test_a_deleted_run_leaves_nothing(stores):
    store, decision = stores[0], Decision("0", "approve", "", "ann", 1.0)
    await store.create("r", "", "", b"old")
    await store.decide("r", decision)
    await store.release("r")
    await store.delete("r")
    assert await store.runs() == []
    for use in (
        store.read,
        store.acquire,
        store.decisions,
        store.delete,
        lambda r: store.decide(r, decision),
    ):
        with pytest.raises(StoreError, match="no run 'r'"):
            await use("r")
    await store.create("r", "", "", b"new")
    run = await store.read("r")
    assert (run.chunks, run.decisions) == ([b"new"], [])


async def test_an_approval_outlives_a_crash_and_no_effect_repeats(location):
    machine, sent = Machine(location), []

    @tool
    def send(to: str) -> None:
        sent.append(to)

    @skill(uses=[send])
    async def invite(ctx: Context) -> str:
        await ctx.call(send(name := await ctx.ask_user("Who?")))
        await machine.die()
        return name

    def app():
        return machine.app(invite, policy=Policy(approve="send"))

    result = await app().run(invite(), run_id="r")
    await app().answer("r", result.pending[0].id, "ann")
    result = await app().resume("r")
    assert (result.pending[0].kind, sent) == ("approval", [])
    await app().approve("r", result.pending[0].id)
    assert (await app().resume("r")).status == "failed"
    assert ((await app().resume("r")).value, sent) == ("ann", ["ann"])


async def test_a_cancel_reaches_a_run_that_another_app_has(location):
    @skill
    async def endless(ctx: Context) -> None:
        await asyncio.Event().wait()

    async with Orchestrator([endless], store=location).start(endless()) as run:
        await Orchestrator(store=location).cancel(run.run_id)
        assert (await run.result()).status == "cancelled"


def test_one_app_serves_one_event_loop_after_another(location):
    @skill
    async def one(ctx: Context) -> int:
        return 1

    app = Orchestrator([one], store=location)
    assert [app.run_sync(one()).value for _ in range(2)] == [1, 1]
    assert [info.status for info in asyncio.run(app.runs.runs())] == ["ok", "ok"]
