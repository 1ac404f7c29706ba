"""Strings that are not exactly `str`, where the runtime records text."""

import enum

import pytest

from orchestrator import Call, MiniAgent, TokenUsage, skill, tool
from orchestrator.testing import ScriptedModel, say
from tests.core.kit import echo

pytestmark = pytest.mark.looptime


class Text(enum.StrEnum):
    ECHO = "echo"


@pytest.mark.parametrize("kind", ["answer", "enum"])
async def test_an_answer_or_an_enum_member_serves_wherever_a_string_does(machine, kind):
    @tool
    async def pay(text: str) -> str:
        paid.append(text)
        return text

    @skill(uses=[pay, echo])
    async def main(ctx):
        answer = await ctx.ask_user("What?")
        text = answer if kind == "answer" else Text.ECHO
        await ctx.call(pay(text).options(goal=text, constraints=text, shared={text: 1}))
        await ctx.call(Call(text).options(presumes=text))
        await ctx.call(MiniAgent(text, name=text, instructions=text))
        ctx.claim(text, cites=[answer])
        ctx.decide(text, require=1)
        return await ctx.ask_user(text)

    paid, asked = [], []
    app = machine.app(main, model=ScriptedModel(say("Once")))
    result = await app.run(main(), goal=Text.ECHO, constraints=Text.ECHO, shared={"given": 1})
    while result.status == "needs_input":
        asked.append(result.pending[0].question)
        await app.answer(result.run_id, result.pending[0].id, "echo")
        result = await app.resume(result.run_id)
    assert result.unwrap() == "echo" and asked == ["What?", "echo"] and paid == ["echo"]


async def test_what_cannot_be_recorded_stops_the_run_and_says_why(machine):
    class Count(int):
        pass

    model = ScriptedModel(say("Hello").options(usage=TokenUsage(Count(1), 1)))
    result = await machine.app(model=model).run(MiniAgent("Greet"))
    assert result.status == "failed" and "could not be recorded: a Count" in result.error.message
