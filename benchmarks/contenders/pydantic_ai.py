"""pydantic-ai: its graph library, uninstrumented, for work that needs no model, and `Agent` for H and I."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage, UsageLimits
from pydantic_graph import GraphBuilder, StepContext, reduce_sum

from benchmarks.chat_server import GOAL, MODEL, read
from benchmarks.contenders import Job, Setup
from benchmarks.room import room

Step = Callable[[StepContext], Awaitable[Any]]


@dataclass
class Sum:
    total: int = 0


@asynccontextmanager
async def looping(step: Step, count: int, context: Mapping[str, Any] | None = None) -> AsyncIterator[Job]:
    builder = GraphBuilder(auto_instrument=False)
    node = builder.step(step)
    onward = builder.decision().branch(builder.match(int, matches=lambda number: number < count).to(node))
    builder.add_edge(builder.start_node, node)
    builder.add_edge(node, onward.branch(builder.match(int).to(builder.end_node)))
    graph = builder.build()

    async def job() -> int:
        await graph.run(inputs=0, state=(state := Sum()), deps=context, infer_name=False)
        return state.total

    yield job


def sequence(count: int) -> Setup:
    async def child(ctx: StepContext) -> int:
        ctx.state.total += ctx.inputs + 1
        return ctx.inputs + 1

    return looping(child, count)


def with_context(count: int, context: Mapping[str, Any]) -> Setup:
    async def reader(ctx: StepContext) -> int:
        ctx.state.total += ctx.inputs + ctx.deps["step"]
        return ctx.inputs + 1

    return looping(reader, count, context)


def mapping(step: Step, numbers: list[int]) -> Job:
    builder = GraphBuilder(auto_instrument=False)
    node, join = builder.step(step), builder.join(reduce_sum, initial=0)
    builder.add_mapping_edge(builder.start_node, node)
    builder.add_edge(node, join)
    builder.add_edge(join, builder.end_node)
    graph = builder.build()
    return lambda: graph.run(inputs=numbers, infer_name=False)


async def child(ctx: StepContext) -> int:
    return ctx.inputs + 1


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    yield mapping(child, list(range(count)))


def level(depth: int, width: int) -> Step:
    if not depth:
        return child
    below = mapping(level(depth - 1, width), [0] * width)

    async def branch(ctx: StepContext) -> int:
        return await below()

    return branch


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    yield mapping(level(depth - 1, width), [0] * width)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    async def waiter(ctx: StepContext) -> int:
        return await room.wait(ctx.inputs)

    yield mapping(waiter, list(range(count)))


cancellable = waiting


async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


async def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    usage = RequestUsage(input_tokens=10, output_tokens=10)  # without one, it would be estimated
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(str(last.content))], usage=usage)
    return ModelResponse([ToolCallPart("add_one", f'{{"number": {last.content}}}', "1")], usage=usage)


@asynccontextmanager
async def agent(count: int) -> AsyncIterator[Job]:
    adder = Agent(FunctionModel(scripted), name="adder", tools=[add_one])

    async def job() -> int:
        return sum([int((await adder.run(str(number))).output) for number in range(count)])

    yield job


@asynccontextmanager
async def over_http(url: str, agents: int, turns: int, stream: bool) -> AsyncIterator[Job]:
    async def drain(_: object, events: AsyncIterable[object]) -> None:
        async for _ in events:
            pass

    async def ask() -> int:
        limits = UsageLimits(request_limit=turns)
        result = await reader.run(GOAL, usage_limits=limits, event_stream_handler=drain if stream else None)
        return int(result.output)

    async def job() -> int:
        return sum(await asyncio.gather(*(ask() for _ in range(agents))))

    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
        reader = Agent(model, name="reader", tools=[read])
        yield job
