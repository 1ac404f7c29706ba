"""The conversations that are kept in formats/, from format 2 on. Keep this code as it is."""

from orchestrator import File, MiniAgent, Orchestrator, Policy, tool
from orchestrator.testing import ScriptedModel, call_tool, say

PHOTO = File(b"\x89PNG of a broken mug", "image/png", "mug.png")
paid = []


@tool(read_only=True, source="page:{name}")
async def read(name: str) -> str:
    return f"By page {name}, the shop opens at nine."


@tool
async def refund(order: int) -> str:
    paid.append(order)
    return "Refunded."


def app_on(location, *steps):
    policy = Policy(approve="refund")
    return Orchestrator([read, refund], model=ScriptedModel(steps), policy=policy, store=location)


async def make(location):
    """One has finished, with a file and a source. The other is Alice's, and waits for an approval."""
    app = app_on(
        location, call_tool(read, name="a"), say("At nine"), say("A mug"), call_tool(refund, order=7)
    )
    (await app.run(MiniAgent("When do you open?", [read], conversation="done"))).unwrap()
    (await app.run(MiniAgent("What is this?", input=PHOTO, conversation="done"))).unwrap()
    turn = MiniAgent("Refund order 7", [refund], conversation="café")
    await app.run(turn, run_id="held", origin={"a2a_owner": "alice"})


async def chat(location, conversation="c"):
    return (await app_on(location, say("Hello")).run(MiniAgent("Hi", conversation=conversation))).unwrap()
