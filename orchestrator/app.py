"""The Orchestrator: a registry and its settings, from which runs start."""

from __future__ import annotations

import asyncio
import uuid
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

import anyio
from msgspec import Struct

from actors.agent import AgentSpec, require_model
from actors.call import Call, require_call, strings
from actors.definitions import Definition, Skill, Uses, WithTools, definition_of, read_uses
from actors.limits import ROOT_LIMITS, Limits, require_type
from actors.model import Model
from actors.result import Halt, Result
from actors.signature import suggestion
from actors.tools import Tool
from orchestrator import telemetry
from orchestrator.blocking import run_blocking
from orchestrator.connections import Connections
from orchestrator.models import ProviderModel
from orchestrator.registry import registered
from supervisors.authority import Authority
from supervisors.events import Observer
from supervisors.policy import Policy
from supervisors.routes import blocked_route_warning
from supervisors.supervisor import Supervisor, Wiring
from supervisors.watching import EventLog, Run

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

T = TypeVar("T")
StandIns = Mapping[Any, Callable[..., Any]] | Iterable[Tool[..., Any]]


class RunOptions(TypedDict, total=False):
    goal: str | None
    constraints: str | Iterable[str]
    shared: Mapping[str, Any] | None
    limits: Limits | None
    deps: Any
    run_id: str | None


class _Override(Struct, frozen=True):
    model: Model | str | None = None
    tools: Mapping[str, Tool[..., Any]] = {}


_overrides: ContextVar[Mapping[Orchestrator, _Override]] = ContextVar("overrides")
_NO_OVERRIDE = _Override()


class Orchestrator:
    """Registers `skills` and all that their `uses` lead to. One app serves any number of runs at once."""

    def __init__(
        self,
        skills: Uses = (),
        *,
        model: Model | str | None = None,
        limits: Limits | None = None,
        policy: Policy | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        require_model("Orchestrator(model=)", model)
        require_type("Orchestrator(limits=)", limits, Limits)
        require_type("Orchestrator(policy=)", policy, Policy)
        given = [definition_of(use.skill if isinstance(use, WithTools) else use) for use in read_uses(skills)]
        self.model: Model | str | None = ProviderModel(model) if isinstance(model, str) else model
        self.limits = ROOT_LIMITS.overridden_by(limits)
        self.entry_points: Mapping[str, Skill[..., Any]] = {d.name: d for d in given if isinstance(d, Skill)}
        self._authority = Authority(registered(given, {}), policy or Policy())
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
        """Run a call to its end. A skill that fails gives an `Err`; nothing of it is raised here."""
        async with self._running(call, None, **options) as run:
            return await run.result()

    def run_sync(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        require_call(call)
        return run_blocking(self.run(call, **options))

    def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AbstractAsyncContextManager[Run[T]]:
        """Start a run and watch it. Leaving the block cancels it, if it has not ended."""
        return self._running(call, EventLog(), **options)

    @asynccontextmanager
    async def _running(
        self,
        call: Call[T],
        log: EventLog | None,
        *,
        goal: str | None = None,
        constraints: str | Iterable[str] = (),
        shared: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        deps: Any = None,
        run_id: str | None = None,
    ) -> AsyncIterator[Run[T]]:
        # No task group or cancel scope spans the yield, so an async generator can use this.
        require_call(call)
        require_type("goal=", goal, str)
        require_type("shared=", shared, Mapping)
        require_type("limits=", limits, Limits)
        require_type("run_id=", run_id, str)
        override = _overrides.get({}).get(self, _NO_OVERRIDE)
        observers: list[Observer] = [*telemetry.observers(*self._providers), *([log] if log else [])]
        rules = strings("constraints=", constraints)
        authority = self._authority_for(call)
        async with self:
            kept, own = self._connections[asyncio.get_running_loop()], Connections()

            def model_for(asked: Model | str | None) -> Model:
                choice = override.model or asked or self.model
                if choice is None:
                    raise Halt("failed", _NO_MODEL)
                return (kept if choice is self.model or isinstance(choice, str) else own).model(choice)

            supervisor = Supervisor(
                run_id or uuid.uuid4().hex,
                Wiring(
                    authority,
                    model_for,
                    lambda toolset: kept.open(toolset).tools(),
                    override.tools,
                    observers,
                    deps,
                ),
            )
            root = supervisor.begin(
                call, goal or call.opts.goal or "", rules, shared or {}, self.limits.overridden_by(limits)
            )
            run: Run[T] = Run(root, log or EventLog())
            try:
                yield run
            finally:
                with anyio.CancelScope(shield=True):
                    if root.result is None:
                        run.cancel()
                        await run.result()
                    await own.close()

    def _authority_for(self, call: Call[Any]) -> Authority:
        """The root call is the operator's own, so what it names need not be registered beforehand."""
        known, target = self._authority, call.target
        uses = (
            target.uses
            if isinstance(target, AgentSpec)
            else [target]
            if isinstance(target, Definition)
            else []
        )
        extra = registered(uses, known.directory)
        return Authority({**known.directory, **extra}, known.policy) if extra else known

    async def __aenter__(self) -> Self:
        """Keep connections open between runs."""
        self._connections.setdefault(asyncio.get_running_loop(), Connections()).users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        loop = asyncio.get_running_loop()
        self._connections[loop].users -= 1
        if not self._connections[loop].users:
            with anyio.CancelScope(shield=True):
                await self._connections.pop(loop).close()

    @contextmanager
    def override(self, *, model: Model | str | None = None, tools: StandIns = ()) -> Iterator[None]:
        """For tests: runs that start in this block use this model for every MiniAgent, and these tools.

        `tools` maps a tool or its name to a function, or lists tools named like those they replace.
        """
        require_model("override(model=)", model)
        current = _overrides.get({})
        outer = current.get(self, _NO_OVERRIDE)
        pairs = tools.items() if isinstance(tools, Mapping) else ((tool, tool) for tool in tools)
        stand_ins = dict(self._stand_in(*pair) for pair in pairs)
        with ExitStack() as stack:
            if isinstance(model, AbstractContextManager):
                stack.enter_context(model)  # a script checks at the end that it was played out
            token = _overrides.set(
                {**current, self: _Override(model or outer.model, {**outer.tools, **stand_ins})}
            )
            stack.callback(_overrides.reset, token)
            yield

    def _stand_in(self, original: Any, fake: Callable[..., Any]) -> tuple[str, Tool[..., Any]]:
        name = original if isinstance(original, str) else definition_of(original).name
        tools = [known.name for known in self._authority.directory.values() if isinstance(known, Tool)]
        # A slip here would let the real tool run. Only the tool object itself leaves no doubt.
        if (
            name not in tools
            and not self._authority.toolset_of(name)
            and (original is fake or not isinstance(original, Tool))
        ):
            raise ValueError(f"There is no tool named {name!r} to override.{suggestion(name, tools)}")
        return name, fake if isinstance(fake, Tool) else Tool(fake, name=name)


_NO_MODEL = (
    "This MiniAgent has no model.\n"
    'Pass Orchestrator(model="anthropic:MODEL") or MiniAgent(model=...), or --model on the command line.'
)
