"""Where a command's or a server's runs are carried out: in this process, or on a `Cluster`."""

import copy
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, Unpack

from actors.calls.call import Call
from actors.definitions.mini_agent import AgentSpec
from orchestrator.app.engine import RunOptions
from orchestrator.app.orchestrator import Orchestrator
from orchestrator.runs import origin as origins
from supervisors.journal.history import History
from supervisors.run import Run

T = TypeVar("T")


class Runner(Protocol):
    """Whoever carries a run out makes its `deps` and its main agent."""

    def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AbstractAsyncContextManager[Run[T]]: ...

    def reopen(self, run_id: str) -> AbstractAsyncContextManager[Run[Any]]: ...


@dataclass(frozen=True)
class LocalRunner:
    """`deps` goes to every run, except that `deps_for(owner)`, which may be async, makes an A2A task's."""

    app: Orchestrator
    agent: Callable[[str], Call[Any]]
    deps: Any = None
    deps_for: Callable[[str], Any] | None = None

    @asynccontextmanager
    async def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AsyncIterator[Run[T]]:
        call.submitted = True  # its deps may fail
        options["deps"] = await self.deps_of(options.get("origin") or {})
        async with self.app.start(call, **options) as run:
            yield run

    @asynccontextmanager
    async def reopen(self, run_id: str) -> AsyncIterator[Run[Any]]:
        history, deps, call = await self.app.runs.history(run_id), None, None
        if not history.finished:
            deps, call = await self.deps_of(history.began.origin), self.call_of(history)
        del history  # the run may last, and reads its own
        async with self.app.reopen(run_id, deps=deps, call=call) as run:
            yield run

    async def deps_of(self, origin: origins.Origin) -> Any:
        if (owner := origin.get(origins.OWNER)) is None or self.deps_for is None:
            return self.deps
        deps = self.deps_for(owner)
        return await deps if inspect.isawaitable(deps) else deps

    def call_of(self, history: History) -> Call[Any] | None:
        """The main agent's own tools are registered by its call alone. Any other call is in the journal."""
        if not history.began.origin.get(origins.MAIN_AGENT):
            return None
        call = self.agent(history.began.goal)
        call.kwargs = history.unpacker.value(history.began.call["arguments"])  # its input
        if agent := history.began.call.get("agent"):
            join_conversation(call, history.unpacker.plain(agent).get("conversation"))
        call.submitted = True  # the run may turn out to be over, or taken
        return call


def join_conversation(call: Call[Any], conversation: str | None) -> None:
    """Make the call a turn of this conversation, if it is a MiniAgent that brings no memory of its own."""
    if isinstance(agent := call.target, AgentSpec) and not (agent.conversation or agent.history):
        call.target = agent = copy.copy(agent)  # other calls may share it
        agent.conversation = conversation
