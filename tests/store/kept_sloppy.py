"""A MiniAgent that was waiting for a person in formats/1.sloppy.sqlite, which the first release wrote.

That release refused "3" for an int, and offered a tool named in Chinese as underscores. Never make that file
again.
"""

from orchestrator import MiniAgent, Orchestrator, Policy, tool
from orchestrator.testing import ScriptedModel, call_tool

done = []


@tool
async def pay(amount: int) -> None:
    done.append(amount)


@tool(name="通知")
async def announce() -> None:
    done.append("announced")


def app_on(path, model):
    return Orchestrator([pay, announce], model=model, policy=Policy(approve="通知"), store=path)


async def make(path):
    model = ScriptedModel([call_tool(pay, amount="3"), call_tool(pay, amount=3), call_tool("__")])
    await app_on(path, model).run(MiniAgent("Pay", [pay, announce]), run_id="sloppy")
