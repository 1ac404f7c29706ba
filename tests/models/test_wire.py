"""What goes to each API, and what comes back."""

import json
import re
from types import MappingProxyType

import httpx2
import pytest
from msgspec.structs import replace
from openai import AsyncOpenAI

from orchestrator import AssistantMessage, File, ProviderModel, TokenUsage, ToolCall, ToolMessage, UserMessage
from orchestrator.models import openai_client
from tests.models.requests import ANSWER, HELLO, WEATHER, ask, fault, request
from tests.models.server import SIGNATURE, Reply

OSLO = ("weather", '{"city":"Oslo"}')
ROME = ("weather", '{"city":"Rome"}')


def cap(body):
    fields = body.get("generationConfig", body)
    return {name: value for name, value in fields.items() if name.startswith("max")}


def answers(message):
    return [ToolMessage(call.id, call.name, f"sunny {i}") for i, call in enumerate(message.tool_calls)]


async def test_text_is_streamed_piece_by_piece_without_the_reasoning(model, server):
    server.will(Reply(["Hel", "lo ", "wörld"], thought="private"))
    pieces = []
    response = await model.request(request(), pieces.append)
    assert pieces == ["Hel", "lo ", "wörld"]
    assert (response.message.text, response.finish) == ("Hello wörld", "stop")
    assert json.dumps(server.requests[0].body).count("Be brief.") == 1


async def test_parallel_calls_come_back_and_each_gets_its_answer(model, server, api):
    server.will(Reply(calls=[OSLO, ROME]), Reply(["Done"]))
    message = (await ask(model, tools=(WEATHER,))).message
    assert message.tool_calls == (ToolCall("call_0", *OSLO), ToolCall("call_1", *ROME))

    await ask(model, HELLO, message, *answers(message), tools=(WEATHER,))
    body = server.requests[1].body
    assert re.findall(r"call_\d|sunny \d", json.dumps(body, sort_keys=True)).count("call_1") == 2
    assert re.findall(r"sunny \d", json.dumps(body)) == ["sunny 0", "sunny 1"]
    if api in ("anthropic", "google"):
        assert len(body.get("messages") or body["contents"]) == 3


async def test_an_output_tool_is_forced_and_returns_as_a_call(model, server, api):
    server.will(Reply(calls=[("final_answer", '{"city":"Oslo"}')]))
    response = await ask(model, tools=(WEATHER,), output=ANSWER)
    assert [call.name for call in response.message.tool_calls] == ["final_answer"]
    body = server.requests[0].body
    choice = body.get("tool_choice") or body["toolConfig"]["functionCallingConfig"]["mode"]
    assert choice == {"anthropic": {"type": "any"}, "google": "ANY"}.get(api, "required")
    assert "weather" in json.dumps(body["tools"])


async def test_an_output_tool_is_only_offered_where_thinking_forbids_forcing_it(server):
    server.will(Reply(["{}"]))
    thinking = {"anthropic_thinking": {"type": "enabled", "budget_tokens": 1024}}
    model = ProviderModel("anthropic:claude-haiku-4-5", base_url=server.url)
    await ask(model, tools=(WEATHER,), output=ANSWER, settings=thinking, max_output_tokens=2000)
    body = server.requests[0].body
    assert (body["tool_choice"], body["tools"][-1]["name"]) == ({"type": "auto"}, "final_answer")


