"""A run that ended at a limit, an outage or a fault goes on from where it was."""

import asyncio

import pytest

from orchestrator import (
    Actor,
    Call,
    Context,
    Deps,
    Limits,
    MiniAgent,
    ModelError,
    Orchestrator,
    OutcomeUnknown,
    Policy,
    Restart,
    StoreError,
    TokenUsage,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say

pytestmark = pytest.mark.looptime


@pytest.fixture
def posted():
    return []


@pytest.fixture
def post(posted):
    @tool
    async def post(n: int, seconds: float = 0) -> int:
        posted.append(n)
        await asyncio.sleep(seconds)
        return n

    return post


def job(post, together=False):
    @skill(uses=[post])
    async def main(ctx):
        if together:
            return [result.unwrap() for result in await ctx.gather(map(post, range(12)))]
        return [await ctx.call(post(n)) for n in range(12)]

    return main


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("raised", ["in the call", "in the app"])
async def test_a_job_past_max_calls_goes_on_under_a_higher_limit(machine, post, posted, together, raised):
    main = job(post, together)
    first = await machine.app(main, limits=Limits(max_calls=10)).run(main(), run_id="r")
    assert first.error.rule == "max_calls" and "await app.retry('r')" in first.error.message
    app = machine.app(main, limits=Limits(max_calls=12 if raised == "in the app" else 10))
    assert (await app.resume("r")).status == "refused"
    result = await app.retry("r", limits=Limits(max_calls=12) if raised == "in the call" else None)
    assert result.unwrap() == posted == list(range(12)) and result.usage.calls == 12
    assert (await app.resume("r")).value == posted


async def test_a_limit_of_the_run_itself_stands_until_a_retry_raises_it(machine, post, posted):
    app = machine.app(main := job(post))
    await app.run(main().options(limits=Limits(max_calls=3)), limits=Limits(max_calls=5), run_id="r")
    assert (await app.retry("r")).error.rule == "max_calls" and len(posted) == 3
    assert (await app.retry("r", limits=Limits(max_calls=11))).error.rule == "max_calls"
    assert (await app.retry("r")).usage.calls == len(posted) == 11


async def test_an_agent_goes_on_from_its_last_turn_with_max_turns_anew(machine, post, posted):
    with ScriptedModel([*(call_tool(post, n=n) for n in range(7)), say("Done")]) as model:
        app = machine.app(post, model=model)
        assert (await app.run(MiniAgent("Post", [post], max_turns=3), run_id="r")).error.rule == "max_turns"
        assert (await app.retry("r")).error.rule == "max_turns" and len(model.requests) == 6
        assert (await app.retry("r")).unwrap() == "Done"
    assert posted == list(range(7)) and len(model.requests) == 8


async def test_a_failure_that_the_model_has_answered_is_not_tried_again(machine):
    tries = []

    @tool
    async def pay(way: str) -> None:
        tries.append(way)
        if way == "card":
            raise ValueError("Declined")

    steps = [call_tool(pay, way="card"), call_tool(pay, way="bank"), ModelError("Down"), say("Done")]
    app = machine.app(pay, model=ScriptedModel(steps))
    assert "app.retry" in (await app.run(MiniAgent("Pay", [pay]), run_id="r")).error.message
    assert (await app.retry("r")).unwrap() == "Done" and tries == ["card", "bank"]


async def test_a_reply_that_a_budget_cut_off_is_asked_for_again(machine):
    long = say("Word " * 50).options(usage=TokenUsage(10, 3000))
    app = machine.app(model=ScriptedModel([long, long]))
    cut = await app.run(MiniAgent("Write"), limits=Limits(max_tokens=2000), run_id="r")
    result = await app.retry("r", limits=Limits(max_tokens=9000))
    assert cut.error.rule == "max_tokens" and result.usage.tokens == cut.usage.tokens + 3010


async def test_an_effect_that_the_timeout_cut_goes_to_a_person(machine, post, posted):
    @skill(uses=[post])
    async def main(ctx):
        return await ctx.call(post(1)), await ctx.call(post(2, seconds=60))

    app = machine.app(main)
    assert (await app.run(main(), limits=Limits(timeout=5), run_id="r")).status == "timed_out"
    [item] = (await app.retry("r")).pending
    await app.answer("r", item.id, "2")
    assert (await app.resume("r")).unwrap() == (1, 2) and posted == [1, 2]


async def test_a_rejection_stands(machine, post, posted):
    @skill(uses=[post])
    async def main(ctx):
        result = await ctx.attempt(post(1))
        if not fixed:
            raise ValueError
        return result.error.rule

    fixed, app = False, machine.app(main, policy=Policy(approve="post"))
    await app.reject("r", (await app.run(main(), run_id="r")).pending[0].id)
    assert (await app.resume("r")).status == "failed"
    fixed = True
    assert (await app.retry("r")).unwrap() == "denied" and not posted


async def test_a_skills_own_second_try_is_not_made_a_third_time(machine):
    tries = []

    @tool
    async def pay() -> None:
        tries.append(1)
        if len(tries) == 1:
            raise ValueError

    @skill(uses=[pay])
    async def main(ctx):
        while (await ctx.attempt(pay())).status != "ok":
            pass
        assert fixed

    fixed, app = False, machine.app(main)
    await app.run(main(), run_id="r")
    fixed = True
    assert (await app.retry("r")).status == "ok" and len(tries) == 2


async def test_a_fallback_within_a_skill_that_succeeded_stands(machine):
    paid = []

    @tool
    async def pay(way: str) -> None:
        assert fixed or way == "bank"
        paid.append(way)

    @skill(uses=[pay])
    async def pay_somehow(ctx):
        if (await ctx.attempt(pay("card"))).status != "ok":
            await ctx.call(pay("bank"))

    @skill(uses=[pay_somehow.with_tools])
    async def main(ctx):
        await ctx.call(pay_somehow())
        assert fixed

    fixed, app = False, machine.app(main)
    assert (await app.run(main(), run_id="r")).status == "failed"
    fixed = True
    assert (await app.retry("r")).status == "ok" and paid == ["bank"]


async def test_an_effect_whose_arguments_change_once_a_call_succeeds_goes_to_a_person():
    prices, sent = [OSError("down"), 4], []

    @tool(read_only=True)
    async def price() -> int:
        if isinstance(value := prices.pop(0), OSError):
            raise value
        return value

    @tool
    async def quote(text: str) -> None:
        sent.append(text)

    @skill(uses=[price, quote])
    async def offer(ctx: Context) -> int:
        result = await ctx.attempt(price())
        await ctx.call(quote(str(result.value) if result.status == "ok" else "on request"))
        return result.unwrap()

    app = Orchestrator([offer], store=":memory:")
    held = await app.retry((await app.run(offer())).run_id)
    assert [item.kind for item in held.pending] == ["effect"]
    assert sent == ["on request"]


async def test_an_effect_stays_in_doubt_when_a_later_try_at_it_is_refused():
    sent = []

    @tool
    async def send() -> None:
        sent.append("letter")
        raise OutcomeUnknown

    @skill(uses=[send], restart=Restart(1, backoff=0))
    async def post(ctx: Context) -> None:
        await ctx.call(send())

    app = Orchestrator([post], store=":memory:")
    refused = await app.run(post(), limits=Limits(max_calls=1))
    assert refused.error.rule == "max_calls"
    held = await app.retry(refused.run_id, limits=Limits(max_calls=9))
    assert ([item.kind for item in held.pending], sent) == (["effect"], ["letter"])


async def test_the_message_that_an_actor_failed_on_is_handled_by_the_mended_code(machine):
    @skill
    class Tally(Actor):
        total = 0

        async def receive(self, ctx, amount: int):
            self.total += amount
            assert fixed or amount < 3
            return self.total

    @skill(uses=[Tally])
    async def main(ctx):
        tally = await ctx.start(Tally)
        totals = [await ctx.call(tally.message(amount)) for amount in (1, 2, 3)]
        await ctx.ask_user("Go on?")
        return [*totals, await ctx.call(tally.message(4))]

    fixed, app = False, machine.app(main)
    await app.run(main(), run_id="r")
    fixed = True
    await app.answer("r", (await app.retry("r")).pending[0].id, "Yes")
    assert (await app.resume("r")).unwrap() == [1, 3, 6, 10]


async def test_only_a_run_that_ended_badly_is_retried(machine, post):
    app = machine.app(post, policy=Policy(approve="post"))
    for run_id in "waits", "cancelled", "ok":
        [item] = (await app.run(post(1), run_id=run_id)).pending
    await app.approve("ok", item.id)
    await app.resume("ok")
    await app.cancel("cancelled")
    await app.run(Call("post"), run_id="mistaken")
    causes = {"waits": "has not ended", "cancelled": "as cancelled", "ok": "as ok", "mistaken": "invalid_arg"}
    for run_id, cause in causes.items():
        with pytest.raises(StoreError, match=cause):
            await app.retry(run_id)


async def test_a_retry_that_cannot_go_ahead_changes_nothing(machine):
    @tool
    async def look(db: Deps[dict]) -> int:
        return db["answer"]

    app = machine.app(look)
    await app.run(look(), deps={}, run_id="r")
    with pytest.raises(StoreError, match="began with deps"):
        await app.retry("r")
    assert (await app.runs.runs())[0].status == "failed"
    assert (await app.retry("r", deps={"answer": 42})).unwrap() == 42


async def test_a_run_that_let_a_siblings_cancellation_through_goes_on(machine):
    faults = iter([ConnectionError("Down")])

    @tool(read_only=True)
    async def fetch(seconds: float) -> float:
        await asyncio.sleep(seconds)
        if fault := next(faults, None):
            raise fault
        return seconds

    @skill(uses=[fetch])
    async def main(ctx):
        return [each.unwrap() for each in await ctx.gather([fetch(9), fetch(1)], fail_fast=True)]

    app = machine.app(main)
    first = await app.run(main())
    assert first.status == "cancelled"
    assert (await app.retry(first.run_id)).unwrap() == [9, 1]


@pytest.fixture
async def cancelled_too_late(tmp_path):
    """An app whose run "r" failed before it saw a request to cancel it. A retry waits for an answer."""
    tries = []

    @skill
    async def main(ctx):
        tries.append(None)
        if len(tries) == 1:
            await Orchestrator([], store=tmp_path / "runs.db").cancel("r", by="ann")
            raise ConnectionError("down")
        return await ctx.ask_user("Who?")

    app = Orchestrator([main], store=tmp_path / "runs.db")
    assert (await app.run(main(), run_id="r")).status == "failed"
    return app


async def test_a_cancel_that_came_too_late_spares_a_retry(cancelled_too_late):
    app = cancelled_too_late
    [question] = (await app.retry("r")).pending
    assert len(await app.runs.pending()) == 1
    await app.answer("r", question.id, "Bob")
    assert (await app.resume("r")).unwrap() == "Bob"


async def test_a_retry_can_be_cancelled_after_a_cancel_that_came_too_late(cancelled_too_late):
    app = cancelled_too_late
    await app.retry("r")
    await app.cancel("r", by="bob")
    assert "cancelled by bob" in (await app.resume("r")).error.message


async def test_a_replay_is_the_same_after_two_retries_that_each_repeat_a_refused_call(machine, post):
    down = ModelError("down")
    model = ScriptedModel([call_tool("post", n=1), down, call_tool("post", n=2), down, say("done")])
    app = machine.app(post, model=model, limits=Limits(max_calls=0))
    assert (await app.run(MiniAgent("Post", uses=[post]), run_id="r")).status == "failed"
    assert (await app.retry("r")).status == "failed"
    assert (await app.retry("r")).unwrap() == "done"
    assert (await app.replay("r")).divergence is None
