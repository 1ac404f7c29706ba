"""LangGraph at its fastest: async nodes and edges, `Send` to fan out, and no checkpointer.

C has a subgraph for each level, F uses the run's `context`, and H is `create_agent`. The `@task` API was
no faster.
"""

import operator
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send

from benchmarks.contenders import Job, Setup
from benchmarks.room import room


class State(TypedDict):
    number: int
    total: Annotated[int, operator.add]


Node = Callable[..., Awaitable[dict[str, int]]]


@asynccontextmanager
async def looping(node: Node, count: int, context: Mapping[str, Any] | None = None) -> AsyncIterator[Job]:
    async def onward(state: State) -> str:  # a plain function would be sent to a thread
        return "child" if state["number"] < count else END

    builder = StateGraph(State).add_node("child", node).add_edge(START, "child")
    graph = builder.add_conditional_edges("child", onward).compile()

    async def job() -> int:
        return (await graph.ainvoke({"number": 0}, {"recursion_limit": count + 1}, context=context))["total"]

    yield job


def sequence(count: int) -> Setup:
    async def child(state: State) -> dict[str, int]:
        return {"number": state["number"] + 1, "total": state["number"] + 1}

    return looping(child, count)


def with_context(count: int, context: Mapping[str, Any]) -> Setup:
    async def reader(state: State, runtime: Runtime) -> dict[str, int]:
        return {"number": state["number"] + 1, "total": state["number"] + runtime.context["step"]}

    return looping(reader, count, context)


def sending(node: Node, numbers: list[int]) -> Job:
    async def send(state: State) -> list[Send]:
        return [Send("child", number) for number in numbers]

    graph = StateGraph(State).add_node("child", node).add_conditional_edges(START, send).compile()

    async def job() -> int:
        return (await graph.ainvoke({"number": 0}))["total"]

    return job


async def child(number: int) -> dict[str, int]:
    return {"total": number + 1}


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    yield sending(child, list(range(count)))


def level(depth: int, width: int) -> Node:
    """A subgraph for each level, so that every parent collects its own children."""
    if not depth:
        return child
    below = sending(level(depth - 1, width), [0] * width)

    async def branch(number: int) -> dict[str, int]:
        return {"total": await below()}

    return branch


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    yield sending(level(depth - 1, width), [0] * width)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    async def waiter(number: int) -> dict[str, int]:
        return {"total": await room.wait(number)}

    yield sending(waiter, list(range(count)))


cancellable = waiting


@tool
async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> "Scripted":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if isinstance(last := messages[-1], ToolMessage):
            reply = AIMessage(last.content)
        else:
            reply = AIMessage(
                "", tool_calls=[{"id": "1", "name": "add_one", "args": {"number": int(last.content)}}]
            )
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)  # the default would use a thread


@asynccontextmanager
async def agent(count: int) -> AsyncIterator[Job]:
    graph = create_agent(Scripted(), [add_one])

    async def ask(number: int) -> int:
        return int((await graph.ainvoke({"messages": [HumanMessage(str(number))]}))["messages"][-1].content)

    async def job() -> int:
        return sum([await ask(number) for number in range(count)])

    yield job
