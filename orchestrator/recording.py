"""Tying a run to its journal, from its first start or a resume until it is put away."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
from msgspec.structs import asdict, replace

from actors.agent import AgentSpec
from actors.call import Call
from actors.definitions import ActorDefinition
from actors.limits import Limits
from actors.mailbox import Ref
from actors.result import Pending, Result
from actors.values import BadValue
from orchestrator.origins import is_submitted
from orchestrator.stored_runs import StoredRuns, final_result
from supervisors.authority import Authority
from supervisors.events import CallEnded, CallStarted
from supervisors.hosting import recorded_ref
from supervisors.journal import entries, roots
from supervisors.journal.classes import Unreadable
from supervisors.journal.history import History
from supervisors.journal.packing import Packer
from supervisors.journal.recovery import recover
from supervisors.journal.writer import Journal
from supervisors.people import People
from supervisors.places import Place
from supervisors.store import RunActive, StoreError
from supervisors.supervisor import Request, Supervisor
from supervisors.watching import DRAIN, EventLog, Frame, Run


@asynccontextmanager
async def recorded(
    stored: StoredRuns, run: Supervisor, request: Request, origin: Mapping[str, Any]
) -> AsyncIterator[None]:
    journal = Journal(stored.store, run.run_id)
    journal.add(roots.describe(request, origin, journal.packer, run.authority.directory))
    async with (
        stored.owning(run.run_id, (request.call.name, request.goal, journal.take())),
        _attached(stored, run, journal, None),
    ):
        yield


@asynccontextmanager
async def resumed(stored: StoredRuns, run: Supervisor, history: History) -> AsyncIterator[None]:
    """For a caller that owns the run."""
    journal = Journal(stored.store, run.run_id, history)
    journal.add(entries.Resumed(time.time()))
    async with _attached(stored, run, journal, history):
        run.folder = history.began.folder or run.folder
        if not _only_submitted(history):  # that one begins like any new run
            run.unpacker = history.unpacker
            run.may_lack_deps = history.began.has_deps is None or is_submitted(history)
            run.unpacker.ref_to = lambda name, label: _ref(run, name, label)
            recover(run, history)
        yield


@asynccontextmanager
async def _attached(
    stored: StoredRuns, run: Supervisor, journal: Journal, history: History | None
) -> AsyncIterator[None]:
    run.journal, run.top = journal, Place(None, "", 0)
    run.people = People(run, journal, history)
    journal.on_outage = run.hold_clocks

    def on_failure(error: Exception) -> None:
        why = f"{error}\nThe run stopped before its next effect, and can be resumed as {run.run_id}."
        if isinstance(error, RunActive):  # the store is there, so what is in flight can still be told
            run.interrupt(DRAIN, "failed", why)
        else:
            run.halt("failed", why)

    journal.on_failure = on_failure
    try:
        yield
    finally:
        run.people.close()
        with anyio.CancelScope(shield=True):
            await journal.close()
            if isinstance(journal.failure, RunActive):
                await stored.leave_outcomes(run.run_id, run.unrecorded)


def _only_submitted(history: History) -> bool:
    return is_submitted(history) and not history.calls


def _ref(run: Supervisor, name: str, label: str) -> Ref[Any, Any]:
    if label not in run.refs:
        definition = run.authority.directory.get(name)
        if not isinstance(definition, ActorDefinition):
            raise Unreadable(f"the Actor {name!r} is not registered")
        run.refs[label] = recorded_ref(run, definition, label)
    return run.refs[label]


def request_of(history: History, authority: Authority, call: Call[Any] | None) -> Request:
    """What the run was asked. Whatever would make it fail at once is raised, so that it stays resumable."""
    heading = f"The run {history.info.run_id} cannot be resumed"
    try:
        request = roots.restore(history.began, history.unpacker, authority.directory, call)
    except Unreadable as error:
        raise StoreError(
            f"{heading}: {error}.\nLoad the code that it began with, or pass its call again as call=."
        ) from None
    target = request.call.target
    if request.call.name != history.info.name:
        raise StoreError(
            f"{heading} with a call of {request.call.name!r}: it was one of {history.info.name!r}."
        )
    if call is not None:  # an approval of the stored call must not pass to another
        again = roots.describe(request, {}, Packer(lambda _: None), authority.directory).call
        for part in ("arguments", "options"):
            if history.unpacker.plain(again[part]) != history.unpacker.plain(history.began.call[part]):
                raise StoreError(f"{heading} with this call: its {part} are not those that it began with.")
    objection = authority.against_agent((), target) if isinstance(target, AgentSpec) else None
    found = authority.find(target) if isinstance(target, str) else target
    if objection or found is None:
        raise StoreError(
            f"{heading}. {objection[1] if objection else f'No skill named {target!r} is registered.'}"
        )
    try:
        if not _only_submitted(history):  # admission refuses that one, as it would any new call
            found.signature.accept(request.call.args, request.call.kwargs)
    except BadValue as error:
        raise StoreError(f"{heading}, since the code has changed. {error}") from None
    return request


def require_deps(history: History, deps: Any) -> None:
    if history.began.has_deps and deps is None:
        raise StoreError(
            f"The run {history.info.run_id} began with deps, which the store does not keep.\n"
            "Pass them again as deps=."
        )


def with_retry_limits(request: Request, history: History, app: Limits) -> Request:
    """A retried run has the app's limits of today, where it had the app's, and then those of its retries."""
    if not history.retries:
        return request
    try:
        today = {name: getattr(app, name) for name in history.began.inherited}
        given = {name: value for retry in history.retries for name, value in retry.limits.items()}
        given = {name: history.unpacker.value(value) for name, value in given.items()}
        limits = Limits(**asdict(request.limits) | today | given)
    except (Unreadable, AttributeError, TypeError, ValueError) as error:
        raise entries.damaged(error) from None
    call = request.call
    if (own := call.opts.limits) is not None:
        call = call.options()
        raised = {name: value for name, value in given.items() if getattr(own, name) is not None}
        call.opts, call.submitted = replace(call.opts, limits=replace(own, **raised)), True
    return replace(request, call=call, limits=limits)


class EndedRun(Run[Any]):
    """A stored run that has nothing left to do."""

    def __init__(self, history: History) -> None:
        self.run_id = history.info.run_id
        self._result = result = final_result(history)
        self._log = EventLog()
        kind, goal = history.calls[(0,)].started.kind, history.info.goal
        self._log.notify(
            CallStarted(
                id=result.id,
                path=result.path,
                run_id=self.run_id,
                kind=kind,
                depth=0,
                goal=goal,
                arguments=result.call.arguments,
            )
        )
        self._log.notify(CallEnded(id=result.id, path=result.path, result=result))

    @property
    def outcome(self) -> Result[Any]:
        return self._result

    async def result(self) -> Result[Any]:
        return self._result

    def stack(self) -> list[Frame]:
        return []

    def pending(self) -> list[Pending]:
        return []

    def suspend(self) -> None: ...

    def keep_waiting(self) -> None: ...

    def cancel(self) -> None: ...

    def interrupt(self, drain: float = 0) -> None: ...
