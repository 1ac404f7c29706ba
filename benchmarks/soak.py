"""Many mixed runs on one app, with spans on: python -m benchmarks.soak [--store]

Every run's outcome is checked. It exits with 1 if memory, objects, tasks or files grow after the first fifth.

One app takes 50 runs at a time. They are, in equal shares: a fan-out, a failure after a restart, a refusal,
a timeout, a cancellation, a MiniAgent, an Actor, and a claim whose support is counted.
"""

import argparse
import asyncio
import gc
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.contenders.ours import Scripted, add_one, child, gather_all
from benchmarks.crowd import Keeper, resident_kib
from benchmarks.workloads import WrongResult, recording, total
from orchestrator import (
    Call,
    CallStarted,
    Context,
    Limits,
    MiniAgent,
    Orchestrator,
    Restart,
    Result,
    skill,
    tool,
)

AT_ONCE, READINGS = 50, 10


@tool(source="ledger:{number}")
def record(number: int) -> int:
    return number


@skill(uses=[record], restart=Restart(1))
async def fails(ctx: Context, number: int) -> None:
    raise ValueError(await ctx.call(record(number)))


@skill
async def oversteps(ctx: Context, number: int) -> int:
    return await ctx.call(child(number))


@skill
async def hangs(ctx: Context, number: int) -> None:
    await asyncio.Event().wait()


@skill(uses=[hangs])
async def waits(ctx: Context, number: int) -> None:
    await ctx.gather(hangs(number + n) for n in range(3))


@skill(uses=[Keeper])
async def keeps(ctx: Context, number: int) -> int:
    keeper = await ctx.start(Keeper, number)
    return await ctx.call(keeper.message(1)) + await ctx.call(keeper.message(2))


@skill(uses=[add_one])
async def concludes(ctx: Context, number: int) -> int:
    ctx.claim(statement := f"It is {number}", cites=await ctx.attempt(add_one(ctx.shared["seen"][0])))
    return ctx.support(statement).independent


async def cancelled(app: Orchestrator, call: Call[Any]) -> Result[Any]:
    async with app.start(call) as run:
        async for event in run.events():
            if isinstance(event, CallStarted) and event.depth:
                run.cancel()
        return await run.result()


Kind = Callable[[Orchestrator, int], tuple[Awaitable[Result[Any]], str, Any]]

# A run, its status and its value. The number makes each run unlike the rest, so a cache would fill.
KINDS: list[Kind] = [
    lambda app, n: (app.run(gather_all(3), goal=f"Add up, for {n}"), "ok", total(3)),
    lambda app, n: (app.run(fails(n)), "failed", None),
    lambda app, n: (app.run(oversteps(n)), "refused", None),
    lambda app, n: (app.run(waits(n), limits=Limits(timeout=0.02)), "timed_out", None),
    lambda app, n: (cancelled(app, waits(n)), "cancelled", None),
    lambda app, n: (app.run(MiniAgent(str(n), [add_one], name=f"agent{n}")), "ok", str(n + 1)),
    lambda app, n: (app.run(keeps(n)), "ok", 2 * n + 3),
    lambda app, n: (app.run(concludes(n), shared={"seen": [n]}), "ok", 1),
]


class Reading(NamedTuple):
    runs: int
    spans: int
    kib: int
    objects: int
    blocks: int  # these include the strings and numbers that the collector does not track
    tasks: int
    files: int


async def checked(app: Orchestrator, number: int) -> None:
    running, *expected = KINDS[number % len(KINDS)](app, number)
    result = await running
    if [result.status, result.value if result.status == "ok" else None] != expected:
        raise WrongResult(f"Expected {expected} from run {number}, got {result}.")


async def soak(count: int, store: Path | None = None) -> AsyncIterator[Reading]:
    provider, spans = recording()
    spans.count, done = 0, 0
    skills = [gather_all, fails, oversteps, waits, keeps, concludes]
    async with Orchestrator(skills, model=Scripted(), tracer_provider=provider, store=store) as app:
        for reading in range(1, READINGS + 1):
            while batch := range(done, min(done + AT_ONCE, count * reading // READINGS)):
                await asyncio.gather(*(checked(app, number) for number in batch))
                done = batch.stop
            if spans.count < done:
                raise WrongResult(f"Only {spans.count} spans were recorded for {done} runs.")
            await asyncio.sleep(0)  # the loop still holds the last batch
            gc.collect()
            memory = resident_kib(), len(gc.get_objects()), sys.getallocatedblocks()
            yield Reading(
                done, spans.count, *memory, len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))
            )


def grown(readings: list[Reading]) -> list[str]:
    """What is higher all through the last two readings than in any of the first fifth, noise aside."""
    early, late = readings[: READINGS // 5], readings[-2:]
    allowed = {"kib": 4_096, "objects": 500, "blocks": 2_000, "tasks": 0, "files": 0}
    return [
        name
        for name, noise in allowed.items()
        if min(getattr(each, name) for each in late) > max(getattr(each, name) for each in early) + noise
    ]


async def report(count: int, store: Path | None) -> list[str]:
    print(
        "| Runs | Spans | RSS, MiB | Live objects | Allocated blocks | Tasks | Open files |\n"
        + "| --: " * 7
        + "|"
    )
    readings = []
    async for each in soak(count, store):
        readings.append(each)
        cells = [
            f"{each.kib / 1024:.1f}" if name == "kib" else f"{value:,}"
            for name, value in each._asdict().items()
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return grown(readings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--runs", type=int, help="default: 100,000, or 20,000 with a store")
    parser.add_argument("--store", action="store_true", help="journal every run in a temporary SQLite file")
    asked = parser.parse_args()
    count = (20_000 if asked.store else 100_000) if asked.runs is None else asked.runs
    if count < READINGS:
        parser.error(f"--runs must be {READINGS} or more.")
    with tempfile.TemporaryDirectory() as folder:
        names = asyncio.run(report(count, Path(folder, "runs.db") if asked.store else None))
    print(f"\nGrew: {', '.join(names)}." if names else "\nFlat.")
    sys.exit(bool(names))


if __name__ == "__main__":
    main()
