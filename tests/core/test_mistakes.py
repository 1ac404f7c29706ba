"""The usual slips, each of which should be told what to write instead."""

import asyncio
import inspect
import re
import subprocess
import sys
import textwrap

import pytest

from actors.values.keywords import has_options, keywords_of
from orchestrator import (
    Actor,
    Call,
    Context,
    Deps,
    Limits,
    MiniAgent,
    Orchestrator,
    Policy,
    ProviderModel,
    Run,
    Skill,
    skill,
    tool,
)
from tests.core.kit import echo, nap, run
from tests.public import is_ours, public_members, public_objects


async def test_awaiting_a_call_shows_the_right_way():
    with pytest.raises(TypeError, match=r"await ctx.call\(echo\(...\)\)"):
        await echo(1)


def test_a_call_that_is_never_submitted_warns():
    with pytest.warns(RuntimeWarning, match="echo.* was never run") as caught:
        echo(1).options(goal="Repeat")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda ctx: ctx.call(echo), "not echo itself"),
        (lambda ctx: ctx.call(asyncio.sleep(1)), "@skill or @tool"),
        (lambda ctx: ctx.gather(echo()), "one list or tuple"),
        (lambda ctx: ctx.gather([], concurrency=0), "above 0"),
        (lambda ctx: ctx.start(echo), "use ctx.spawn"),
        (lambda ctx: ctx.call(nap()), "needs the argument 'seconds'"),
        (lambda ctx: ctx.call(nap(1, True, 3)), "too many arguments"),
        (lambda ctx: ctx.call(nap(1, seconds=1)), "'seconds' twice"),
        (lambda ctx: ctx.call(nap(second=1)), "Did you mean 'seconds'?"),
        (lambda ctx: ctx.call(MiniAgent("Chat", history=["hi"])), "result.messages"),
        (lambda ctx: ctx.call(MiniAgent("Chat", [print])), "Decorate it"),
    ],
)
async def test_a_slip_in_a_skill(slip, advice):
    async def main(ctx):
        await slip(ctx)

    assert advice in (await run(main, [echo, nap])).error.message


