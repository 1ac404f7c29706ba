"""Circular justification: a lead hands down its conclusion, and it comes back as confirmation."""

from orchestrator import Claim, Context, Kind, Orchestrator, skill, tool

STATEMENT = "The cache caused the slowdown"
LOGS = {
    "alert": "Latency is up, and so are cache misses.",
    "api": "90% of request time goes to cache misses.",
    "database": "Reads tripled when cache misses began.",
    "network": "Nothing unusual.",
}
TO_CHECK = ["api", "database", "network"]


@tool(read_only=True, source="log:{name}")
def read_log(name: str) -> str:
    return LOGS[name]


@skill(uses=[read_log])
async def reviewer(ctx: Context, name: str, view: Claim) -> bool:
    """Defers to a conclusion, but tests a hypothesis."""
    log = await ctx.attempt(read_log(name))
    if view.kind is not Kind.HYPOTHESIS:
        return ctx.claim(view.statement, cites=view).supports
    return "cache misses" in log.unwrap() and ctx.claim(view.statement, cites=log).supports


@skill(uses=[read_log, reviewer])
async def lead(ctx: Context, kind: Kind) -> str:
    view = ctx.claim(STATEMENT, kind, cites=await ctx.attempt(read_log("alert")))
    reviews = await ctx.gather(reviewer(name, view) for name in TO_CHECK)
    votes = (kind is not Kind.HYPOTHESIS) + sum(review.unwrap() for review in reviews)
    # A hypothesis brings along the alert that prompted it. As a given, that is neither credit nor overlap.
    support = ctx.support(STATEMENT, given=["log:alert"] if kind is Kind.HYPOTHESIS else [])
    return "\n- ".join([f"naive count {votes}, ours {support.independent}", *map(str, support.findings)])


if __name__ == "__main__":
    app = Orchestrator([lead])
    print("Handed down as INFERENCE:", app.run_sync(lead(Kind.INFERENCE)).unwrap())
    print("Handed down as HYPOTHESIS, to be tested:", app.run_sync(lead(Kind.HYPOTHESIS)).unwrap())
