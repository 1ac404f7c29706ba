"""agent-framework-core: graph workflows for the work that needs no model, and `RawAgent` for H.

A `RawAgent` has no middleware or telemetry. A graph needs an executor for each child, and its time grows
faster than their number, so the fan-outs are left out.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Never

from agent_framework import (
    BaseChatClient,
    ChatResponse,
    Content,
    Executor,
    FunctionInvocationLayer,
    Message,
    RawAgent,
    Workflow,
    WorkflowBuilder,
    WorkflowContext,
    handler,
    tool,
)
from agent_framework.observability import enable_instrumentation
from opentelemetry import trace

from benchmarks.contenders import Job, Setup
from benchmarks.room import room

logging.getLogger("agent_framework").setLevel(logging.ERROR)  # it warns of every loop in a graph

Work = Callable[[int], Awaitable[int]]


class Loop(Executor):
    def __init__(self, count: int, context: Mapping[str, Any]) -> None:
        super().__init__("child")
        # Held by reference: workflow state would be deep-copied on every read.
        self.count, self.context, self.total = count, context, 0

    @handler
    async def add(self, number: int, ctx: WorkflowContext[int, int]) -> None:
        self.total += number + self.context["step"]
        await (ctx.send_message(number + 1) if number + 1 < self.count else ctx.yield_output(self.total))


async def output(workflow: Workflow) -> int:
    (answer,) = (await workflow.run(0)).get_outputs()
    return answer


@asynccontextmanager
async def with_context(count: int, context: Mapping[str, Any]) -> AsyncIterator[Job]:
    child = Loop(count, context)
    workflow = (
        WorkflowBuilder(count + 1, start_executor=child, output_from="all").add_edge(child, child).build()
    )
    yield lambda: output(workflow)


def sequence(count: int, tracer_provider: trace.TracerProvider | None = None) -> Setup:
    if tracer_provider and trace.get_tracer_provider() is not tracer_provider:
        trace.set_tracer_provider(tracer_provider)
        enable_instrumentation()
    return with_context(count, {"step": 1})


class Start(Executor):
    @handler
    async def forward(self, message: int, ctx: WorkflowContext[int]) -> None:
        await ctx.send_message(message)


class Child(Executor):
    def __init__(self, id: str, work: Work, number: int) -> None:
        super().__init__(id)
        self.work, self.number = work, number

    @handler
    async def answer(self, message: int, ctx: WorkflowContext[int]) -> None:
        await ctx.send_message(await self.work(self.number))


class Join(Executor):
    @handler
    async def add(self, answers: list[int], ctx: WorkflowContext[Never, int]) -> None:
        await ctx.yield_output(sum(answers))


def fanned(jobs: Sequence[tuple[Work, int]]) -> Job:
    """An executor takes one message at a time, so each child needs its own."""
    start, children = Start("start"), [Child(f"child{n}", *job) for n, job in enumerate(jobs)]
    builder = WorkflowBuilder(start_executor=start, output_from="all").add_fan_out_edges(start, children)
    workflow = builder.add_fan_in_edges(children, Join("join")).build()
    return lambda: output(workflow)


async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    yield fanned([(add_one, number) for number in range(count)])


def level(depth: int, width: int) -> Work:
    if not depth:
        return add_one
    below = fanned([(level(depth - 1, width), 0) for _ in range(width)])
    return lambda _: below()


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    root = level(depth, width)
    yield lambda: root(0)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    yield fanned([(room.wait, number) for number in range(count)])


cancellable = waiting


class Scripted(FunctionInvocationLayer, BaseChatClient):
    """With the layer that runs tools, and without those for middleware and telemetry."""

    async def _inner_get_response(self, *, messages: Sequence[Message], **_: Any) -> ChatResponse:
        if (last := messages[-1].contents[-1]).type == "function_result":
            reply = Content.from_text(last.result)
        else:
            reply = Content.from_function_call("1", "add_one", arguments=f'{{"number": {last.text}}}')
        return ChatResponse(messages=[Message("assistant", [reply])])


@asynccontextmanager
async def agent(count: int) -> AsyncIterator[Job]:
    adder = RawAgent(Scripted(), name="adder", tools=[tool(add_one)])

    async def job() -> int:
        return sum([int((await adder.run(str(number))).text) for number in range(count)])

    yield job
