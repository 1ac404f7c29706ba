"""Several real processes on one store."""

import asyncio
import signal
from contextlib import ExitStack

import pytest

from orchestrator import Deps, MiniAgent, Orchestrator, Policy, RunActive, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.store.processes import Ledger, Process, die, outcome_of, until


@tool
def send(ledger: Deps[Ledger], what: str) -> str:
    ledger.note(f"effect {what}")
    if what == "fatal":
        die()
    if what == "slow":
        until(lambda: "go on" in ledger.lines())
    return what


def app_in(folder, **options):
    def script(request):
        turn = len(request.messages) // 2
        Ledger(folder).note(f"request {turn}")
        return [*(call_tool(send, what=what) for what in ("email", "row", "fatal")), say("Done")][turn]

    return Orchestrator([send], model=ScriptedModel(script), store=folder / "runs.db", **options)


async def start(folder, what=None):
    call = send(what) if what else MiniAgent("Work", [send])
    return (await app_in(folder).run(call, run_id="r", deps=Ledger(folder))).unwrap()


async def together(ledger, count):
    ledger.note("ready")
    until(lambda: len(ledger.lines("ready")) == count)


async def resume(folder, rivals=0):
    app, ledger = app_in(folder), Ledger(folder)
    if rivals:
        await together(ledger, rivals)
    try:
        return (await app.resume("r", deps=ledger)).unwrap()
    except RunActive:
        ledger.note("turned away")
        raise


async def test_a_kill_inside_the_third_tool_repeats_nothing_and_asks_about_that_one(tmp_path):
    app, ledger = app_in(tmp_path), Ledger(tmp_path)
    assert outcome_of(start, tmp_path) == "killed"
    [item] = (await app.resume("r", deps=ledger)).pending
    assert (item.kind, item.arguments) == ("effect", {"what": "fatal"})
    await app.answer("r", item.id, "sent")
    assert outcome_of(resume, tmp_path) == "Done"
    assert (ledger.lines("effect "), ledger.lines("request ")) == (["email", "row", "fatal"], list("0123"))


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
async def test_a_run_whose_owner_is_inside_a_tool_cannot_be_resumed(tmp_path, paused):
    ledger = Ledger(tmp_path)
    with Process(start, tmp_path, "slow") as owner:
        until(lambda: ledger.lines("effect "))
        if paused:
            owner.signal(signal.SIGSTOP)
        refusal = outcome_of(resume, tmp_path)
        assert isinstance(refusal, RunActive) and "already active" in str(refusal)
        assert await app_in(tmp_path).runs.prune(0, unfinished=True) == []
        owner.signal(signal.SIGCONT)
        ledger.note("go on")
        assert owner.outcome() == "slow"
    assert await resume(tmp_path) == "slow" and ledger.lines("effect ") == ["slow"]


async def test_a_dead_owners_run_can_be_resumed_at_once(tmp_path):
    app, ledger = app_in(tmp_path), Ledger(tmp_path)
    with Process(start, tmp_path, "slow"):
        until(lambda: ledger.lines("effect "))
        assert [(run.status, run.active) for run in await app.runs.runs()] == [("running", True)]
    assert [(run.status, run.active) for run in await app.runs.runs()] == [("interrupted", False)]
    assert (await app.resume("r", deps=ledger)).pending[0].kind == "effect"
    assert not list((tmp_path / "runs.db-owners").iterdir())


@pytest.mark.parametrize("rivals", [2, 2, 2, 5])
async def test_of_processes_that_resume_an_approved_run_at_once_one_proceeds(tmp_path, rivals):
    app, ledger = app_in(tmp_path, policy=Policy(approve=["send"])), Ledger(tmp_path)
    [item] = (await app.run(send("slow"), run_id="r", deps=ledger)).pending
    await app.approve("r", item.id)
    with ExitStack() as stack:
        processes = [stack.enter_context(Process(resume, tmp_path, rivals)) for _ in range(rivals)]
        until(lambda: len(ledger.lines("turned away") + ledger.lines("effect ")) == rivals)
        ledger.note("go on")
        outcomes = [process.outcome() for process in processes]
    assert outcomes.count("slow") == 1 and ledger.lines("effect ") == ["slow"]
    assert sum(isinstance(outcome, RunActive) for outcome in outcomes) == rivals - 1


async def share(folder, name):
    app, ledger = Orchestrator([send], store=folder / "new" / "runs.db"), Ledger(folder)
    await together(ledger, 6)
    for batch in "ab":
        ids = [f"{name}{batch}{number}" for number in range(4)]
        results = await asyncio.gather(*(app.run(send(each), run_id=each, deps=ledger) for each in ids))
        assert [result.unwrap() for result in results] == ids


@pytest.mark.parametrize("_", range(3))
async def test_processes_create_and_share_one_store_at_once(tmp_path, _):
    with ExitStack() as stack:
        processes = [stack.enter_context(Process(share, tmp_path, name)) for name in range(6)]
        assert [process.outcome() for process in processes] == [None] * 6
    app = Orchestrator(store=tmp_path / "new" / "runs.db")
    values = [(await app.resume(run.run_id)).value for run in await app.runs.runs()]
    assert len(values) == 48 and sorted(values) == sorted(Ledger(tmp_path).lines("effect "))
