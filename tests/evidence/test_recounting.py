"""A count that builds on earlier ones is the count that a newcomer would make, and costs only what is new."""

import asyncio
import random
import threading

import pytest

from actors.evidence.counting.count import Side
from orchestrator import Limits, skill, tool
from tests.core.kit import value_of
from tests.evidence.kit import S, counts, lines_run

pytestmark = pytest.mark.looptime

NAMES = "abcdefghijklABC"  # a capital is a verbatim copy of its small letter


@tool(read_only=True, source="doc:{name}")
async def read(name: str, edition: str = "") -> str:
    return f"Document {edition or name.lower()} goes on. " * 20


@skill(uses=[read])
async def witness(ctx, statement: str, names: list[str], supports: bool = True, delay: int = 0):
    await asyncio.sleep(delay)
    ctx.claim(statement, cites=await ctx.gather(read(name) for name in names), supports=supports)


def ids(claims):
    return [claim.id for claim in claims]


async def counts_along(seed, asks):
    """The counts after those steps of a random run that `asks` picks."""

    async def main(ctx):
        rng = random.Random(seed)
        statements = [f"Statement {n}" for n in range(rng.choice([1, 2, 20]))]
        names = rng.choice([NAMES, [*NAMES, *map(str, range(60))]])
        blind = rng.choice([0.2, 0.9, 1])
        givens = [[], [f"doc:{name}" for name in rng.sample(NAMES, rng.choice([0, 2]))]]
        running = []
        for step in range(30):
            statement, action, given = rng.choice(statements), rng.random(), rng.choice(givens)
            if action < 0.15:
                result = await ctx.attempt(read(rng.choice(names), rng.choice(["", "a", "d"])))
                ctx.claim(statement, cites=[result] * rng.randrange(2), supports=rng.random() < 0.8)
            elif action < 0.3 and running:
                await running.pop(rng.randrange(len(running))).result()
            else:
                calls = [
                    witness(statement, rng.sample(names, rng.choice([0, 1, 1, 1, 1, 2])), rng.random() < 0.8)
                    for _ in range(rng.choice([1, 1, 2]))
                ]
                calls = [call.options(blind=rng.random() < blind) for call in calls]
                if action < 0.45:
                    running += map(ctx.spawn, calls)
                else:
                    await ctx.gather(calls)
            if asks(step):
                support = ctx.support(statement, given)
                # Of two equally short routes to a source, the rest of a message may show either.
                findings = [
                    (f.message.partition(". ")[0], f.sources, ids(f.claims)) for f in support.findings
                ]
                counts = support.supporters, support.independent, support.opposed, support.exact
                found[step] = counts, support.sources, ids(support.grounds), findings

    found = {}
    await value_of(main, [read, witness])
    return found


async def test_earlier_counts_change_no_later_one():
    for seed in range(40):
        every = await counts_along(seed, lambda step: True)
        for step in (12, 21, 29):
            assert await counts_along(seed, step.__eq__) == {step: every[step]}, seed


async def own_claim(ctx, statement, number):
    ctx.claim(statement, cites=await ctx.attempt(read(str(number))))


async def one_witness(ctx, statement, number):
    await ctx.call(witness(statement, [str(number)]))


async def blind_witness(ctx, statement, number):
    await ctx.call(witness(statement, [str(number)]).options(blind=True))


async def read_then_two_witnesses(ctx, statement, number):
    await ctx.call(read(str(number)))
    await ctx.gather(witness(statement, [f"{number}{side}"]) for side in "ab")


@pytest.mark.parametrize("given", [[], ["doc:0"]])
@pytest.mark.parametrize("statement", ["The same", "Number {}"])
@pytest.mark.parametrize("step", [own_claim, one_witness, blind_witness, read_then_two_witnesses])
async def test_a_count_in_a_loop_does_no_more_as_the_history_grows(step, statement, given):
    async def main(ctx):
        work = []
        for number in range(100):
            await step(ctx, statement.format(number), number)
            work.append(lines_run(ctx.support, statement.format(number), given))
        return work

    work = await value_of(main, [read, witness], limits=Limits(max_calls=10_000))
    assert min(work[80:]) > 0 and sum(work[80:]) < 1.3 * sum(work[20:40])


@pytest.mark.looptime(False)
async def test_other_tasks_run_while_a_gathers_many_claims_are_counted(monkeypatch):
    threads, add = [], Side.add

    def noting(self, claims, parts):
        claims = list(claims)
        threads.extend([threading.current_thread()] * len(claims))
        return add(self, claims, parts)

    monkeypatch.setattr(Side, "add", noting)

    async def main(ctx):
        await ctx.gather(witness(S, [f"a{n % 300}"]) for n in range(600))
        return counts(ctx.support(S))

    assert await value_of(main, [witness.with_tools], limits=Limits(max_calls=2_000)) == (600, 300)
    assert len(threads) == 600 and threading.current_thread() not in threads
