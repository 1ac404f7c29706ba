"""What long agents need from each API, and what compatible servers really send and refuse."""

import json

import pytest
from msgspec import Struct

from orchestrator import (
    AssistantMessage,
    MiniAgent,
    ModelError,
    Orchestrator,
    ProviderModel,
    ReplyStream,
    TokenUsage,
    ToolCall,
    ToolMessage,
    tool,
)
from tests.models.requests import ANSWER, HELLO, WEATHER, ask, fault, request
from tests.models.server import Reply, Status, chat

OSLO = ("weather", '{"city":"Oslo"}')
chat_only = pytest.mark.parametrize("api", ["openai-chat"])


class Place(Struct):
    city: str


@tool(read_only=True)
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def refusal(message, **rest):
    return Status(400, {"error": {"message": message} | rest})


def chat_stream(reply, edit):
    body, end, _ = chat(reply)
    for chunk in body:
        edit(chunk)
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in body + end[:-1])
    return Status(200, events, {"content-type": "text/event-stream"})


def without_breakpoints(value):
    if isinstance(value, dict):
        return {key: without_breakpoints(each) for key, each in value.items() if key != "cache_control"}
    return [without_breakpoints(each) for each in value] if isinstance(value, list) else value


async def test_each_request_begins_with_the_one_before(model, server):
    turns = [Reply(calls=[("weather", f'{{"city": "{city}"}}')], thought="hmm") for city in "ABC"]
    server.will(*turns, Reply(["Done"]))
    (await Orchestrator(model=model).run(MiniAgent("Work", uses=[weather]))).unwrap()
    before = ""
    for received in server.requests:
        body = without_breakpoints(received.body)
        history = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
        text = json.dumps([body, history]).removesuffix("]]")
        assert text.startswith(before)
        before = text


@pytest.mark.parametrize(
    ("spec", "mark"),
    [
        ("anthropic:claude-sonnet-4-6", "cache_control"),
        ("openrouter:anthropic/claude-sonnet-4.6", "cache_control"),
        ("openai:gpt-6.1-sol", "prompt_cache"),
    ],
)
async def test_prompt_caching_is_on_unless_it_is_turned_off(server, spec, mark):
    server.will(Reply(["Hi"]), Reply(["Hi"]))
    for settings in ({}, {"cache": False}):
        await ask(ProviderModel(spec, base_url=server.url), tools=(WEATHER,), settings=settings)
    assert [mark in json.dumps(received.body) for received in server.requests] == [True, False]


@pytest.mark.parametrize("api", ["anthropic"])
async def test_messages_that_will_not_be_sent_again_are_not_written_to_the_cache(model, server):
    server.will(Reply(["Hi"]))
    await ask(model)
    assert "cache_control" not in json.dumps(server.requests[0].body | {"system": None})


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_gateway_that_refuses_caching_is_asked_without_it(model, server):
    server.will(refusal("cache_control: Extra inputs are not permitted"), Reply(["Hi"]))
    assert (await ask(model, tools=(WEATHER,))).message.text == "Hi"
    assert "cache_control" not in json.dumps(server.requests[1].body)


@pytest.mark.parametrize("api", ["openai-chat", "anthropic", "google"])
async def test_reasoning_and_arguments_are_streamed_apart_from_text(model, server):
    server.will(Reply(["Hi"], calls=[("weather", json.dumps({"city": "x" * 400}))], thought="hmm"))
    text, reasoning = [], []
    stream = ReplyStream(text.append, reasoning.append)
    await model.request(request(tools=(WEATHER,)), stream)
    assert (text, reasoning) == (["Hi"], ["hmm"])
    assert 100 < stream.arrived < 110


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_reply_that_breaks_off_leaves_the_usage_so_far(model, server):
    server.will(Reply(["Half"], usage=TokenUsage(900, 5, cache_read=800), then="drop"))
    stream = ReplyStream(lambda text: None)
    with pytest.raises(ModelError):
        await model.request(request(), stream)
    assert stream.usage == TokenUsage(900, 0, cache_read=800)


