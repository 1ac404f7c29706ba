"""A run goes on across edited prompts and changed code, and no effect is made twice."""

import asyncio
import dataclasses
import itertools

import pydantic
import pytest

from orchestrator import (
    AssistantMessage,
    Call,
    Deps,
    Limits,
    MiniAgent,
    Model,
    ModelResponse,
    Policy,
    StoreError,
    TokenUsage,
    ToolCall,
    ToolMessage,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say

pytestmark = pytest.mark.looptime


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    async def pay(who: str) -> str:
        paid.append(who)
        return f"paid {who}"

    return pay


def payer(*names):
    """A model that pays these people in turn, and needs a new reply for each."""

    def reply(request):
        done = " ".join(each.text for each in request.messages if isinstance(each, ToolMessage))
        left = [name for name in names if f"paid {name}" not in done]
        return call_tool("pay", who=left[0]) if left else say("Done")

    return ScriptedModel(reply)


async def decided(app, result, action="approve", *text):
    [item] = result.pending
    await getattr(app, action)(result.run_id, item.id, *text)
    return await app.resume(result.run_id)


@pytest.mark.parametrize(
    "edit",
    [{"instructions": "Bob first"}, {"settings": {"max_tokens": 99}}, {"max_turns": 9}, {"model": "other"}],
)
async def test_an_edited_agent_keeps_its_turns_and_its_approval(machine, pay, paid, edit):
    def deploy(model, /, **options):
        if "model" in options:
            options["model"], model.name = model, "other"

        @skill(uses=[pay])
        async def main(ctx):
            return await ctx.call(MiniAgent("Pay Ann and Bob", [pay], **options))

        return machine.app(main, model=model, policy=Policy(approve="pay"))

    app = deploy(payer("Ann", "Bob"))
    waiting = await decided(app, await app.run(Call("main")))
    result = await decided(deploy(model := payer("Bob", "Ann"), **edit), waiting)
    assert (result.unwrap(), paid) == ("Done", ["Ann", "Bob"])
    [request] = model.requests
    assert edit.get("instructions", "") in request.instructions and len(request.messages) == 5


async def test_a_tool_that_a_deploy_adds_is_reserved_for_in_the_next_turn(machine, pay):
    class Billing(Model):
        name = "billing"

        async def request(self, request, on_text):
            usage = TokenUsage(sum(len(each.description) for each in request.tools) + 100, 10)
            calls = () if len(request.messages) > 1 else (ToolCall("1", "pay", '{"who": "Ann"}'),)
            return ModelResponse(AssistantMessage("Done", calls), usage)

    async def refund(who: str) -> None: ...

    def deploy(*tools):
        @skill(uses=tools)
        async def main(ctx):
            return await ctx.call(MiniAgent("Pay Ann", tools))

        return machine.app(main, model=Billing(), policy=Policy(approve="pay"))

    refund.__doc__ = "Mind the rules. " * 500
    waiting = await deploy(pay).run(Call("main"), limits=Limits(max_tokens=5000))
    result = await decided(deploy(pay, tool(refund)), waiting)
    assert (result.error.rule, result.usage.tokens) == ("max_tokens", waiting.usage.tokens)


async def test_a_clock_in_the_instructions_costs_one_approval_and_one_effect(machine, pay, paid):
    clock = itertools.count()

    @skill(uses=[pay])
    async def main(ctx):
        await ctx.call(MiniAgent("Pay Ann", [pay], instructions=f"Now: {next(clock)}"))
        await ctx.ask_user("Anything else?")

    app = machine.app(main, model=(model := payer("Ann")), policy=Policy(approve="pay"))
    first = await app.run(main(), run_id="r")
    for _ in range(10):
        assert (await app.resume("r")).pending == first.pending
    result = await decided(app, await decided(app, first), "answer", "No")
    assert (result.status, paid, len(model.requests)) == ("ok", ["Ann"], 2)


async def test_agents_that_differ_only_in_their_instructions_keep_their_own_answers(machine):
    @skill
    async def main(ctx):
        moods = ["glum", "glad"] if machine.deaths else ["glad", "glum"]
        results = await ctx.gather(MiniAgent("Review", instructions=mood) for mood in moods)
        await machine.die()
        return [result.unwrap() for result in results]

    model = ScriptedModel(lambda request: say(request.instructions[:4]))
    await machine.app(main, model=model).run(main(), run_id="r")
    assert (await machine.app(main, model=model).resume("r")).unwrap() == ["glum", "glad"]


async def test_a_recorded_answer_is_not_passed_off_as_another_output_type(machine):
    @skill
    async def main(ctx):
        answer = await ctx.call(MiniAgent("Count", output=list[int] if machine.deaths else str))
        await machine.die()
        return answer

    model = ScriptedModel([say("Three"), say([3])])
    await machine.app(main, model=model).run(main(), run_id="r")
    assert (await machine.app(main, model=model).resume("r")).unwrap() == [3]


def two_versions(machine, pay, before, after):
    @skill(uses=[pay])
    async def step(ctx, names: list[str]):
        for name in names if not machine.deaths or "step" not in after else ():
            await ctx.call(pay(name))

    @skill(uses=[pay, step])
    async def main(ctx):
        for each in after.get("main", ()) if machine.deaths else before:
            await ctx.call(pay(each) if isinstance(each, str) else step(each))
        await machine.die()

    async def run():
        await machine.app(main).run(main(), run_id="r")
        app = machine.app(main)
        return app, await app.resume("r")

    return run()


async def test_a_decision_about_one_effect_never_releases_another(machine, pay, paid):
    app, waiting = await two_versions(machine, pay, ["Ann"], {"main": ["Bob", "Ann again", "Ann"]})
    waiting = await decided(app, waiting)
    assert (paid, waiting.pending[0].arguments) == (["Ann", "Bob"], {"who": "Ann again"})
    assert (await decided(app, waiting)).status == "ok" and paid == ["Ann", "Bob", "Ann again"]


async def test_once_a_person_has_identified_an_effect_later_ones_run_unasked(machine, pay, paid):
    app, waiting = await two_versions(machine, pay, ["Ann"], {"main": ["Ann Lee", "Bob"]})
    assert (await decided(app, waiting, "answer", "paid")).status == "ok" and paid == ["Ann", "Bob"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["Ann"], {"main": [["Ann"]]}),
        ([["Ann"]], {"main": ["Ann"]}),
    ],
    ids=["into a skill", "out of a skill"],
)
async def test_an_effect_that_has_moved_is_put_to_a_person(machine, pay, paid, before, after):
    _, waiting = await two_versions(machine, pay, before, after)
    assert (paid, waiting.pending[0].kind) == (["Ann"], "effect")


