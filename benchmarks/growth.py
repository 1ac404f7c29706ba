"""How time and the journal grow with approvals, turns and resumes: uv run -m benchmarks.growth"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from orchestrator import InputNeeded, Limits, MiniAgent, Orchestrator, Policy, ToolMessage, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say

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


def read_then_answer(request):
    if request.purpose == "summary":
        return say("We went through some documents. " * 20)
    if isinstance(request.messages[-1], ToolMessage):
        return say("It says little. " * 10)
    return call_tool(read, n=int(request.goal.split()[-1]))


async def conversation(window, count):
    """A run for each turn, which reads a new source. Each figure is the mean of the latest 50 turns."""
    with tempfile.TemporaryDirectory() as folder:
        model, marks = ScriptedModel(read_then_answer, window=window), []
        async with Orchestrator([read], model=model, limits=ROOM, store=Path(folder, "runs.db")) as app:
            for n in range(1, count + 1):
                (await app.run(MiniAgent(f"Read {n}", [read], conversation="c"))).unwrap()
                model.requests.clear()
                if n in (count // 10 - 50, count // 10, count - 50, count):
                    marks.append((time.process_time(), stored_bytes(app.store.path)))
    return " | ".join(
        f"{(end[0] - start[0]) / 50 * 1000:.1f} ms, {(end[1] - start[1]) / 50:,.0f} B"
        for start, end in (marks[:2], marks[2:])
    )


def stored_bytes(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT sum(length(data)) FROM chunks").fetchone()[0]


async def main():
    await measure(chat, live, 1)  # imports
    print("| Job | Usual size | Ten times that |\n|---|--:|--:|")
    for name, job, drive, usual in JOBS:
        print(f"| {name} | {await measure(job, drive, usual)} | {await measure(job, drive, usual * 10)} |")
    print("\n| One turn of `conversation=` | At 100 turns | At 1,000 turns |\n|---|--:|--:|")
    for name, window in ("No compaction", 10**7), ("Compacted for a window of 16,000 tokens", 16_000):
        print(f"| {name} | {await conversation(window, 1_000)} |")


if __name__ == "__main__":
    asyncio.run(main())
