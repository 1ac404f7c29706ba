"""openai-agents with tracing off. It has no delegation without a model, so a scripted one stands in.

A child in turn is an agent that answers at once. Children at once are the tool calls of one model turn,
which is several times cheaper than an agent for each.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from agents import (
    Agent,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import assistant_message, function_call
from openai import AsyncOpenAI

from benchmarks.chat_server import GOAL, MODEL, read
from benchmarks.contenders import Job, Setup
from benchmarks.room import room

set_tracing_disabled(True)
CONFIG = RunConfig(tracing_disabled=True)


class Scripted(Model):
    """Lighter than the SDK's `ScriptedModel`, which copies and keeps every request."""

    def __init__(self, reply: Callable[[str | None, list[Any]], list[Any]]) -> None:
        self.reply = reply

    async def get_response(
        self, system_instructions: str | None, input: Any, *_: Any, **__: Any
    ) -> ModelResponse:
        return ModelResponse(self.reply(system_instructions, input), Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise TypeError("This model does not stream.")


async def ask(agent: Agent, number: int, context: Any = None) -> int:
    return int((await Runner.run(agent, str(number), context=context, run_config=CONFIG)).final_output)


@asynccontextmanager
async def in_turn(agent: Agent, count: int, context: Any = None) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum([await ask(agent, number, context) for number in range(count)])

    yield job


def sequence(count: int) -> Setup:
    model = Scripted(lambda _, items: [assistant_message(str(int(items[0]["content"]) + 1))])
    return in_turn(Agent("child", model=model), count)


def with_context(count: int, context: Mapping[str, Any]) -> Setup:
    model = Scripted(lambda step, items: [assistant_message(str(int(items[0]["content"]) + int(step)))])
    reader = Agent("reader", instructions=lambda run, _: str(run.context["step"]), model=model)
    return in_turn(reader, count, context)


def calling(work: Callable[[int], Awaitable[int]], numbers: Callable[[int], Iterable[int]]) -> Agent:
    """Its model calls `work` with each of the numbers for its input, and then gives the sum."""

    def reply(_: str | None, items: list[Any]) -> list[Any]:
        if "output" in items[-1]:
            return [assistant_message(str(sum(int(item.get("output", 0)) for item in items)))]
        each = enumerate(numbers(int(items[0]["content"])))
        return [function_call("work", f'{{"number": {number}}}', call_id=str(n)) for n, number in each]

    return Agent("parent", model=Scripted(reply), tools=[function_tool(work, name_override="work")])


async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    parent = calling(add_one, range)
    yield lambda: ask(parent, count)


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    async def branch(number: int) -> int:
        return await ask(parent, number) if number else 1

    parent = calling(branch, lambda below: [below - 1] * width)
    yield lambda: branch(depth)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    parent = calling(room.wait, range)
    yield lambda: ask(parent, count)


cancellable = waiting


def agent(count: int) -> Setup:
    return in_turn(calling(add_one, lambda number: [number]), count)


@asynccontextmanager
async def over_http(url: str, agents: int, turns: int, stream: bool) -> AsyncIterator[Job]:
    async def answer() -> int:
        if not stream:
            return int((await Runner.run(reader, GOAL, max_turns=turns, run_config=CONFIG)).final_output)
        result = Runner.run_streamed(reader, GOAL, max_turns=turns, run_config=CONFIG)
        async for _ in result.stream_events():
            pass
        return int(result.final_output)

    async def job() -> int:
        return sum(await asyncio.gather(*(answer() for _ in range(agents))))

    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        reader = Agent("reader", model=OpenAIChatCompletionsModel(MODEL, client), tools=[function_tool(read)])
        yield job
