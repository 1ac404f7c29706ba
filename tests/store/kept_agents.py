"""MiniAgents that were waiting for a person in formats/1.agents.sqlite, which the first release wrote.

Keep this code as it is, and never make that file again.
"""

import asyncio

from orchestrator import Actor, Limits, MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say

paid = []


@tool
async def pay(who: str) -> str:
    paid.append(who)
    return f"paid {who}"


@tool
async def announce(text: str) -> str:
    paid.append(text)
    return "announced"


@skill
class Clerk(Actor):
    seen = 0

    async def receive(self, ctx, seconds: float) -> int:
        self.seen += 1
        await asyncio.sleep(seconds)
        return self.seen


def payroll(instructions):
    @skill(uses=[pay, announce, Clerk])
    async def main(ctx) -> tuple[str, int]:
        clerk = await ctx.start(Clerk)
        await ctx.attempt(clerk.message(60).options(limits=Limits(timeout=0.05)))
        greeting = await ctx.attempt(MiniAgent("Say hello"))
        agent = MiniAgent("Pay", [pay, announce], history=greeting.messages, instructions=instructions)
        return await ctx.call(agent), await ctx.call(clerk.message(0))

    return main


def app_on(path, model, instructions="Be exact"):
    return Orchestrator([payroll(instructions)], model=model, policy=Policy(approve="announce"), store=path)


async def make(path):
    """Besides a nested and a root agent, one whose conversation began again since its prompt was edited."""
    steps = [call_tool(pay, who="Ann"), call_tool(announce, text="Ann is paid")]
    app = app_on(path, ScriptedModel({"Say hello": say("Hello"), "Pay": steps * 3}))
    await app.run(app.entry_points["main"](), run_id="nested")
    app = app_on(path, ScriptedModel(steps))
    await app.run(MiniAgent("Pay", [pay, announce]), run_id="root")
    app = app_on(path, ScriptedModel(steps))
    await app.run(MiniAgent("Pay", [pay, announce], instructions="Be exact"), run_id="begun again")
    app = app_on(path, ScriptedModel(steps))
    await app.resume("begun again", call=MiniAgent("Pay", [pay, announce], instructions="Be kind"))
