"""One conversation under real processes that compete, die, and lose their store."""

import itertools
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from orchestrator import Orchestrator
from orchestrator.storage.sqlite.runs import SQLiteStore
from supervisors.store import Outage, group_of
from tests.conversations.drill import many_turns, one_turn, shop, turn
from tests.conversations.kit import Shop, takes_turns
from tests.services.valkey import valkey
from tests.store.processes import Ledger, Process, outcome_of, until

LEASE = 0.5  # on Redis, how long a dead process keeps its conversation


async def texts(store):
    messages = await Orchestrator(store=store).conversations.get("chat")
    assert takes_turns(messages)
    return [each.text for each in messages]


@pytest.mark.slow
async def test_two_processes_take_turns_and_each_turn_sees_all_before_it(store, tmp_path):
    with Process(many_turns, store, tmp_path, "a", 8) as a, Process(many_turns, store, tmp_path, "b", 8) as b:
        assert (a.outcome(), b.outcome()) == (None, None)
    said = await texts(store)
    assert sorted(said[::2]) == [f"{name} {n}" for name in "ab" for n in range(8)]
    assert said[1::2] == [f"{count} messages" for count in range(1, 32, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("point", "told", "retried", "resumed"),
    [
        ("before", "It has had no effect", "ok", "needs_input"),
        ("during", "may or may not have happened", "needs_input", "needs_input"),
        ("after", "receipt", "needs_input", "ok"),
    ],
)
async def test_after_a_kill_a_new_turn_and_a_resume_pay_once(store, tmp_path, point, told, retried, resumed):
    assert outcome_of(one_turn, store, tmp_path, "refund", f"die {point}", LEASE) == "killed"
    app = shop(store, tmp_path, lease=LEASE)
    again = await app.run(turn("refund"))
    assert told in app.model.requests[0].messages[2].text
    first = await app.resume("refund")
    assert (again.status, first.status) == (retried, resumed)
    for result in first, again:
        if result.status == "needs_input":
            assert result.pending[0].kind == "effect"
            await app.answer(result.run_id, result.pending[0].id, '"receipt"')
            assert (await app.resume(result.run_id)).unwrap() == "Paid"
    assert Ledger(tmp_path).lines("paid ") == ["7"] and (await texts(store))[-1] == "Paid"
    assert await app.conversations.unfinished("chat") == {}


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before", "during", "after"])
async def test_a_killed_turn_that_is_resumed_first_leaves_no_trace(store, tmp_path, point):
    assert outcome_of(one_turn, store, tmp_path, "refund", f"die {point}", LEASE) == "killed"
    app = shop(store, tmp_path, lease=LEASE)
    time.sleep(LEASE * ("://" in store))
    result = await app.resume("refund")
    if point == "during":
        await app.answer("refund", result.pending[0].id, '"receipt"')
        result = await app.resume("refund")
    assert result.unwrap() == "Paid" and (await app.run(turn("hello"))).unwrap() == "5 messages"
    assert Ledger(tmp_path).lines("paid ") == ["7"]


async def assert_outlasted(store, folder, take_away, bring_back):
    """The store goes while one process is paying and another waits for its turn."""
    ledger = Ledger(folder)
    with Process(one_turn, store, folder, "refund", "stall") as paying:
        until(lambda: ledger.lines("paid"))
        with Process(one_turn, store, folder, "hello") as queued:
            while len(await Orchestrator(store=store).runs.runs()) < 2:
                time.sleep(0.01)
            take_away()
            ledger.note("go on")
            time.sleep(1)
            bring_back()
            assert (paying.outcome(), queued.outcome()) == ("ok", "ok")
    assert (await texts(store))[3:] == ["Paid", "hello", "5 messages"] and ledger.lines("paid ") == ["7"]


@pytest.mark.slow
async def test_turns_outlast_a_locked_file(tmp_path):
    with closing(sqlite3.connect(store := str(tmp_path / "runs.db"), isolation_level=None)) as db:
        await assert_outlasted(store, tmp_path, lambda: db.execute("BEGIN IMMEDIATE"), db.rollback)


@pytest.mark.slow
@pytest.mark.service
async def test_turns_outlast_a_redis_that_is_killed(tmp_path):
    with ExitStack() as stack:
        server = stack.enter_context(valkey(folder=tmp_path))

        def restart():
            stack.enter_context(valkey(port=server.port, folder=tmp_path))

        await assert_outlasted(server.fresh_url(), tmp_path, server.process.kill, restart)


class Stumbling:
    """A store that is away for one request about a conversation or about the run "held": the `nth`."""

    def __init__(self, store, nth):
        self.store, self.left = store, nth

    def __getattr__(self, name):
        found = getattr(self.store, name)

        async def stumble(id, *arguments, **options):
            self.left -= bool(group_of(id)) or id == "held"
            if self.left == 0:
                self.left = -1
                if name == "release":  # a store frees the run by itself once it is back
                    await found(id)
                raise Outage("It is away.")
            return await found(id, *arguments, **options)

        return (
            stumble
            if name in ("create", "acquire", "append", "release", "read", "info", "decisions")
            else found
        )


@pytest.mark.slow
async def test_a_turn_waits_out_an_outage_at_any_of_its_requests(tmp_path):
    for nth in itertools.count(1):
        other = Shop(location := str(tmp_path / f"{nth}.db"), approve=["refund"])
        await other.say("refund 1", run_id="held")
        shop = Shop(store := Stumbling(SQLiteStore(location), nth))
        async with shop.app:
            assert [(await shop.say("refund 7", id)).status for id in ("new", "chat")] == ["ok", "ok"], nth
            for id in "new", "chat":  # neither is still held by the first app
                assert (await other.say("hello", id)).status == "ok"
                assert (await other.texts(id))[-6] == "refund 7", nth
        if store.left > 0:
            break
    assert nth > 20