async def test_an_effect_that_an_open_skill_has_left_to_its_caller_is_put_to_a_person(machine, pay, paid):
    @skill(uses=[pay])
    async def step(ctx):
        if not machine.deaths:
            await ctx.call(pay("Ann"))
            await machine.die()

    @skill(uses=[pay, step])
    async def main(ctx):
        await ctx.call(step())
        await ctx.call(pay("Ann"))

    await machine.app(main).run(main(), run_id="r")
    for _ in range(2):
        assert (await machine.app(main).resume("r")).pending[0].kind == "effect"
    assert paid == ["Ann"]


async def test_an_effect_keeps_its_result_under_another_goal_and_other_constraints(machine, pay, paid):
    @skill(uses=[pay])
    async def main(ctx):
        ctx.share(version=machine.deaths)
        receipt = await ctx.call(pay("Ann").options(goal=f"Take {machine.deaths}", constraints="Be quick"))
        await machine.die()
        return receipt

    await machine.app(main).run(main(), run_id="r")
    assert (await machine.app(main).resume("r")).unwrap() == "paid Ann" and paid == ["Ann"]


async def test_a_step_that_was_removed_holds_nothing_up(machine, pay, paid):
    @tool
    async def notify(text: str): ...

    @tool
    async def archive(): ...

    @skill(uses=[pay, notify, archive])
    async def main(ctx):
        if not machine.deaths:
            await ctx.call(notify("Starting"))
        await ctx.call(pay("Ann"))
        await machine.die()
        await ctx.call(archive())

    await machine.app(main).run(main(), run_id="r")
    assert (await machine.app(main).resume("r")).status == "ok"


def pydantic_order(**more):
    return pydantic.create_model("Order", who=(str, ...), **{name: (str, v) for name, v in more.items()})


def dataclass_order(**more):
    return dataclasses.make_dataclass("Order", [("who", str), *((k, str, v) for k, v in more.items())])


@pytest.mark.parametrize("make", [pydantic_order, dataclass_order])
async def test_an_optional_field_may_be_added_while_a_run_waits(machine, paid, make):
    def deploy(Order):
        @tool
        async def charge(order: Order) -> Order:
            paid.append("charged")
            return order

        @tool
        async def ship(order: Order) -> None:
            paid.append("shipped")

        @skill(uses=[charge, ship])
        async def fulfil(ctx, order: Order):
            await ctx.call(ship(await ctx.call(charge(order))))

        @skill(uses=[fulfil.with_tools])
        async def main(ctx, order: Order):
            ctx.share(order=order)
            await ctx.call(fulfil(order))
            return order.note

        return machine.app(main, policy=Policy(approve="ship"))

    waiting = await deploy(make()).run(Call("main", order={"who": "Ann"}))
    result = await decided(deploy(make(note="none")), waiting)
    assert (result.unwrap(), paid) == ("none", ["charged", "shipped"])


async def test_a_run_that_began_with_deps_does_not_go_on_without_them(machine):
    @tool
    async def pay(ledger: Deps[list]) -> None:
        ledger.append(1)

    app, ledger = machine.app(pay, policy=Policy(approve="pay")), []
    waiting = await app.run(pay(), deps=ledger)
    with pytest.raises(StoreError, match="began with deps"):
        await decided(app, waiting)
    assert (await app.resume(waiting.run_id, deps=ledger)).status == "ok" and ledger == [1]


async def test_a_finished_run_that_is_reopened_takes_every_order(machine, pay):
    app = machine.app(pay)
    async with app.reopen((await app.run(pay("Ann"))).run_id) as run:
        for order in run.keep_waiting, run.suspend, run.interrupt, run.cancel:
            order()
        await asyncio.sleep(0)
    assert run.outcome.value == "paid Ann"
