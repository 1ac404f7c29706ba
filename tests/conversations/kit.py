"""A shop whose model does as its last message says, however often it is told."""

import asyncio
from itertools import pairwise

from orchestrator import AssistantMessage, MiniAgent, Orchestrator, Policy, ToolMessage, tool
from orchestrator.testing import call_tool, say
from tests.core.strict_model import StrictModel


def obey(request):
    last = request.messages[-1]
    if request.purpose == "summary":
        return say("We talked.")
    if isinstance(last, ToolMessage):
        return say("hang").options(delay=60) if "then hang" in request.goal else say(f"Got {last.text[:60]}")
    match request.goal.split():
        case ["refund", order, *_]:
            return call_tool("refund", order=int(order))
        case ["read", name, *_]:
            return call_tool("read", name=name)
    return say(f"You said: {request.goal}")


class Shop:
    def __init__(self, store, approve=(), script=obey, window=1_000_000):
        self.paid, self.paying, self.may_finish = [], asyncio.Event(), asyncio.Event()
        self.may_finish.set()

        @tool
        async def refund(order: int, amount: float = 10) -> str:
            self.paid.append(order)
            self.paying.set()
            await self.may_finish.wait()
            return f"receipt-{len(self.paid)}"

        @tool(read_only=True, source="page:{name}")
        async def read(name: str) -> str:
            return f"Page {name} says that the shop opens at nine. " * (40 if "long" in name else 1)

        self.tools, self.model = [refund, read], StrictModel(script, window=window)
        self.app = Orchestrator(self.tools, model=self.model, store=store, policy=Policy(approve=approve))

    def turn(self, text, conversation="chat", **options):
        return MiniAgent(text, self.tools, conversation=conversation, **options)

    async def say(self, text, conversation="chat", **options):
        return await self.app.run(self.turn(text, conversation), **options)

    async def drop(self, text):
        """The connection breaks once the refund is under way."""
        async with self.app.start(self.turn(text)) as run:
            await self.paying.wait()
            while self.may_finish.is_set() and not isinstance(
                self.model.requests[-1].messages[-1], ToolMessage
            ):
                await asyncio.sleep(0.005)
        self.may_finish.set()
        return run.outcome

    async def decide(self, result, action="approve", *text):
        await getattr(self.app, action)(result.run_id, result.pending[0].id, *text)
        return await self.app.resume(result.run_id)

    @property
    def seen(self):
        """All that the model was shown last."""
        return "\n".join(message.text for message in self.model.requests[-1].messages)

    async def texts(self, conversation="chat", **options):
        return [message.text for message in await self.app.conversations.get(conversation, **options)]


def takes_turns(messages):
    """Whether the model and the others speak in turn, as the strictest chat templates demand."""
    roles = [type(message) for message in messages]
    pairs = pairwise(roles)
    return all((a is AssistantMessage) != (b is AssistantMessage) or a is b is ToolMessage for a, b in pairs)
