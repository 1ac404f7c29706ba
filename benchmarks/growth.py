"""How time and the journal grow with approvals, turns and resumes: uv run -m benchmarks.growth"""

import asyncio
import tempfile
import time
from pathlib import Path

from orchestrator import InputNeeded, Limits, MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, say

ROOM = Limits(max_calls=100_000, max_tokens=10**9)


@tool
async def post(n: int) -> int:
    return n


@tool(read_only=True, source="doc:{n}")
async def read(n: int) -> str:
    return f"Document {n}"


@skill(uses=[post])
async def in_turn(ctx, count: int):
    for n in range(count):
        await ctx.call(post(n))


@skill(uses=[post])
async def at_once(ctx, count: int):
    await ctx.gather(map(post, range(count)))


@skill
async def chat(ctx, count: int):
    history = ()
    for n in range(count):
        history = (await ctx.attempt(MiniAgent(f"Question {n}", history=history))).messages


@skill(uses=[read])
async def recount(ctx, count: int):
    for n in range(count):
        ctx.claim(f"Statement {n}", cites=await ctx.attempt(read(n)))
        ctx.support(f"Statement {n}")


async def with_resumes(app, call):
    """The seconds of the last resume, which has the most to replay."""
    result = await app.run(call, run_id="r")
    while result.status == "needs_input":
        await app.approve("r", result.pending[0].id)
        began = time.perf_counter()
        result = await app.resume("r")
    result.unwrap()
    return time.perf_counter() - began


async def live(app, call, office=None):
    began = time.perf_counter()
    async with app.start(call, run_id="r") as run:
        async for event in run.events():
            if isinstance(event, InputNeeded):
                await (office or app).approve("r", event.pending.id)
    run.outcome.unwrap()
    return time.perf_counter() - began


async def live_elsewhere(app, call):
    async with Orchestrator(store=app.store.path) as office:
        return await live(app, call, office)


JOBS = (
    ("Approvals in turn, each with a resume: the last resume", in_turn, with_resumes, 20),
    ("Approvals at once, on a live run", at_once, live, 240),
    ("The same, decided by another app", at_once, live_elsewhere, 240),
    ("Turns of `history=`", chat, live, 100),
    ("Claims, each with a `ctx.support`", recount, live, 100),
)


async def measure(job, drive, count):
    with tempfile.TemporaryDirectory() as folder:
        model, policy = ScriptedModel(lambda _: say("Yes")), Policy(approve="post")
        store = Path(folder, "runs.db")
        async with Orchestrator([job, post], model=model, limits=ROOM, policy=policy, store=store) as app:
            seconds = await drive(app, job(count))
            size = sum(map(len, (await app.store.read("r")).chunks))
    return f"{count:,}: {seconds:.3f} s, {size / 1000:,.0f} kB"


async def main():
    await measure(chat, live, 1)  # imports
    print("| Job | Usual size | Ten times that |\n|---|--:|--:|")
    for name, job, drive, usual in JOBS:
        print(f"| {name} | {await measure(job, drive, usual)} | {await measure(job, drive, usual * 10)} |")


if __name__ == "__main__":
    asyncio.run(main())
