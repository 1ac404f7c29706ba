"""skill-orchestrator through its public API. No rule can be turned off; only limits are raised."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from opentelemetry.trace import TracerProvider

from benchmarks.chat_server import GOAL, MODEL, read
from benchmarks.contenders import Job, Setup
from benchmarks.room import room
from orchestrator import (
    AssistantMessage,
    Context,
    Limits,
    MiniAgent,
    Model,
    ModelRequest,
    ModelResponse,
    Orchestrator,
    ProviderModel,
    Skill,
    TokenUsage,
    ToolCall,
    ToolMessage,
    skill,
    tool,
)


@skill
async def child(ctx: Context, number: int) -> int:
    return number + 1


@skill
async def reader(ctx: Context, number: int) -> int:
    step: int = ctx.shared["step"]
    return number + step


@skill(uses=[child])
async def call_each(ctx: Context, count: int) -> int:
    return sum([await ctx.call(child(number)) for number in range(count)])


@skill(uses=[reader])
async def call_readers(ctx: Context, count: int) -> int:
    return sum([await ctx.call(reader(number)) for number in range(count)])


@skill(uses=[child])
async def gather_all(ctx: Context, count: int) -> int:
    return sum(result.unwrap() for result in await ctx.gather(child(number) for number in range(count)))


def level(depth: int, width: int) -> Skill[..., int]:
    """A skill of its own for each level, since a skill that calls itself is refused as a cycle."""
    if not depth:
        return child
    below = level(depth - 1, width)

    @skill(uses=[below], name=f"level_{depth}")
    async def branch(ctx: Context, number: int) -> int:
        return sum(result.unwrap() for result in await ctx.gather(below(number) for _ in range(width)))

    return branch


@asynccontextmanager
async def running(
    root: Skill[..., int],
    argument: int,
    calls: int,
    *,
    shared: Mapping[str, Any] | None = None,
    tracer_provider: TracerProvider | None = None,
) -> AsyncIterator[Job]:
    """The job is a whole run, from its start to its result."""

    async def job() -> int:
        result = await app.run(root(argument), goal="Add up", shared=shared)
        total = result.unwrap()
        if result.usage.calls != calls:
            raise AssertionError(f"The supervisor counted {result.usage.calls} calls, not {calls}.")
        return total

    async with Orchestrator([root], limits=Limits(max_calls=calls), tracer_provider=tracer_provider) as app:
        yield job


def sequence(count: int, tracer_provider: TracerProvider | None = None) -> Setup:
    return running(call_each, count, count, tracer_provider=tracer_provider)


def with_context(count: int, context: Mapping[str, Any]) -> Setup:
    return running(call_readers, count, count, shared=context)


def fan_out(count: int) -> Setup:
    return running(gather_all, count, count)


def tree(depth: int, width: int) -> Setup:
    return running(level(depth, width), 0, sum(width**below for below in range(1, depth + 1)))


@skill
async def waiter(ctx: Context, number: int) -> int:
    return await room.wait(number)


@skill(uses=[waiter])
async def gather_waiters(ctx: Context, count: int) -> int:
    return sum(result.unwrap() for result in await ctx.gather(waiter(number) for number in range(count)))


def waiting(count: int) -> Setup:
    return running(gather_waiters, count, count)


cancellable = waiting


@tool(read_only=True)
async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


class Scripted(Model):
    name = "scripted"

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        if isinstance(last := request.messages[-1], ToolMessage):
            return ModelResponse(AssistantMessage(last.text.rpartition(" ")[2]), TokenUsage(10, 10))
        call = ToolCall("1", "add_one", f'{{"number": {request.goal}}}')
        return ModelResponse(AssistantMessage("", (call,)), TokenUsage(10, 10))


@asynccontextmanager
async def agent(count: int) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum([int((await app.run(MiniAgent(str(n), [add_one]))).unwrap()) for n in range(count)])

    async with Orchestrator([add_one], model=Scripted()) as app:
        yield job


@asynccontextmanager
async def over_http(url: str, agents: int, turns: int, stream: bool) -> AsyncIterator[Job]:
    """It always streams."""
    reader = tool(read, read_only=True)
    model = ProviderModel(f"openai-chat:{MODEL}", base_url=url)

    @skill(uses=[reader])
    async def team(ctx: Context) -> int:
        results = await ctx.gather(MiniAgent(GOAL, [reader], max_turns=turns) for _ in range(agents))
        return sum(int(result.unwrap()) for result in results)

    async def job() -> int:
        return (await app.run(team())).unwrap()

    async with Orchestrator([team], model=model, limits=Limits(max_tokens=20_000_000)) as app:
        model.open()
        try:
            await model.prepare()  # the peers' clients are made before the clock starts too
            yield job
        finally:
            await model.close()
