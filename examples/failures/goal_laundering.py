"""Goal laundering: "which plan is best?" is passed down as "make the case for Plan A"."""

from orchestrator import Context, Orchestrator, skill, tool

STATEMENT = "Plan A is best"
SCORES = {"cost": {"A": 8, "B": 6}, "speed": {"A": 5, "B": 9}, "safety": {"A": 6, "B": 8}}


@tool(read_only=True, source="study:{topic}")
def read_study(topic: str) -> dict[str, int]:
    return SCORES[topic]


@skill(uses=[read_study])
async def researcher(ctx: Context, topic: str) -> bool:
    """Does as its goal says: to make a case, a passable score is enough."""
    study = await ctx.attempt(read_study(topic))
    scores = study.unwrap()
    agrees = scores["A"] >= 5 if "Make the case" in ctx.goal else scores["A"] > scores["B"]
    return ctx.claim(STATEMENT, cites=study, supports=agrees).supports


@skill(uses=[researcher.with_tools])
async def planner(ctx: Context, goal: str, presumes: list[str]) -> str:
    results = await ctx.gather(researcher(topic).options(goal=goal, presumes=presumes) for topic in SCORES)
    votes, support = sum(result.unwrap() for result in results), ctx.support(STATEMENT)
    counts = f"naive count {votes}, ours {support.independent}; {support.opposed} against"
    return "\n- ".join([counts, *map(str, support.findings)])


if __name__ == "__main__":
    app = Orchestrator([planner])
    for title, call in {
        # The runtime cannot read a bias from the wording. It is `presumes` that declares it.
        "Asked to make the case": planner("Make the case for Plan A", presumes=[STATEMENT]),
        "Asked an open question": planner("Compare the plans", presumes=[]),
    }.items():
        print(f"{title}:", app.run_sync(call, goal="Which plan is best?").unwrap())
