import sys
from typing import Any

from orchestrator import skill, tool
from tests.core.kit import value_of

S = "The outage began at 02:10"


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    if name.startswith("broken"):
        raise OSError(f"{name} is half there")
    return f"Document {name} says: the outage began at 02:10 UTC."


@skill(uses=[read])
async def witness(ctx, names: str, supports: bool = True, told: Any = None):
    """Reads each of the documents, and claims the statement on their word."""
    return ctx.claim(S, cites=await ctx.gather(read(name) for name in names), supports=supports)


async def support_after(body, *uses, given=(), **options):
    """What the root sees once `body(ctx)` has run."""

    async def main(ctx):
        await body(ctx)
        seen.append(ctx.support(S, given=given))

    seen = []
    await value_of(main, [read, witness, *(getattr(use, "with_tools", use) for use in uses)], **options)
    return seen[0]


def counts(support):
    return support.supporters, support.independent


def kinds(support):
    return [finding.kind for finding in support.findings]


def lines_run(function, *arguments):
    def trace(frame, event, argument):
        events.append(event)
        return trace

    events, before = [], sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return len(events)
