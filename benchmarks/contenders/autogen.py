"""autogen-core at its fastest: plain BaseAgents, one instance per type, and no message serializers.

Messages are integers, and the tracer does nothing. In E each child links itself to a `CancellationToken`,
without which it would run on. In F the context is left out of the message's `repr`, which the runtime
builds on every send. H is `tool_agent_caller_loop`, on a runtime that is already up.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from autogen_core import (
    AgentId,
    BaseAgent,
    CancellationToken,
    FunctionCall,
    MessageContext,
    SingleThreadedAgentRuntime,
)
from autogen_core.models import CreateResult, LLMMessage, RequestUsage, UserMessage
from autogen_core.tool_agent import ToolAgent, tool_agent_caller_loop
from autogen_core.tools import FunctionTool
from opentelemetry.trace import NoOpTracerProvider, TracerProvider

from benchmarks.contenders import Job
from benchmarks.room import room

AGENT = AgentId("agent", "default")


@dataclass(slots=True)
class WithContext:
    number: int
    # The runtime formats every message for its log, even with logging off. This keeps 1 MB out of that.
    context: Mapping[str, Any] = field(repr=False)


class Child(BaseAgent):
    async def on_message_impl(self, message: int, ctx: MessageContext) -> int:
        return message + 1


class Reader(BaseAgent):
    async def on_message_impl(self, message: WithContext, ctx: MessageContext) -> int:
        step: int = message.context["step"]
        return message.number + step


@asynccontextmanager
async def hosting(
    agent: Callable[[str], BaseAgent], tracer_provider: TracerProvider | None = None
) -> AsyncIterator[SingleThreadedAgentRuntime]:
    runtime = SingleThreadedAgentRuntime(tracer_provider=tracer_provider or NoOpTracerProvider())
    await runtime.register_factory(AGENT.type, lambda: agent("A benchmark agent"))
    runtime.start()
    try:
        yield runtime
    finally:
        await runtime.stop()


@asynccontextmanager
async def sequence(count: int, tracer_provider: TracerProvider | None = None) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum([await runtime.send_message(number, AGENT) for number in range(count)])

    async with hosting(Child, tracer_provider) as runtime:
        yield job


@asynccontextmanager
async def with_context(count: int, context: Mapping[str, Any]) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum([await runtime.send_message(WithContext(n, context), AGENT) for n in range(count)])

    async with hosting(Reader) as runtime:
        yield job


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum(await asyncio.gather(*(runtime.send_message(number, AGENT) for number in range(count))))

    async with hosting(Child) as runtime:
        yield job


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    class Branch(BaseAgent):
        async def on_message_impl(self, message: int, ctx: MessageContext) -> int:
            if not message:
                return 1
            sends = (self.runtime.send_message(message - 1, AGENT) for _ in range(width))
            return sum(await asyncio.gather(*sends))

    async with hosting(Branch) as runtime:
        yield lambda: runtime.send_message(depth, AGENT)


class Waiter(BaseAgent):
    async def on_message_impl(self, message: int, ctx: MessageContext) -> int:
        return await room.wait(message)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum(await asyncio.gather(*(runtime.send_message(number, AGENT) for number in range(count))))

    async with hosting(Waiter) as runtime:
        yield job


class LinkedWaiter(BaseAgent):
    """A handler runs on after its caller is cancelled, unless it links itself to the caller's token."""

    async def on_message_impl(self, message: int, ctx: MessageContext) -> int:
        ctx.cancellation_token.link_future(asyncio.current_task())
        return await room.wait(message)


@asynccontextmanager
async def cancellable(count: int) -> AsyncIterator[Job]:
    async def job() -> int:
        token = CancellationToken()
        sends = (runtime.send_message(number, AGENT, cancellation_token=token) for number in range(count))
        try:
            return sum(await asyncio.gather(*sends))
        finally:
            token.cancel()

    async with hosting(LinkedWaiter) as runtime:
        yield job


async def add_one(number: int) -> int:
    return number + 1


class Scripted:
    """The one method of a `ChatCompletionClient` that the loop calls."""

    async def create(self, messages: list[Any], **_: Any) -> CreateResult:
        last, usage = messages[-1].content, RequestUsage(10, 10)
        if isinstance(last, list):
            return CreateResult(finish_reason="stop", content=last[0].content, usage=usage, cached=False)
        call = FunctionCall("1", f'{{"number": {last}}}', "add_one")
        return CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False)


@asynccontextmanager
async def agent(count: int) -> AsyncIterator[Job]:
    tool, model = FunctionTool(add_one, "Add one to a number."), Scripted()
    schemas = [tool.schema]

    async def ask(number: int) -> int:
        messages: list[LLMMessage] = [UserMessage(content=str(number), source="user")]
        return int((await tool_agent_caller_loop(runtime, AGENT, model, messages, schemas))[-1].content)

    async def job() -> int:
        return sum([await ask(number) for number in range(count)])

    async with hosting(lambda description: ToolAgent(description, [tool])) as runtime:
        yield job
