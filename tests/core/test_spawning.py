"""What spawned agents get, and what is left of their work when they reach a limit."""

import random

import pytest

from orchestrator import Limits, MiniAgent, ModelError, Orchestrator, Price, Spawn, main_agent
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import traced
from tests.core.strict_model import StrictModel, read

pytestmark = pytest.mark.looptime


def team(researchers, delay=lambda: 1, padding=""):
    """Researchers that would read for ever, and a lead that answers with what it was told."""

    def script(request):
        if request.purpose == "last":
            step = say(f"{request.goal} found gold.{padding}")
        elif request.agent != "lead":
            step = call_tool(read, number=len(request.messages))
        elif len(request.messages) > 1:
            step = say(f"{sum('found gold' in message.text for message in request.messages)} found gold.")
        else:
            return [call_tool("spawn_agent", goal=f"Mine {number}") for number in range(researchers)]
        return step.options(delay=delay())

    return script


def lead(can_spawn=True, **options):
    return MiniAgent("Find gold", [read], name="lead", can_spawn=can_spawn, **options)


@pytest.mark.parametrize("limits", [Limits(max_tokens=100_000), Limits(max_cost=0.5)])
async def test_researchers_that_use_up_the_budget_report_and_the_lead_answers(limits):
    model = StrictModel(team(6), window=200_000, price=Price(3, 15))
    result, ends = await traced(Orchestrator(model=model), lead(max_turns=99), limits=limits)
    assert result.unwrap() == "6 found gold."
    researchers = [end for end in ends if end.path == ("lead", "agent")]
    assert {end.status for end in researchers} == {"refused"}
    assert sorted(end.partial for end in researchers) == [f"Mine {n} found gold." for n in range(6)]
    assert 'Unfinished, INFERENCE by "lead > agent": "Mine 0 found gold."' in result.messages[2].text
    assert result.usage.tokens <= (limits.max_tokens or 10**9) and result.usage.cost <= (
        limits.max_cost or 99
    )


@pytest.mark.parametrize("tokens", range(20_000, 120_000, 7_000))
async def test_the_lead_answers_however_long_the_reports_are(tokens):
    model = StrictModel(team(6, padding=" More." * 600), window=200_000)
    result = await Orchestrator(model=model).run(lead(max_turns=99), limits=Limits(max_tokens=tokens))
    assert result.unwrap() == "6 found gold." and result.usage.tokens <= tokens


async def test_spawn_sets_the_model_instructions_and_limits_of_each():
    small, large = StrictModel(team(2), window=200_000), ScriptedModel(team(2))
    spawn = Spawn(model=small, instructions="Dig deep.", limits=Limits(max_tokens=8_000))
    result, ends = await traced(Orchestrator(model=large), lead(spawn, settings={"temperature": 1}))
    assert result.unwrap() == "2 found gold."
    assert {request.agent for request in large.requests} == {"lead"}
    assert all(each.instructions.startswith("Dig deep.") and not each.settings for each in small.requests)
    spent = [end.usage.tokens for end in ends if end.path == ("lead", "agent")]
    assert len(spent) == 2 and all(2_000 < each <= 8_000 for each in spent)


async def test_the_main_agents_last_turn_is_within_max_turns_and_has_no_tools():
    model = ScriptedModel(team(0))
    app = Orchestrator(model=model, store=":memory:")
    result = await app.run(main_agent(app, "Mine", [read], max_turns=3))
    assert (result.error.rule, result.partial) == ("max_turns", "Mine found gold.")
    assert [bool(request.tools) for request in model.requests] == [True, True, False]
    assert (await app.resume(result.run_id)).partial == result.partial and len(model.requests) == 3


async def test_a_retry_goes_on_from_before_the_last_turn():
    model = ScriptedModel(team(0))
    app = Orchestrator([read], model=model, store=":memory:")
    first = await app.run(main_agent(app, "Mine", [read], max_turns=3))
    again = await app.retry(first.run_id)
    assert [request.purpose for request in model.requests] == ["turn", "turn", "last"] * 2
    assert again.usage.calls == 4 and again.partial == first.partial


async def test_an_agent_that_code_made_gets_no_last_turn():
    model = ScriptedModel(team(0))
    result = await Orchestrator(model=model).run(MiniAgent("Mine", [read], max_turns=3))
    assert (result.error.rule, result.partial) == ("max_turns", None)


@pytest.mark.parametrize("seed", range(30))
async def test_shared_caps_fallbacks_summaries_and_last_turns_never_pass_a_budget(seed):
    chance = random.Random(seed)
    script = team(chance.randint(1, 12), chance.random)

    def flaky(request):
        return ModelError("Overloaded", retry=True) if chance.random() < 0.4 else wordy(request)

    def wordy(request):
        is_long = request.agent != "lead" and (request.purpose == "summary" or chance.random() < 0.05)
        return say("word " * chance.randint(1, 4_000)) if is_long else script(request)

    models = [
        StrictModel(flaky, window=chance.choice([6_000, 200_000]), price=Price(1, 5)),
        StrictModel(wordy, window=200_000, price=Price(15, 75), bytes_per_token=chance.choice([1, 4])),
    ]
    limits = Limits(max_tokens=chance.randint(5_000, 300_000), max_cost=chance.uniform(0.05, 2))
    result = await Orchestrator(model=models).run(lead(max_turns=40), limits=limits)
    assert result.status in ("ok", "refused")
    assert 0 < sum(model.billed for model in models) == result.usage.tokens <= limits.max_tokens
    assert result.usage.cost <= limits.max_cost
