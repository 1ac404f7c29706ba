"""Middleware wraps every call and request, and whatever it does the rules hold."""

import asyncio

import pytest
from msgspec.structs import replace

from orchestrator import (
    Actor,
    AssistantMessage,
    Limits,
    Middleware,
    MiniAgent,
    Model,
    ModelEnded,
    ModelError,
    ModelResponse,
    Orchestrator,
    Policy,
    Restart,
    TextDelta,
    TokenUsage,
    UserMessage,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.store.test_hard_cases import answered

pytestmark = pytest.mark.looptime


def having(holds_text=False, **methods):
    methods = {name: staticmethod(method) for name, method in methods.items()}
    return type("Guard", (Middleware,), {"holds_text": holds_text, **methods})()


@tool(read_only=True)
async def look(limit: int = 3) -> list[str]:
    return ["seen"]


@skill
class Tally(Actor):
    total = 0

    async def receive(self, ctx, amount: int) -> int:
        self.total += amount
        return self.total


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    async def pay() -> str:
        paid.append(1)
        return "receipt"

    return pay


async def test_every_kind_of_call_goes_through_in_the_order_of_the_list():
    def noting(label):
        async def around_call(call, proceed):
            seen.append((label, call.kind, call.path[-1], dict(call.arguments), call.goal))
            return await proceed()

        return having(around_call=around_call)

    @skill(uses=[look, Tally])
    async def main(ctx):
        await ctx.call(MiniAgent("Look", [look]))
        await ctx.call((await ctx.start(Tally)).message(2))

    seen, model = [], ScriptedModel([call_tool(look), say("Done")])
    (await Orchestrator(model=model, middleware=[noting(1), noting(2)]).run(main(), goal="All")).unwrap()
    calls = [
        ("skill", "main", {}, "All"),
        ("agent", "agent", {"input": None}, "Look"),
        ("tool", "look", {"limit": 3}, "Look"),
        ("message", "Tally", {"amount": 2}, "All"),
    ]
    assert seen == [(label, *call) for call in calls for label in (1, 2)]


async def test_it_sees_no_call_that_a_rule_refuses_and_a_held_one_only_once_approved(machine, pay):
    async def around_call(call, proceed):
        wrapped.append(call.name)
        return await proceed()

    @skill(uses=[pay])
    async def main(ctx):
        await ctx.attempt(look())
        await ctx.call(pay())

    admitted, wrapped = [], []
    guard = having(admit=lambda call: admitted.append(call.name), around_call=around_call)
    app = machine.app(main, look, policy=Policy(approve="pay"), middleware=[guard])
    waiting = await app.run(main())
    assert (admitted, wrapped) == (["main", "pay"], ["main"])
    await app.approve(waiting.run_id, waiting.pending[0].id)
    assert (await app.resume(waiting.run_id)).status == "ok" and wrapped == ["main", "main", "pay"]


def changes_arguments(call):
    call.arguments["limit"] = 9


def renames(call):
    call.name = "other"


async def is_async(call): ...


async def proceeds_twice(call, proceed):
    await proceed()
    return await proceed()


async def forgets_to_return(call, proceed):
    await proceed()


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"admit": changes_arguments}, "read-only"),
        ({"admit": renames}, "read-only"),
        ({"admit": is_async}, "It is not async"),
        ({"admit": lambda call: True}, "None or a reason"),
        ({"around_call": proceeds_twice}, "proceed() twice"),
        ({"around_call": forgets_to_return}, "does not fit"),
    ],
)
async def test_a_mistake_in_it_fails_the_call_and_says_what_it_was(methods, cause):
    result = await Orchestrator(middleware=[having(**methods)]).run(look())
    assert result.status == "failed" and cause in result.error.message


@pytest.mark.parametrize("given", [[Middleware], [print], "audit"])
def test_only_instances_are_taken(given):
    with pytest.raises(TypeError, match="instances of subclasses of Middleware"):
        Orchestrator(middleware=given)


@pytest.mark.parametrize(
    ("change", "value", "facts"),
    [
        (lambda value: value, ["seen"], 1),
        (list, ["seen"], 1),
        (lambda value: ["hidden"], ["hidden"], 0),
        (lambda value: value.append("more") or value, ["seen", "more"], 0),
    ],
)
async def test_a_value_that_it_changed_is_no_fact(change, value, facts):
    async def around_call(call, proceed):
        return change(await proceed())

    result = await Orchestrator(middleware=[having(around_call=around_call)]).run(look())
    assert (result.value, len(result.claims)) == (value, facts)


def failing_once(how):
    async def around_call(call, proceed):
        value = await proceed()
        if call.kind != "tool":
            return value
        if not failed:
            failed.append(1)
            await how()
        return value.upper()

    failed = []
    return having(around_call=around_call)


async def boom():
    raise ValueError("The guard broke")


@pytest.mark.parametrize("again", ["restart", "restart with no store", "retry", "resume"])
async def test_a_failure_in_it_never_repeats_an_effect(machine, pay, paid, again):
    @skill(uses=[pay], restart=Restart(1) if "restart" in again else None)
    async def main(ctx):
        return await ctx.call(pay())

    async def killed():
        machine.store.dead = True
        await boom()

    guards = [failing_once(killed if again == "resume" else boom)]
    app = Orchestrator(middleware=guards) if "no store" in again else machine.app(main, middleware=guards)
    result = await app.run(main(), run_id="r")
    if again in ("retry", "resume"):
        result = await getattr(machine.app(main, middleware=guards), again)("r")
    assert (result.unwrap(), paid) == ("RECEIPT", [1])


