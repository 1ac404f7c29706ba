"""Waiting for a turn costs a call nothing, and costs other runs little."""

import asyncio

import pytest

from orchestrator import Actor, Limits, MiniAgent, skill, tool
from orchestrator.testing import ScriptedModel, say
from tests.core.kit import run, value_of

pytestmark = pytest.mark.looptime


@tool(read_only=True)
async def fetch(seconds: float = 0.5) -> None:
    await asyncio.sleep(seconds)


@pytest.mark.parametrize(
    ("make", "limits"),
    [(fetch, None), (lambda: MiniAgent("Hi"), None), (lambda: MiniAgent("Hi"), Limits(max_tokens=20_000))],
    ids=["tools", "agents", "agents that share a budget"],
)
async def test_a_calls_own_timeout_starts_when_it_gets_its_turn(make, limits):
    async def body(ctx):
        results = await ctx.gather(make().options(limits=Limits(timeout=2)) for _ in range(200))
        return {result.status for result in results}

    model = ScriptedModel(lambda _: say("Hello").options(delay=0.5))
    assert await value_of(body, [fetch], model=model, limits=limits) == {"ok"}


async def test_the_timeouts_above_it_run_on_and_so_does_its_own_afterwards():
    async def body(ctx):
        calls = [fetch(2).options(limits=Limits(timeout=limit)) for limit in (3, 1, 3)]
        results = await ctx.gather(calls, limits=Limits(timeout=4, max_concurrency=1))
        return [result.error.message.count("gather") if result.status != "ok" else "ok" for result in results]

    assert await value_of(body, [fetch]) == ["ok", 0, 1]


async def test_a_huge_gather_lets_the_event_loop_turn_while_it_is_refused():
    async def count_turns():
        while True:
            turns.append(1)
            await asyncio.sleep(0)

    async def body(ctx):
        counting = asyncio.create_task(count_turns())
        results = await ctx.gather(fetch() for _ in range(10_000))
        counting.cancel()
        return len(results)

    turns = []
    assert await value_of(body, [fetch], limits=Limits(max_calls=0)) == 10_000 and len(turns) > 100


async def test_max_calls_bounds_the_actors_that_are_alive():
    @skill
    class Idle(Actor):
        async def receive(self, ctx, message): ...

    @skill(uses=[Idle])
    async def starter(ctx, count: int):
        for _ in range(count):
            await ctx.start(Idle)

    async def body(ctx):
        for count in 10, 10, 11:
            await ctx.call(starter(count))

    result = await run(body, [starter], limits=Limits(max_calls=10))
    assert result.error.rule == "max_calls" and "live Actor" in result.error.message
    assert result.usage.calls == 3
