"""Claims and decisions as span events."""

import pytest

from orchestrator import Context, Kind, skill, tool
from tests.telemetry.test_spans import OPT_IN, Traced

pytestmark = pytest.mark.looptime


@tool(read_only=True, source="file:{name}")
async def read(name: str) -> str:
    return f"The text of {name}"


@skill(uses=[read])
async def witness(ctx: Context, name: str) -> str:
    return ctx.claim("PRIVATE rain", cites=await ctx.attempt(read(name))).id


@skill(uses=[witness, read])
async def job(ctx: Context, require: int = 2) -> list[str]:
    results = await ctx.gather(witness(f"PRIVATE-{name}") for name in "aab")
    ctx.claim("PRIVATE snow", Kind.HYPOTHESIS, supports=False)
    ctx.decide("PRIVATE rain", require)
    return [result.unwrap() for result in results]


async def test_claims_and_decisions_are_events_with_counts_and_no_content():
    traced = Traced()
    witnessed = (await traced.run(job(), job)).unwrap()

    claim, decision = traced["invoke_agent job"].events
    assert (claim.name, decision.name) == ("orchestrator.claim", "orchestrator.decision")
    assert claim.attributes["orchestrator.claim.kind"] == "HYPOTHESIS"
    assert claim.attributes["orchestrator.claim.supports"] is False
    names = ("independent", "supporters", "opposed", "exact")
    assert [decision.attributes[f"orchestrator.support.{name}"] for name in names] == [2, 3, 0, True]
    assert len(set(decision.attributes["orchestrator.claim.depends_on"]) & set(witnessed)) == 2
    below = [event for span in traced.spans if span.name == "invoke_agent witness" for event in span.events]
    assert {event.attributes["orchestrator.claim.id"] for event in below} == set(witnessed)
    assert "PRIVATE" not in "".join(span.to_json() for span in traced.spans)


async def test_statements_and_sources_come_with_the_opt_in(monkeypatch):
    monkeypatch.setenv(OPT_IN, "SPAN_ONLY")
    traced = Traced()
    await traced.run(job(), job)

    decision = traced["invoke_agent job"].events[-1].attributes
    assert decision["orchestrator.claim.statement"] == "PRIVATE rain"
    assert decision["orchestrator.claim.sources"] == ("file:PRIVATE-a", "file:PRIVATE-b")


async def test_too_little_evidence_gives_no_decision_and_no_content():
    traced = Traced()
    await traced.run(job(3), job)

    span = traced["invoke_agent job"]
    assert span.attributes["orchestrator.status"] == "insufficient_evidence"
    assert [event.name for event in span.events] == ["orchestrator.claim"]
    assert "PRIVATE" not in "".join(span.to_json() for span in traced.spans)
