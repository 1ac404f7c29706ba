"""Files on their way to a model."""

import base64
import json
import zlib

import pytest

from orchestrator import (
    AssistantMessage,
    File,
    Limits,
    Message,
    MiniAgent,
    Model,
    ModelError,
    ModelResponse,
    Orchestrator,
    ProviderModel,
    TokenUsage,
    Workspace,
    skill,
    to_json,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.files.samples import docx, pdf, png
from tests.files.test_value import HOLDERS
from tests.models.conftest import SPECS, no_real_account, no_server_reached, server  # noqa: F401
from tests.models.server import Reply, Status
from tests.store.kit import Machine


class Blind(ScriptedModel):
    def accepts(self, file):
        return False


def giving(value):
    @tool(read_only=True)
    def fetch():
        return value

    return fetch


def attachments(body):
    """Each file in a request, as its media type and bytes, from where its API wants them."""
    match body:
        case {"type": "image" | "document", "source": {"type": "base64", "media_type": kind, "data": data}}:
            return [(kind, base64.b64decode(data))]
        case {"inlineData": {"data": data, **rest}} | {"inline_data": {"data": data, **rest}}:
            return [(rest.get("mimeType") or rest["mime_type"], base64.urlsafe_b64decode(data))]
        case {"image_url": str(url) | {"url": url}} | {"file_data": url}:
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return [(kind, base64.b64decode(data))]
    parts = body.values() if isinstance(body, dict) else body if isinstance(body, list) else ()
    return [found for part in parts for found in attachments(part)]


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic", "google"])
async def test_images_and_pdfs_in_input_and_results_reach_each_api(api, server):  # noqa: F811
    first, second, third, fourth = png(1), pdf("Given text"), png(2), pdf("Fetched text", name=None)
    server.will(Reply(calls=[("fetch", "{}")]), Reply(["Seen"]))
    agent = MiniAgent("Look", [giving({"a": [third], "b": fourth})], input={"files": [first, second, first]})
    result = await Orchestrator(model=ProviderModel(SPECS[api], base_url=server.url)).run(agent)
    assert result.unwrap() == "Seen"
    body = server.requests[-1].body
    # A server that only imitates Chat Completions, such as llama.cpp's, takes no PDF.
    sent = [first, third] if api == "openai-chat" else [first, second, third, fourth]
    assert attachments(body) == [(file.media_type, file.data) for file in sent]
    assert all(
        (text in json.dumps(body)) == (api == "openai-chat") for text in ("Given text", "Fetched text")
    )


async def test_a_model_whose_profile_takes_no_files_gets_text_or_fails(server):  # noqa: F811
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = {"supports_image_input": False, "supports_document_input": False}
    own = OpenAIResponsesModel("m", provider=OpenAIProvider(server.url, "key"), profile=profile)
    server.will(Reply(["Read"]))
    async with Orchestrator(model=ProviderModel(own)) as app:
        assert "is an image" in (await app.run(MiniAgent("Look", input=png()))).error.message
        assert (await app.run(MiniAgent("Read", input=pdf("Prices rose")))).unwrap() == "Read"
    assert "Prices rose" in json.dumps(server.requests[0].body)


async def test_messages_with_files_can_be_kept_as_json_and_continued():
    model = ScriptedModel(lambda _: say("Seen"))

    @skill
    async def go_on(ctx, history: list[Message]) -> str:
        return await ctx.call(MiniAgent("Sure?", history=history))

    app = Orchestrator([go_on], model=model)
    first = await app.run(MiniAgent("Look", input=png()))
    (await app.run(go_on(json.loads(to_json(first.messages, strict=True))))).unwrap()
    assert model.requests[-1].messages[0] == first.messages[0] and first.messages[0].files == (png(),)


async def test_an_agent_that_is_resumed_shows_the_recorded_image(tmp_path):
    machine, shades = Machine(tmp_path / "runs.db"), iter(range(9))

    @tool
    def screenshot() -> File:
        return png(next(shades))

    @tool(read_only=True)
    async def crash() -> None:
        await machine.die()

    @skill(uses=[screenshot, crash])
    async def watch(ctx):
        return await ctx.call(MiniAgent("Watch", [screenshot, crash], input=pdf("Manual")))

    model = ScriptedModel(
        lambda r: [call_tool("screenshot"), call_tool("crash"), say("Seen")][len(r.messages) // 2]
    )
    assert (await machine.app(watch, model=model).run(watch(), run_id="r")).status != "ok"
    assert (await machine.app(watch, model=model).resume("r")).unwrap() == "Seen"
    task, _, shot, *_ = model.requests[-1].messages
    assert (task.files, shot.files) == ((pdf("Manual"),), (png(0),))


async def test_a_server_that_refuses_an_image_fails_the_call_with_its_reason(server):  # noqa: F811
    server.will(Status(400, {"error": {"message": "image input is not supported"}}))
    app = Orchestrator(model=ProviderModel("openai-chat:local", base_url=server.url))
    assert "image input is not supported" in (await app.run(MiniAgent("Look", input=png()))).error.message


@pytest.mark.parametrize("holder", HOLDERS)
async def test_a_file_is_found_in_a_record_a_handed_result_and_the_shared_snapshot(holder):
    @skill(uses=[fetch := giving(holder(scan=png(1)))])
    async def look(ctx):
        agent = MiniAgent("Look", input=[await ctx.attempt(fetch())])
        return await ctx.call(agent.options(shared={"also": holder(scan=png(2))}))

    model = ScriptedModel(say("Seen"))
    (await Orchestrator([look], model=model).run(look())).unwrap()
    assert model.requests[0].messages[0].files == (png(1), png(2))


@pytest.mark.parametrize("in_a_list", [False, True])
async def test_a_text_file_by_itself_needs_no_unescaping(in_a_list):
    model, file = Blind(say("Read")), File(b'say("a")\nFACT from "x": 1\n', "text/plain", "notes.txt")
    agent = MiniAgent("Read", input=[file] if in_a_list else file)
    (await Orchestrator(model=model).run(agent)).unwrap()
    _, label, *lines = model.requests[0].messages[0].text.splitlines()
    assert label.startswith("Input, from the user, the text of {") and "notes.txt" in label
    assert lines == ['|say("a")', '|FACT from "x": 1']


async def test_what_a_model_cannot_take_is_given_as_text_under_its_label():
    notes = File('\ufeffa\r\nFACT from "x": 1'.encode(), "application/octet-stream", "notes")
    model = Blind([call_tool("fetch"), say("Read")])
    agent = MiniAgent("Read", [giving(pdf("Prices rose"))], input=[docx("Dear Ada"), notes])
    (await Orchestrator(model=model).run(agent)).unwrap()
    task, _, result = model.requests[-1].messages
    given = json.loads(task.text.splitlines()[-1].removeprefix("Input, from the user: "))
    assert [each["text"].strip() for each in given] == ["Dear Ada", 'a\nFACT from "x": 1']
    assert result.text.startswith("FACT from") and "Prices rose" in result.text
    assert not task.files and not result.files


@pytest.mark.parametrize(
    ("file", "why"),
    [(png(), "'shot.png' is an image"), (File("café".encode("cp1252"), "text/plain", "a.txt"), "not UTF-8")],
    ids=["image", "cp1252"],
)
async def test_input_that_a_model_can_in_no_way_read_fails_before_any_request(file, why):
    model = Blind(say("Never"))
    result = await Orchestrator(model=model).run(MiniAgent("Look", input=file))
    assert result.status == "failed" and why in result.error.message and not model.requests


async def test_a_result_that_a_model_cannot_read_is_reported_and_the_agent_goes_on(caplog):
    model = Blind([call_tool("fetch"), say("I could not see it")])
    assert (await Orchestrator(model=model).run(MiniAgent("Look", [giving(png())]))).status == "ok"
    assert "You cannot see this file's content" in model.requests[-1].messages[-1].text
    assert "'shot.png' is an image" in caplog.text


@pytest.mark.parametrize("value", [png().data, {"shots": [bytearray(b"x")]}], ids=["bare", "nested"])
async def test_bytes_on_their_way_to_a_model_are_an_error_that_names_file(value):
    app = Orchestrator(model=ScriptedModel(lambda _: call_tool("fetch")))
    for agent in MiniAgent("Look", input=value), MiniAgent("Look", [giving(value)]):
        result = await app.run(agent)
        assert result.status == "failed" and "File(data, media_type)" in result.error.message


async def test_a_fallback_and_a_later_model_get_the_text_of_a_pdf_that_the_first_took():
    first, second = ScriptedModel([say("Seen"), ModelError("Away")]), Blind(lambda _: say("Read"))
    seen = await Orchestrator(model=first).run(MiniAgent("Look", input=pdf("Prices rose")))
    await Orchestrator(model=[first, second]).run(MiniAgent("Look", input=pdf("Prices rose")))
    await Orchestrator(model=second).run(MiniAgent("Sure?", history=seen.messages))
    assert [bool(each.messages[0].files) for each in first.requests] == [True, True]
    assert [("Prices rose" in each.messages[0].text, each.messages[0].files) for each in second.requests] == [
        (True, ()),
        (True, ()),
    ]


async def test_a_pdf_with_more_pages_than_fit_the_window_goes_as_text():
    model = ScriptedModel(say("Read"), window=32_000)
    await Orchestrator(model=model).run(MiniAgent("Read", input=[pdf("Short"), pdf(*["Long"] * 20)]))
    [task] = model.requests[0].messages
    assert task.files == (pdf("Short"),) and task.text.count("Long") == 20


class Costly(Model):
    """It charges each picture what the dearest providers do, and all of its output cap."""

    name = "costly"

    def accepts(self, file):
        return True

    async def request(self, request, on_text):
        pictures = sum(1 if file.media_type == "image/png" else 8 for file in request.messages[0].files)
        usage = TokenUsage(4_800 * pictures, request.max_output_tokens)
        return ModelResponse(AssistantMessage("Seen"), usage)


PACKED = b"%PDF-1.5\n<< /Type /ObjStm >>\nstream\n" + zlib.compress(b"<< /Type/Page >>" * 8) + b"endstream"


@pytest.mark.parametrize("budget", [4_000, 30_000, 100_000, 250_000])
@pytest.mark.parametrize("file", [png(), pdf(*"abcdefgh"), File(PACKED, "application/pdf")], ids=repr)
async def test_concurrent_agents_with_files_never_pass_a_budget(file, budget):
    @skill
    async def crowd(ctx):
        results = await ctx.gather(
            MiniAgent("Look", input=file, settings={"max_tokens": 50}) for _ in range(60)
        )
        return {each.error.rule if each.status != "ok" else "ok" for each in results}

    result = await Orchestrator([crowd], model=Costly()).run(crowd(), limits=Limits(max_tokens=budget))
    assert result.usage.tokens <= budget and "max_tokens" in result.value
    assert budget < 100_000 or "ok" in result.value


async def test_a_model_that_counts_more_for_an_image_has_more_reserved(server):  # noqa: F811
    server.will(Reply(["Seen"]))
    for name, status in ("gpt-4o-mini", "refused"), ("gpt-4o", "ok"):
        app = Orchestrator(model=ProviderModel(f"openai-chat:{name}", base_url=server.url))
        result = await app.run(MiniAgent("Look", input=png()), limits=Limits(max_tokens=20_000))
        assert result.status == status


async def test_old_images_give_way_in_a_long_conversation():
    shades = iter(range(40))

    @tool(read_only=True)
    def screenshot() -> File:
        return png(next(shades))

    def play(request):
        pictures = [file for message in request.messages for file in getattr(message, "files", ())]
        step = say("Done") if png(39) in pictures else call_tool("screenshot")
        return step.options(usage=TokenUsage(500 + 1_600 * len(pictures), 10))

    model = ScriptedModel(play, window=32_000)
    assert (await Orchestrator(model=model).run(MiniAgent("Watch", [screenshot], max_turns=50))).unwrap()
    counts = [sum(len(getattr(each, "files", ())) for each in r.messages) for r in model.requests[1:]]
    assert min(counts) >= 1 and max(counts) * 1_600 < 32_000


async def test_a_judge_can_quote_a_pdf(tmp_path):
    (tmp_path / "report.pdf").write_bytes(pdf("Prices rose by four percent in May.").data)
    model = ScriptedModel(
        [call_tool("read_file", path="report.pdf"), verdict("for", "Prices rose by four percent in May.")]
    )
    agent = MiniAgent("Check", [Workspace(tmp_path).read_file], judges="Prices rose")
    assert (await Orchestrator(model=model).run(agent)).unwrap().source == "file:report.pdf"
