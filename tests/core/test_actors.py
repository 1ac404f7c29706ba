import asyncio
from dataclasses import dataclass

import pytest

from orchestrator import Actor, Call, Context, Limits, Orchestrator, Policy, Ref, Refused, skill, tool
from tests.core.kit import now, other_tasks, run, value_of

pytestmark = pytest.mark.looptime


@dataclass
class Add:
    amount: int


@dataclass
class Fail:
    pass


@skill
class Tally(Actor[Add | Fail, int]):
    def __init__(self, total: int = 0):
        self.total = total

    async def receive(self, ctx, message):
        if isinstance(message, Fail):
            raise ValueError("bad message")
        before = self.total
        await asyncio.sleep(1)
        self.total = before + message.amount
        return self.total


@skill
class Relay(Actor):
    """Waits, then passes the message on to the next Actor of the route."""

    async def receive(self, ctx: Context, message: tuple[str, list[Ref]]) -> None:
        how, route = message
        await asyncio.sleep(1)
        if route and how == "ask":
            await ctx.call(route[0].message((how, route[1:])))
        elif route:
            ctx.spawn(route[0].message((how, route[1:])))


async def test_messages_are_handled_one_at_a_time_and_in_order():
    async def main(ctx):
        tally = await ctx.start(Tally, 100)
        ctx.spawn(tally.message(Add(1)))
        return [result.value for result in await ctx.gather(tally.message(Add(n)) for n in range(200))]

    totals = await value_of(main, [Tally])
    assert totals[:3] == [101, 102, 104] and totals[-1] == 101 + sum(range(200)) and now() == 201


async def test_a_failed_refused_or_timed_out_message_leaves_the_actor_alive():
    async def main(ctx):
        tally = await ctx.start(Tally)
        late = tally.message(Add(50)).options(limits=Limits(timeout=0.5))
        calls = [
            tally.message(Add(1)),
            late,
            tally.message(Fail()),
            tally.message("?"),
            tally.message(Add(1)),
        ]
        results = await ctx.gather(calls)
        return [result.status for result in results], results[-1].value

    assert await value_of(main, [Tally]) == (["ok", "timed_out", "failed", "refused", "ok"], 2)


async def test_a_message_runs_under_its_sender_with_the_constraints_of_both():
    @skill
    class Mirror(Actor):
        async def receive(self, ctx, message):
            return ctx.path, dict(ctx.shared), ctx.remaining.max_calls, ctx.constraints

    @skill
    async def sender(ctx, mirror: Ref):
        return await ctx.call(mirror.message(None))

    @skill
    class Board(Actor):
        async def receive(self, ctx, message):
            self.pinned = message or self.pinned
            return self.pinned

    @skill(uses=[Mirror])
    async def starter(ctx, board: Ref):
        await ctx.call(board.message(await ctx.start(Mirror)))
        await asyncio.sleep(9)

    async def main(ctx):
        board = await ctx.start(Board)
        ctx.spawn(starter(board).options(constraints="Be brief"))
        await asyncio.sleep(1)
        call = sender(await ctx.call(board.message(None)))
        return await ctx.call(
            call.options(shared={"a": 1}, limits=Limits(max_calls=3), constraints="Be kind")
        )

    seen = await value_of(main, [Board, starter, sender])
    assert seen == (("main", "sender", "Mirror"), {"a": 1}, 2, ("Be kind", "Be brief"))


@pytest.mark.parametrize("how", ["ask", "tell"])
async def test_a_message_that_comes_back_round_is_a_cycle(how):
    async def main(ctx):
        a, b = await ctx.start(Relay), await ctx.start(Relay)
        calls = [a.message((how, [b])), a.message((how, [a])), a.message((how, [b, a]))]
        return [result.status == "ok" or result.error.rule for result in await ctx.gather(calls)]

    assert await value_of(main, [Relay]) == [True, "cycle", "cycle"]


