import pytest

from orchestrator import MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say

pytestmark = pytest.mark.looptime


@tool
async def send(to: str) -> str:
    raise AssertionError("the real tool ran")


@skill(uses=[send])
async def team(ctx, goals: list[str]):
    results = await ctx.gather(MiniAgent(goal, [send], model="openai:real") for goal in goals)
    return [result.status == "ok" and result.value for result in results]


app = Orchestrator([team])


async def fake_send(to):
    return f"pretended to send to {to}"


async def test_scripts_are_matched_by_goal_whatever_the_timing():
    slow, fast = (call_tool(send, to="ann").options(delay=delay) for delay in (5, 1))
    model = ScriptedModel({"Mail": [slow, say("first"), fast, say("second")], "Mail nobody": [say("third")]})
    with app.override(model=model, tools={send: fake_send}):
        result = await app.run(team(["Mail ann", "Mail nobody", "Mail ann"]))
    assert result.value == ["first", "third", "second"]
    assert model.requests[-1].messages[-1].text.count("pretended to send to ann") == 1


@pytest.mark.parametrize(("goals", "cause"), [(["Mail", "Dance"], "Unexpected request"), ([], "Unused step")])
async def test_a_script_must_be_played_exactly_even_if_the_skill_hides_the_failure(goals, cause):
    with pytest.raises(AssertionError, match=cause), app.override(model=ScriptedModel({"Mail": [say("ok")]})):
        assert (await app.run(team(goals))).status == "ok"


async def test_an_override_ends_with_its_block():
    with app.override(tools=[tool(fake_send, name="send")]):
        assert (await app.run(send("ann"))).status == "ok"
    assert "the real tool ran" in (await app.run(send("ann"))).error.message


async def test_a_misspelt_override_cannot_let_the_real_tool_run():
    with pytest.raises(ValueError, match="Did you mean 'send'"), app.override(tools={"sned": fake_send}):
        pass
