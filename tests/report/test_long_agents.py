"""The report of an agent that outgrew its window, or reached a limit."""

import pytest

from orchestrator import MiniAgent, Orchestrator, main_agent
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.strict_model import StrictModel, read, reader

pytestmark = pytest.mark.service


async def test_compactions_are_listed_and_a_summary_is_labelled_an_inference(report, store):
    app = Orchestrator([read], model=StrictModel(reader(120), window=8_000), store=store)
    (await app.run(MiniAgent("Read", [read], max_turns=121))).unwrap()
    page = await report(app)
    assert "compacted" in await page.locator("#tree").inner_text()
    details = await page.locator("#details").inner_text()
    assert "old results dropped" in details and "old turns summarised\n\nINFERENCE" in details


async def test_an_unfinished_answer_stands_under_the_refusal(report, store):
    model = ScriptedModel([call_tool(read, number=1), say("Page 1 is about tides")])
    app = Orchestrator([read], model=model, store=store)
    await app.run(main_agent(app, "Read", [read], max_turns=2))
    section = (await report(app)).locator("#details section", has_text="Unfinished answer")
    assert "Page 1 is about tides" in await section.inner_text()
