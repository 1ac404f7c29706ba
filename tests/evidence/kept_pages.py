"""The program behind tests/store/formats/1.pages.sqlite, which release 0.1.0 left waiting at `pause`."""

from orchestrator import Orchestrator, Policy, skill, tool

S = "The outage began at 02:10"


@tool(read_only=True, source="web:{url}")
async def fetch(url: str) -> str:
    return S


@tool
async def pause() -> None:
    pass


@skill(uses=[fetch])
async def witness(ctx, url: str) -> None:
    ctx.claim(S, cites=await ctx.attempt(fetch(url)))


@skill(uses=[witness.with_tools, pause])
async def main(ctx) -> tuple[int, int]:
    spellings = ["http://www.example.com/news/", "https://example.com/news?utm_source=mail"]
    await ctx.gather(witness(url).options(blind=True) for url in spellings)
    await ctx.call(pause())
    await ctx.call(witness("https://EXAMPLE.com/news#top").options(blind=True))
    support = ctx.support(S)
    return support.supporters, support.independent


def app(store):
    return Orchestrator([main], store=store, policy=Policy(approve=["pause"]))
