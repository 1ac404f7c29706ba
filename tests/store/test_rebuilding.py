"""Actors and their Refs across a restart or a resume."""

import asyncio

import pytest

from orchestrator import (
    Actor,
    Call,
    Limits,
    Orchestrator,
    Restart,
    skill,
    tool,
)
from tests.core.kit import echo, other_tasks
from tests.store.test_hard_cases import answered, look

pytestmark = pytest.mark.looptime


@skill(uses=[look])
class Slow(Actor):
    async def receive(self, ctx, message):
        await ctx.call(look())
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(1)


@skill(uses=[Slow.with_tools])
async def impatient(ctx):
    handle = ctx.spawn((await ctx.start(Slow)).message(1))
    await asyncio.sleep(10)
    handle.cancel()
    result = await handle.result()
    await ctx.ask_user("Go on?")
    return result.status, result.usage.calls, [claim.source for claim in result.claims]


async def test_a_cancelled_message_keeps_its_usage_and_evidence_after_a_resume(machine):
    assert (await answered(machine.app(impatient), impatient())).unwrap() == ("cancelled", 1, ["look"])


async def test_a_run_that_is_cancelled_while_an_actor_is_rebuilt_waits_for_the_handler(machine):
    app = machine.app(impatient)
    await app.run(impatient(), run_id="r")
    async with app.reopen("r") as run:
        await asyncio.sleep(5)
        run.cancel()
        await run.result()
    await asyncio.sleep(0)
    assert not other_tasks()


async def test_a_circular_claim_of_an_actor_is_still_circular_after_a_resume(machine):
    @skill(uses=[look])
    class Witness(Actor):
        async def receive(self, ctx, message):
            if message == "testify":
                ctx.claim("It rains", cites=await ctx.attempt(look()))
            return [finding.kind for finding in ctx.support("It rains").findings]

    @skill(uses=[Witness.with_tools])
    async def main(ctx):
        witness = await ctx.start(Witness)
        ctx.claim("It rains")
        await ctx.call(witness.message("testify"))
        await ctx.ask_user("Go on?")
        return await ctx.call(witness.message("count"))

    assert (await answered(machine.app(main), main())).unwrap() == ["circular"]


@skill
class Counter(Actor):
    count = 0

    async def receive(self, ctx, message):
        self.count += 1
        return self.count


async def test_a_ref_in_a_recorded_result_reaches_the_actor_of_the_new_attempt():
    @skill(uses=[Counter, echo], restart=Restart(1))
    async def main(ctx):
        counter = await ctx.call(echo(await ctx.start(Counter)))
        counts.append(await ctx.call(counter.message(1)))
        if len(counts) == 1:
            raise OSError

    counts = []
    assert (await Orchestrator().run(main())).status == "ok" and counts == [1, 1]


async def test_an_actor_meets_a_refusal_and_a_recorded_result_in_the_order_that_it_did(machine):
    @skill(uses=[echo])
    class Collector(Actor):
        async def receive(self, ctx, message):
            async with ctx.as_completed([Call("unknown"), echo()]) as results:
                return [result.status async for result in results]

    @skill(uses=[Collector], restart=Restart(1))
    async def main(ctx):
        order = await ctx.call((await ctx.start(Collector)).message(1))
        attempts.append(1)
        if len(attempts) == 1:
            raise OSError
        await ctx.ask_user("Go on?")
        return order

    attempts = []
    assert (await answered(machine.app(main), main())).unwrap() == ["refused", "ok"]


async def test_a_recorded_message_is_known_again_without_its_actors_starter(machine):
    @skill(uses=[Counter])
    async def starter(ctx):
        return await ctx.start(Counter)

    @skill(uses=[starter])
    async def main(ctx):
        stopped = await ctx.call(starter().options(constraints="Be brief"))
        ids.append((await ctx.attempt(stopped.message(1))).id)
        await ctx.ask_user("Go on?")

    ids = []
    assert (await answered(machine.app(main), main())).status == "ok" and ids == [(0, 1), (0, 1)]


async def test_a_rebuilt_handler_is_stopped_where_it_was_however_long_its_clean_up_took(machine):
    @skill
    class Late(Actor):
        done = False

        async def receive(self, ctx, message):
            if message == "work":
                try:
                    await asyncio.sleep(2)
                    self.done = True
                finally:
                    await asyncio.sleep(1.5)
            return self.done

    @skill(uses=[Late])
    async def main(ctx):
        late = await ctx.start(Late)
        await ctx.attempt(late.message("work").options(limits=Limits(timeout=1)))
        await ctx.ask_user("Go on?")
        return await ctx.call(late.message("done?"))

    assert (await answered(machine.app(main), main())).unwrap() is False


@pytest.mark.parametrize("restart", [None, Restart(1)])
async def test_an_actor_is_not_rebuilt_from_a_message_that_found_it_stopped(machine, restart):
    @skill
    class Box(Actor):
        held = None

        async def receive(self, ctx, ref):
            self.held = ref or self.held
            return self.held

    @skill(uses=[Counter], restart=Restart(1, backoff=2))
    async def lender(ctx, box):
        counter = await ctx.start(Counter)
        await ctx.call(box.message(counter))
        attempts.append(1)
        if len(attempts) == 1:
            raise OSError
        await ctx.ask_user("Go on?")
        return await ctx.call(counter.message(1))

    @skill(uses=[Box, lender])
    async def main(ctx):
        box = await ctx.start(Box)
        lending = ctx.spawn(lender(box))
        await asyncio.sleep(1)
        late = await ctx.attempt((await ctx.call(box.message(None))).message(1).options(restart=restart))
        return late.status, (await lending.result()).unwrap()

    attempts = []
    assert (await answered(machine.app(main), main())).unwrap() == ("failed", 1)


