import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref

import anyio
import pytest

from orchestrator import Call, CallFailed, Limits, Orchestrator, skill, tool
from tests.core.kit import echo, nap, now, other_tasks, run, traced, value_of

virtual = pytest.mark.looptime


@virtual
async def test_a_skill_that_returns_waits_for_what_it_spawned():
    async def main(ctx):
        ctx.spawn(nap(5))
        return "done"

    assert await value_of(main, [nap]) == "done"
    assert now() == 5


@virtual
async def test_a_skill_that_fails_cancels_what_it_spawned():
    @skill(uses=[nap])
    async def main(ctx):
        ctx.spawn(nap(5))
        await asyncio.sleep(1)
        raise KeyError("lost")

    result, ends = await traced(Orchestrator(), main())
    assert [end.status for end in ends] == ["cancelled", "failed"] and now() == 1
    assert result.error.exception is KeyError and 'raise KeyError("lost")' in result.error.traceback


@virtual
@pytest.mark.parametrize(("then", "status"), [("ignore", "failed"), ("await", "ok"), ("cancel", "ok")])
async def test_a_spawned_failure_fails_the_skill_unless_it_was_handled(then, status):
    async def main(ctx):
        handle = ctx.spawn(nap(1, fail=True))
        await asyncio.sleep(2)
        if then == "await":
            await handle.result()
        elif then == "cancel":
            handle.cancel()

    assert (await run(main, [nap])).status == status


@virtual
async def test_a_spawned_refusal_is_not_lost():
    async def main(ctx):
        ctx.spawn(nap(1))

    assert (await run(main)).error.rule == "undeclared"


@virtual
@pytest.mark.parametrize(
    ("fail_fast", "statuses"), [(False, ["ok", "failed", "ok"]), (True, ["cancelled", "failed", "cancelled"])]
)
async def test_siblings_survive_one_failure_unless_fail_fast(fail_fast, statuses):
    async def main(ctx):
        results = await ctx.gather([nap(1), nap(0.1, fail=True), nap(1)], fail_fast=fail_fast)
        return [result.status for result in results]

    assert await value_of(main, [nap]) == statuses


@virtual
async def test_fail_fast_also_covers_calls_that_wait_for_their_turn():
    async def main(ctx):
        results = await ctx.gather(
            [nap(1, fail=True), *(nap(1) for _ in range(900))], concurrency=1, fail_fast=True
        )
        return {result.status for result in results[1:]}, now()

    assert await value_of(main, [nap]) == ({"cancelled"}, 1)


@virtual
async def test_gather_keeps_the_order_and_the_concurrency_and_times_each_call_from_its_start():
    async def main(ctx):
        calls = (nap(seconds).options(limits=Limits(timeout=3.5)) for seconds in (3, 1, 1, 3))
        assert await ctx.gather([]) == []
        assert isinstance(await ctx.gather((echo(1), echo(2))), tuple)
        return [result.unwrap() for result in await ctx.gather(calls, concurrency=2)], now()

    assert await value_of(main, [nap, echo]) == ([3, 1, 1, 3], 5)


@virtual
async def test_leaving_as_completed_cancels_the_rest():
    @skill(uses=[nap])
    async def main(ctx):
        async with ctx.as_completed([nap(9), nap(1), nap(9)], concurrency=2) as results:
            async for result in results:
                return result.value

    result, ends = await traced(Orchestrator(), main())
    assert result.value == 1 and now() == 1
    assert sorted(end.status for end in ends) == ["cancelled", "cancelled", "ok", "ok"]


@virtual
async def test_a_context_variable_does_not_leak_between_siblings():
    user = contextvars.ContextVar("user", default="nobody")

    @skill
    async def swap(ctx, name: str):
        before = user.get()
        user.set(name)
        return before

    async def main(ctx):
        return [result.value for result in await ctx.gather([swap("a"), swap("b")], concurrency=1)]

    assert await value_of(main, [swap]) == ["nobody", "nobody"]


@virtual
@pytest.mark.parametrize("exception", [asyncio.CancelledError, SystemExit])
async def test_a_cancellation_or_exit_that_nobody_asked_for_is_a_failure(exception):
    async def main(ctx):
        raise exception

    assert (await run(main)).status == "failed"


@virtual
async def test_a_failure_keeps_its_status_and_rule_through_a_task_group():
    async def main(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.call(Call("nowhere")))

    result = await run(main)
    assert (result.status, result.error.rule) == ("refused", "undeclared")
    assert (result.path, result.error.path) == (("main",), ("main", "nowhere"))


@virtual
async def test_giving_up_on_a_call_cancels_it():
    async def main(ctx):
        with anyio.move_on_after(1):
            await ctx.call(nap(50))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ctx.gather([nap(50)]), 1)

    await value_of(main, [nap])
    assert now() == 2


@virtual
async def test_a_childs_deadline_never_passes_its_parents():
    @skill(uses=[nap])
    async def main(ctx):
        await ctx.call(nap(50).options(limits=Limits(timeout=100)))

    result, ends = await traced(Orchestrator(), main(), limits=Limits(timeout=3))
    assert [end.status for end in ends] == ["timed_out", "timed_out"] and now() == 3
    assert "timeout=3, the limit on the run" in result.error.message


@virtual
async def test_a_group_has_one_deadline():
    async def main(ctx):
        results = await ctx.gather([nap(2) for _ in range(3)], concurrency=1, limits=Limits(timeout=3))
        return [result.status for result in results], now()

    assert await value_of(main, [nap]) == (["ok", "timed_out", "timed_out"], 3)


