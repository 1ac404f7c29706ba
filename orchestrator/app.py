"""The Orchestrator: a registry and its settings, from which runs start."""

from __future__ import annotations

import asyncio
import uuid
import warnings
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from msgspec.structs import replace

from actors.agent import AgentSpec, require_model
from actors.call import Call, require_call, strings
from actors.caller import NOBODY, RemoteCaller
from actors.definitions import Definition, Skill, Uses, WithTools, definition_of, read_uses
from actors.limits import ROOT_LIMITS, Limits, require_type
from actors.model import Model
from actors.result import Halt, Result
from orchestrator import telemetry
from orchestrator.blocking import run_blocking
from orchestrator.connections import Connections
from orchestrator.models import ProviderModel
from orchestrator.overrides import StandIns, overridden, override_of
from orchestrator.registry import registered
from orchestrator.stores import store_at
from supervisors.authority import Authority
from supervisors.events import Observer
from supervisors.policy import Policy
from supervisors.routes import blocked_route_warning
from supervisors.store import Decision, Store, StoreError
from supervisors.supervisor import Request, Supervisor, Wiring
from supervisors.watching import EventLog, Run

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from orchestrator.cluster.temporal import Temporal
    from orchestrator.stored_runs import StoredRuns

T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    goal: str | None
    constraints: str | Iterable[str]
    shared: Mapping[str, Any] | None
    limits: Limits | None
    deps: Any
    run_id: str | None
    origin: Mapping[str, Any] | None
    caller: RemoteCaller | None


class ResumeOptions(TypedDict, total=False):
    deps: Any
    call: Call[Any] | None


