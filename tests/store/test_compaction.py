"""A compacted conversation in the journal."""

import pytest

from actors.values.fingerprint import key_from
from orchestrator import (
    AssistantMessage,
    Compacted,
    Limits,
    MiniAgent,
    ModelError,
    Orchestrator,
    Spawn,
    UserMessage,
    tool,
)
from orchestrator.runs.journal_events import JournalEvents
from orchestrator.testing import call_tool, say
from tests.core.strict_model import StrictModel, page, reader, sent_text
from tests.store.processes import Ledger, die, outcome_of

TURNS = 120
dies_at = None


@tool(read_only=True, source="page:{number}")
async def read(number: int, size: int = 2_000) -> str:
    if number == dies_at:
        die()
    return page(number, size)


def app_in(folder, turns=TURNS, window=4_000):
    def script(request):
        Ledger(folder).note(f"{request.purpose} {key_from(sent_text(request))}")
        return reader(turns)(request)

    return Orchestrator([read], model=StrictModel(script, window=window), store=folder / "runs.db")


async def begin(folder, fatal_page):
    global dies_at
    dies_at = fatal_page
    return (await app_in(folder).run(MiniAgent("Read", [read], max_turns=999), run_id="r")).status


@pytest.mark.parametrize("fatal_page", [61, 100])
async def test_a_run_killed_after_a_compaction_repeats_no_request(tmp_path, fatal_page):
    assert outcome_of(begin, tmp_path, fatal_page) == "killed"
    assert Ledger(tmp_path).lines("summary")
    result = await app_in(tmp_path).resume("r")
    requests = Ledger(tmp_path).lines()
    assert result.unwrap() == "Done" and len(result.messages) == 2 * TURNS + 2
    assert len(set(requests)) == len(requests) and len(Ledger(tmp_path).lines("turn")) == TURNS + 1


async def test_the_journal_of_a_long_agent_grows_in_step_with_its_turns(tmp_path):
    async def size(turns):
        app = app_in(tmp_path, turns, window=32_000)
        result = await app.run(MiniAgent("Read", [read], max_turns=999))
        async with app.runs.opened() as store:
            return sum(map(len, (await store.read(result.run_id)).chunks))

    assert await size(500) < 4.2 * await size(125)


async def test_a_stored_run_tells_of_the_same_compactions(tmp_path):
    app = app_in(tmp_path)
    async with app.start(MiniAgent("Read", [read], max_turns=999)) as run:
        live = [event async for event in run.events() if isinstance(event, Compacted)]
    stored = JournalEvents(await app.runs.history(run.run_id)).read()
    assert [event for event in stored if isinstance(event, Compacted)] == live != []


async def test_a_retry_asks_for_no_part_of_a_summary_twice(tmp_path):
    history = [each for n in range(60) for each in (UserMessage(f"Say {n}"), AssistantMessage("word " * 200))]
    faults = iter([None] * 5 + [ModelError("Down.")])
    model = StrictModel(lambda _: next(faults, None) or say("Noted."), window=4_000)
    app = Orchestrator(model=model, store=tmp_path / "runs.db")
    failed = await app.run(MiniAgent("Go on", history=history))
    assert (await app.retry(failed.run_id)).unwrap() == "Noted."
    asked = [request.messages[0].text for request in model.requests]
    assert len(asked) - len(set(asked)) == 1  # the one that failed


async def test_a_root_agents_spawn_survives_a_retry(tmp_path):
    def script(request):
        return call_tool(read, number=0) if request.agent == "agent" else call_tool("spawn_agent", goal="Dig")

    model = StrictModel(script, window=100_000)
    app = Orchestrator([read], model=model, store=tmp_path / "runs.db")
    spawn = Spawn(instructions="Dig deep.", limits=Limits(max_calls=1))
    lead = MiniAgent("Lead", [read], name="lead", can_spawn=spawn, max_turns=2)
    result = await app.run(lead, limits=Limits(max_tokens=10))
    assert result.error.rule == "max_tokens"
    await app.retry(result.run_id, limits=Limits(max_tokens=100_000))
    assert model.requests[1].instructions.startswith("Dig deep.")
