"""On random runs, the count is what a plain model of the rules and an exhaustive search give."""

import asyncio
import random
from dataclasses import dataclass, replace
from itertools import combinations

import pytest

from actors.evidence.counting.set_packing import Steps, pack
from orchestrator import skill, tool
from tests.core.kit import value_of
from tests.evidence.kit import S

pytestmark = pytest.mark.looptime

NAMES = "abcdefghAB"  # a capital is a verbatim copy of its small letter
SEEDS = range(60)


@dataclass(frozen=True)
class Witness:
    cites: str
    also_reads: str = ""
    supports: bool = True
    blind: bool = False
    relayed: bool = False
    delay: float = 0


@dataclass(frozen=True)
class Plan:
    """In each stage the root reads some documents itself, and then gathers some witnesses."""

    stages: tuple[tuple[str, tuple[Witness, ...]], ...]
    given: str

    def with_stage(self, index, witnesses):
        stages = list(self.stages)
        stages[index] = stages[index][0], tuple(witnesses)
        return replace(self, stages=tuple(stages))


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return f"Document {name.lower()} goes on. " * 20


@skill(uses=[read])
async def witness(ctx, part: Witness):
    await asyncio.sleep(part.delay)
    results = await ctx.gather(read(name) for name in part.cites + part.also_reads)
    ctx.claim(S, cites=results[: len(part.cites)], supports=part.supports)


@skill(uses=[witness.with_tools])
async def relay(ctx, part: Witness):
    ctx.claim(S, cites=await ctx.attempt(witness(part)), supports=part.supports)


async def support_for(plan):
    async def main(ctx):
        for names, parts in plan.stages:
            await ctx.gather(read(name) for name in names)
            calls = [(relay if part.relayed else witness)(part).options(blind=part.blind) for part in parts]
            async with ctx.as_completed(calls) as results:
                async for result in results:
                    result.unwrap()
        await ctx.gather(read(name) for name in NAMES)  # so that which names are one source is fixed
        found.append(ctx.support(S, given=[f"doc:{name}" for name in plan.given]))

    found = []
    await value_of(main, [read, witness, relay])
    return found[0]


def some(rng, *sizes):
    return "".join(rng.sample(NAMES, rng.choice(sizes)))


def random_witness(rng):
    return Witness(
        some(rng, 0, 1, 1, 1, 2, 2, 2, 3),
        some(rng, 0, 0, 0, 1),
        supports=rng.random() < 0.8,
        blind=rng.random() < 0.5,
        relayed=rng.random() < 0.2,
    )


def random_plan(rng):
    count = rng.randint(1, 3)
    stages = [
        (some(rng, 0, 0, 1), tuple(random_witness(rng) for _ in range(rng.randint(1, 10 // count))))
        for _ in range(count)
    ]
    return Plan(tuple(stages), some(rng, 0, 0, 1, 2))


def apart(sets):
    return sum(map(len, sets)) == len(set().union(*sets))


def brute_force(sets):
    return max(size for size in range(len(sets) + 1) if any(map(apart, combinations(sets, size))))


def expected(plan):
    """The supporters, and the independent counts for and against."""
    given, seen, supporters, sides = set(plan.given.lower()), set(), 0, {True: [], False: []}
    for names, parts in plan.stages:
        inherited = seen | set(names.lower())
        seen = set(inherited)
        for part in parts:
            own = set((part.cites + part.also_reads).lower())
            seen |= own
            supporters += part.supports * (1 + part.relayed)
            if set(part.cites.lower()) - given:
                sides[part.supports].append((own if part.blind else own | inherited) - given)
    return supporters, brute_force(sides[True]), brute_force(sides[False])


async def test_the_count_equals_brute_force():
    counts = set()
    for seed in range(400):
        plan = random_plan(random.Random(seed))
        support = await support_for(plan)
        assert (support.supporters, support.independent, support.opposed) == expected(plan), plan
        assert support.exact and len(support.grounds) == support.independent
        counts.add(support.independent)
    assert counts >= {0, 1, 2, 3, 4}


async def test_one_more_supporter_never_lowers_the_count():
    gains = set()
    for rng in map(random.Random, SEEDS):
        plan = random_plan(rng)
        # In the last stage, where it changes nobody else's sources.
        parts = list(plan.stages[-1][1])
        parts.insert(rng.randint(0, len(parts)), replace(random_witness(rng), supports=True))
        before, after = await support_for(plan), await support_for(plan.with_stage(-1, parts))
        gains.add(after.independent - before.independent)
    assert gains == {0, 1}


@pytest.mark.parametrize(
    "change",
    [
        lambda part, rng: [replace(part, relayed=True)],
        lambda part, rng: [part, part],
        lambda part, rng: [part, replace(part, cites=part.cites.replace("a", "A").replace("b", "B"))],
        lambda part, rng: [replace(part, also_reads=part.also_reads + some(rng, 1, 2))],
    ],
    ids=["a relay", "a clone", "a clone that reads copies", "extra reading"],
)
async def test_the_count_is_never_raised_by(change):
    for rng in map(random.Random, SEEDS):
        plan = random_plan(rng)
        stage = rng.randrange(len(plan.stages))
        parts = list(plan.stages[stage][1])
        at = rng.randrange(len(parts))
        parts[at : at + 1] = change(parts[at], rng)
        before, after = await support_for(plan), await support_for(plan.with_stage(stage, parts))
        assert after.independent <= before.independent and after.opposed <= before.opposed, plan


async def test_finishing_order_changes_neither_the_count_nor_who_is_counted():
    def outcome(support):
        findings = [(finding.kind, [claim.id for claim in finding.claims]) for finding in support.findings]
        counts = support.supporters, support.independent, support.opposed
        return counts, [claim.id for claim in support.grounds], support.sources, findings

    for rng in map(random.Random, SEEDS):
        plan = shuffled = random_plan(rng)
        for index, (_, parts) in enumerate(plan.stages):
            shuffled = shuffled.with_stage(index, [replace(part, delay=rng.randint(0, 9)) for part in parts])
        assert outcome(await support_for(shuffled)) == outcome(await support_for(plan)), shuffled


@pytest.mark.parametrize("limit", [0, 60, 1_000_000])
def test_a_packing_is_valid_and_if_called_exact_is_the_largest(limit):
    exactness = set()
    for rng in map(random.Random, range(400)):
        elements = range(rng.randint(5, 14))
        sets = [frozenset(rng.sample(elements, rng.choice([1, *[2, 3] * 6, 4]))) for _ in range(11)]
        chosen, exact = pack(dict(enumerate(sets)), Steps(limit))
        assert apart([sets[key] for key in chosen]), sets
        assert not exact or len(chosen) == brute_force(sets), sets
        exactness.add(exact)
    assert exactness == ({True} if limit == 1_000_000 else {True, False})