async def test_a_starter_keeps_its_grace_period_if_it_is_stopped_during_a_rebuild(machine):
    @skill(uses=[Slow.with_tools])
    async def main(ctx):
        try:
            handle = ctx.spawn((await ctx.start(Slow)).message(1))
            await asyncio.sleep(10)
            handle.cancel()
            await ctx.ask_user("Go on?")
        finally:
            await asyncio.sleep(1.5)  # after the handler's own second
            tidied.append(1)

    tidied, app = [], machine.app(main)
    await app.run(main(), run_id="r")
    async with app.reopen("r"):
        await asyncio.sleep(5)
    assert tidied == [1, 1]


async def test_a_rebuilt_handler_does_not_wait_for_a_call_that_it_now_makes_in_its_clean_up(machine):
    @tool(read_only=True)
    async def wait():
        await asyncio.sleep(100)

    @skill(uses=[wait])
    class Waiter(Actor):
        async def receive(self, ctx, message):
            if message == "work":
                try:
                    await asyncio.sleep(next(pauses))
                finally:
                    await ctx.attempt(wait())
            return "alive"

    @skill(uses=[Waiter.with_tools])
    async def main(ctx):
        waiter = await ctx.start(Waiter)
        await ctx.attempt(waiter.message("work").options(limits=Limits(timeout=1)))
        await ctx.ask_user("Go on?")
        return await ctx.call(waiter.message("Are you there?"))

    pauses = iter([0.9, 1.1])  # the timeout comes just after the pause, and on the resume just before
    assert (await answered(machine.app(main), main())).unwrap() == "alive"


async def test_a_try_that_timed_out_is_part_of_a_rebuilt_actors_state(machine):
    @skill
    class Tries(Actor):
        count = 0

        async def receive(self, ctx, message):
            self.count += 1
            if self.count == 1:
                await asyncio.sleep(100)
            return self.count

    @skill(uses=[Tries])
    async def main(ctx):
        tries = await ctx.start(Tries)
        first = await ctx.call(tries.message(1).options(limits=Limits(timeout=1), restart=Restart(1)))
        await ctx.ask_user("Go on?")
        return first, await ctx.call(tries.message(2))

    assert (await answered(machine.app(main), main())).unwrap() == (2, 3)


@skill
class Desk(Actor):
    held = None

    async def receive(self, ctx, ref):
        self.held = ref or self.held
        return self.held


@skill(uses=[look])
class Clerk(Actor):
    count = 0

    async def receive(self, ctx, message):
        await asyncio.sleep(1)
        self.count += 1
        await ctx.call(look())
        return self.count, ctx.constraints


@pytest.mark.parametrize("delay", [0, 3], ids=["being rebuilt", "not started yet"])
@pytest.mark.parametrize("allowed", [True, False])
async def test_a_message_on_a_lent_ref_waits_for_its_actor_under_the_same_rules(machine, delay, allowed):
    @skill(uses=[Clerk.with_tools])
    async def lender(ctx, desk):
        await asyncio.sleep(delay)
        clerk = await ctx.start(Clerk)
        for _ in range(2):
            await ctx.call(clerk.message(1))
        await ctx.call(desk.message(clerk))
        await ctx.ask_user("First?")
        await ctx.ask_user("Second?")
        return (await ctx.call(clerk.message(1)))[0]

    @skill(uses=[look] if allowed else [])
    async def borrower(ctx, desk):
        while (clerk := await ctx.call(desk.message(None))) is None:
            await asyncio.sleep(0 if resumed else 10)
        await ctx.ask_user("Borrow?")
        result = await ctx.attempt(clerk.message(1))
        return result.value if result.status == "ok" else result.error.rule

    @skill(uses=[Desk, lender.with_tools, borrower])
    async def main(ctx):
        desk = await ctx.start(Desk)
        both = await ctx.gather([lender(desk).options(constraints="Be brief"), borrower(desk)])
        return [result.unwrap() for result in both]

    resumed, app = False, machine.app(main)
    result = await app.run(main())
    resumed = True
    while result.status == "needs_input":
        for item in result.pending:
            await app.answer(result.run_id, item.id, "Yes")
        result = await app.resume(result.run_id)
    assert result.unwrap() == ([4, (3, ("Be brief",))] if allowed else [3, "indirect"])


async def test_a_journal_grows_evenly_with_claims_and_messages(machine):
    @skill(uses=[Counter])
    async def main(ctx, steps):
        counter = await ctx.start(Counter)
        for step in range(steps):
            ctx.claim(f"Invoice {step} agrees with the ledger")
            await ctx.call(counter.message(step))

    async def size(steps):
        result = await app.run(main(steps))
        return len(repr((await app.runs.history(result.run_id)).entries))

    app = machine.app(main)
    assert await size(100) < 2.2 * await size(50)
