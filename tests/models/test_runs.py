"""MiniAgents on provider models, from `Orchestrator.run` to the wire and back."""

import asyncio
import json

import pytest
from msgspec import Struct

from orchestrator import Limits, MiniAgent, Orchestrator, ProviderModel, TokenUsage, skill, tool
from orchestrator.models.endpoint import APIS
from tests.models.conftest import SPECS
from tests.models.requests import ask
from tests.models.server import HANG, SIGNATURE, Reply, Status


@tool(read_only=True)
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


class Stop(Struct):
    city: str


class Trip(Struct):
    stops: list[Stop]


def test_a_model_string_works_for_one_run_after_another(api, server, monkeypatch):
    monkeypatch.setenv(APIS[api].url_variable, server.url)
    server.will(Reply(["Hello"]), Reply(["Again"]))
    app = Orchestrator(model=SPECS[api])
    assert [app.run_sync(MiniAgent("Say hello")).unwrap() for _ in range(2)] == ["Hello", "Again"]


async def test_parallel_tools_then_a_typed_answer_that_needs_correcting(model, server, api):
    server.will(
        Reply(calls=[("weather", '{"city": "Oslo"}'), ("weather", '{"city": "Rome"}')], thought="hmm"),
        Reply(calls=[("final_answer", '{"stops": 1}')]),
        Reply(calls=[("final_answer", '{"stops": [{"city": "Rome"}]}')]),
    )
    result = await Orchestrator(model=model).run(MiniAgent("Plan a trip", uses=[weather], output=Trip))
    assert result.unwrap() == Trip([Stop("Rome")])
    assert (result.usage.calls, result.usage.tokens) == (2, 75)
    last = json.dumps(server.requests[-1].body)
    assert all(text in last for text in ("Sunny in Oslo", "Sunny in Rome", "not accepted"))
    assert (SIGNATURE in last) == (api != "openai-chat")


async def test_a_conversation_moves_to_another_provider(model, server):
    server.will(
        Reply(calls=[("weather", '{"city": "Oslo"}')], thought="hmm"), Reply(["Sunny"]), Reply(["Yes"])
    )
    app = Orchestrator(model=ProviderModel("anthropic:first", base_url=server.url))
    first = await app.run(MiniAgent("Weather in Oslo?", uses=[weather]))
    second = await app.run(MiniAgent("Sure?", history=first.messages, model=model))
    assert second.unwrap() == "Yes"
    sent = json.dumps(server.requests[-1].body)
    assert "Sunny in Oslo" in sent
    assert SIGNATURE not in sent


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_passing_rate_limit_is_waited_out_and_charged_once(model, server):
    server.will(*[Status(429, headers={"retry-after": 1})] * 2, Reply(["Done"]))
    result = await Orchestrator(model=model).run(MiniAgent("Work"))
    assert (result.unwrap(), result.usage.tokens) == ("Done", 25)
    first, _, last = server.requests
    assert last.time - first.time >= 2


@pytest.mark.parametrize("api", ["openai"])
async def test_a_lasting_rate_limit_is_no_answer_and_costs_nothing(model, server, monkeypatch):
    server.will(*[Status(429)] * 100)
    monkeypatch.setattr("supervisors.execution.model_retry.RETRY_FOR", 0.05)
    result = await Orchestrator(model=model).run(MiniAgent("Work"))
    assert (result.status, len(server.requests)) == ("failed", 2)
    assert result.usage.tokens == 0


async def test_cache_writes_count_towards_tokens_and_cost(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test")
    usage = TokenUsage(100_010, 50, cache_write=100_000)
    server.will(Reply(calls=[("weather", '{"city": "Oslo"}')], usage=usage), Reply(["Sunny"], usage=usage))
    app = Orchestrator(model=SPECS["anthropic"], limits=Limits(max_tokens=150_000))
    result = await app.run(MiniAgent("Weather in Oslo?", uses=[weather]))
    assert (result.status, result.error.rule, len(server.requests)) == ("refused", "max_tokens", 1)
    assert result.usage.tokens == 100_060
    assert result.usage.cost == pytest.approx((10 * 3 + 100_000 * 3.75 + 50 * 15) / 1e6)


async def test_a_cost_limit_on_a_local_model_needs_a_price(server):
    app = Orchestrator(model=ProviderModel(SPECS["anthropic"], base_url=server.url))
    result = await app.run(MiniAgent("Work"), limits=Limits(max_cost=1))
    assert "price" in result.error.message
    assert server.requests == []


async def test_an_answer_cut_off_by_the_cap_is_not_ok_and_is_charged(model, server):
    server.will(Reply(["The cause of the outage was"], finish="length"))
    result = await Orchestrator(model=model).run(MiniAgent("Explain"))
    assert "cut off" in result.error.message
    assert result.usage.tokens == 25


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_a_dropped_stream_is_tried_again_and_charged_what_it_used(model, server):
    server.will(Reply(["Half"], then="drop"), Reply(["Whole"]))
    result = await Orchestrator(model=model).run(MiniAgent("Work", settings={"max_tokens": 500}))
    assert result.unwrap() == "Whole"
    assert 25 < result.usage.tokens < 500  # the whole reply's 25, and no cap


async def test_a_deadline_hangs_up_on_a_silent_server(model, server):
    server.will(Reply(["Ready"]), HANG)
    await ask(model)  # loads the SDK outside the deadline
    result = await Orchestrator(model=model).run(MiniAgent("Work"), limits=Limits(timeout=1))
    assert result.status == "timed_out"
    assert await asyncio.to_thread(server.hung_up.wait, 10)


UNKNOWN = [("final_answer", '{"stance": "unknown"}')]


@pytest.mark.parametrize(("name", "cap"), [("gpt-4.1", 512), ("gpt-6.1-sol", 8_192)])
async def test_a_judges_cap_leaves_room_for_reasoning_only_if_the_model_has_it(server, name, cap):
    server.will(Reply(calls=UNKNOWN))
    app = Orchestrator(model=ProviderModel(f"openai:{name}", base_url=server.url))
    (await app.run(MiniAgent("Judge", judges="It rains"))).unwrap()
    assert server.requests[0].body["max_output_tokens"] == cap


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_a_local_model_that_reasons_is_cut_off_only_once(model, server):
    @skill
    async def two_judges(ctx):
        for _ in range(2):
            await ctx.call(MiniAgent("Judge", judges="It rains"))

    server.will(Reply(thought="hmm " * 512, finish="length"), *[Reply(calls=UNKNOWN, thought="hmm")] * 2)
    (await Orchestrator(model=model).run(two_judges())).unwrap()
    assert [request.body["max_tokens"] for request in server.requests] == [512, 8_192, 8_192]
