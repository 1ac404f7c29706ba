"""A shop for real processes. Its payments go to a ledger, and it can die or stall around one."""

import asyncio

from orchestrator import Middleware, MiniAgent, Orchestrator, ToolMessage, tool
from orchestrator.testing import call_tool, say
from tests.core.strict_model import StrictModel
from tests.store.processes import Ledger, die, until


def shop(location, folder, trouble=None, lease=None):
    ledger = Ledger(folder)

    def reached(point):
        if trouble == f"die {point}":
            die()

    @tool
    async def refund(order: int) -> str:
        ledger.note(f"paid {order}")
        reached("during")
        if trouble == "stall":
            await asyncio.to_thread(until, lambda: ledger.lines("go on"))
        return "receipt"

    class Before(Middleware):
        async def around_call(self, call, proceed):
            if call.name == "refund":
                reached("before")
            return await proceed()

    def script(request):
        if isinstance(request.messages[-1], ToolMessage):
            reached("after")
            return say("Paid")
        if request.goal == "refund":
            return call_tool(refund, order=7)
        return say(f"{len(request.messages)} messages").options(delay=0.01)

    if lease and "://" in location:
        from orchestrator.storage.redis.runs import RedisStore

        location = RedisStore(location, lease)
    return Orchestrator(
        [refund], model=StrictModel(script, window=10**6), store=location, middleware=[Before()]
    )


def turn(text):
    return MiniAgent(text, ["refund"], conversation="chat")


async def one_turn(location, folder, text, trouble=None, lease=None):
    return (await shop(location, folder, trouble, lease).run(turn(text), run_id=text)).status


async def many_turns(location, folder, name, count):
    async with shop(location, folder) as app:
        Ledger(folder).note("ready")
        until(lambda: len(Ledger(folder).lines("ready")) == 2)
        for n in range(count):
            (await app.run(turn(f"{name} {n}"))).unwrap()
            await asyncio.sleep(0.02)
