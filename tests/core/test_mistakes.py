"""The usual slips, each of which should be told what to write instead."""

import asyncio
import subprocess
import sys
import textwrap

import pytest

from orchestrator import Actor, Context, Deps, MiniAgent, Orchestrator, skill, tool
from tests.core.kit import echo, nap, run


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
