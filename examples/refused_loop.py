"""Two skills hand a job back and forth. The supervisor refuses the call that would close the loop."""

from orchestrator import Call, Context, Orchestrator, Refused, skill


@skill(uses=["writer"])
async def reviewer(ctx: Context, draft: str) -> str:
    try:
        rewritten: str = await ctx.call(Call("writer", topic=draft))
    except Refused as refusal:
        print(refusal)
        return f"{draft} (reviewed once)"
    return rewritten


@skill(uses=[reviewer])
async def writer(ctx: Context, topic: str) -> str:
    return await ctx.call(reviewer(f"A draft about {topic}"))


if __name__ == "__main__":
    result = Orchestrator([writer]).run_sync(writer("tides"))
    print(f"\nThe reviewer caught the refusal, so the run ended {result.status}: {result.unwrap()}")
