"""However a run is killed, it ends as if it had not been. Every death here is a real SIGKILL."""

import asyncio
import itertools
import random
import time
from collections import Counter

import pytest

from orchestrator import Orchestrator
from supervisors.journal import entries
from supervisors.journal.write_buffer import WriteBuffer
from tests.store.processes import Ledger, Process, outcome_of, until
from tests.store.workflow import see_through

EFFECTS = ["book late", "book one", "book two", "knock", "note 1", "note 2", "note 3", "report for Ann"]


class Trial:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.ledger = folder, Ledger(folder)
        self.runs = Orchestrator(store=folder / "runs.db").runs
        self.deaths = []  # for each: how many requests had been sent, and which had been answered

    def note_death(self):
        """Returns whether the run was cut short."""
        history = asyncio.run(self.runs.history("r")) if asyncio.run(self.runs.runs()) else None
        calls = history.calls.values() if history else ()
        answered = {f"{call.goal}/{turn}" for call in calls for turn in range(len(call.requests))}
        self.deaths.append((len(self.ledger.lines("request ")), answered))
        return not (history and history.finished)

    def kill_at_write(self, number, side, main=see_through):
        outcome = outcome_of(main, self.folder, number, side)
        assert not isinstance(outcome, Exception), outcome
        self.note_death()
        return outcome == "killed"

    def kill_after(self, lines, seconds):
        """From outside, so that it can fall anywhere, as in the middle of a commit."""
        enough = len(self.ledger.lines()) + lines
        with Process(and_stay, self.folder):
            until(lambda: len(found := self.ledger.lines()) >= enough or "over" in found)
            time.sleep(seconds)
        return self.note_death()

    def finish(self, expected):
        outcome = asyncio.run(see_through(self.folder))
        assert sorted(self.ledger.lines("effect ")) == EFFECTS, "An effect did not run exactly once."
        requests = self.ledger.lines("request ")
        for sent, answered in self.deaths:
            # Whatever the journal says, a request was answered if the next turn followed.
            turns = (request.split("/") for request in requests[:sent])
            followed = {f"{goal}/{int(turn) - 1}" for goal, turn in turns}
            assert not (answered | followed) & set(requests[sent:]), "A finished request was repeated."
        assert outcome == expected, "The outcome differs."
        asked = asyncio.run(self.runs.history("r")).asked.values()
        doubts = [each.question for each in asked if each.kind == "effect"]
        assert all("but its outcome is unknown" in question for question in doubts), doubts
        assert len(asked) == len(doubts) + 2, "The person was asked the same thing twice."
        return len(doubts)


async def and_stay(folder):
    try:
        await see_through(folder)
    finally:
        Ledger(folder).note("over")
    await asyncio.Event().wait()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return asyncio.run(see_through(tmp_path_factory.mktemp("whole")))


def test_the_uninterrupted_run_has_all_that_the_crashes_are_to_hit(tmp_path, expected):
    trial = Trial(tmp_path / "whole")
    assert trial.finish(expected) == 0 and expected[0] == {
        "texts": [expected[0]["texts"][0], "REPORT FOR ANN"],
        "tickets": ["one", "late", "two"],
        "booked": ["late", "one", "two"],
        "support": [2, 4, "doc:a", "doc:b"],  # the decision is the fourth supporter
        "findings": ["echo"],
    }
    kinds = Counter(map(type, asyncio.run(trial.runs.history("r")).entries))
    assert (kinds[entries.Restarted], kinds[entries.Replied], kinds[entries.Effect]) == (1, 9, 8)
    assert "NOTE 3" in expected[0]["texts"][0] and all(expected[1:])


def at_every_write(folder, side, expected, main=see_through, again=None):
    """Returns, for each write, how many effects were left in doubt."""
    doubts = []
    for number in itertools.count(1):
        trial = Trial(folder / str(number))
        if not trial.kill_at_write(number, side, main):
            return doubts
        if again:
            trial.kill_at_write(again.randint(1, 8), again.choice(["before", "after"]))
        doubts.append(trial.finish(expected))


@pytest.mark.parametrize("side", [pytest.param("before", marks=pytest.mark.slow), "after"])
def test_a_kill_at_any_write_changes_nothing(tmp_path, expected, side):
    doubts = at_every_write(tmp_path, side, expected)
    assert len(doubts) > 20 and any(doubts) and not all(doubts)


@pytest.mark.slow
def test_nor_does_a_second_kill_during_the_resume(tmp_path, expected):
    assert len(at_every_write(tmp_path, "before", expected, again=random.Random(0))) > 20


@pytest.mark.slow
def test_a_kill_at_any_of_fifty_moments_changes_nothing(tmp_path, expected):
    cut_short = 0
    for seed in range(200):  # a kill that comes after the run's end does not count
        chance, trial = random.Random(seed), Trial(tmp_path / str(seed))
        cut_short += trial.kill_after(chance.randint(1, 18), chance.uniform(0, 0.004))
        if seed % 3 == 0:
            trial.kill_after(chance.randint(1, 3), chance.uniform(0, 0.01))
        trial.finish(expected)
        if cut_short == 50:
            return
    pytest.fail(f"Only {cut_short} kills came in time.")


class Forgetful:
    """The workflow, in a process whose journal leaves one kind of entry out."""

    def __init__(self, kind):
        self.kind = kind

    def __call__(self, *arguments):
        add = WriteBuffer.add
        WriteBuffer.add = lambda journal, entry: None if isinstance(entry, self.kind) else add(journal, entry)
        return see_through(*arguments)


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [(entries.Effect, "exactly once"), (entries.Replied, "was repeated"), (entries.Spent, "outcome differs")],
)
def test_these_checks_catch_a_journal_that_leaves_something_out(tmp_path, expected, kind, complaint):
    with pytest.raises(AssertionError, match=complaint):
        at_every_write(tmp_path, "before", expected, Forgetful(kind))
