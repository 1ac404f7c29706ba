import asyncio
import contextlib
import itertools

import pytest

from orchestrator import (
    Actor,
    CallRestarted,
    Limits,
    MiniAgent,
    Orchestrator,
    OutcomeUnknown,
    Policy,
    Restart,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import echo, nap, now, run, value_of

pytestmark = pytest.mark.looptime


@pytest.fixture
def charges():
    return []


@pytest.fixture
def charge(charges):
    @tool
    async def charge(amount: int, seconds: float = 0) -> list[int]:
        await asyncio.sleep(seconds)
        charges.append(amount)
        return [amount]

    return charge


def flaky(failures=1, error=ConnectionError):
    attempts = itertools.count()

    def maybe_fail():
        if next(attempts) < failures:
            raise error("try again")

    return maybe_fail


async def test_restart_is_opt_in():
    maybe_fail = flaky()

    async def main(ctx):
        maybe_fail()

    assert (await run(main)).status == "failed"


async def test_a_restart_repeats_no_effect_and_has_fresh_state(charge, charges):
    maybe_fail = flaky()

    @skill(uses=[charge], restart=Restart(2))
    async def pay(ctx, notes: list[str]):
        assert notes == [] and "paid" not in ctx.shared
        receipts = [await ctx.call(charge(10)), await ctx.call(charge(amount=10))]
        notes.append("paid")
        receipts[0].append(0)
        ctx.share(paid=True)
        maybe_fail()
        return receipts

    async with Orchestrator().start(pay([])) as running:
        restarts = [event async for event in running.events() if isinstance(event, CallRestarted)]
        result = await running.result()
    assert (result.value, charges, result.usage.calls) == ([[10, 0], [10]], [10, 10], 2)
    assert [(event.attempt, event.error.exception) for event in restarts] == [(1, ConnectionError)]


async def test_an_effect_below_a_child_that_failed_is_not_repeated(charge, charges):
    maybe_fail = flaky()

    @skill(uses=[charge])
    async def pay(ctx):
        await ctx.call(charge(10))
        maybe_fail()

    @skill(uses=[pay.with_tools], restart=Restart(1))
    async def order(ctx):
        await ctx.call(pay())

    assert (await Orchestrator().run(order())).status == "ok" and charges == [10]


async def test_recorded_results_are_found_whatever_the_order(charge, charges):
    orders = iter([(1, 2), (2, 1, 3)])
    maybe_fail = flaky()

    @skill(uses=[charge], restart=Restart(1))
    async def pay(ctx):
        results = await ctx.gather(charge(amount) for amount in next(orders))
        maybe_fail()
        return [result.unwrap() for result in results]

    assert (await Orchestrator().run(pay())).value == [[2], [1], [3]] and charges == [1, 2, 3]


async def test_an_effect_that_comes_back_with_other_arguments_is_stopped(charge, charges):
    amounts, maybe_fail = itertools.count(1), flaky()

    @skill(uses=[charge], restart=Restart(1))
    async def pay(ctx):
        await ctx.call(charge(next(amounts)))
        maybe_fail()

    result = await Orchestrator().run(pay())
    assert charges == [1] and "the same effect twice" in result.error.message


async def test_an_effect_of_unknown_outcome_blocks_a_restart(charge):
    @skill(uses=[charge], restart=Restart(3), limits=Limits(timeout=1))
    async def pay(ctx):
        await ctx.call(charge(10, seconds=5))

    result = await Orchestrator().run(pay())
    assert (result.status, now()) == ("timed_out", 1)
    assert "outcome is unknown" in result.error.message and "not restarted" in result.error.message


async def test_each_attempt_gets_the_calls_own_timeout_but_not_the_runs():
    @skill(restart=Restart(10), limits=Limits(timeout=2))
    async def slow(ctx):
        starts.append(now())
        await asyncio.sleep(9)

    starts = []
    result = await Orchestrator().run(slow(), limits=Limits(timeout=5))
    assert (result.status, starts, now()) == ("timed_out", [0, 2, 4], 5)


async def test_a_restart_refills_no_calls_and_follows_no_refusal():
    numbers = itertools.count()

    @skill(uses=[echo], restart=Restart(10), limits=Limits(max_calls=2))
    async def busy(ctx):
        await ctx.call(echo(next(numbers)))
        raise OSError

    result = await Orchestrator().run(busy())
    assert (result.error.rule, next(numbers)) == ("max_calls", 3)


async def test_backoff_doubles_and_within_forgets_old_restarts():
    @skill
    async def failing(ctx, after: float):
        starts.append(now() - began)
        await asyncio.sleep(after)
        if len(starts) < 5:
            raise OSError

    starts, began = [], now()
    result = await Orchestrator().run(failing(0).options(restart=Restart(3, backoff=1)))
    assert (result.status, starts) == ("failed", [0, 1, 3, 7])
    starts, began = [], now()
    assert (await Orchestrator().run(failing(5).options(restart=Restart(1, within=4)))).status == "ok"


@pytest.mark.parametrize(("on", "status"), [(OSError, "ok"), ([KeyError, "timed_out"], "failed")])
async def test_on_sees_the_exception_of_a_tool_further_down(on, status):
    maybe_fail = flaky()

    @tool
    async def fetch():
        maybe_fail()

    @skill(uses=[fetch], restart=Restart(1, on=on))
    async def load(ctx):
        await ctx.call(fetch())

    assert (await Orchestrator().run(load())).status == status


async def test_a_cancelled_call_is_not_restarted_even_while_it_backs_off():
    @skill(restart=Restart(5, backoff=10))
    async def failing(ctx):
        starts.append(now())
        raise OSError

    async def main(ctx):
        handle = ctx.spawn(failing())
        await asyncio.sleep(1)
        handle.cancel()
        return (await handle.result()).status, now()

    starts = []
    assert await value_of(main, [failing]) == ("cancelled", 1) and starts == [0]


async def test_a_restarted_agent_does_not_repeat_its_effect(charge, charges):
    pay = call_tool(charge, amount=10)
    with ScriptedModel([pay, OSError("lost"), pay, say("paid")]) as model:
        agent = MiniAgent("Pay", uses=[charge]).options(restart=Restart(1))
        assert (await Orchestrator(model=model).run(agent)).value == "paid"
    assert charges == [10]


@pytest.mark.parametrize("started_inside", [True, False])
async def test_an_actor_ends_up_with_each_message_once(charge, charges, started_inside):
    maybe_fail = flaky()

    @skill(uses=[charge])
    class Till(Actor[int, int]):
        total = 0

        async def receive(self, ctx, message):
            await ctx.call(charge(message))
            self.total += message
            return self.total

    @skill
    async def relay(ctx, till):
        await ctx.call(till.message(10))

    @skill(uses=[Till.with_tools, relay], restart=Restart(1))
    async def shop(ctx, till=None):
        till = till or await ctx.start(Till)
        await ctx.call(relay(till))
        maybe_fail()
        return await ctx.call(till.message(1))

    async def main(ctx):
        return await ctx.call(shop(None if started_inside else await ctx.start(Till)))

    assert await value_of(main, [shop, Till], policy=Policy(indirect={"*": "charge"})) == 11
    assert charges == [10, 1]


async def test_a_restart_gives_an_actor_fresh_state():
    maybe_fail = flaky()

    @skill(restart=Restart(1))
    class Log(Actor[str, list[str]]):
        def __init__(self, lines: list[str]):
            self.lines = lines

        async def receive(self, ctx, message):
            self.lines.append(message)
            maybe_fail()
            return self.lines

    async def main(ctx):
        log = await ctx.start(Log, ["first"])
        return await ctx.call(log.message("second"))

    assert await value_of(main, [Log]) == ["first", "second"]


async def test_an_effect_that_succeeded_on_a_retry_is_not_repeated(charges):
    declined, maybe_fail = flaky(), flaky()

    @tool
    async def charge():
        declined()
        charges.append(10)

    @skill(uses=[charge], restart=Restart(2))
    async def pay(ctx):
        while (await ctx.attempt(charge())).status != "ok":
            pass
        maybe_fail()

    assert (await Orchestrator().run(pay())).status == "ok" and charges == [10]


async def test_a_tool_that_swallows_its_cancellation_blocks_a_restart(charges):
    @tool
    async def charge():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(9)
        charges.append(10)

    result = await Orchestrator().run(charge().options(restart=Restart(2), limits=Limits(timeout=1)))
    assert charges == [10] and "outcome is unknown" in result.error.message


async def test_recorded_results_complete_in_their_first_order():
    maybe_fail, seen = flaky(), []

    @skill(uses=[nap], restart=Restart(1))
    async def race(ctx):
        async with ctx.as_completed([nap(2), nap(1)]) as results:
            seen.append([result.value async for result in results])
        maybe_fail()

    await Orchestrator().run(race())
    assert seen == [[1, 2], [1, 2]]


async def test_a_sender_cannot_wipe_an_actors_state():
    maybe_fail = flaky(2)

    @skill
    class Count(Actor):
        seen = 0

        async def receive(self, ctx, message):
            self.seen += 1
            maybe_fail()
            return self.seen

    async def main(ctx):
        return await ctx.call((await ctx.start(Count)).message(None).options(restart=Restart(2)))

    assert await value_of(main, [Count]) == 3


async def test_a_tool_that_cannot_tell_its_outcome_blocks_a_restart(charges):
    @tool
    async def charge():
        charges.append(10)
        raise OutcomeUnknown("The connection dropped.")

    result = await Orchestrator().run(charge().options(restart=Restart(2)))
    assert charges == [10] and "not restarted" in result.error.message
