"""The program behind tests/store/formats/1.pages.sqlite, which release 0.1.0 left waiting at `pause`.

Its runs are named after the tool that they fetch with.
"""

import sys
from pathlib import Path

from orchestrator import Call, MCPServer, Orchestrator, Policy, skill, tool

S = "The outage began at 02:10"
library = MCPServer("lib", sys.executable, [Path(__file__).parents[1] / "mcp/library.py"])


@tool(read_only=True, source="web:{url}")
async def fetch(url: str) -> str:
    return S


@tool
async def pause() -> None:
    pass


@skill(uses=[fetch, library])
async def witness(ctx, through: str, url: str) -> None:
    ctx.claim(S, cites=await ctx.attempt(Call(through, url=url)))


@skill(uses=[witness.with_tools, pause])
async def main(ctx, through: str) -> tuple[int, int]:
    spellings = ["http://www.example.com/news/", "https://example.com/news?utm_source=mail"]
    await ctx.gather(witness(through, url).options(blind=True) for url in spellings)
    await ctx.call(pause())
    await ctx.call(witness(through, "https://EXAMPLE.com/news#top").options(blind=True))
    support = ctx.support(S)
    return support.supporters, support.independent


def app(store):
    return Orchestrator([main], store=store, policy=Policy(approve=["pause"]))
