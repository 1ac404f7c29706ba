"""autogen-core at its fastest: plain BaseAgents, one instance per type, and no message serializers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from autogen_core import AgentId, BaseAgent, MessageContext, SingleThreadedAgentRuntime
from opentelemetry.trace import TracerProvider

from benchmarks.contenders import Job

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
    runtime = SingleThreadedAgentRuntime(tracer_provider=tracer_provider)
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
