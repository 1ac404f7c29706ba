"""A view that is fed a journal piece by piece is the view of the whole journal."""

from collections import Counter

import pytest
from msgspec.structs import replace

from orchestrator import MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.report import ReportFeed
from orchestrator.runs.journal_events import JournalEvents, view_of
from orchestrator.runs.view import RunView
from orchestrator.testing import ScriptedModel, say
from supervisors.events import CallEnded, CallStarted
from supervisors.journal.history import History


@pytest.fixture
def app(tmp_path):
    outage = [ConnectionError("The ledger is away.")]

    @tool
    async def pay(amount: int) -> int:
        return amount

    @skill
    async def book(ctx) -> str:
        if outage:
            raise outage.pop()
        return "booked"

    @skill(uses=[pay, book])
    async def settle(ctx) -> str:
        await ctx.call(MiniAgent("Say hello"))
        await ctx.call(pay(5))
        return await ctx.call(book())

    model, policy = ScriptedModel(say("Hello")), Policy(approve=["pay"])
    app = Orchestrator(skills=[settle], model=model, policy=policy, store=tmp_path / "runs.db")
    return app, settle


class Follower:
    def __init__(self, history):
        self.journal, self.view = JournalEvents(history), RunView()
        self.feed = ReportFeed(history)

    def read(self):
        self.feed.since(None)
        events = self.journal.read()
        for event in events:
            self.view.apply(event)
        return events


def report_data(feed):
    """With each message in place of its number, which depends on when it was first read."""
    data = feed.since(None) | {"cursor": None}
    messages = data.pop("messages")
    said = [[messages[number] for number in call.get("messages", ())] for call in data["calls"]]
    return data | {"calls": [call | {"messages": own} for call, own in zip(data["calls"], said, strict=True)]}


def statuses(view):
    assert +view.statuses == Counter(node.status for node in view.nodes.values())
    return [(node.name, node.status) for node in view.nodes.values()]


async def test_a_followed_view_keeps_up_with_an_approval_a_failure_and_a_retry(app):
    app, settle = app
    [item] = (await app.run(settle(), run_id="r")).pending
    follower = Follower(await app.runs.history("r"))
    follower.read()
    assert list(follower.view.waiting) == [item.id] and ("pay", "waiting") in statuses(follower.view)

    async def caught_up():
        await app.runs.catch_up(follower.journal.history)
        events, whole = follower.read(), view_of(await app.runs.history("r"))
        assert statuses(follower.view) == statuses(whole)
        assert report_data(follower.feed) == report_data(ReportFeed(await app.runs.history("r")))
        return [(type(each), each.path[-1]) for each in events if isinstance(each, CallStarted | CallEnded)]

    await app.approve("r", item.id)
    assert await caught_up() == [] and not follower.view.waiting
    assert (await app.resume("r")).status == "failed"
    assert await caught_up() == [
        (CallEnded, "pay"),
        (CallStarted, "book"),
        (CallEnded, "book"),
        (CallEnded, "settle"),
    ]
    await app.runs.reopen_for_retry("r")
    await caught_up()
    assert follower.view.root.status == "interrupted"
    assert (await app.resume("r")).value == "booked"
    await caught_up()
    assert follower.view.root.status == "ok" and await caught_up() == []


async def test_it_does_not_matter_where_a_journal_is_cut_into_reads(app):
    app, settle = app
    [item] = (await app.run(settle(), run_id="r")).pending
    await app.approve("r", item.id)
    await app.resume("r")
    await app.retry("r")
    async with app.runs.opened() as store:
        stored = await store.read("r")
    first, *lines = stored.chunks[0], *b"\n".join(stored.chunks[1:]).split(b"\n")
    under_way = replace(stored, info=replace(stored.info, status="running", active=True), decisions=[])
    history = History(replace(under_way, chunks=[first]))
    follower = Follower(history)
    for line in lines:
        follower.read()
        history.extend(replace(under_way, chunks=[line]))
    history.extend(replace(stored, chunks=[]))
    follower.read()
    whole = view_of(History(stored))
    assert statuses(follower.view) == statuses(whole)
    assert report_data(follower.feed)["calls"] == report_data(ReportFeed(History(stored)))["calls"]
    assert whole.root.usage == history.calls[(0,)].usage
