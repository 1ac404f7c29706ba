"""What a store costs, beside LangGraph's SQLite checkpointer: python -m benchmarks.journal

Each sample has a new SQLite file, whose opening and closing are timed. In `call` each result is committed
before the caller sees it. `effect` also syncs each start to the disk, so compare it with `disk`. `resume`
is a new app that reads a suspended run, replays its calls and finishes it.
"""

import argparse
import asyncio
import gc
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.contenders import Job, Setup
from benchmarks.contenders.ours import call_each, child
from benchmarks.environments import in_fresh_process
from benchmarks.report import figure
from benchmarks.workloads import WrongResult, total
from orchestrator import Context, Limits, Orchestrator, Skill, skill, tool

PEERS = "--with langgraph==1.3.6 --with langgraph-checkpoint-sqlite==3.2.0"
OF_PEER, LINEAR = 0.3, 1.2


@tool
async def effect(number: int) -> int:
    return number + 1


@skill(uses=[effect])
async def cause_each(ctx: Context, count: int) -> int:
    return sum([await ctx.call(effect(number)) for number in range(count)])


@skill(uses=[child])
async def call_then_ask(ctx: Context, count: int) -> int:
    added = sum([await ctx.call(child(number)) for number in range(count)])
    await ctx.ask_user("Finish?")
    return added


def app_for(root: Skill[..., int], count: int, path: Path) -> Orchestrator:
    return Orchestrator([root], limits=Limits(max_calls=count + 1), store=path)


@asynccontextmanager
async def ours(root: Skill[..., int], count: int, path: Path) -> AsyncIterator[Job]:
    async def job() -> int:
        return (await app.run(root(count), run_id="r")).unwrap()

    app = app_for(root, count, path)
    yield job
    if len((await app.runs.history("r")).calls) != count + 1:
        raise WrongResult("Some calls are not in the store.")


@asynccontextmanager
async def resuming(count: int, path: Path) -> AsyncIterator[Job]:
    async def job() -> int:
        total: int = (await app_for(call_then_ask, count, path).resume("r")).unwrap()
        return total

    app = app_for(call_then_ask, count, path)
    [question] = (await app.run(call_then_ask(count), run_id="r")).pending
    await app.answer("r", question.id, "Yes")
    yield job


@asynccontextmanager
async def disk(count: int, path: Path) -> AsyncIterator[Job]:
    async def job() -> int:
        with path.open("wb", buffering=0) as file:
            for _ in range(count):
                file.write(b"x" * 300)
                os.fsync(file.fileno())
        return total(count)

    yield job


def langgraph(count: int, path: Path, **options: Any) -> Setup:
    setup: Setup = import_module("benchmarks.contenders.langgraph_journal").journaled(count, path, **options)
    return setup


class Case(NamedTuple):
    title: str
    setup: Callable[[int, Path], Setup]
    count: int = 1_000


def peer(method: str, durability: str, synced: bool = False) -> Case:
    setup = partial(langgraph, blocking=method == "invoke", durability=durability, synced=synced)
    return Case(f'LangGraph `{method}`, `durability="{durability}"`{", each commit synced" * synced}', setup)


CASES = {
    "call": Case("1,000 journaled calls in turn", partial(ours, call_each)),
    "call-10k": Case("10,000 of them", partial(ours, call_each), 10_000),
    "resume": Case("Resuming after 1,000 calls", resuming),
    "resume-10k": Case("Resuming after 10,000", resuming, 10_000),
    "effect": Case("1,000 effects in turn, each start synced", partial(ours, cause_each)),
    "disk": Case("A bare write and `fsync`", disk),
    "lg-sync": peer("ainvoke", "sync"),
    "lg-async": peer("ainvoke", "async"),
    "lg-blocking-sync": peer("invoke", "sync"),
    "lg-blocking-async": peer("invoke", "async"),
    "lg-synced": peer("ainvoke", "sync", synced=True),
}


class Sample(NamedTuple):
    """For one step."""

    cpu: float  # µs
    wall: float  # µs
    storage: float  # bytes


async def measure(case: Case, count: int) -> Sample:
    with TemporaryDirectory() as folder:
        async with case.setup(count, Path(folder, "runs.db")) as job:
            gc.collect()
            cpu, wall = time.process_time(), time.perf_counter()
            answer = await job()
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        size = sum(part.stat().st_size for part in Path(folder).glob("runs.db*") if part.is_file())
    if answer != total(count):
        raise WrongResult(f"Expected {total(count)}, got {answer}.")
    return Sample(cpu / count * 1e6, wall / count * 1e6, size / count)


def markdown(samples: dict[str, list[Sample]]) -> str:
    lines = [
        "| | Workload | CPU, µs a step | Wall, µs a step | Bytes a step |",
        "| --- | --- |" + " --: |" * 3,
    ]
    for key, taken in samples.items():
        cpu, wall, storage = zip(*taken, strict=True)
        lines.append(
            f"| {key} | {CASES[key].title} | {figure(cpu)} | {figure(wall)} | {median(storage):,.0f} |"
        )
    lines += ["", "| Per step | Measure | Ratio | Target | |", "| --- | --- | --: | --- | --- |"]
    peers = [key for key in CASES if key.startswith("lg-")]
    for key, bases, fields, limit in (
        ("call", peers, ("cpu", "wall"), OF_PEER),
        ("call-10k", ["call"], ("storage",), LINEAR),
        ("resume-10k", ["resume"], ("cpu", "wall"), LINEAR),
    ):
        for field in fields if key in samples and samples.keys() & bases else ():
            middle = {each: median(getattr(one, field) for one in samples[each]) for each in samples}
            best = min(middle.keys() & bases, key=middle.__getitem__)
            ratio = middle[key] / middle[best]
            verdict = "met" if ratio <= limit else "**missed**"
            lines.append(f"| {key} against {best} | {field} | {ratio:.2f} | ≤ {limit} | {verdict} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.journal", description=__doc__)
    parser.add_argument("-w", "--workloads", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("-r", "--rounds", type=int, default=5, help="samples per figure (default: 5)")
    parser.add_argument("--sample", choices=CASES, help="take one sample in this process, as for profiling")
    options = parser.parse_args()
    if case := CASES.get(options.sample):
        asyncio.run(measure(case, 100))
        return print(json.dumps(asyncio.run(measure(case, case.count))))
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    if any(key.startswith("lg-") for key in options.workloads) and not find_spec("langgraph"):
        parser.error(f"The peer is not installed. Use: uv run {PEERS} -m benchmarks.journal")
    samples: dict[str, list[Sample]] = defaultdict(list)
    for number, key in product(range(options.rounds), options.workloads):
        samples[key].append(sample := Sample(*json.loads(in_fresh_process("journal", "--sample", key))))
        print(f"{number + 1}/{options.rounds} {key}: {sample.wall:,.0f}", file=sys.stderr)
    print(markdown(samples))


if __name__ == "__main__":
    main()
