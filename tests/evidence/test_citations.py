from dataclasses import dataclass
from typing import TypedDict

import msgspec
import pydantic
import pytest

from orchestrator import Citation, File, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.files.samples import pdf

A, B = "https://a.example/bridge", "https://b.example/bridge"
PAGES = {A: "The bridge opened in 1932. It is painted red.", B: "Tolls ended in 1970."}
REAL = {"source": A, "quote": "The bridge opened in 1932"}


@tool(read_only=True, source="{url}")
async def fetch(url: str) -> str:
    return PAGES[url]


@dataclass
class InDataclass:
    notes: dict[str, list[Citation]]


class InStruct(msgspec.Struct):
    notes: dict[str, list[Citation | None]]


class InModel(pydantic.BaseModel):
    notes: dict[str, tuple[Citation, ...]]


class InDict(TypedDict):
    notes: dict[str, list[Citation]]


async def report(*answers, output=list[Citation], reads=(A, B)):
    script = [[call_tool(fetch, url=url) for url in reads], *map(say, answers)]
    steps = iter(script)
    model = ScriptedModel(lambda _: next(steps))
    return await Orchestrator(model=model).run(MiniAgent("Report", [fetch], output=output))


@pytest.mark.parametrize("output", [InDataclass, InStruct, InModel, InDict])
async def test_a_citation_is_checked_wherever_it_stands(output):
    invented = {"source": "https://c.example/nobody-fetched-this", "quote": REAL["quote"]}
    result = await report({"notes": {"x": [REAL, invented]}}, {"notes": {"x": [REAL]}}, output=output)
    notes = result.value["notes"] if output is InDict else result.value.notes
    assert list(notes["x"]) == [Citation(**REAL)]
    correction = result.messages[-2].text
    assert "nobody-fetched-this" in correction and "no FACT from that source" in correction
    assert A not in correction


@pytest.mark.parametrize(
    ("citation", "why"),
    [
        ({"source": A, "quote": "The bridge opened in 1933"}, "not in any FACT"),
        ({"source": B, "quote": "The bridge opened in 1932"}, f"but in {A}"),
        ({"source": A, "quote": ""}, "needs a quotation"),
        ({"source": "", "quote": "The bridge opened in 1932"}, "no FACT from that source"),
    ],
)
async def test_a_citation_that_is_never_found_fails_the_answer(citation, why):
    result = await report(*[[citation]] * 4)
    assert result.status == "failed" and why in result.error.message


async def test_the_output_may_be_one_citation():
    result = await report(REAL | {"quote": "It is blue"}, REAL, output=Citation)
    assert result.value == Citation(**REAL)


@pytest.mark.parametrize(("passed_on", "status"), [(REAL["quote"], "ok"), ("I read it.", "failed")])
async def test_a_lead_may_cite_what_a_researcher_read_and_passed_on(passed_on, status):
    @skill(uses=[fetch])
    async def researcher(ctx) -> str:
        await ctx.call(fetch(A))
        return passed_on

    steps = iter([call_tool(researcher), *[say([REAL])] * 4])
    lead = MiniAgent("Report", [researcher.with_tools], output=list[Citation])
    assert (await Orchestrator(model=ScriptedModel(lambda _: next(steps))).run(lead)).status == status


async def test_an_agent_that_must_cite_is_given_a_pdf_as_text():
    @tool(read_only=True, source="doc:{name}")
    async def load(name: str) -> File:
        return pdf("Tolls ended in 1970.")

    citation = {"source": "doc:tolls", "quote": "Tolls ended in 1970"}
    model = ScriptedModel([call_tool(load, name="tolls"), say([citation])])
    result = await Orchestrator(model=model).run(MiniAgent("Report", [load], output=list[Citation]))
    assert result.value == [Citation(**citation)]