@pytest.mark.parametrize("name", ["echo", "nowhere"])
async def test_a_loop_of_instant_calls_cannot_starve_its_timeout(name):
    async def main(ctx):
        while True:
            await ctx.attempt(Call(name))
            await ctx.gather([Call(name)])

    assert (await run(main, [echo], limits=Limits(timeout=0.05, max_calls=10**9))).status == "timed_out"


@virtual
async def test_swallowing_the_cancellation_does_not_make_a_skill_ok():
    async def main(ctx):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(9)
        return "fine"

    assert (await run(main, limits=Limits(timeout=1))).status == "timed_out"


@virtual
async def test_clean_up_may_await_and_call_tools_and_nothing_else():
    seen = []

    @tool
    async def unlock():
        await asyncio.sleep(0.5)
        seen.append("unlocked")

    async def main(ctx):
        try:
            await asyncio.sleep(9)
        finally:
            await asyncio.sleep(0.5)
            await ctx.call(unlock())
            seen.append((await ctx.attempt(echo())).status)
            raise OSError("disk gone")

    result = await run(main, [unlock, echo], limits=Limits(timeout=1))
    assert (result.status, seen, now()) == ("timed_out", ["unlocked", "cancelled"], 2)
    assert "disk gone" in result.error.message


@virtual
async def test_a_skill_that_will_not_stop_is_abandoned_and_can_start_nothing():
    sent = []

    @tool
    async def send():
        sent.append(1)

    @skill(uses=[send])
    async def stubborn(ctx):
        for _ in range(3):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(5)
        await ctx.call(send())

    @skill(uses=[stubborn.with_tools])
    async def main(ctx):
        await ctx.call(stubborn())

    result, ends = await traced(Orchestrator(), main(), limits=Limits(timeout=1))
    assert (result.status, now()) == ("timed_out", 3)
    assert [end.path[-1] for end in ends] == ["stubborn", "main"] and "abandoned" in ends[0].error.message
    await asyncio.sleep(20)
    assert not sent and not other_tasks()


@virtual
async def test_an_abandoned_tool_gives_its_slot_back():
    @tool
    async def stuck(turns: int):
        for _ in range(turns):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(50)

    async def main(ctx):
        await ctx.attempt(stuck(3).options(limits=Limits(timeout=1)))
        await ctx.call(stuck(0))

    await value_of(main, [stuck], limits=Limits(max_concurrency=1))
    assert now() == 3
    await asyncio.sleep(60)


@virtual
async def test_a_ctx_is_useless_once_its_skill_has_ended():
    leaked = []

    async def main(ctx):
        leaked.append(ctx)

    await value_of(main, [echo])
    with pytest.raises(RuntimeError, match="main has ended"):
        await leaked[0].call(echo())


async def test_a_sync_tool_past_its_deadline_has_an_unknown_outcome():
    release = threading.Event()

    @tool
    def block():
        release.wait(30)

    @skill(uses=[block])
    async def main(ctx):
        await ctx.call(block())

    result, ends = await traced(Orchestrator(), main(), limits=Limits(timeout=0.2))
    release.set()
    for end in ends:
        assert (
            end.status == "timed_out"
            and "main > block had started; its outcome is unknown" in end.error.message
        )
    assert result.status == "timed_out"


async def test_a_cancelled_sync_tool_may_finish_its_effect_and_report_it():
    started, release = threading.Event(), threading.Event()

    @tool
    def save() -> str:
        started.set()
        release.wait(30)
        return "saved"

    async def main(ctx):
        handle = ctx.spawn(save())
        await asyncio.to_thread(started.wait)
        handle.cancel()
        await asyncio.sleep(0.01)
        release.set()
        return (await handle.result()).value

    assert await value_of(main, [save]) == "saved"


async def test_sync_tools_run_side_by_side_in_threads():
    barrier = threading.Barrier(50, timeout=30)

    @tool
    def meet() -> int:
        return barrier.wait()

    async def main(ctx):
        return sorted(result.unwrap() for result in await ctx.gather(meet() for _ in range(50)))

    assert await value_of(main, [meet], limits=Limits(max_concurrency=50)) == list(range(50))


@virtual
async def test_cancelling_the_task_that_awaits_a_run_leaves_nothing_behind():
    async def main(ctx):
        await ctx.gather(nap(50) for _ in range(10))

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run(main, [nap]), 1)
    with anyio.move_on_after(1):
        await run(main, [nap])
    assert now() == 2 and not other_tasks()


@virtual
async def test_an_app_keeps_nothing_of_an_ended_run():
    class Session:
        pass

    app, session = Orchestrator([nap]), Session()
    gone = weakref.ref(session)
    async with app:
        with pytest.raises(CallFailed):
            (await app.run(nap(1, fail=True), deps=session)).unwrap()
        result = await app.run(nap(1), deps=session)
        del session
        await asyncio.sleep(0)
        gc.collect()
        assert gone() is None and result.value == 1


@virtual
@pytest.mark.parametrize("how", ["call", "gather", "spawn", "as_completed"])
async def test_clean_ups_run_inside_out_and_each_gets_its_grace(how):
    order = []

    @skill
    async def inner(ctx):
        try:
            await asyncio.sleep(9)
        finally:
            await asyncio.sleep(1.5)
            order.append("inner")

    async def main(ctx):
        try:
            if how == "as_completed":
                async with ctx.as_completed([inner()]) as results:
                    await anext(results)
            else:
                started = getattr(ctx, how)([inner()] if how == "gather" else inner())
                await (started.result() if how == "spawn" else started)
        finally:
            order.append("outer begins")
            await asyncio.sleep(1.5)
            order.append("outer ends")

    assert (await run(main, [inner], limits=Limits(timeout=1))).status == "timed_out"
    assert order == ["inner", "outer begins", "outer ends"]
