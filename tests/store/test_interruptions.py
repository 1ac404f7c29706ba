"""Only a cancel ends a stored run for good, and an effect of unknown outcome goes to a person."""

import asyncio
import contextlib
import threading

import httpx
import pytest

from orchestrator import (
    Actor,
    Limits,
    Middleware,
    MiniAgent,
    Orchestrator,
    OutcomeUnknown,
    Policy,
    Restart,
    RunActive,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import now
from tests.store.test_hard_cases import answered

virtual_time = pytest.mark.looptime


def forty_steps(ledger):
    @tool
    async def post(step: int) -> None:
        await asyncio.sleep(1)
        ledger.append(step)

    @skill(uses=[post])
    async def main(ctx):
        for step in range(40):
            with contextlib.suppress(TimeoutError):  # which must not make it skip a step that is held back
                await asyncio.wait_for(ctx.call(post(step)), 5)

    return main


@virtual_time
@pytest.mark.parametrize("how", ["interrupt", "cancel the task"])
async def test_an_interrupted_run_finishes_its_effect_and_resumes_unasked(machine, how):
    app = machine.app(main := forty_steps(ledger := []))
    if how == "interrupt":
        async with app.start(main(), run_id="r") as run:
            await asyncio.sleep(19.5)
            run.interrupt()
        assert run.outcome.status == "interrupted"
    else:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(app.run(main(), run_id="r"), 19.5)
    assert ledger == list(range(20)) and (await app.runs.runs())[0].status == "interrupted"
    assert (await app.resume("r")).status == "ok" and ledger == list(range(40))


@virtual_time
async def test_leaving_the_block_early_cancels_for_good(machine):
    app = machine.app(main := forty_steps([]))
    async with app.start(main(), run_id="r"):
        await asyncio.sleep(2.5)
    assert (await app.resume("r")).status == "cancelled"


@virtual_time
async def test_a_slow_effect_does_not_turn_the_calls_that_wait_behind_it_into_timeouts(machine):
    @tool
    async def post(seconds: int) -> int:
        await asyncio.sleep(seconds)
        return seconds

    @skill(uses=[post])
    async def later(ctx):
        await asyncio.sleep(2)
        try:
            return await asyncio.wait_for(ctx.call(post(1)), 3)
        except TimeoutError:
            return "gave up"

    @skill(uses=[post, later])
    async def main(ctx):
        return [each.unwrap() for each in await ctx.gather([post(10), later()])]

    app = machine.app(main)
    async with app.start(main(), run_id="r") as run:
        await asyncio.sleep(1)
        run.interrupt()
    assert (await app.resume("r")).unwrap() == [10, 1]


class FailsAfterwards(Middleware):
    async def around_call(self, call, proceed):
        value = await proceed()
        if call.name == "post":
            raise ConnectionError("The audit log has been closed.")
        return value


@pytest.mark.parametrize("middleware", [[], [FailsAfterwards()]])
async def test_a_thread_that_finishes_just_after_the_drain_is_recorded(machine, middleware):
    began, may_end, ledger = asyncio.Event(), threading.Event(), []
    loop = asyncio.get_running_loop()

    @tool
    def post() -> str:
        loop.call_soon_threadsafe(began.set)
        may_end.wait()
        ledger.append("posted")
        return "posted"

    @skill(uses=[post])
    async def main(ctx):
        return await ctx.call(post())

    app = machine.app(main, middleware=middleware)
    async with app.start(main(), run_id="r") as run:
        await began.wait()
        run.interrupt(drain=0)
        loop.call_later(0.01, may_end.set)
    assert (await machine.app(main).resume("r")).unwrap() == "posted" and ledger == ["posted"]


@virtual_time
async def test_what_waits_can_be_decided_after_an_interruption(machine):
    @tool
    async def post() -> str:
        return "posted"

    app = machine.app(post, policy=Policy(approve="post"))
    async with app.start(post(), run_id="r") as run:
        await asyncio.sleep(1)
        [item] = run.pending()
        run.interrupt()
    await app.approve("r", item.id)
    assert (await app.resume("r")).unwrap() == "posted"


@virtual_time
async def test_an_owner_that_has_lost_its_run_passes_on_the_outcomes_that_it_knows(machine):
    @tool
    async def post(seconds: int) -> tuple[int, str]:
        machine.store.append = taken_over
        posted.append(seconds)
        await asyncio.sleep(seconds)
        return seconds, "posted"

    async def taken_over(*_):
        raise RunActive("Another process has the run.")

    @skill(uses=[post])
    async def main(ctx):
        return [each.unwrap() for each in await ctx.gather([post(1), post(5)])]

    posted = []
    assert (await machine.app(main).run(main(), run_id="r")).status == "failed"
    assert (await machine.app(main).resume("r")).unwrap() == [(1, "posted"), (5, "posted")] and posted == [
        1,
        5,
    ]


def flaky_payment(error):
    paid = []

    @tool
    async def pay(who: str) -> str:
        paid.append(who)
        if len(paid) == 1:
            raise error
        return "paid"

    return pay, paid


def wrapped(cause):
    error = RuntimeError("The payment failed")
    error.__cause__ = cause
    return error


@virtual_time
@pytest.mark.parametrize("carrier", ["skill", "tool"])
@pytest.mark.parametrize(
    "error",
    [OutcomeUnknown(), TimeoutError(), ConnectionResetError(), wrapped(httpx.ReadTimeout(""))],
    ids=repr,
)
async def test_a_restart_puts_an_effect_that_got_no_reply_to_a_person(machine, error, carrier):
    pay, paid = flaky_payment(error)

    @skill(uses=[pay], restart=Restart(2) if carrier == "skill" else None)
    async def main(ctx):
        return await ctx.call(pay("Ann").options(restart=Restart(2) if carrier == "tool" else None))

    app = machine.app(main)
    [item] = (await app.run(main(), run_id="r")).pending
    assert item.kind == "effect" and (await app.resume("r")).pending == (item,)
    await app.answer("r", item.id, "It went through")
    assert (await app.resume("r")).unwrap() == "It went through" and paid == ["Ann"]


@virtual_time
@pytest.mark.parametrize(
    ("error", "tries"), [(TimeoutError(), 1), (httpx.ConnectTimeout(""), 2), (ConnectionRefusedError(), 2)]
)
async def test_with_no_store_only_an_effect_that_was_never_sent_is_restarted(error, tries):
    pay, paid = flaky_payment(error)
    await Orchestrator().run(pay("Ann").options(restart=Restart(2)))
    assert len(paid) == tries


def insistent():
    return ScriptedModel([*[call_tool("pay", who="Ann")] * 2, call_tool("pay", who="Bob"), say("Done")])


@virtual_time
@pytest.mark.parametrize(("action", "payments"), [("approve", "Ann Ann Bob"), ("reject", "Ann Bob")])
async def test_a_model_that_repeats_an_effect_of_unknown_outcome_waits(machine, action, payments):
    pay, paid = flaky_payment(TimeoutError())
    app = machine.app(pay, model=insistent())
    [item] = (await app.run(MiniAgent("Pay", [pay]), run_id="r")).pending
    assert (item.kind, paid) == ("effect", ["Ann"])
    await getattr(app, action)("r", item.id)
    assert (await app.resume("r")).status == "ok" and paid == payments.split()


@virtual_time
async def test_with_no_store_that_model_is_told_why_not():
    pay, paid = flaky_payment(OutcomeUnknown())
    result = await Orchestrator(model=insistent()).run(MiniAgent("Pay", [pay]))
    assert paid == ["Ann", "Bob"] and "its outcome is unknown" in result.messages[4].text


@virtual_time
@pytest.mark.parametrize("wait", [lambda: asyncio.sleep(7200), lambda: asyncio.Event().wait()])
async def test_a_resume_does_not_wait_again_for_what_an_actor_waited(machine, wait):
    @skill
    class Worker(Actor):
        def __init__(self):
            self.steps = []

        async def receive(self, ctx, message):
            if message == "work":
                for step in range(2):
                    await asyncio.sleep(300)
                    self.steps.append(step)
                try:
                    await wait()
                    self.steps.append("never")
                finally:
                    await asyncio.sleep(1)
                    self.steps.append("tidied")
            return self.steps

    @skill(uses=[Worker])
    async def main(ctx):
        worker = await ctx.start(Worker)
        await ctx.attempt(worker.message("work").options(limits=Limits(timeout=1500)))
        for _ in range(2):
            await ctx.ask_user("Go on?")
        return await ctx.call(worker.message("report"))

    assert (await answered(machine.app(main), main())).unwrap() == [0, 1, "tidied"]
    assert now() < 1510


@virtual_time
async def test_a_rebuilt_handler_still_meets_its_own_timeout(machine):
    @skill
    class Worker(Actor):
        async def receive(self, ctx, message):
            try:
                async with asyncio.timeout(1):
                    await asyncio.sleep(0.6)
                    await asyncio.sleep(0.6)
            except TimeoutError:
                return "late"

    @skill(uses=[Worker])
    async def main(ctx):
        reply = await ctx.call((await ctx.start(Worker)).message(1))
        return reply, await ctx.ask_user("Go on?")

    assert (await answered(machine.app(main), main())).unwrap() == ("late", "Go on")