@pytest.mark.parametrize("api", ["openai", "anthropic", "google"])
async def test_signed_reasoning_returns_only_to_its_model_and_only_unedited(model, server, api):
    server.will(Reply(calls=[OSLO], thought="hmm"), *[Reply(["Done"])] * 4)
    message = (await ask(model, tools=(WEATHER,))).message
    assert server.url not in message.provider_data
    other = ProviderModel(f"{api}:other", base_url=server.url)
    for receiver, sent in [
        (model, message),
        (other, message),
        (model, replace(message, text="edited")),
        (model, replace(message, provider_data=message.provider_data[:-9])),
    ]:
        await ask(receiver, HELLO, sent, *answers(sent), tools=(WEATHER,))
    assert [SIGNATURE in json.dumps(r.body) for r in server.requests[1:]] == [True, False, False, False]


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic"])
async def test_malformed_arguments_reach_the_runtime_as_written(model, server):
    server.will(Reply(calls=[("weather", '{"city": Oslo')]))
    assert (await ask(model, tools=(WEATHER,))).message.tool_calls[0].arguments == '{"city": Oslo'


@pytest.mark.parametrize("arguments", ['{"city": Oslo', "[1]", ""])
async def test_a_foreign_history_with_malformed_arguments_is_sent_as_valid_json(
    model, server, api, arguments
):
    server.will(Reply(["Sorry"]))
    odd_id = "functions.weather:0"
    message = AssistantMessage("", (ToolCall(odd_id, "weather", arguments),), "another model's data")
    await ask(model, HELLO, message, ToolMessage(odd_id, "weather", "bad", is_error=True), tools=(WEATHER,))
    body = server.requests[0].body
    match api:
        case "openai":
            sent = json.loads(body["input"][-2]["arguments"])
        case "openai-chat":
            sent = json.loads(body["messages"][-2]["tool_calls"][0]["function"]["arguments"])
        case "anthropic":
            call, result = (turn["content"][0] for turn in body["messages"][1:])
            assert re.fullmatch(r"[\w-]+", call["id"])
            assert (result["tool_use_id"], result["is_error"]) == (call["id"], True)
            sent = call["input"]
        case "google":
            sent = body["contents"][1]["parts"][0]["functionCall"]["args"]
    assert isinstance(sent, dict)


async def test_an_empty_reply_is_returned_and_left_out_of_the_next_request(model, server):
    server.will(Reply(), Reply(["Now"]))
    response = await ask(model)
    assert (response.message.text, response.message.tool_calls, response.finish) == ("", (), "stop")
    await ask(model, HELLO, response.message, UserMessage("Answer, please"))
    assert not re.search(r'"role": "(assistant|model)"', json.dumps(server.requests[1].body))


@pytest.mark.parametrize("finish", ["length", "filtered"])
async def test_an_unfinished_answer_says_why(model, server, finish):
    server.will(Reply(["Half a"], finish=finish))
    response = await ask(model)
    assert (response.finish, response.usage) == (finish, TokenUsage(20, 5))


async def test_input_includes_cached_tokens(model, server, api):
    usage = TokenUsage(1000, 50, cache_read=700, cache_write=200 if api == "anthropic" else 0)
    server.will(Reply(["Hi"], usage=usage))
    assert (await ask(model)).usage == usage


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_cached_tokens_that_a_server_left_out_are_added(model, server):
    server.will(Reply(["Hi"], usage=TokenUsage(10, 5, cache_read=700)))
    assert (await ask(model)).usage == TokenUsage(710, 5, cache_read=700)


async def test_a_file_name_that_is_not_utf8_is_sent_escaped(model, server):
    server.will(Reply(["Hi"]))
    name = b"caf\xe9.txt".decode(errors="surrogateescape")
    call = AssistantMessage("", (ToolCall("call_0", *OSLO),))
    await ask(model, UserMessage(name), call, ToolMessage("call_0", "weather", name), instructions=name)
    assert json.dumps(server.requests[0].body).count(r"caf\\udce9.txt") == 3


async def test_missing_usage_is_unknown_rather_than_zero(model, server):
    server.will(Reply(["Hi"], usage=None))
    assert (await ask(model)).usage is None


@pytest.mark.parametrize(("asked", "sent"), [(None, 64), (10_000, 64), (20, 20), (-1, 1)])
async def test_settings_can_lower_the_cap_but_never_raise_it(model, server, api, asked, sent):
    server.will(Reply(["Hi"]))
    await ask(model, settings={"max_tokens": asked})
    name = {"openai": "max_output_tokens", "google": "maxOutputTokens"}.get(api, "max_tokens")
    assert cap(server.requests[0].body) == {name: sent}