async def test_a_model_that_tries_again_after_such_a_failure_waits_for_a_person(machine, pay, paid):
    model = ScriptedModel([call_tool(pay), call_tool(pay), say("Done")])
    app = machine.app(pay, model=model, middleware=[failing_once(boom)])
    [item] = (await app.run(MiniAgent("Pay", [pay]), run_id="r")).pending
    assert (await app.resume("r")).pending == (item,) and paid == [1]


async def test_recorded_calls_and_messages_keep_what_it_made_of_them(machine):
    async def around_call(call, proceed):
        value = await proceed()
        seen.append(call.name)
        return value * 10 if call.kind == "message" else value

    @skill(uses=[Tally, look])
    async def main(ctx):
        tally = await ctx.start(Tally)
        first = await ctx.call(tally.message(1))
        await ctx.call(look())
        await ctx.ask_user("Go on?")
        return first, await ctx.call(tally.message(2))

    seen = []
    app = machine.app(main, middleware=[having(around_call=around_call)])
    assert (await answered(app, main())).unwrap() == (10, 30)
    assert seen == ["Tally", "look", "ask_user", "Tally", "main"]


async def test_each_use_of_a_model_is_charged_and_only_the_last_reply_is_recorded(machine):
    async def around_model(request, proceed):
        await proceed(request)
        return await proceed(replace(request, messages=(*request.messages, UserMessage("Again"))))

    @skill
    async def main(ctx):
        answer = await ctx.call(MiniAgent("Talk"))
        return answer, await ctx.ask_user("Go on?")

    usage = TokenUsage(10, 5)
    with ScriptedModel([say("First").options(usage=usage), say("Second").options(usage=usage)]) as model:
        result = await answered(
            machine.app(main, model=model, middleware=[having(around_model=around_model)]), main()
        )
    assert (result.value[0], result.usage.tokens) == ("Second", 30)


async def test_a_request_that_it_enlarged_must_still_fit_the_budget():
    async def around_model(request, proceed):
        return await proceed(replace(request, instructions="word " * 10_000))

    app = Orchestrator(model=(model := ScriptedModel([])), middleware=[having(around_model=around_model)])
    result = await app.run(MiniAgent("Talk"), limits=Limits(max_tokens=5_000))
    assert result.error.rule == "max_tokens" and not model.requests


async def test_it_can_answer_for_a_model_that_failed():
    async def around_model(request, proceed):
        try:
            return await proceed(request)
        except ModelError:
            return ModelResponse(AssistantMessage("Try later"))

    model = ScriptedModel(lambda _: ModelError("Overloaded", retry=True))
    result = await Orchestrator(model=model, middleware=[having(around_model=around_model)]).run(
        MiniAgent("Hi")
    )
    assert result.unwrap() == "Try later" and len(model.requests) > 1


@pytest.mark.parametrize("then", ["replaces", "asks again", "fails", "hangs"])
async def test_held_text_is_in_no_event_unless_it_was_returned(then):
    async def around_model(request, proceed):
        response = await proceed(request)
        if then == "asks again":
            return await proceed(request)
        if then != "replaces":
            await (boom() if then == "fails" else asyncio.sleep(99))
        return replace(response, message=AssistantMessage("Clean"))

    model = ScriptedModel([say("A secret"), say("Clean")])
    app = Orchestrator(model=model, middleware=[having(holds_text=True, around_model=around_model)])
    async with app.start(MiniAgent("Talk"), limits=Limits(timeout=5)) as run:
        events = [event async for event in run.events()]
    assert "secret" not in repr(events)
    assert sum(isinstance(event, ModelEnded) for event in events) == len(model.requests)
    shown = [event.text for event in events if isinstance(event, TextDelta)]
    assert shown == ([] if then in ("fails", "hangs") else ["Clean"])


@pytest.mark.parametrize("changes", [True, False])
async def test_a_changed_reply_loses_the_providers_copy_of_the_original(changes):
    class Reasoning(Model):
        name = "reasoning"

        async def request(self, request, on_text):
            return ModelResponse(AssistantMessage("A secret", provider_data="signed: A secret"))

    async def around_model(request, proceed):
        response = await proceed(request)
        return replace(response, message=replace(response.message, text="Clean" if changes else "A secret"))

    guard = having(holds_text=True, around_model=around_model)
    app = Orchestrator(model=Reasoning(), middleware=[guard], store=":memory:")
    async with app.start(MiniAgent("Talk")) as run:
        events = [event async for event in run.events()]
        result = await run.result()
    assert result.messages[-1].provider_data == (None if changes else "signed: A secret")
    assert ("secret" in repr(events)) is not changes


def test_a_guard_that_would_never_run_is_an_error():
    class Misspelt(Middleware):
        def admits(self, call):
            return "No."

    with pytest.raises(TypeError, match=r"Misspelt.admits. Did you mean 'admit'"):
        Orchestrator(middleware=[Misspelt()])
    with pytest.raises(TypeError, match="holds_text, but no around_model"):
        Orchestrator(middleware=[having(holds_text=True)])
