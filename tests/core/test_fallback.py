"""A list of models is tried in order."""

import pytest

from orchestrator import Limits, MiniAgent, ModelError, ModelWaiting, Orchestrator, Price, TokenUsage
from orchestrator.testing import ScriptedModel, say
from tests.core.kit import now
from tests.core.strict_model import StrictModel, read, reader, sent_text

pytestmark = pytest.mark.looptime
DOWN = ModelError("Overloaded.", retry=True, retry_after=30)


@pytest.mark.parametrize("fault", [DOWN, ModelError("No such model.")])
async def test_the_next_model_is_tried_at_once_and_priced_as_itself(fault):
    first = ScriptedModel([fault], price=Price(1, 1))
    second = ScriptedModel([say("Hi").options(usage=TokenUsage(10, 10))], price=Price(1_000, 1_000))
    second.max_output = 100
    result = await Orchestrator().run(MiniAgent("Greet", model=[first, second]))
    assert (result.unwrap(), result.usage.cost, now()) == ("Hi", 0.02, 0)
    assert [model.requests[0].max_output_tokens for model in (first, second)] == [8_192, 100]


async def test_a_fallback_that_the_budget_cannot_pay_for_is_not_asked():
    dear = ScriptedModel([], price=Price(10**6, 10**6))
    app = Orchestrator(model=[ScriptedModel([DOWN]), dear], limits=Limits(max_cost=1))
    assert (await app.run(MiniAgent("Greet"))).error.rule == "max_cost" and not dear.requests


async def test_it_waits_only_when_all_have_failed_and_then_begins_with_the_first():
    app = Orchestrator(model=[ScriptedModel([DOWN, say("First")]), ScriptedModel([ModelError("No key.")])])
    async with app.start(MiniAgent("Greet")) as run:
        [wait] = [event async for event in run.events() if isinstance(event, ModelWaiting)]
        assert (await run.result()).unwrap() == "First"
    assert wait.seconds == now() == 30 and "Overloaded. No key." in wait.reason


async def test_a_small_fallback_gets_a_cap_that_fits_and_does_not_shrink_the_first_for_good():
    faults = iter([None] * 20 + [DOWN] * 2)
    large = StrictModel(lambda request: next(faults, None) or reader(80)(request), window=200_000)
    small = StrictModel(reader(80), window=8_000)
    result = await Orchestrator(model=[large, small]).run(MiniAgent("Read", [read], max_turns=99))
    assert result.unwrap() == "Done" and small.requests
    assert len(sent_text(large.requests[-1])) > 100_000


def test_a_list_must_hold_models():
    with pytest.raises(ValueError, match="empty list"):
        MiniAgent("Greet", model=[])
    with pytest.raises(TypeError, match="not int"):
        Orchestrator(model=[ScriptedModel([]), 3])