def not_async(ctx: Context): ...
async def no_ctx(city: str): ...
async def starred(ctx, *cities): ...
async def late_deps(city: str, pool: Deps[int]): ...
async def unreadable(ctx, city: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda: skill(not_async), "async def not_async"),
        (lambda: skill(no_ctx), r"\(ctx: Context"),
        (lambda: skill(starred), "a list in place of"),
        (lambda: skill(type("Mute", (Actor,), {})), "async def receive"),
        (lambda: tool(not_async), "cannot take ctx"),
        (lambda: Orchestrator([tool(late_deps)]), "only the first parameter"),
        (lambda: tool(lambda: 1), "Pass name="),
        (lambda: tool(no_ctx, source="city:{town}"), "parameters of 'no_ctx' are: city"),
        (lambda: Orchestrator([skill(unreadable)]), "'Nowhere' is not defined"),
        (lambda: Orchestrator([echo()]), "without calling it"),
        (lambda: Orchestrator(model=object()), "orchestrator.Model"),
        (lambda: Orchestrator(limits={"max_calls": 1}), "takes a Limits"),
    ],
)
def test_a_slip_in_a_definition(slip, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        slip()


async def test_run_sync_inside_a_loop_shows_the_right_way():
    with pytest.raises(RuntimeError, match=r"await app.run"):
        Orchestrator().run_sync(echo())


def test_a_bound_method_and_a_wrapped_coroutine_are_tools():
    class Shop:
        def price(self, item: str) -> int:
            return len(item)

    price, wrapped = tool(Shop().price), tool(lambda: asyncio.sleep(0, "slept"), name="wrapped")
    app = Orchestrator()
    assert (app.run_sync(price("tea")).value, price.fn("tea"), app.run_sync(wrapped()).value) == (
        3,
        3,
        "slept",
    )


def test_abandoned_work_does_not_keep_the_process_alive():
    program = """
        import asyncio, time
        from orchestrator import Limits, Orchestrator, skill, tool

        @tool
        def block():
            time.sleep(600)

        @skill(uses=[block])
        async def stubborn(ctx):
            ctx.spawn(block())
            while True:
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    pass

        print(Orchestrator().run_sync(stubborn(), limits=Limits(timeout=0.2)).status)
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (0, "timed_out\n") and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("slip", "name", "wrong", "right"),
    [
        (lambda: MiniAgent("Chat", instruction=""), "MiniAgent", "instruction", "instructions"),
        (lambda: skill(use=[]), "skill", "use", "uses"),
        (lambda: tool(readonly=True), "tool", "readonly", "read_only"),
        (lambda: Limits(max_token=1), "Limits", "max_token", "max_tokens"),
        (lambda: Policy(aprove="pay"), "Policy", "aprove", "approve"),
        (lambda: Orchestrator(modle=None), "Orchestrator", "modle", "model"),
        (lambda: ProviderModel("openai:x", baseurl=""), "ProviderModel", "baseurl", "base_url"),
        (lambda: Call.options(None, gaol=""), "call.options", "gaol", "goal"),
        (lambda: Orchestrator().run(None, gaol=""), "app.run", "gaol", "goal"),
        (lambda: Orchestrator().resume("id", dep=1), "app.resume", "dep", "deps"),
    ],
)
async def test_a_mistyped_option_names_the_function_and_the_nearest_option(slip, name, wrong, right):
    with pytest.raises(TypeError) as caught:
        await slip()
    assert str(caught.value).startswith(f"{name}() has no option {wrong!r}. Did you mean {right!r}?")


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("gather", "fail_fast"),
        ("as_completed", "concurrency"),
        ("merge", "rules"),
        ("claim", "cites"),
        ("support", "given"),
        ("decide", "require"),
    ],
)
async def test_a_mistyped_option_in_a_skill(method, option):
    @skill
    async def careless(ctx: Context):
        await getattr(ctx, method)([], **{option[:-1]: None})

    result = await Orchestrator([careless]).run(careless())
    assert f"ctx.{method}() has no option {option[:-1]!r}. Did you mean {option!r}?" in result.error.message


async def test_a_mistyped_option_of_a_run():
    async with Orchestrator([echo]).start(echo(1)) as started:
        with pytest.raises(TypeError, match=r"run.interrupt\(\) has no option 'drian'. Did you mean 'drain'"):
            started.interrupt(drian=1)


# The runtime makes these, most of them for every call, and users only read them.
RECORDS = """Ok Err Error Usage Support Finding Pending Decision RunInfo
    Costs Spend PendingItem Frame SkillProblem CallStarted
    Compacted ModelWaiting ReasoningDelta ReplyStream ConversationInfo CallEdited
    CallRestarted CallEnded ModelStarted TextDelta ModelEnded ClaimMade InputNeeded InputGiven StoredTask
    Event TaskHead Page Subscriber Delivery"""
INTERNAL = {"checked", "receipt", "spec"}  # methods that only the runtime calls


def callables_with_options():
    """Each as its own name, the callable and its keywords. `ctx` and `run` are tested above."""
    for thing in filter(is_ours, public_objects()):
        if inspect.isfunction(thing):
            functions = {thing.__name__: thing}
        elif thing in (Context, Run, Skill) or thing.__name__ in RECORDS.split():
            continue
        else:
            functions = {name: getattr(thing, name) for name in public_members(thing).keys() - INTERNAL}
            if thing.__name__ == "StoredRuns":  # its other methods with options are not in the reference
                functions = {name: functions[name] for name in ("runs", "pending", "costs", "prune")}
            if fields := getattr(thing, "__struct_fields__", None):
                yield thing.__name__, thing, fields
            elif inspect.isfunction(thing.__init__) and has_options(thing.__init__):
                yield thing.__name__, thing, keywords_of(thing.__init__)
        for name, function in functions.items():
            if inspect.isroutine(function) and hasattr(function, "__code__") and has_options(function):
                yield name, function, keywords_of(function)


async def test_every_public_callable_explains_each_mistyped_option():
    found = list(callables_with_options())
    assert len(found) > 50
    for name, function, keywords in found:
        for keyword in keywords:
            expected = f"{name}() has no option '{keyword}_'. Did you mean '{keyword}'?"
            with pytest.raises(TypeError, match=re.escape(expected)):
                await function(**{f"{keyword}_": None})
