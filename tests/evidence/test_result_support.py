"""Counting over a call that has ended."""

import pytest

from orchestrator import Orchestrator, skill, tool

STATEMENT = "The bridge is closed"


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return "closed " * 40 if name.startswith("twin") else name


@skill(uses=[read])
async def witness(ctx, names: list[str], supports: bool = True):
    ctx.claim(STATEMENT, cites=await ctx.gather(map(read, names)), supports=supports)


@skill(uses=[witness, read])
async def ask(ctx, groups: list[list[str]], require: int = 1):
    await ctx.gather([*map(witness, groups), witness(["dissent"], False)])
    support = ctx.support(STATEMENT)
    ctx.decide(STATEMENT, require)
    return support


async def test_a_result_counts_as_its_skill_did():
    result = await Orchestrator().run(ask([["a"], ["a"], ["twin1"], ["twin2"]]))
    support = result.support(STATEMENT)
    assert (support.supporters, support.independent, support.opposed) == (4, 2, 1)
    assert support == result.unwrap()


async def test_a_failed_result_can_be_counted_with_given_sources():
    result = await Orchestrator().run(ask([["a", "x"], ["b", "x"]], require=2))
    assert result.status == "insufficient_evidence"
    assert result.support(STATEMENT).independent == 1
    assert result.support(STATEMENT.upper(), given="doc:x").independent == 2
    assert result.support("Something else").supporters == 0
    with pytest.raises(ValueError, match="A statement is a sentence"):
        result.support(" ")
