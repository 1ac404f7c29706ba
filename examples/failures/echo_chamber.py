"""Echo chamber: three analysts agree, because all three read the same page."""

from orchestrator import Context, Orchestrator, skill, tool

STATEMENT = "The battery lasts 20 hours"
PAGES = {
    "press": "Our new battery lasts 20 hours.",
    "lab": "On our bench the battery lasts 20 hours.",
    "owner": "After a month, my battery lasts 20 hours.",
}


@tool(read_only=True, source="page:{name}")
def read_page(name: str) -> str:
    return PAGES[name]


@skill(uses=[read_page])
async def analyst(ctx: Context, name: str) -> bool:
    page = await ctx.attempt(read_page(name))
    return ctx.claim(STATEMENT, cites=page, supports="lasts 20 hours" in page.unwrap()).supports


@skill(uses=[analyst.with_tools])
async def panel(ctx: Context, pages: list[str]) -> str:
    votes = sum(result.unwrap() for result in await ctx.gather(analyst(name) for name in pages))
    support = ctx.support(STATEMENT)
    return "\n- ".join([f"naive count {votes}, ours {support.independent}", *map(str, support.findings)])


if __name__ == "__main__":
    app = Orchestrator([panel])
    print("All read the press release:", app.run_sync(panel(["press"] * 3)).unwrap())
    print("Each reads another page:", app.run_sync(panel(list(PAGES))).unwrap())
