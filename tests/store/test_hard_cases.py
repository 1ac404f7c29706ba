"""Where a resume meets a restart, a cancellation or a change."""

import asyncio
import contextlib

import pydantic
import pytest

from orchestrator import (
    Actor,
    Call,
    InputNeeded,
    Limits,
    MiniAgent,
    Orchestrator,
    Policy,
    Restart,
    StoreError,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool
from tests.core.kit import echo, other_tasks

pytestmark = pytest.mark.looptime


async def answered(app, call):
    """Run it, suspending and resuming at every question."""
    result = await app.run(call)
    while result.status == "needs_input":
        await app.answer(result.run_id, result.pending[0].id, "Go on")
        result = await app.resume(result.run_id)
    return result


@pytest.mark.parametrize("how", ["restart", "cancel"])
async def test_a_doubt_outlives_the_question_about_it(machine, how):
    @tool
    async def pay():
        paid.append(1)
        await machine.die()

    @skill(uses=[pay], restart=Restart(3))
    async def main(ctx):
        handle = ctx.spawn(pay())
        await asyncio.sleep(1)
        if how == "restart":
            raise OSError
        if machine.deaths == 1:
            handle.cancel()
            await handle.result()
            await machine.die(times=2)

    paid = []
    await machine.app(main).run(main(), run_id="r")
    for _ in range(2):
        result = await machine.app(main).resume("r")
    assert paid == [1] and result.status == ("failed" if how == "restart" else "needs_input")


async def test_an_approval_passes_neither_to_another_call_nor_to_another_default(machine):
    def app(default):
        @tool
        async def wire(to: str, amount: int = default) -> int:
            return amount

        return machine.app(wire, policy=Policy(approve="wire"))

    [item] = (await app(5).run(Call("wire", to="ann"), run_id="r")).pending
    assert (
        item.arguments == (await app(5).runs.history("r")).pending[0].arguments == {"to": "ann", "amount": 5}
    )
    await app(5).approve("r", item.id)
    with pytest.raises(StoreError, match="its arguments are not those"):
        await app(5).resume("r", call=Call("wire", to="bob"))
    assert (await app(5000).resume("r")).pending[0].arguments["amount"] == 5000


@pytest.mark.parametrize(
    "trouble", ["sender times out", "wait_for", "sender restarts", "message restarts", "inside"]
)
async def test_an_actor_is_rebuilt_with_the_messages_that_went_wrong(machine, trouble):
    @tool(read_only=True)
    async def fetch(troubled: bool):
        if troubled and "restarts" in trouble and not blips:
            blips.append(1)
            raise OSError
        await asyncio.sleep(3 if troubled else 0)

    @skill(uses=[fetch])
    class Count(Actor):
        seen = 0

        async def receive(self, ctx, message):
            self.seen += 1
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ctx.call(fetch(message)), 1 if trouble == "inside" else 9)
            return self.seen

    @skill
    async def sender(ctx, count):
        await ctx.call(count.message(True))

    @skill(uses=[Count.with_tools, sender])
    async def main(ctx):
        count = await ctx.start(Count)
        if trouble == "sender times out":
            await ctx.attempt(sender(count).options(limits=Limits(timeout=1)))
        elif trouble == "wait_for":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(ctx.call(count.message(True)), 1)
        else:
            call = sender(count) if trouble == "sender restarts" else count.message(True)
            await ctx.call(call.options(restart=Restart(1)))
        await ctx.ask_user("Well?")
        await ctx.call(count.message(False))
        await ctx.ask_user("And now?")
        return await ctx.call(count.message(False))

    blips = []
    result = await answered(machine.app(main, policy=Policy(indirect={"sender": "fetch"})), main())
    assert result.unwrap() == 3 + len(blips)


async def test_a_recorded_answer_can_still_be_cited(machine):
    @skill
    async def ask(ctx):
        return await ctx.ask_user("Did it rain?")

    @skill(uses=[ask])
    async def main(ctx):
        answer = await ctx.call(ask())
        await ctx.ask_user("Sure?")
        return ctx.claim("It rained", cites=answer).root_sources

    assert (await answered(machine.app(main), main())).unwrap() == {"person"}