class Orchestrator:
    """Registers `skills` and all that their `uses` lead to. One app serves any number of runs at once."""

    def __init__(
        self,
        skills: Uses = (),
        *,
        model: Model | str | None = None,
        limits: Limits | None = None,
        policy: Policy | None = None,
        store: str | PathLike[str] | Store | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        require_model("Orchestrator(model=)", model)
        require_type("Orchestrator(limits=)", limits, Limits)
        require_type("Orchestrator(policy=)", policy, Policy)
        given = [definition_of(use.skill if isinstance(use, WithTools) else use) for use in read_uses(skills)]
        self.model: Model | str | None = ProviderModel(model) if isinstance(model, str) else model
        self.limits = ROOT_LIMITS.overridden_by(limits)
        self._ceiling = limits or Limits()  # without the defaults: what a worker holds submitted runs to
        self.entry_points: Mapping[str, Skill[..., Any]] = {d.name: d for d in given if isinstance(d, Skill)}
        self._authority = Authority(registered(given, {}), policy or Policy())
        self.store = None if store is None else store_at(store)
        self._unregistered: dict[str, Definition] = {}  # what root calls brought along, for resuming them
        self._live: dict[str, Supervisor] = {}
        self._temporal: Temporal | None = None  # set by a Cluster
        self._providers = tracer_provider, meter_provider
        self._connections: dict[asyncio.AbstractEventLoop, Connections] = {}
        if warning := blocked_route_warning(self._authority):
            warnings.warn(warning, stacklevel=2)

    def _extend(self, given: Iterable[Definition], policy: Policy) -> None:
        """Add what the configuration brings to an app that Python made. Both policies hold."""
        given, known = list(given), self._authority
        self.entry_points = {**self.entry_points, **{d.name: d for d in given if isinstance(d, Skill)}}
        self._authority = Authority(
            registered([*known.directory.values(), *given], {}), known.policy.joined(policy)
        )

    async def run(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        """Run a call to its end. A skill that fails gives an `Err`; nothing of it is raised here.

        If only waits for people remain, the run is suspended and the status is `needs_input`.
        """
        async with self._running(call, None, **options) as run:
            run.suspend()
            return await run.result()

    def run_sync(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        require_call(call)
        return run_blocking(self.run(call, **options))

    def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AbstractAsyncContextManager[Run[T]]:
        """Start a run and watch it. Leaving the block cancels it, or suspends it if it waits for people."""
        return self._running(call, EventLog(), **options)

    @asynccontextmanager
    async def _running(
        self, call: Call[T], log: EventLog | None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Run[T]]:
        # No task group or cancel scope spans the yield, so an async generator can use this.
        request = self._request(call, **options)
        run_id, deps = options.get("run_id") or uuid.uuid4().hex, options.get("deps")
        async with AsyncExitStack() as stack:
            authority = self._authority_for(call)
            supervisor = await self._supervisor(stack, run_id, authority, log, deps, request.caller)
            if self.store is not None:
                from orchestrator.recording import recorded

                origin = options.get("origin") or {}
                await stack.enter_async_context(recorded(self.runs, supervisor, request, origin))
            yield self._begin(stack, supervisor, request, log)

    def _request(
        self,
        call: Call[Any],
        *,
        goal: str | None = None,
        constraints: str | Iterable[str] = (),
        shared: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        deps: Any = None,
        run_id: str | None = None,
        origin: Mapping[str, Any] | None = None,
        caller: RemoteCaller | None = None,
    ) -> Request:
        require_call(call)
        require_type("goal=", goal, str)
        require_type("shared=", shared, Mapping)
        require_type("limits=", limits, Limits)
        require_type("run_id=", run_id, str)
        require_type("caller=", caller, RemoteCaller)
        if run_id is not None and not (0 < len(run_id) <= 200 and run_id.isprintable()):
            raise ValueError("run_id= takes 1 to 200 printable characters.")
        rules, bounds = strings("constraints=", constraints), self.limits.overridden_by(limits)
        caller = caller or NOBODY
        return Request(call, goal or call.opts.goal or caller.goal, rules, shared or {}, bounds, caller)

    async def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> Result[Any]:
        """Carry a stored run on, or give its result if it has ended. Pass its `deps` again."""
        async with self._reopened(run_id, None, **options) as run:
            run.suspend()
            return await run.result()

    def reopen(self, run_id: str, **options: Unpack[ResumeOptions]) -> AbstractAsyncContextManager[Run[Any]]:
        """`resume`, with a run to watch as from `start`."""
        return self._reopened(run_id, EventLog(), **options)

    @asynccontextmanager
    async def _reopened(
        self,
        run_id: str,
        log: EventLog | None,
        owned: bool = False,
        *,
        deps: Any = None,
        call: Call[Any] | None = None,
    ) -> AsyncIterator[Run[Any]]:
        from orchestrator.recording import EndedRun, request_of, resumed, submitters_policy
        from orchestrator.stored_runs import CLUSTER

        if call is not None:
            require_call(call)
            self._authority_for(call)
        async with AsyncExitStack() as stack:
            if not owned:
                await stack.enter_async_context(self.runs.owning(run_id))
            history = await self.runs.end_if_cancelled(run_id)
            if history.finished:
                await stack.aclose()
                yield EndedRun(history)
                return
            known = self._authority
            authority = (
                Authority({**self._unregistered, **known.directory}, known.policy)
                if self._unregistered
                else known
            )
            if submitted := CLUSTER in history.began.origin:
                if not owned:
                    raise StoreError(
                        f"The run {run_id} belongs to a cluster, whose workers have its policy and deps.\n"
                        f"Use await cluster.resume({run_id!r}), or --temporal on the command line."
                    )
                if (theirs := submitters_policy(history)).deny or theirs.approve:
                    authority = Authority(authority.directory, authority.policy.joined(theirs))
            request = request_of(history, authority, call)
            if submitted:
                request = replace(request, limits=request.limits.tightened_by(self._ceiling))
            supervisor = await self._supervisor(stack, run_id, authority, log, deps, request.caller)
            await stack.enter_async_context(resumed(self.runs, supervisor, history))
            yield self._begin(stack, supervisor, request, log)

    async def _supervisor(
        self,
        stack: AsyncExitStack,
        run_id: str,
        authority: Authority,
        log: EventLog | None,
        deps: Any,
        caller: RemoteCaller,
    ) -> Supervisor:
        await stack.enter_async_context(self)
        kept, own = self._connections[asyncio.get_running_loop()], Connections()
        stack.push_async_callback(own.close)
        override = override_of(self)

        def model_for(asked: Model | str | None) -> Model:
            choice = override.model or asked or self.model
            if choice is None:
                raise Halt("failed", _NO_MODEL)
            return (kept if choice is self.model or isinstance(choice, str) else own).model(choice)

        watchers = telemetry.observers(*self._providers, caller.traceparent)
        observers: list[Observer] = [*watchers, *([log] if log else [])]
        wiring = Wiring(
            authority, model_for, lambda tools: kept.open(tools).tools(), override.tools, observers, deps
        )
        return Supervisor(run_id, wiring)

    def _begin(
        self, stack: AsyncExitStack, supervisor: Supervisor, request: Request, log: EventLog | None
    ) -> Run[Any]:
        run = Run[Any](supervisor.begin(request), log or EventLog())
        stack.push_async_callback(run.close)
        if supervisor.people is not None:
            self._live[run.run_id] = supervisor
            stack.callback(self._live.pop, run.run_id)
        return run

    @property
    def runs(self) -> StoredRuns:
        """The store's runs: list them, read one's history, prune old ones."""
        if self.store is None:
            raise StoreError('This app has no store. Pass Orchestrator(store="runs.db") or store=":memory:".')
        from orchestrator.stored_runs import StoredRuns

        return StoredRuns(self.store, self._temporal)

    async def approve(self, run_id: str, id: str, *, by: str | None = None) -> None:
        """Let a held call run. A live run goes on by itself, and a suspended one when it is resumed."""
        self._tell(run_id, await self.runs.decide(run_id, id, "approve", "", by))

    async def reject(self, run_id: str, id: str, reason: str = "", *, by: str | None = None) -> None:
        self._tell(run_id, await self.runs.decide(run_id, id, "reject", reason, by))

    async def answer(self, run_id: str, id: str, text: str, *, by: str | None = None) -> None:
        """Answer a question, or give the result of an effect that did happen."""
        self._tell(run_id, await self.runs.decide(run_id, id, "answer", text, by))

    async def cancel(self, run_id: str, *, by: str | None = None) -> None:
        """End a run for good, whether it is live, here or in another process, or stored."""
        self._tell(run_id, await self.runs.cancel(run_id, by))

    def _tell(self, run_id: str, decision: Decision) -> None:
        """A run in another process finds the decision in the store."""
        if (run := self._live.get(run_id)) and run.people:
            run.loop.call_soon_threadsafe(run.people.tell, [decision])

    def _authority_for(self, call: Call[Any]) -> Authority:
        """The root call is the operator's own, so what it names need not be registered beforehand."""
        known, target = self._authority, call.target
        named = [target] if isinstance(target, Definition) else []
        uses = target.uses if isinstance(target, AgentSpec) else named
        extra = registered(uses, known.directory)
        if self.store is not None:
            self._unregistered |= extra
        return Authority({**known.directory, **extra}, known.policy) if extra else known

    async def __aenter__(self) -> Self:
        """Keep connections open between runs."""
        connections = self._connections.setdefault(asyncio.get_running_loop(), Connections())
        connections.users += 1
        if self.store is not None:
            connections.open(self.store)
        return self

    async def __aexit__(self, *_: object) -> None:
        loop = asyncio.get_running_loop()
        self._connections[loop].users -= 1
        if not self._connections[loop].users:
            await self._connections.pop(loop).close()

    def override(
        self, *, model: Model | str | None = None, tools: StandIns = ()
    ) -> AbstractContextManager[None]:
        """For tests: runs that start in this block use this model for every MiniAgent, and these tools.

        `tools` maps a tool or its name to a function, or lists tools named like those they replace.
        """
        return overridden(self, self._authority, model, tools)


_NO_MODEL = (
    "This MiniAgent has no model.\n"
    'Pass Orchestrator(model="anthropic:MODEL") or MiniAgent(model=...), or --model on the command line.'
)
