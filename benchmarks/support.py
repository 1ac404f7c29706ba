"""Time and memory of ctx.support, for several shapes of evidence: python -m benchmarks.support

Supporters are skills that read through a tool and claim, in a real run, and a wrong count stops the
benchmark. Memory is the peak that `tracemalloc` sees over the whole run. `hard` is set packing with no
shortcut, so its search stops at the step bound.
"""

import argparse
import asyncio
import gc
import random
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from functools import cache
from itertools import accumulate
from string import ascii_lowercase
from typing import NamedTuple

from benchmarks.report import figure
from benchmarks.workloads import WrongResult
from orchestrator import Claim, Context, Limits, Orchestrator, skill, tool

STATEMENT = "The outage began at 02:10"


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return f"{name}: {STATEMENT}"


@skill(uses=[read])
async def witness(ctx: Context, names: list[str], earlier: Claim | None = None) -> Claim:
    facts = [await ctx.attempt(read(name)) for name in names]
    return ctx.claim(STATEMENT, cites=[*facts, earlier] if earlier else facts)


async def separate(ctx: Context, count: int) -> None:
    await ctx.gather(witness([str(number)]) for number in range(count))


async def one_source(ctx: Context, count: int) -> None:
    await ctx.gather(witness(["0"]) for _ in range(count))


async def in_turn(ctx: Context, count: int) -> None:
    for number in range(count):
        await ctx.call(witness([str(number)]))


async def common(ctx: Context, count: int) -> None:
    await ctx.gather(read(f"common-{number}") for number in range(count))
    await separate(ctx, count)


async def chain(ctx: Context, count: int) -> None:
    claim = None
    for number in range(count):
        claim = await ctx.call(witness([str(number)], claim).options(blind=True))


async def tangle(ctx: Context, count: int) -> None:
    rng = random.Random(0)
    await ctx.gather(witness([str(n) for n in rng.sample(range(count // 2), 3)]) for _ in range(count))


@tool(read_only=True, source="page:{number}")
async def fetch(number: int, kind: str) -> str:
    return PAGES[kind](number)


@skill(uses=[fetch])
async def reader(ctx: Context, number: int, kind: str) -> None:
    ctx.claim(STATEMENT, cites=await ctx.attempt(fetch(number, kind)))


@cache
def prose(seed: object, words: int) -> str:
    """Sentences of 15 words, of which the nth commonest is n times rarer than the first, as in English."""
    drawn = random.Random(str(seed)).choices(WORDS, cum_weights=ODDS, k=words)
    return " ".join(" ".join(drawn[at : at + 15]).capitalize() + "." for at in range(0, words, 15))


def story(seed: int, words: int) -> str:
    return f"{prose((seed, 1), words // 2)} {STATEMENT}. {prose((seed, 2), words // 2)}"


WORDS = ["".join(random.Random(n).choices(ascii_lowercase, k=3 + n % 5)) for n in range(20_000)]
ODDS = list(accumulate(1 / (n + 1) for n in range(len(WORDS))))
PAGES: dict[str, Callable[[int], str]] = {
    "distinct": lambda n: story(n, 350),
    "copies": lambda n: f"Mirror {n}\n\n{story(n % 5, 350)}",
    "boilerplate": lambda n: f"{prose('head', 60)}\n\n{story(n, 230)}\n\n{prose('foot', 60)}",
}


def pages(kind: str) -> Callable[[Context, int], Awaitable[None]]:
    async def build(ctx: Context, count: int) -> None:
        await ctx.gather(reader(number, kind) for number in range(count))

    return build


class Shape(NamedTuple):
    title: str
    build: Callable[[Context, int], Awaitable[None]]
    independent: Callable[[int], int] | None  # None where the search must stop at its bound
    given: bool = False


SHAPES = {
    "separate": Shape("Each reads its own source", separate, lambda count: count),
    "one": Shape("All read one source", one_source, lambda _: 1),
    "in-turn": Shape("Own sources, one after another", in_turn, lambda _: 1),
    "common": Shape("Own sources, after the caller read as many others", common, lambda _: 1),
    "given": Shape("The same, with those others in `given=`", common, lambda count: count, given=True),
    "chain": Shape("Each cites its own source and the claim before", chain, lambda _: 1),
    "hard": Shape("Each reads 3 at random, of half as many sources", tangle, None),
    "distinct": Shape("Each reads its own page of 2 kB", pages("distinct"), lambda count: count),
    "copies": Shape("Five such pages, under a header for each reader", pages("copies"), lambda _: 5),
    "boilerplate": Shape(
        "Own pages, of which a third is the same", pages("boilerplate"), lambda count: count
    ),
}


class Sample(NamedTuple):
    seconds: float
    peak: int  # bytes, over the whole run; 0 unless tracemalloc is on
    independent: int
    stall: float  # the longest that another task waited for the event loop, in seconds


def measure(shape: Shape, count: int) -> Sample:
    @skill(uses=[read, witness, fetch, reader])
    async def root(ctx: Context) -> tuple[float, int, int, bool]:
        ticking = asyncio.create_task(tick())
        await shape.build(ctx, count)
        given = [f"doc:common-{number}" for number in range(count)] if shape.given else []
        ctx.support(STATEMENT, given)
        await asyncio.sleep(0.002)
        ticking.cancel()
        gc.collect()
        start = time.process_time()
        support = ctx.support(STATEMENT, [*given, "nothing"])  # a new question, for which no work is done yet
        return time.process_time() - start, support.supporters, support.independent, support.exact

    async def tick() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            waits.append(time.perf_counter() - before)

    waits = [0.0]
    app = Orchestrator([root], limits=Limits(max_calls=4 * count))
    seconds, supporters, independent, exact = app.run_sync(root()).unwrap()
    right = exact and independent == shape.independent(count) if shape.independent else not exact
    if supporters != count or not right:
        raise WrongResult(f"{shape.title}: {supporters=}, {independent=}, {exact=}.")
    return Sample(seconds, tracemalloc.get_traced_memory()[1], independent, max(waits))


def megabytes(shape: Shape, count: int) -> float:
    """A run of its own, since tracing slows it several times."""
    gc.collect()
    tracemalloc.start()
    try:
        return measure(shape, count).peak / 1e6
    finally:
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.support", description=__doc__)
    parser.add_argument("-s", "--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("-n", "--supporters", type=int, default=10_000)
    parser.add_argument("-r", "--rounds", type=int, default=3, help="samples per time (default: 3)")
    options = parser.parse_args()
    if options.rounds < 1 or options.supporters < 800:
        parser.error("--rounds must be 1 or more, and --supporters 800 or more, or no case is hard.")
    sizes = [options.supporters // part for part in (4, 2, 1)]
    print("| | Supporters | Independent | ms | Stall, ms |", *(f"MB at {size:,} |" for size in sizes))
    print("| --- | --- |" + " --: |" * 6)
    for key in options.shapes:
        shape = SHAPES[key]
        samples = [measure(shape, options.supporters) for _ in range(options.rounds)]
        count = f"{'' if shape.independent else 'at least '}{samples[0].independent:,}"
        cells = [key, shape.title, count, figure([sample.seconds * 1e3 for sample in samples])]
        cells.append(figure([sample.stall * 1e3 for sample in samples]))
        cells += (f"{megabytes(shape, size):.1f}" for size in sizes)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
