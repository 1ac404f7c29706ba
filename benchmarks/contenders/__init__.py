"""One module per contender, imported only in the process that measures it.

A module has one async context manager for each shape of work that it can do. It sets up, and yields
the job to time. Every child returns its number plus one, and the job returns the sum.

    sequence(count, tracer_provider=None)   children 0 to count - 1, one after another
    with_context(count, context)            the same, but each child adds context["step"]
    fan_out(count)                          the same children, all at once
    tree(depth, width)                      every leaf is child 0
    waiting(count)                          a fan-out whose children call `room.wait(number)`
    cancellable(count)                      the same, where cancelling the job's task stops them
    agent(count)                            agent runs in turn: the model has a tool add one, and repeats it
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

Job = Callable[[], Awaitable[int]]
Setup = AbstractAsyncContextManager[Job]


class Contender(NamedTuple):
    title: str
    imports: str  # what workload G times
    pins: tuple[str, ...] = ()  # a peer's environment; the first pin is the peer itself
    gaps: Mapping[str, str] = {}  # what stands in place of a figure, by workload
    sizes: Mapping[str, int] = {}  # shorter loops, where the unit is one call


TOO_SLOW = "left out"

CONTENDERS = {
    "bare": Contender("Bare asyncio", "import asyncio", gaps={"H": "no agent"}),
    "autogen": Contender(
        "autogen-core",
        "from autogen_core import BaseAgent, SingleThreadedAgentRuntime",
        ("autogen-core==0.7.5",),
        gaps={"B-100k": TOO_SLOW},
    ),
    "langgraph": Contender(
        "LangGraph",
        "from langgraph.graph import StateGraph",
        ("langgraph==1.3.6", "langchain==1.7.1", "langchain-core==1.9.8"),
        gaps={"A-spans": "no spans", "B-100k": TOO_SLOW},
        sizes={"A": 2_000, "F": 2_000},
    ),
    "ours": Contender("skill-orchestrator", "from orchestrator import MiniAgent, Orchestrator, skill, tool"),
}
