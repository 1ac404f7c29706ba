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
    over_http(url, agents, turns, stream)   agents at once on the model of `chat_server`, with its tool `read`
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
    sizes: Mapping[str, int] = {}  # shorter loops, where the figure is for one pass


TOO_SLOW = "left out"
NO_HTTP = dict.fromkeys(("I", "I-whole"), "not written")
OPENAI = "openai==3.76.1"  # the version that we are measured with

CONTENDERS = {
    "bare": Contender("Bare asyncio", "import asyncio", gaps={"H": "no agent"}),
    "autogen": Contender(
        "autogen-core",
        "from autogen_core import BaseAgent, SingleThreadedAgentRuntime",
        ("autogen-core==0.7.5",),
        gaps={"B-100k": TOO_SLOW} | NO_HTTP,
        sizes={"A": 5_000, "A-spans": 2_000, "C": 4},
    ),
    "langgraph": Contender(
        "LangGraph",
        "from langgraph.graph import StateGraph",
        ("langgraph==1.3.6", "langchain==1.7.1", "langchain-core==1.9.8"),
        gaps={"A-spans": "no OTel", "B-100k": TOO_SLOW} | NO_HTTP,
        sizes={"A": 2_000, "C": 2, "F": 2_000},
    ),
    "openai_agents": Contender(
        "openai-agents",
        "from agents import Agent, Runner",
        ("openai-agents==0.30.0", OPENAI),
        gaps={"A-spans": "no OTel", "B-100k": TOO_SLOW},
        sizes={"A": 500, "C": 1, "F": 500},
    ),
    "pydantic_ai": Contender(
        "pydantic-ai",
        "from pydantic_ai import Agent",
        ("pydantic-ai-slim==2.85.0", "pydantic-ai-slim[openai]", OPENAI),
        gaps={"A-spans": "no OTel", "B-100k": TOO_SLOW},
        sizes={"A": 2_000, "C": 2, "F": 2_000},
    ),
    "agent_framework": Contender(
        "agent-framework",
        "from agent_framework import Agent, WorkflowBuilder",
        ("agent-framework-core==1.26.0",),
        gaps={"B": TOO_SLOW, "B-100k": TOO_SLOW} | NO_HTTP,
        sizes={"A": 1_000, "A-spans": 1_000, "C": 2, "F": 1_000},
    ),
    "agent_framework_step": Contender(
        "agent-framework `@step`",
        "from agent_framework import step, workflow",
        ("agent-framework-core==1.26.0",),
        gaps={"A-spans": "no OTel", "H": "no agent", "I": "no agent", "I-whole": "no agent"},
    ),
    "ours": Contender("skill-orchestrator", "from orchestrator import MiniAgent, Orchestrator, skill, tool"),
}