async def test_openai_reasoning_models_get_the_cap_under_the_name_they_accept(server):
    server.will(Reply(["Hi"]))
    await ask(ProviderModel("openai-chat:gpt-5.2", base_url=server.url))
    assert cap(server.requests[0].body) == {"max_completion_tokens": 64}


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_settings_reach_the_server(model, server):
    server.will(Reply(["Hi"]))
    extra = MappingProxyType({"min_p": 0.1})
    settings = {"temperature": 0.5, "stop_sequences": ("END",), "extra_body": extra, "anthropic_cache": True}
    await ask(model, settings=MappingProxyType(settings))
    assert server.requests[0].body.items() >= {"temperature": 0.5, "stop": ["END"], "min_p": 0.1}.items()


@pytest.mark.parametrize("api", ["openai"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"extra_body": {"max_output_tokens": 9999}},
            "'max_output_tokens' would let a request pass its budget",
        ),
        ({"extra_body": {"n_predict": -1}}, "'n_predict' would"),
        ({"extra_body": {"n": 8}}, "'n' would"),
        ({"openai_previous_response_id": "auto"}, "'openai_previous_response_id' would"),
        ({"extra_body": "n=8"}, "must be a mapping"),
        ({"temprature": 0}, "Did you mean 'temperature'"),
    ],
)
async def test_bad_settings_are_refused_before_anything_is_sent(model, server, settings, expected):
    error = await fault(model, settings=settings)
    assert expected in str(error)
    assert (error.retry, error.cut_short, server.requests) == (False, False, [])


@pytest.mark.parametrize("api", ["openai", "anthropic"])
async def test_tokens_are_counted_by_the_provider(model, server):
    server.count = 42
    assert await model.count_tokens(request(tools=(WEATHER,))) == 42


@pytest.mark.parametrize("api", ["google"])
async def test_the_count_covers_the_instructions_that_gemini_leaves_out(model, server):
    server.count = 42
    assert 1042 <= await model.count_tokens(request(instructions="x" * 1000)) < 1100


async def test_a_server_that_cannot_count_gives_no_count(model):
    assert await model.count_tokens(request()) is None


@pytest.mark.parametrize("api", ["openai", "openai-chat"])
async def test_a_request_has_the_bytes_that_openais_own_client_would_send(model, server, monkeypatch):
    sent, send = [], httpx2.AsyncClient.send

    async def noting(client, request, **options):
        sent.append(request.content)
        return await send(client, request, **options)

    server.will(Reply(calls=[OSLO, ROME], thought="Both"), Reply(["Done"]), Reply(["Done"]))
    message = (await ask(model, tools=(WEATHER,))).message
    odd = UserMessage('\x00\x1f\x7f\t"\\ \u2028 é 😀', (File(b"\x89PNG\r\n\x1a\n", "image/png"),))
    settings = {"extra_body": {"min_p": 1e-7, "note": "é"}}
    monkeypatch.setattr(httpx2.AsyncClient, "send", noting)
    await ask(model, odd, message, *answers(message), tools=(WEATHER,), settings=settings)
    monkeypatch.setattr(openai_client, "openai_client", lambda _, **options: AsyncOpenAI(**options))
    await ask(model, odd, message, *answers(message), tools=(WEATHER,), settings=settings)
    ours, theirs = sent
    assert ours == theirs


async def test_sending_a_message_leaves_nothing_behind_for_its_next_request(model, server):
    server.will(*[Reply(["Done"])] * 3)
    for messages in [HELLO], [HELLO, UserMessage("Again")], [HELLO]:
        await ask(model, *messages)
    assert server.requests[0].body == server.requests[2].body != server.requests[1].body
