"""A model that makes one call again and again."""

import pytest

from orchestrator import Context, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import traced

pytestmark = pytest.mark.looptime


@tool
async def add_row(name: str) -> str:
    return "Added."


@tool(read_only=True)
async def status() -> str:
    return "Pending."


@skill(uses=[status])
async def check(ctx: Context) -> str:
    return await ctx.call(status())


async def play(steps, uses):
    app = Orchestrator(model=ScriptedModel([*steps, say("Done")]))
    result, ends = await traced(app, MiniAgent("Work", uses))
    told = ["times in a row" in message.text for message in result.messages[2::2]]
    return told, [end.status == "ok" or end.error.rule for end in ends if len(end.path) == 2]


async def test_it_is_told_at_the_third_and_an_effect_is_refused_from_the_fifth():
    told, ends = await play([call_tool(add_row, name="Ann")] * 7, [add_row])
    assert told == [False] * 2 + [True] * 5 and ends == [True] * 4 + ["cycle"] * 3


@pytest.mark.parametrize("poll", [status, check])
async def test_polling_goes_on(poll):
    told, ends = await play([call_tool(poll)] * 9, [status, check])
    assert told == [False] * 2 + [True] * 7 and ends == [True] * 9


async def test_other_arguments_results_or_calls_in_between_are_no_repetition():
    numbers = iter(range(99))

    @tool
    async def take_number() -> int:
        return next(numbers)

    steps = [call_tool(add_row, name=str(n)) for n in range(5)] + [call_tool(take_number)] * 5
    steps += [call_tool(add_row, name="Ann"), call_tool(status)] * 4
    assert await play(steps, [add_row, status, take_number]) == ([False] * 18, [True] * 18)
