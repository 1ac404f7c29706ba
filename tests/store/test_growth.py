"""A journal grows in step with approvals, turns and resumes."""

import pytest

from orchestrator import MiniAgent, Policy, skill, tool
from orchestrator.testing import ScriptedModel, say

pytestmark = pytest.mark.looptime


@tool(source="account:{n}")
async def post(n: int, note: str) -> str:
    return f"posted {n}"


@tool(read_only=True, source="doc:{n}")
async def read(n: int) -> str:
    return f"Document {n}"


@skill(uses=[post, read])
async def in_turn(ctx, count: int):
    for n in range(count):
        ctx.claim(f"Invoice {n} is due", cites=await ctx.attempt(read(n)))
        await ctx.call(post(n, "due"))


@skill(uses=[post])
async def at_once(ctx, count: int):
    await ctx.gather(post(n, "due") for n in range(count))


@skill
async def chat(ctx, count: int):
    history = ()
    for n in range(count):
        history = (await ctx.attempt(MiniAgent(f"Question {n}", history=history))).messages
    await ctx.ask_user("Enough?")
    return len((await ctx.attempt(MiniAgent("Goodbye", history=history))).messages)


@pytest.mark.parametrize(("job", "usual"), [(in_turn, 10), (at_once, 10), (chat, 50)], ids=lambda each: "")
async def test_four_times_the_job_takes_four_times_the_journal(machine, job, usual):
    app = machine.app(job, policy=Policy(approve="post"), model=ScriptedModel(lambda _: say("Yes")))

    async def size(count):
        result = await app.run(job(count))
        while result.status == "needs_input":
            item = result.pending[0]
            await (
                app.answer(result.run_id, item.id, "Yes")
                if job is chat
                else app.approve(result.run_id, item.id)
            )
            result = await app.resume(result.run_id)
        assert result.unwrap() == (2 * count + 2 if job is chat else None)
        async with app.runs.opened() as store:
            return sum(map(len, (await store.read(result.run_id)).chunks))

    assert await size(4 * usual) < 4.3 * await size(usual)