@pytest.mark.parametrize("how", ["ask", "tell"])
async def test_a_circle_of_waits_across_separate_branches_is_refused(how):
    async def main(ctx):
        a, b, c = [await ctx.start(Relay) for _ in range(3)]
        results = await ctx.gather([a.message((how, [b])), b.message((how, [c])), c.message((how, [a]))])
        return sorted(result.error.rule if result.status != "ok" else "ok" for result in results)

    assert await value_of(main, [Relay]) == ["cycle", "ok", "ok"]


async def test_stopping_answers_every_waiting_asker():
    @skill(uses=[Tally])
    async def starter(ctx, inbox: Ref):
        await ctx.call(inbox.message(await ctx.start(Tally)))
        await asyncio.sleep(1.5)

    @skill
    class Inbox(Actor):
        async def receive(self, ctx, message):
            refs.append(message)

    async def main(ctx):
        ctx.spawn(starter(await ctx.start(Inbox)))
        await asyncio.sleep(0.1)
        results = await ctx.gather(refs[0].message(Add(1)) for _ in range(3))
        return [*results, await ctx.attempt(refs[0].message(Add(1)))]

    refs = []
    first, *rest = await value_of(main, [starter, Inbox])
    assert first.value == 1 and now() == 1.5 and not other_tasks()
    assert all(r.status == "failed" and "its starter 'starter' has ended" in r.error.message for r in rest)


async def test_a_ref_is_no_use_in_another_run():
    refs = []

    async def first(ctx):
        refs.append(await ctx.start(Tally))
        await asyncio.sleep(5)

    async def second(ctx):
        await asyncio.sleep(1)
        await ctx.call(refs[0].message(Add(1)))

    _, result = await asyncio.gather(run(first, [Tally]), run(second, [Tally]))
    assert "another run" in result.error.message


async def test_starting_is_governed_like_a_call():
    async def main(ctx):
        with pytest.raises(Refused, match="undeclared"):
            await ctx.start(Relay)
        with pytest.raises(Refused, match="expected int"):
            await ctx.start(Tally, "many")
        await ctx.call(Call("Tally", message=Add(1)))

    assert "ctx.start(Tally)" in (await run(main, [Tally])).error.message


@pytest.mark.parametrize(
    ("granted", "rule"), [(["sender"], "indirect"), (["starter"], "indirect"), (["sender", "starter"], None)]
)
async def test_sender_and_starter_must_both_allow_every_tool_that_the_actor_reaches(granted, rule):
    @tool
    async def send_email(): ...

    @skill(uses=[send_email])
    class Outbox(Actor):
        async def receive(self, ctx, message):
            self.draft = message  # somebody else could have it sent later

    @skill
    class Board(Actor):
        async def receive(self, ctx, message):
            refs.append(message)

    @skill(uses=[Outbox])
    async def starter(ctx, board: Ref):
        await ctx.call(board.message(await ctx.start(Outbox)))
        await asyncio.sleep(2)

    @skill
    async def sender(ctx, outbox: Ref):
        await ctx.call(outbox.message("draft"))

    @skill(uses=[starter.with_tools, sender, Board])
    async def main(ctx):
        ctx.spawn(starter(await ctx.start(Board)))
        await asyncio.sleep(1)
        await ctx.call(sender(refs[0]))

    refs = []
    result = await Orchestrator(policy=Policy(indirect=dict.fromkeys(granted, "send_email"))).run(main())
    assert (result.error.rule if result.status != "ok" else None) == rule


async def test_a_loop_of_starts_can_be_stopped():
    started = []

    @skill(uses=[Tally])
    async def crowd(ctx):
        for _ in range(1_000):
            started.append(await ctx.start(Tally))

    async with Orchestrator([crowd]).start(crowd()) as running:
        while not started:
            await asyncio.sleep(0)
        running.cancel()
        assert (await running.result()).status == "cancelled"
    assert len(started) < 10