async def test_a_clean_up_that_needs_a_person_says_so(machine):
    @tool
    async def refund(): ...

    @skill(uses=[refund], limits=Limits(timeout=1))
    async def main(ctx):
        try:
            await asyncio.sleep(9)
        finally:
            seen.append((await ctx.attempt(refund())).error.message)

    seen = []
    await machine.app(main, policy=Policy(approve="refund")).run(main())
    assert "a clean-up cannot wait" in seen[0]


async def test_text_for_a_secret_parameter_of_the_root_is_not_stored(machine):
    @skill
    async def login(ctx, key: pydantic.SecretStr):
        return len(key.get_secret_value())

    assert (await machine.app(login).run(Call("login", key="hunter2"))).value == 7
    assert b"hunter2" not in machine.path.read_bytes()


async def test_letting_another_tool_pass_does_not_let_a_recorded_effect_repeat(machine):
    @tool
    async def pay(reference: int):
        paid.append(reference)

    @tool
    async def notify(): ...

    @skill(uses=[pay, notify])
    async def main(ctx):
        if machine.deaths:
            await ctx.call(notify())
        await ctx.call(pay(machine.deaths))
        await machine.die()

    paid, app = [], machine.app
    await app(main).run(main(), run_id="r")
    [item] = (await app(main).resume("r")).pending
    assert item.path[-1] == "notify"
    await app(main).approve("r", item.id)
    result = await app(main).resume("r")
    assert paid == [0] and result.pending[0].path[-1] == "pay"


@tool(read_only=True)
async def look():
    return "seen"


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


async def test_a_write_to_a_source_is_synced_before_it_happens_even_if_it_may_repeat(machine):
    @tool(idempotent=True, source="doc:{name}")
    async def put(name: str, text: str) -> bool:
        return syncs[-1]

    async def append(run_id, chunk, status, sync):
        syncs.append(sync)
        await original(run_id, chunk, status, sync)

    syncs, app = [], machine.app(put)
    original, machine.store.append = machine.store.append, append
    assert (await app.run(put("a", "It rains"))).unwrap()


async def test_a_question_is_synced_before_a_person_sees_its_id(machine):
    async def append(run_id, chunk, status, sync):
        syncs.append((status, sync))
        await original(run_id, chunk, status, sync)

    syncs, app = [], machine.app(look, policy=Policy(approve="look"))
    original, machine.store.append = machine.store.append, append
    assert (await app.run(look())).pending and syncs[0] == ("needs_input", True)


async def test_a_gather_is_charged_again_for_a_recorded_refusal_that_had_spent_tokens(machine):
    @skill
    async def later(ctx):
        await ctx.ask_user("Go on?")
        return ctx.remaining.max_tokens

    @skill(uses=[later])
    async def main(ctx):
        calls = [MiniAgent("Go round in circles", max_turns=1), later()]
        refused, left = await ctx.gather(calls, limits=Limits(max_tokens=50_000))
        return refused.status, refused.usage.tokens > 0, refused.usage.tokens + left.unwrap()

    app = machine.app(main, model=ScriptedModel([call_tool("unknown")]))
    assert (await answered(app, main())).unwrap() == ("refused", True, 50_000)


async def test_each_effect_of_a_call_that_comes_back_with_new_arguments_is_put_to_a_person(machine):
    @tool
    async def pay(who: str):
        paid.append(who)

    @skill(uses=[pay])
    async def pay_both(ctx, reference: int):
        await ctx.call(pay("ann"))
        await ctx.call(pay("bob"))

    @skill(uses=[pay_both.with_tools])
    async def main(ctx):
        await ctx.call(pay_both(machine.deaths))
        await machine.die()

    paid = []
    await machine.app(main).run(main(), run_id="r")
    async with (app := machine.app(main)).reopen("r") as run:
        async for event in run.events():
            if isinstance(event, InputNeeded):
                await app.answer("r", event.pending.id, "It happened")
    assert paid == ["ann", "bob"] and run.outcome.status == "ok"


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
