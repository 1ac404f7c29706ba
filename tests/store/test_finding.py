"""Finding runs, what waits in them and what they cost, on both kinds of store."""

import asyncio
import time
from datetime import UTC, datetime

import pytest

from orchestrator import MiniAgent, Orchestrator, Policy, Price, Spend, StoreError, skill, tool
from orchestrator.testing import ScriptedModel, say
from tests.services.valkey import redis_url, valkey_server  # noqa: F401
from tests.serving.servers import pick, serving
from tests.store.kept import SECRET
from tests.store.kept_chats import chat


@tool
async def refund(order: int, amount: float = 250.0) -> int:
    return order


@skill(uses=[refund])
async def support(ctx, order: int) -> int:
    await ctx.call(MiniAgent("Look it up"))
    await ctx.call(refund(order))
    await ctx.call(MiniAgent("Write back"))
    return order


@skill
async def twice(ctx) -> str:
    return await ctx.ask_user("First?") + await ctx.ask_user("Second?")


@skill
async def plain(ctx, fails: bool = False) -> None:
    assert not fails


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.service)])
def location(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("redis_url")


def app_on(location, priced=True):
    model = ScriptedModel(lambda _: say("Done"), price=Price(3, 15) if priced else None)
    return Orchestrator(
        [support, twice, plain], model=model, policy=Policy(approve=["refund"]), store=location
    )


async def ids(app, **filters):
    return [run.run_id for run in await app.runs.runs(**filters)]


async def test_filters_pick_runs_and_never_conversations(location):
    app = app_on(location)
    await app.run(plain(), goal="Die STRASSE, 100% fertig", run_id="a")
    await app.run(plain(True), goal="Other", run_id="Bee")
    await asyncio.sleep(0.003)  # Redis keeps milliseconds
    await app.run(twice(), goal="Ask", run_id="c")
    middle = (await app.runs.runs())[0].created
    for filters, expected in [
        ({"status": "failed"}, ["Bee"]),
        ({"status": ["ok", "needs_input"]}, ["c", "a"]),
        ({"status": []}, []),
        ({"skill": "plain"}, ["Bee", "a"]),
        ({"skill": "plain", "status": "ok"}, ["a"]),
        ({"search": "straße"}, ["a"]),
        ({"search": "%"}, ["a"]),
        ({"search": "bEE"}, ["Bee"]),
        ({"search": "twi"}, ["c"]),
        ({"search": "\ud800'\0"}, []),
        ({"since": middle}, ["c"]),
        ({"until": middle}, ["Bee", "a"]),
        ({"since": datetime(2000, 1, 1, tzinfo=UTC), "until": time.time() + 60}, ["c", "Bee", "a"]),
        ({"owner": "None"}, []),
    ]:
        assert await ids(app, **filters) == expected, filters
    await chat(location)
    assert len(await ids(app)) == (await app.runs.costs()).total.runs == 4


async def test_pages_hold_each_run_once_while_others_start(location):
    app = app_on(location)
    for number in range(7):
        await app.run(plain(number == 4), run_id=str(number))
    assert await ids(app, status="ok", limit=2) == ["6", "5"]
    await app.run(plain(), run_id="new")
    assert await ids(app, status="ok", limit=3, after="5") == ["3", "2", "1"]
    assert await ids(app, status="ok", limit=3, after="1") == ["0"]
    with pytest.raises(StoreError, match="no run 'gone'"):
        await ids(app, after="gone")


async def test_a_run_whose_process_died_is_found_as_interrupted(location):
    async with app_on(location).runs.opened() as store:
        for run_id in "dead", "live":
            await store.create(run_id, "plain", "", b"x")
        await store.release("dead")
        app = Orchestrator(store=store)
        assert await ids(app, status="interrupted", limit=1) == ["dead"]
        assert await ids(app, status="running") == ["live"]
        await store.release("live")


async def test_cost_carries_over_a_resume_and_adds_up(location):
    [item] = (await app_on(location).run(support(1), run_id="r")).pending
    await app_on(location).approve("r", item.id)
    usage = (await app_on(location).resume("r")).usage
    await asyncio.sleep(0.003)
    other = (await app_on(location, priced=False).run(MiniAgent("Hi"))).usage
    unpriced, priced = await (runs := app_on(location).runs).runs()
    assert usage.cost and (priced.tokens, priced.cost) == (usage.tokens, pytest.approx(usage.cost))
    assert (unpriced.tokens, unpriced.cost) == (other.tokens, None)
    costs = await runs.costs()
    assert costs.total == Spend(2, usage.tokens + other.tokens, priced.cost, other.tokens)
    assert [*costs.by_model.values()] == [costs.total] == [costs.by_owner[None]]
    assert next(iter(costs.by_skill.items())) == ("support", Spend(1, usage.tokens, priced.cost))
    assert (await runs.costs(since=unpriced.created)).total == Spend(1, other.tokens, 0, other.tokens)
    await runs.prune(0)
    assert (await runs.costs()).total == Spend()


async def test_the_inbox_has_what_still_waits_with_the_longest_wait_first(location):
    app = app_on(location)
    [first] = (await app.run(twice(), run_id="old")).pending
    [held] = (await app.run(support(7), run_id="held")).pending
    await app.run(twice(), run_id="cancelled")
    await app.cancel("cancelled")
    assert [(each.run_id, each.item) for each in await app.runs.pending()] == [("old", first), ("held", held)]
    await app.answer("old", first.id, "Yes")
    assert [each.run_id for each in await app.runs.pending()] == ["held"]
    before = time.time()
    await app.resume("old")
    assert [each.run_id for each in await app.runs.pending(limit=1)] == ["held"]
    [second] = await app.runs.pending(skill="twice")
    assert second.item.question == "Second?" and before <= second.since <= time.time()


async def test_a_question_is_in_the_inbox_while_the_rest_of_its_run_goes_on(location):
    @skill
    async def busy(ctx) -> None:
        await asyncio.Event().wait()

    @skill(uses=[twice, busy])
    async def both(ctx) -> None:
        await ctx.gather([twice(), busy()])

    async with Orchestrator([both], store=location) as app, app.start(both()) as run, asyncio.timeout(30):
        while not (found := await app_on(location).runs.pending()):
            await asyncio.sleep(0.01)
        assert [each.item.question for each in found] == ["First?"]
        run.cancel()


async def test_served_runs_have_their_owners(location, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    async with serving(app := app_on(location), location) as served:
        hers = await served.alice.send(pick("support", order=1))
        his = await served.bob.send(pick("twice"))
        assert [run.owner for run in await app.runs.runs()] == ["bob", "alice"]
        assert await ids(app, owner="alice") == [hers["id"]] and await ids(app, owner=[]) == []
        assert [(each.run_id, each.owner) for each in await app.runs.pending(owner="bob")] == [
            (his["id"], "bob")
        ]
        assert list((await app.runs.costs()).by_owner) == ["alice", "bob"]
        assert (await app.runs.costs(owner="bob")).total == Spend(runs=1)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "faild"}, "Did you mean 'failed'"),
        ({"limit": 0}, "above 0"),
        ({"since": "yesterday"}, "datetime"),
        ({"owner": 3}, "string"),
        ({"skil": "a"}, "skill"),
    ],
)
async def test_a_wrong_filter_is_explained(filters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        await Orchestrator(store=":memory:").runs.runs(**filters)
