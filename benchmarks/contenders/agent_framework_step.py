"""The experimental `@step` API of agent-framework-core. A step runs inline, in its caller's task.

A step with a replay key scans the results of all earlier ones, which makes a long run quadratic. So steps
in turn are closures, which have no key, and concurrent steps yield once, so that all start before any ends.
"""

import asyncio
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from agent_framework import step, workflow

from benchmarks.contenders import Job, Setup
from benchmarks.room import room

warnings.filterwarnings("ignore", r"\[FUNCTIONAL_WORKFLOWS\]")

# A key of our own is cheaper than the one that it derives from the arguments.
keyed = step(replay_key=str)


@keyed
async def child(number: int) -> int:
    await asyncio.sleep(0)
    return number + 1


@keyed
async def waiter(number: int) -> int:
    return await room.wait(number)


@asynccontextmanager
async def running(function: Callable[..., Awaitable[int]], argument: int) -> AsyncIterator[Job]:
    built = workflow(function).build()

    async def job() -> int:
        (answer,) = (await built.run(argument)).get_outputs()
        return answer

    yield job


def with_context(count: int, context: Mapping[str, Any]) -> Setup:
    read = context.get  # a dict would be hashed in a closure, and deep-copied as an argument

    @step
    async def reader(number: int) -> int:
        return number + read("step")

    async def call_each(count: int) -> int:
        return sum([await reader(number) for number in range(count)])

    return running(call_each, count)


def sequence(count: int) -> Setup:
    return with_context(count, {"step": 1})


def at_once(work: Callable[[int], Awaitable[int]], count: int) -> Setup:
    async def gather_all(count: int) -> int:
        return sum(await asyncio.gather(*(work(number) for number in range(count))))

    return running(gather_all, count)


def fan_out(count: int) -> Setup:
    return at_once(child, count)


def tree(depth: int, width: int) -> Setup:
    @step(replay_key=lambda position, below: str(position))
    async def branch(position: int, below: int) -> int:
        return await children(position, below) if below else await asyncio.sleep(0, 1)

    async def children(position: int, below: int) -> int:
        return sum(await asyncio.gather(*(branch(position * width + n + 1, below - 1) for n in range(width))))

    async def root(depth: int) -> int:
        return await children(0, depth)

    return running(root, depth)


def waiting(count: int) -> Setup:
    return at_once(waiter, count)


cancellable = waiting
