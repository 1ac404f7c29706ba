"""Behind an Orchestrator: what it holds, and how a run begins. The other parts use this; users do not."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, TypedDict, TypeVar, Unpack

from msgspec.structs import replace

from actors.calls.call import Call, require_call
from actors.calls.limits import Limits
from actors.calls.remote_caller import NOBODY, RemoteCaller
from actors.calls.result import Halt, Result
from actors.definitions.mini_agent import ModelChoice, each_model
from actors.definitions.tool import folder_of
from actors.model.protocol import Model
from actors.values.copying import exact
from actors.values.options import require_type, strings
from orchestrator import telemetry
from orchestrator.app.connections import Connections, ConnectionsByLoop
from orchestrator.app.overrides import Overrides
from orchestrator.app.private_files import PrivateFiles
from orchestrator.app.registry import Registry
from orchestrator.app.spec import AppSpec
from orchestrator.runs import origin as origins
from orchestrator.storage.backends import files_of
from orchestrator.temporal import wake_workers
from supervisors.conversation.keeper import Keeper
from supervisors.event_log import EventLog
from supervisors.events import Observer
from supervisors.execution.services import Wiring
from supervisors.pipeline import Supervisor
from supervisors.policy.authority import Authority
from supervisors.replay.journal_recorder import JournalRecorder
from supervisors.run import LocalRun, Run
from supervisors.store import Decision, StoreError
from supervisors.tree.submission import RunRequest

if TYPE_CHECKING:
    from orchestrator.runs.conversations import StoredConversations
    from orchestrator.runs.stored import StoredRuns
    from supervisors.journal.history import History

T = TypeVar("T")
_NO_MODEL = (
    "This MiniAgent has no model.\n"
    'Pass Orchestrator(model="anthropic:MODEL") or MiniAgent(model=...), or --model on the command line.'
)
_refusals: list[Callable[[Call[Any]], Exception]] = []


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


async def settled(opening: AbstractAsyncContextManager[Run[T]], interrupts: bool = True) -> Result[T]:
    """Wait until the run ends, or only waits for people. `interrupts` says what cancelling the wait does."""
    async with opening as run:
        run.suspend()
        try:
            return await run.result()
        except asyncio.CancelledError:
            if interrupts:
                run.interrupt()
            else:
                run.cancel()
            raise


@contextmanager
def refusing_runs(error_for: Callable[[Call[Any]], Exception]) -> Iterator[None]:
    """In this block no app, in any thread, starts or submits a run."""
    _refusals.append(error_for)
    try:
        yield
    finally:
        _refusals.remove(error_for)


class Engine:
    def __init__(self, spec: AppSpec, connections: ConnectionsByLoop, overrides: Overrides) -> None:
        self.spec: Final = spec
        self.registry: Final = Registry(spec)
        self.private_files: Final = PrivateFiles([*files_of(spec.store), *spec.private_files])
        self.private_files.hide_from(self.registry.authority.directory.values())
        self._connections, self._overrides = connections, overrides
        self._keeper = Keeper(spec.store) if spec.store else None
        # The stored runs that are under way here.
        self._live: dict[str, tuple[Supervisor, origins.Origin]] = {}
        self.fork_models: dict[str, ModelChoice] = {}
        """By run: the model objects that forks were given, which no store keeps."""

    @cached_property
    def runs(self) -> StoredRuns:
        if self.spec.store is None:
            raise StoreError('This app has no store. Pass Orchestrator(store="runs.db") or store=":memory:".')
        from orchestrator.runs.stored import StoredRuns

        return StoredRuns(self.spec.store, wake_workers)

    @cached_property
    def conversations(self) -> StoredConversations:
        from orchestrator.runs.conversations import StoredConversations

        runs = self.runs
        assert self._keeper is not None
        return StoredConversations(runs, self._keeper)

    def request(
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
    ) -> tuple[str, RunRequest]:
        """A new run's id, and what it is asked to do."""
        require_call(call)
        if _refusals:
            raise _refusals[-1](call)
        require_type("goal=", goal, str)
        require_type("shared=", shared, Mapping)
        require_type("limits=", limits, Limits)
        require_type("run_id=", run_id, str)
        require_type("caller=", caller, RemoteCaller)
        if run_id is not None and not (0 < len(run_id) <= 200 and run_id.isprintable()):
            raise ValueError("run_id= takes 1 to 200 printable characters.")
        rules, bounds = strings("constraints=", constraints), self.spec.limits.overridden_by(limits)
        caller = caller or NOBODY
        goal = exact(goal or call.opts.goal or caller.goal)
        inherited = tuple(name for name in Limits.__struct_fields__ if getattr(limits, name, None) is None)
        piped = origins.piped_in(origin or {})
        request = RunRequest(
            call, goal, rules, shared or {}, bounds, caller, deps is not None, inherited, piped
        )
        return run_id or os.urandom(16).hex(), request

    def authority_for(self, call: Call[Any]) -> Authority:
        authority = self.registry.authority_for(call, resumable=self.spec.store is not None)
        if authority is not self.registry.authority:  # the call brings tools of its own
            self.private_files.hide_from(authority.directory.values())
        return authority

    @asynccontextmanager
    async def started(
        self, call: Call[T], log: EventLog | None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Run[T]]:
        # No task group or cancel scope spans the yield, so an async generator can use this.
        run_id, request = self.request(call, **options)
        async with AsyncExitStack() as stack:
            authority = self.authority_for(call)
            origin, journal = options.get("origin") or {}, None
            wiring = self.wiring(stack, authority, log, options.get("deps"), request.caller, origin)
            if self.spec.store is not None:
                journal = JournalRecorder(self.spec.store, run_id)
                first = call.name, request.goal, journal.first_chunk(request, origin, authority.directory)
                await stack.enter_async_context(self.runs.owning(run_id, first))
            yield self.begin(stack, Supervisor(run_id, wiring, journal), request, log, origin)

    @asynccontextmanager
    async def reopened(
        self,
        run_id: str,
        log: EventLog | None,
        as_worker: bool = False,
        /,
        *,
        deps: Any = None,
        call: Call[Any] | None = None,
        retry: Limits | None = None,
    ) -> AsyncIterator[Run[Any]]:
        """A worker owns the run already. With `retry`, a run that ended badly goes on under those limits."""
        from orchestrator.app.resume import (
            reopened_journal,
            request_of,
            require_deps,
            with_todays_limits,
        )
        from orchestrator.runs.journal_run import JournalRun
        from orchestrator.runs.stored import require_retriable

        if call is not None:
            require_call(call)
            self.authority_for(call)
        async with AsyncExitStack() as stack:
            if not as_worker:
                await stack.enter_async_context(self.runs.owning(run_id))
            history = await self.runs.end_if_cancelled(run_id)
            if retry is not None:
                require_retriable(history, retry)
            elif history.finished:
                await stack.aclose()
                yield JournalRun.ended(history, self.runs)
                return
            if (submitted := origins.is_submitted(history)) and not as_worker:
                raise StoreError(
                    f"The run {run_id} belongs to a cluster, whose workers have its policy and deps.\n"
                    f"Use await cluster.resume({run_id!r}), or --temporal on the command line."
                )
            authority = self.authority_of(history)
            request = request_of(history, authority, call)
            require_deps(history, deps)
            model = self._model_of_fork(history)
            if retry is not None:  # only now, so that a retry which cannot go ahead changes nothing
                await self.runs.mark_retried(history, retry)
            if history.retries:
                request = with_todays_limits(request, history, self.spec.limits)
            if submitted:
                request = replace(request, limits=request.limits.tightened_by(self.spec.ceiling))
            wiring = self.wiring(stack, authority, log, deps, request.caller, history.began.origin, model)
            supervisor = Supervisor(
                run_id, wiring, await reopened_journal(self.runs.store, history, authority)
            )
            unknown = history.began.has_deps is None or submitted
            supervisor.services.may_lack_deps = unknown and bool(history.calls)
            yield self.begin(stack, supervisor, request, log, history.began.origin)

    def _model_of_fork(self, history: History) -> ModelChoice:
        run_id, fork = history.info.run_id, history.began.origin.get(origins.FORK)
        if fork is None or fork["models"] is not None:
            return tuple(fork["models"]) or None if fork else None
        if model := self._overrides.current.model or self.fork_models.get(run_id):
            return model
        raise StoreError(
            f"The fork {run_id} was given a model object, which the store does not keep.\n"
            "Resume it inside: with app.override(model=...)"
        )

    def wiring(
        self,
        stack: AsyncExitStack,
        authority: Authority,
        log: EventLog | None,
        deps: Any,
        caller: RemoteCaller,
        origin: origins.Origin,
        model: ModelChoice = None,
        stored: bool = True,
    ) -> Wiring:
        """`model` replaces that of every MiniAgent. A run that is not `stored` leaves the store closed."""
        kept, own = self._connections.open(self.spec.store if stored else None), Connections()
        origin = origins.before_forks(origin)
        stack.push_async_callback(self._connections.close)
        stack.push_async_callback(own.close)
        override = self._overrides.current

        def models_for(asked: ModelChoice) -> list[Model]:
            choice = model or override.model or asked or self.spec.model
            if choice is None:
                raise Halt("failed", _NO_MODEL)
            is_apps = choice is self.spec.model
            return [(kept if is_apps or isinstance(m, str) else own).model(m) for m in each_model(choice)]

        watchers = telemetry.observers(
            self.spec.tracer_provider, self.spec.meter_provider, caller.traceparent
        )
        observers: list[Observer] = [*watchers, *([log] if log else [])]
        return Wiring(
            authority,
            models_for,
            lambda tools: kept.open(tools).tools(),
            override.tools,
            observers,
            deps,
            self.spec.middleware,
            self._keeper,
            origin.get(origins.OWNER),
            project_rules="" if origins.OWNER in origin else self.spec.project_rules,
            folder=folder_of(authority.directory.values()) if origins.is_local_command(origin) else None,
            hides_folders=bool(origin.keys() & origins.NOT_FROM_PYTHON) or caller != NOBODY,
            skill_turn=origin.get(origins.SKILL_TURN),
            attended=origin.get(origins.ATTENDED, origins.OWNER in origin or None),
        )

    def begin(
        self,
        stack: AsyncExitStack,
        supervisor: Supervisor,
        request: RunRequest,
        log: EventLog | None,
        origin: origins.Origin,
    ) -> Run[Any]:
        if supervisor.journal is not None:
            from orchestrator.app.resume import put_away

            stack.push_async_callback(put_away, self.runs, supervisor)
            if not origin.keys() & origins.NOT_FROM_PYTHON:
                supervisor.state.retry_advice = (
                    f"To go on from here: await app.retry({supervisor.state.run_id!r})"
                )
        supervisor.begin(request)
        run = LocalRun[Any](supervisor, log or EventLog())
        stack.push_async_callback(run.close)
        if supervisor.journal is not None:
            self._live[run.run_id] = supervisor, origin
            stack.callback(self._live.pop, run.run_id)
        return run

    def supervisor_of(self, run_id: str) -> Supervisor | None:
        """Of a stored run that is under way here."""
        return live[0] if (live := self._live.get(run_id)) else None

    async def decide(
        self,
        run_id: str,
        item: str,
        action: str,
        text: str,
        by: str | None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        from orchestrator.runs.stored import Waiting

        run, origin = self._live.get(run_id, (None, {}))
        pending = run.inputs.items.get(item) if run and run.inputs else None
        live = Waiting(origin, pending.kind) if pending else None
        decision = await self.runs.decide(run_id, item, action, text, by, live, arguments, self.authority_of)
        self._tell(run_id, decision)

    def authority_of(self, history: History) -> Authority:
        """The code and the policy with which a stored run would go on here."""
        return self.registry.authority_to_resume(origins.submitters_policy(history))

    async def cancel(self, run_id: str, by: str | None) -> None:
        self._tell(run_id, await self.runs.cancel(run_id, by))

    def _tell(self, run_id: str, decision: Decision) -> None:
        """A run in another process finds the decision in the store."""
        if (run := self.supervisor_of(run_id)) and run.inputs:
            run.state.loop.call_soon_threadsafe(run.inputs.tell, [decision])
