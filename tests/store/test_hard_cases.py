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
    Policy,
    Restart,
    StoreError,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool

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
