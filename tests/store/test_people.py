import asyncio

import pytest

from orchestrator import (
    Actor,
    InputNeeded,
    Limits,
    MiniAgent,
    Orchestrator,
    Policy,
    Restart,
    RunActive,
    StoreError,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import nap, now, other_tasks

pytestmark = pytest.mark.looptime
HELD = Policy(approve="send*")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool
    async def send(to: str) -> str:
        sent.append(to)
        return "sent"

    return send


async def first_need(run):
    async for event in run.events():
        if isinstance(event, InputNeeded):
            return event.pending


async def test_without_a_store_needing_a_person_is_a_clear_error(send, sent):
    @skill
    async def asks(ctx):
        await ctx.ask_user("Well?")

    app = Orchestrator(policy=HELD)
    for call in (send("ann"), asks()):
        assert "Orchestrator(store=" in (await app.run(call)).error.message
    assert not sent


async def test_a_tool_deep_below_a_model_waits_for_approval_and_then_runs_once(machine, send, sent):
    @skill(uses=[send])
    async def inner(ctx):
        return await ctx.call(MiniAgent("Mail Ann", [send]))

    @skill(uses=[inner.with_tools])
    async def middle(ctx):
        return await ctx.call(inner())

    @skill(uses=[middle.with_tools])
    async def main(ctx):
        return await ctx.call(middle())

    with ScriptedModel([call_tool(send, to="ann"), say("Done")]) as model:
        first = await machine.app(main, model=model, policy=HELD).run(main(), goal="Tell her")
        [item] = first.pending
        assert (first.status, sent, item.arguments) == ("needs_input", [], {"to": "ann"})
        assert (item.path, item.goals.root) == (("main", "middle", "inner", "agent", "send"), "Tell her")
        assert not other_tasks()
        await machine.app().approve(first.run_id, item.id, by="boss")
        result = await machine.app(main, model=model, policy=HELD).resume(first.run_id)
    assert (result.value, sent, result.usage.calls) == ("Done", ["ann"], 4)
    assert (await machine.app().runs.history(first.run_id)).decisions[item.id].by == "boss"
    assert (await machine.app().resume(first.run_id)).value == "Done" and sent == ["ann"]


async def test_waiting_is_not_charged_to_a_deadline_but_working_is(send, sent):
    @skill(uses=[send], limits=Limits(timeout=5))
    async def child(ctx, after: float):
        await asyncio.sleep(1)
        await ctx.call(send("ann"))
        await asyncio.sleep(after)

    @skill(uses=[child.with_tools])
    async def main(ctx, after: float):
        return (await ctx.gather([child(after)], limits=Limits(timeout=6)))[0].status

    app = Orchestrator([main], policy=HELD, store=":memory:", limits=Limits(timeout=10))
    for after, status in ((3, "ok"), (4.5, "timed_out")):
        async with app.start(main(after)) as run:
            item = await first_need(run)
            await asyncio.sleep(60)
            assert (await app.runs.runs())[0].status == "needs_input" and run.pending() == [item]
            await app.approve(run.run_id, item.id)
            assert (await run.result()).value == status
    assert sent == ["ann", "ann"]


async def test_siblings_go_on_and_the_wait_holds_no_slot(send, sent):
    @tool
    async def work():
        sent.append("work")

    @skill(uses=[nap, work])
    async def slow(ctx):
        await ctx.call(nap(30))
        await ctx.call(work())

    @skill(uses=[send, slow.with_tools])
    async def main(ctx):
        await ctx.gather([send("ann"), slow()])

    app = Orchestrator([main], policy=HELD, store=":memory:", limits=Limits(max_concurrency=1))
    assert (await app.run(main())).status == "needs_input" and sent == ["work"] and now() >= 30
    assert (await app.run(main(), limits=Limits(timeout=9))).status == "timed_out"


async def test_twins_are_decided_separately(send, sent):
    @skill(uses=[send])
    async def main(ctx):
        return [r.status == "ok" or r.error.rule for r in await ctx.gather(map(send, ["ann", "ann", "bob"]))]

    app = Orchestrator([main], policy=HELD, store=":memory:")
    first = await app.run(main())
    one, two, three = (item.id for item in first.pending)
    await app.reject(first.run_id, one)
    await app.approve(first.run_id, two)
    assert [item.id for item in (await app.resume(first.run_id)).pending] == [three]
    await app.reject(first.run_id, three, reason="Not him")
    assert (await app.resume(first.run_id)).value == ["denied", True, "denied"] and sent == ["ann"]


async def test_a_rejected_call_still_gets_its_one_reply(send, sent):
    model = ScriptedModel([[call_tool(send, to="ann"), call_tool(send, to="bob")], say("Done")])
    app = Orchestrator(model=model, policy=HELD, store=":memory:")
    first = await app.run(MiniAgent("Mail", [send]))
    await app.reject(first.run_id, first.pending[0].id, "Wrong Ann")
    await app.approve(first.run_id, first.pending[1].id)
    assert (await app.resume(first.run_id)).value == "Done"
    reply, *answers = model.requests[1].messages[1:]
    assert [answer.call_id for answer in answers] == [wish.id for wish in reply.tool_calls]
    assert "Wrong Ann" in answers[0].text and sent == ["bob"]


async def test_an_answer_is_a_fact_and_the_person_is_one_source():
    @skill
    async def witness(ctx):
        answer = await ctx.ask_user("Did it rain?")
        ctx.claim("It rained", cites=answer)
        return answer

    @skill(uses=[witness])
    async def main(ctx):
        answers = [result.value for result in await ctx.gather([witness(), witness()])]
        support = ctx.support("It rained")
        return answers, support.supporters, support.independent, support.sources

    app = Orchestrator([main], store=":memory:", policy=Policy(approve="ask*"))
    first = await app.run(main())
    for item, text in zip(first.pending, ("Yes", "It did"), strict=True):
        assert (item.kind, item.question) == ("question", "Did it rain?")
        with pytest.raises(StoreError, match="takes answer or reject"):
            await app.approve(first.run_id, item.id)
        await app.answer(first.run_id, item.id, text)
    assert (await app.resume(first.run_id)).value == (["Yes", "It did"], 2, 1, ("person",))


async def test_a_skill_cannot_prevent_suspension_and_its_clean_up_makes_no_calls(send, sent):
    @tool
    async def unlock():
        sent.append("unlock")

    @skill(uses=[send, unlock])
    async def main(ctx):
        try:
            await ctx.call(send("ann"))
        except BaseException:
            return "carrying on"
        finally:
            tries.append((await ctx.attempt(unlock())).status)

    tries = []
    app = Orchestrator([main], policy=HELD, store=":memory:")
    first = await app.run(main())
    assert (first.status, sent) == ("needs_input", [])
    await app.approve(first.run_id, first.pending[0].id)
    assert (await app.resume(first.run_id)).status == "ok"
    assert (tries, sent) == (["cancelled", "ok"], ["ann", "unlock"])


async def test_policy_is_checked_again_after_an_approval(machine, send, sent):
    first = await machine.app(send, policy=HELD).run(send("ann"))
    await machine.app().approve(first.run_id, first.pending[0].id)
    result = await machine.app(send, policy=Policy(deny="send", approve="send")).resume(first.run_id)
    assert (result.error.rule, sent) == ("denied", [])


async def test_a_rejection_holds_even_if_the_policy_no_longer_asks(machine, send, sent):
    first = await machine.app(send, policy=HELD).run(send("ann"))
    assert (await machine.app(send).resume(first.run_id)).status == "needs_input"
    await machine.app().reject(first.run_id, first.pending[0].id)
    assert (await machine.app(send).resume(first.run_id)).error.rule == "denied" and not sent


async def test_an_approval_covers_one_attempt():
    @tool
    async def send():
        raise OSError

    app = Orchestrator(policy=HELD, store=":memory:")
    first = await app.run(send().options(restart=Restart(1)))
    await app.approve(first.run_id, first.pending[0].id)
    second = await app.resume(first.run_id)
    assert second.pending[0].id != first.pending[0].id
    await app.approve(first.run_id, second.pending[0].id)
    assert (await app.resume(first.run_id)).status == "failed"


async def test_a_live_run_hears_from_another_process_and_cannot_be_resumed_there(machine, send, sent):
    async with machine.app(send, policy=HELD).start(send("ann")) as run:
        item, other = await first_need(run), machine.app(send, policy=HELD)
        with pytest.raises(RunActive):
            await other.resume(run.run_id)
        await other.approve(run.run_id, item.id)
        with pytest.raises(StoreError, match=r"already decided|has ended"):
            await other.reject(run.run_id, item.id)
        assert (await run.result()).value == "sent"


async def test_leaving_the_block_suspends_a_run_that_only_waits(send):
    app = Orchestrator(policy=HELD, store=":memory:")
    async with app.start(send("ann")) as run:
        item = await first_need(run)
    assert run.outcome.pending == (item,)
    await app.approve(run.run_id, item.id)
    async with app.reopen(run.run_id) as again:
        assert (await again.result()).value == "sent"


async def test_a_waiting_run_can_be_cancelled_live_or_stored(machine, send, sent):
    app = machine.app(send, policy=HELD)
    stored = await app.run(send("ann"))
    async with app.start(send("bob")) as live:
        await first_need(live)
        for run_id in (stored.run_id, live.run_id):
            await machine.app().cancel(run_id)
        assert (await live.result()).status == "cancelled"
    with pytest.raises(StoreError, match="has ended as cancelled"):
        await app.approve(stored.run_id, stored.pending[0].id)
    assert (await app.resume(stored.run_id)).status == "cancelled" and not sent


async def test_messages_that_queue_behind_a_waiting_one_keep_their_order(send, sent):
    @skill(uses=[send])
    class Outbox(Actor):
        count = 0

        async def receive(self, ctx, message):
            self.count += 1
            await ctx.call(send(f"{self.count} {message}"))

    @skill
    async def sender(ctx, outbox, name: str):
        await asyncio.sleep(delays[name])
        await ctx.call(outbox.message(name))

    @skill(uses=[Outbox.with_tools, sender])
    async def main(ctx):
        outbox = await ctx.start(Outbox)
        await ctx.gather(sender(outbox, name) for name in "abc")

    delays = {"a": 0, "b": 1, "c": 2}
    app = Orchestrator([main], policy=Policy(approve="send", indirect={"sender": "send"}), store=":memory:")
    result = await app.run(main())
    delays = {"a": 2, "b": 1, "c": 0}
    while result.status == "needs_input":
        await app.approve(result.run_id, result.pending[0].id)
        result = await app.resume(result.run_id)
    assert (result.status, sent) == ("ok", ["1 a", "2 b", "3 c"])
