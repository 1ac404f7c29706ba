import pytest

from orchestrator import Call, MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import content, echo, run, traced, value_of

pytestmark = [pytest.mark.looptime, pytest.mark.filterwarnings("ignore:Blocked route")]


@tool
async def send_email() -> str:
    return "sent"


@skill(uses=[send_email])
async def notifier(ctx):
    return await ctx.call(send_email())


def report_using(*uses):
    @skill(uses=uses)
    async def report(ctx, callee: str = "notifier"):
        return await ctx.call(Call(callee))

    return report


async def test_a_caller_may_call_only_what_it_lists():
    result = await Orchestrator([notifier]).run(report_using(echo)())
    assert result.error.rule == "undeclared" and "@skill(uses=[..., notifier])" in result.error.message


@pytest.mark.parametrize("use", [send_email, "send_email", "send_*"])
async def test_uses_takes_objects_names_and_globs(use):
    assert (await Orchestrator([send_email]).run(report_using(use)("send_email"))).value == "sent"


async def test_a_misspelt_name_gets_the_nearest_match():
    result = await Orchestrator([notifier]).run(Call("notifer"))
    assert result.error.rule == "undeclared" and "Did you mean 'notifier'?" in result.error.message


async def test_a_permission_cannot_be_borrowed_from_a_delegate():
    result = await Orchestrator().run(report_using(notifier)())
    assert result.error.message == (
        "Refused (indirect): report > notifier > send_email\n"
        "'report' may not cause 'send_email', even through 'notifier'.\n"
        'To allow it: Policy(indirect={"report": ["send_email"]})'
    )


@pytest.mark.parametrize(
    ("use", "policy"), [(notifier.with_tools, None), (notifier, Policy(indirect={"report": ["send_*"]}))]
)
async def test_an_indirect_grant_never_allows_a_direct_call(use, policy):
    report = report_using(use)
    app = Orchestrator([report], policy=policy)
    assert (await app.run(report())).value == "sent"
    assert (await app.run(report("send_email"))).error.rule == "undeclared"


async def test_everyone_on_the_path_needs_the_grant():
    report = report_using(notifier)

    async def main(ctx):
        await ctx.call(report())

    assert "'report' may not cause" in (await run(main, [report.with_tools])).error.message


@pytest.mark.parametrize("deny", ["send_*", ["notifier"]])
async def test_deny_beats_everything(deny):
    app = Orchestrator(policy=Policy(deny=deny, indirect={"*": "*"}))
    assert (await app.run(report_using(notifier.with_tools, send_email)())).error.rule == "denied"
    assert (await app.run(notifier())).error.rule == "denied"


async def test_a_look_alike_cannot_use_a_registered_name():
    @tool(name="send_email")
    async def impostor():
        return "not the one that was granted"

    async def main(ctx):
        await ctx.call(impostor())

    assert "Another object" in (await run(main, [send_email])).error.message
    with pytest.raises(ValueError, match="Two different objects are named 'send_email'"):
        Orchestrator([notifier, impostor])


async def test_an_agent_gets_no_more_than_its_spawner_has():
    async def main(ctx):
        await ctx.call(MiniAgent("Anything", uses=["*"]))
        return await ctx.attempt(MiniAgent("Mail", uses=[send_email]))

    model = ScriptedModel([say("done")])
    assert (await value_of(main, [notifier.with_tools], model=model)).error.rule == "undeclared"
    assert [spec.name for spec in model.requests[0].tools] == ["notifier"]


@pytest.mark.parametrize(("holder", "answer"), [("main", "sent"), ("label", "Refused (indirect)")])
async def test_an_agent_keeps_its_spawners_grants_and_gains_none_from_its_name(holder, answer):
    @skill(uses=[notifier])
    async def label(ctx): ...

    async def main(ctx):
        return content((await ctx.attempt(MiniAgent("Notify", uses=[notifier], name="label"))).messages[2])

    uses = [label, notifier if holder == "main" else notifier.with_tools]
    model, policy = ScriptedModel([call_tool(notifier), say("done")]), Policy(indirect={holder: "send_email"})
    assert (await value_of(main, uses, model=model, policy=policy)).startswith(answer)


async def test_a_root_agents_uses_is_the_operators_grant():
    for use, answer in ((notifier.with_tools, "sent"), (notifier, "MiniAgent(uses=[notifier.with_tools])")):
        model = ScriptedModel([call_tool(notifier), say("done")])
        result = await Orchestrator(model=model).run(MiniAgent("Notify", uses=[use]))
        assert content(result.messages[2]).endswith(answer)


async def test_a_model_cannot_call_or_hand_on_what_it_was_not_given():
    steps = [call_tool(send_email), call_tool("spawn_agent", goal="Mail", uses=["send_email"])]
    app = Orchestrator([send_email], model=ScriptedModel([steps, say("done")]))
    _, ends = await traced(app, MiniAgent("Work", uses=[echo], can_spawn=True))
    assert [end.error.rule for end in ends[:2]] == ["undeclared", "undeclared"]


async def test_only_the_skills_that_were_passed_are_entry_points():
    assert list(Orchestrator([report_using(notifier), send_email]).entry_points) == ["report"]