@pytest.mark.parametrize(
    ("api", "message", "window"),
    [
        (
            "openai-chat",
            "This model's maximum context length is 128000 tokens. However, you sent 130531.",
            128000,
        ),
        ("openai", "Input tokens exceed the configured limit of 272,000 tokens.", 272000),
        ("openai", "Your input exceeds the context window of this model.", None),
        ("anthropic", "prompt is too long: 208310 tokens > 200000 maximum", 200000),
        ("anthropic", "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200000),
        (
            "google",
            "The input token count (2845475) exceeds the maximum number of tokens allowed (1048576).",
            1048576,
        ),
        (
            "openai-chat",
            "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
            8192,
        ),
        ("openai-chat", "request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        ("anthropic", "request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
    ],
)
async def test_a_full_window_is_told_apart_with_its_size(model, server, message, window):
    server.will(refusal(message), refusal("Unknown parameter: 'context'"))
    error = await fault(model)
    assert (error.too_long, error.window, error.retry, error.cut_short) == (True, window, False, False)
    assert not (await fault(model)).too_long


@chat_only
async def test_an_older_llama_server_gives_the_size_in_a_field(model, server):
    server.will(refusal("the request exceeds the available context size", n_prompt_tokens=9000, n_ctx=4096))
    assert (await fault(model)).window == 4096


@pytest.mark.parametrize("instructions", ["", " \n"])
async def test_tool_history_with_no_tools_no_instructions_and_a_large_cap_is_accepted(
    model, server, instructions
):
    server.will(Reply(["Summary"]))
    history = HELLO, AssistantMessage("", (ToolCall("call_0", *OSLO),)), ToolMessage("call_0", "weather", "")
    settings = {"tool_choice": "required"}
    fields = {
        "instructions": instructions,
        "purpose": "last",
        "max_output_tokens": 32_000,
        "settings": settings,
    }
    assert (await ask(model, *history, **fields)).message.text == "Summary"
    assert "32000" in json.dumps(server.requests[0].body)


@pytest.mark.parametrize("spec", ["openai-chat:local", "vllm:local", "openrouter:z-ai/glm-5"])
async def test_running_usage_in_every_chunk_is_counted_once(server, spec):
    so_far = {"prompt_tokens": 300, "completion_tokens": 1, "total_tokens": 301}
    server.will(
        chat_stream(Reply(["word "] * 38, usage=TokenUsage(300, 38)), lambda c: c.update(usage=so_far))
    )
    assert (await ask(ProviderModel(spec, base_url=server.url))).usage == TokenUsage(300, 38)


@pytest.mark.parametrize("spec", ["openai-chat:local", "ollama:local"])
@pytest.mark.parametrize("index", [0, None])
async def test_two_calls_under_one_index_stay_two(server, spec, index):
    def one_index(chunk):
        for call in chunk["choices"][0]["delta"].get("tool_calls", ()):
            call["index"] = index

    calls = [OSLO, ("weather", '{"city":"Rome"}')]
    server.will(chat_stream(Reply(calls=calls), one_index))
    message = (await ask(ProviderModel(spec, base_url=server.url), tools=(WEATHER,))).message
    assert message.tool_calls == (ToolCall("call_0", *calls[0]), ToolCall("call_1", *calls[1]))


@chat_only
@pytest.mark.parametrize(
    "message",
    [
        "deepseek-reasoner does not support this tool_choice",
        "Thinking may not be enabled when tool_choice forces tool use.",
    ],
)
async def test_a_server_that_refuses_a_forced_tool_still_gives_a_typed_answer(model, server, message):
    server.will(refusal(message), Reply(calls=[OSLO]), Reply(['{"city": "Oslo"}']))
    result = await Orchestrator(model=model).run(MiniAgent("Work", uses=[weather], output=Place))
    assert (result.unwrap(), result.usage.tokens) == (Place("Oslo"), 50)
    assert [received.body["tool_choice"] for received in server.requests] == ["required", "auto", "auto"]


@chat_only
async def test_tool_choice_in_the_settings_is_obeyed(model, server):
    server.will(Reply(["{}"]))
    await ask(model, tools=(WEATHER,), output=ANSWER, settings={"tool_choice": "auto"})
    assert server.requests[0].body["tool_choice"] == "auto"


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [(Place, '{"city": "Oslo"}', Place("Oslo")), (list[int], '{"value": [1]}', [1])],
)
async def test_with_no_tools_the_server_holds_the_answer_to_its_schema(model, server, output, text, value):
    server.will(Reply([text[:4], text[4:]], thought="hmm"))
    assert (await Orchestrator(model=model).run(MiniAgent("Work", output=output))).unwrap() == value
    body = server.requests[0].body
    assert "tools" not in body
    assert any(mark in json.dumps(body) for mark in ("json_schema", "responseJsonSchema"))


@pytest.mark.parametrize(
    "first",
    [
        refusal("This response_format type is unavailable now"),
        Reply(["Oslo, I think"]),
        Reply(['{"town": 1}']),
    ],
    ids=["refused", "ignored", "wrong"],
)
async def test_where_that_fails_the_answer_is_asked_for_as_a_call(model, server, first):
    server.will(first, Reply(calls=[("final_answer", '{"city": "Oslo"}')]))
    assert (await Orchestrator(model=model).run(MiniAgent("Work", output=Place))).unwrap() == Place("Oslo")
    assert "final_answer" in json.dumps(server.requests[1].body["tools"])


@pytest.mark.parametrize("api", ["openai"])
async def test_a_request_that_cannot_succeed_is_tried_once_with_advice(model, server):
    error = await fault(model, tools=(WEATHER,), settings={"tool_choice": ["missing"]})
    assert (error.retry, error.cut_short, server.requests) == (False, False, [])
    assert "Change the MiniAgent's settings" in str(error)

    server.will(refusal("Invalid prompt", code="invalid_prompt"))
    error = await fault(model)
    assert (error.retry, len(server.requests)) == (False, 1)
    assert "reword the goal" in str(error)


async def test_a_misspelt_setting_of_any_provider_is_an_error(model, server):
    assert "Did you mean 'anthropic_cache'?" in str(await fault(model, settings={"anthropic_cahce": True}))
    server.will(Reply(["Hi"]))
    await ask(model, settings={"groq_reasoning_format": "parsed", "openai_user": "ann", "google_labels": {}})
