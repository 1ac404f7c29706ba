"""pydantic-ai's other providers, and its model objects."""

import json
import sys

import pytest
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.deepseek import DeepSeekProvider

from orchestrator import MiniAgent, ModelError, Orchestrator, ProviderModel, TokenUsage, ToolMessage
from tests.models.requests import HELLO, WEATHER, ask, fault
from tests.models.server import SIGNATURE, Reply, Status
from tests.models.test_servers import OSLO, chat_stream

KEYS = {
    "openrouter": "OPENROUTER_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "vllm": "VLLM_API_KEY",
    "litellm": "LITELLM_API_KEY",
}


@pytest.mark.parametrize("prefix", KEYS)
@pytest.mark.parametrize("own_key", [None, "sk-own"])
async def test_a_prefix_works_and_keys_in_the_environment_stay_away_from_a_base_url(
    server, monkeypatch, prefix, own_key
):
    for name in (KEYS[prefix], "OPENAI_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "hosted-secret")
    server.will(Reply(["Hi"]))
    model = ProviderModel(f"{prefix}:maker/model", base_url=server.url, api_key=own_key)
    assert (await Orchestrator(model=model).run(MiniAgent("Greet"))).unwrap() == "Hi"
    assert "hosted" not in str(server.requests)
    assert ("sk-own" in str(server.requests)) == bool(own_key)


@pytest.mark.parametrize("prefix", ["azure", "azure-responses"])
async def test_an_azure_deployment_is_found_by_its_variables_and_its_key_is_never_shown(
    server, monkeypatch, prefix
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-secret")
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    server.will(Reply(["Hi"]), Status(500, {"error": {"message": "Bad azure-secret"}}))
    assert (await Orchestrator(model=f"{prefix}:my-deployment").run(MiniAgent("Greet"))).unwrap() == "Hi"
    assert server.requests[0].headers["api-key"] == "azure-secret"
    assert "Bad [redacted]" in str(await fault(ProviderModel(f"{prefix}:my-deployment")))
    assert len(server.requests) == 2


async def test_openrouter_gets_geminis_signed_reasoning_back(server):
    def sign(chunk):
        if "role" in (delta := chunk["choices"][0]["delta"]):
            detail = {
                "type": "reasoning.encrypted",
                "data": SIGNATURE,
                "format": "google-gemini-v1",
                "index": 0,
            }
            delta["reasoning_details"] = [detail]

    server.will(chat_stream(Reply(calls=[OSLO]), sign), Reply(["Done"]))
    model = ProviderModel("openrouter:google/gemini-3-flash-preview", base_url=server.url)
    message = (await ask(model, tools=(WEATHER,))).message
    await ask(
        model, HELLO, message, ToolMessage(message.tool_calls[0].id, "weather", "Sun"), tools=(WEATHER,)
    )
    assert SIGNATURE in json.dumps(server.requests[1].body["messages"][-2]["reasoning_details"])


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("openrouter:a/b", "OPENROUTER_API_KEY"),
        ("azure:mine", "AZURE_OPENAI_ENDPOINT"),
        ("ollama:qwen3", "OLLAMA_BASE_URL"),
        ("groq:llama", r'pip install "pydantic-ai-slim\[groq\]"'),
        ("azure-chat:mine", "unknown provider 'azure-chat'"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, spec, advice):
    monkeypatch.setitem(sys.modules, "groq", None)
    with pytest.raises(ModelError, match=advice):
        ProviderModel(spec).check()


def test_a_misspelt_prefix_is_corrected():
    with pytest.raises(ValueError, match="did you mean 'openrouter'"):
        ProviderModel("openruoter:a/b")


@pytest.mark.parametrize(
    "spec",
    [
        "deepseek:deepseek-chat",
        "azure-responses:gpt-5",
        "openrouter:openai/gpt-4.1",
        "xai:grok-4",
        "gateway/openai:gpt-5",
    ],
)
def test_a_prefix_has_its_sellers_price_but_not_at_another_server(server, spec):
    assert ProviderModel(spec).cost(TokenUsage(1000, 100)) > 0
    assert ProviderModel(spec, base_url=server.url).cost(TokenUsage(1000, 100)) is None


@pytest.mark.parametrize(
    ("spec", "max_input", "max_output"),
    [("openai:gpt-5", 272_000, 128_000), ("openai:gpt-4o", None, 16_384), ("ollama:gpt-5", None, None)],
)
def test_input_and_output_limits_are_the_listed_ones(spec, max_input, max_output):
    model = ProviderModel(spec)
    assert (model.max_input, model.max_output) == (max_input, max_output)


def model_object(server, **settings):
    provider = DeepSeekProvider(base_url=server.url, api_key="sk-object")
    return OpenAIChatModel("deepseek-chat", provider=provider, settings=settings)


def test_a_model_object_keeps_its_settings_for_one_run_after_another(server):
    server.will(Reply(["Hi"]), Reply(["Again"]))
    app = Orchestrator(model=ProviderModel(model_object(server, temperature=0.25, max_tokens=70)))
    assert [app.run_sync(MiniAgent("Greet")).unwrap() for _ in range(2)] == ["Hi", "Again"]
    body = server.requests[1].body
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (0.25, 70)


async def test_a_model_objects_settings_cannot_get_around_the_budget(server):
    assert "pass its budget" in str(await fault(ProviderModel(model_object(server, extra_body={"n": 8}))))


async def test_a_model_objects_key_and_headers_stay_out_of_errors(server):
    server.will(Status(401, {"error": {"message": "Bad sk-object and team-token"}}))
    model = ProviderModel(model_object(server, extra_headers={"x-team": "team-token"}))
    assert "Bad [redacted] and [redacted]" in str(await fault(model))


async def test_a_model_object_needs_no_server():
    async def stream(messages, info):
        yield "Hi"

    app = Orchestrator(model=ProviderModel(FunctionModel(stream_function=stream)))
    assert (await app.run(MiniAgent("Greet"))).unwrap() == "Hi"


def test_options_that_a_model_object_would_ignore_are_refused(server):
    with pytest.raises(ValueError, match="its own server and key"):
        ProviderModel(model_object(server), api_key="sk-other")
    with pytest.raises(TypeError, match="or a pydantic-ai model"):
        ProviderModel(object())
