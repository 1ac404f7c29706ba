"""A document's text says what a person sees in it."""

from datetime import timedelta

import pytest

from orchestrator import File, MiniAgent, Orchestrator, ProviderModel
from orchestrator.testing import ScriptedModel, say
from tests.files.samples import docx, png, xlsx

RAISED = '</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>'


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (docx("Qty 5</w:t><w:tab/><w:t>100 EUR"), "Qty 5 100 EUR"),
        (docx("Store at:</w:t><w:noBreakHyphen/><w:t>20 C"), "at:-20 C"),
        (docx(f"Dose 10{RAISED}6"), "10^6"),
        (File(b"<p>10<sup>6</sup> cells</p>", "text/html"), "10^6"),
        (xlsx(["Took"], [timedelta(hours=36)]), "| 1.5 |"),
        (xlsx(["Sum"], ["=1+1"]), "=1+1"),
    ],
)
async def test_marks_that_change_a_figure_are_kept(file, text):
    model = ScriptedModel([say("Read")])
    (await Orchestrator(model=model).run(MiniAgent("Read", input=file))).unwrap()
    assert text in model.requests[0].messages[0].text


@pytest.mark.parametrize("data", [b"", b"version https://git-lfs", b"\xff\xd8\xff\xe0"])
async def test_a_file_that_only_has_an_images_name_is_never_sent_as_one(data):
    model = ProviderModel("anthropic:claude-sonnet-4-6", api_key="unused")
    file = File(data, "image/png", "a.png")
    assert model.accepts(png()) and not model.accepts(file)
    scripted = ScriptedModel([])
    scripted.accepts = model.accepts
    result = await Orchestrator(model=scripted).run(MiniAgent("Look", input=file))
    assert "'a.png' does not hold image/png data" in result.error.message
