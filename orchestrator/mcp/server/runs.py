"""The runs behind a server's tools. One that waits for a person is in the store, and outlives its call."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import anyio

from actors.calls.call import Call
from actors.calls.result import Err, Pending, Result
from actors.values.copying import BadValue
from actors.values.fingerprint import key_from
from orchestrator.app.orchestrator import Orchestrator, engine_of
from orchestrator.app.resume import CannotResume
from orchestrator.runs.origin import ATTENDED, MCP, Origin
from orchestrator.runs.stored import final_result
from supervisors.approval.middleware import ASK_USER
from supervisors.approval.pending_inputs import POLL
from supervisors.events import Event, InputNeeded
from supervisors.journal.history import History, asks_to_cancel
from supervisors.run import Run
from supervisors.store import UNFINISHED, Decision, NotStored, RunActive, StoreError

Watcher = Callable[[Event], Awaitable[None]]


class Waiting(NamedTuple):
    """A run that cannot go on for now."""

    run_id: str
    pending: tuple[Pending, ...]


Outcome = Result[Any] | Waiting


class _Open(NamedTuple):
    """A run in this process, its events that are still unread, and what closes it."""

    run: Run[Any]
    events: AsyncIterator[Event]
    closing: AsyncExitStack


class ServedRuns:
    """`server` names this server in its runs' `origin`, and must be the same after a restart.

    `on_stopped` hears of each run that fails or is put away here. Unless the store is `resumable`,
    stopping cancels the runs.
    """

    def __init__(
        self,
        app: Orchestrator,
        server: str,
        origin: Origin,
        on_stopped: Callable[[Err], None],
        resumable: bool,
    ) -> None:
        self._app, self._server, self._origin, self._on_stopped = app, server, origin, on_stopped
        self.resumable = resumable
        self.stopping = False
        self.live: set[Run[Any]] = set()
        # Runs that wait here, not in the store, as suspending would cut short a tool that has a question.
        self._kept: dict[str, _Open] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        # The runs that had to wait and whose result the client has not had, with the keys of their calls.
        self._uncollected: dict[str, str] = {}
        # The store keeps no secret argument, not even its digest, so only these can resume such a run.
        self._arguments: dict[str, Mapping[str, Any]] = {}

    def stop(self) -> None:
        self.stopping = True
        for run in list(self.live):
            self._put_away(run)

    async def close(self) -> None:
        """Put away the runs that no call is following."""
        self.stopping = True
        with anyio.CancelScope(shield=True):
            while self._kept:
                await self._follow(self._kept.popitem()[1], None)

    def _put_away(self, run: Run[Any]) -> None:
        if self.resumable:
            run.suspend()
            run.interrupt()
        else:
            run.cancel()

    async def find(self, run_id: str) -> History | None:
        """None unless one of this server's tools started the run."""
        if not run_id.isalnum():  # as ours are, and a conversation's log is not
            return None
        with suppress(NotStored):
            history = await self._app.runs.history(run_id)
            if history.began.origin.get(MCP, {}).get("server") == self._server:
                return history
        return None

    async def earlier(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """The run of an equal call that had to wait or was interrupted, and has not been collected."""
        accepted = self._accepted(name, arguments)
        key = key_from(name, accepted)
        owed = [run_id for run_id, its_key in self._uncollected.items() if its_key == key]
        stored = await self._app.runs.runs(status=UNFINISHED, skill=name)
        unfinished = [run.run_id for run in reversed(stored)]
        for run_id in [*owed, *(each for each in unfinished if each not in self._uncollected)]:
            history = await self.find(run_id)
            if history is None or _key_of(history) != key or history.cancellation:
                continue
            # Equal calls that are merely under way at the same time are separate runs.
            if run_id in owed or history.asked or history.info.status == "interrupted":
                first = self._arguments.setdefault(run_id, arguments)
                if first == arguments or self._accepted(name, first) == accepted:  # secrets too
                    return run_id
        return None

    def _accepted(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """A model may spell a default out in one call, and leave it out in the next."""
        signature = self._app.entry_points[name].signature
        try:
            return {**signature.defaults, **signature.accept((), arguments)}
        except BadValue:
            return None  # the run will be refused, and say why

    async def start(
        self, name: str, arguments: Mapping[str, Any], watcher: Watcher, attended: bool
    ) -> Outcome:
        """Run a new call until it ends or waits. Cancelling this cancels the run."""
        run_id, key = secrets.token_hex(16), key_from(name, self._accepted(name, arguments))
        origin = {**self._origin, MCP: {"server": self._server, "call": key}}
        # A client with no forms can still answer later, with a tool.
        origin[ATTENDED] = attended or origin.get(ATTENDED) or None
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            opened = await _enter(self._app.start(self._call(name, arguments), run_id=run_id, origin=origin))
            outcome = await self._follow(opened, watcher, cancels=True)
        if not _has_ended(outcome):
            self._uncollected[run_id], self._arguments[run_id] = key, arguments
        return outcome

    async def carry_on(self, run_id: str, watcher: Watcher) -> Outcome:
        """Take a run as far as it can go, or wait for whoever is doing so. Cancelling this interrupts it."""
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            history = await self._app.runs.history(run_id)
            self._uncollected[run_id] = _key_of(history)
            while (outcome := await self._attempt(history, watcher)) is None:
                await anyio.sleep(POLL)
                await self._app.runs.catch_up(history)
        if _has_ended(outcome):
            self._arguments.pop(run_id, None)
            self._uncollected.pop(run_id, None)
        return outcome

    async def _attempt(self, history: History, watcher: Watcher) -> Outcome | None:
        """None while another process is running it."""
        info = history.info
        if info.run_id in self._kept and not any(map(_is_a_tools_question, history.pending)):
            return await self._follow(self._kept.pop(info.run_id), watcher)
        if history.finished:
            return final_result(history)
        stuck = bool(history.pending) if info.active else info.status == "needs_input" and history.parked
        if stuck or self.stopping:
            return Waiting(info.run_id, tuple(history.pending))
        try:
            opened = await self._reopen(info.run_id, info.name)
        except RunActive:
            return None
        return await self._follow(opened, watcher)

    async def _reopen(self, run_id: str, name: str) -> _Open:
        try:
            return await _enter(self._app.reopen(run_id))
        except CannotResume:
            if run_id not in self._arguments:
                raise
        return await _enter(self._app.reopen(run_id, call=self._call(name, self._arguments[run_id])))

    def _call(self, name: str, arguments: Mapping[str, Any]) -> Call[Any]:
        return self._app.entry_points[name](**arguments)

    async def _follow(self, opened: _Open, watcher: Watcher | None, cancels: bool = False) -> Outcome:
        """If this is cancelled, so is the run where `cancels`. Otherwise the run is only interrupted."""
        run = opened.run
        async with opened.closing as closing:
            self.live.add(run)
            closing.callback(self.live.discard, run)
            if self.stopping:
                self._put_away(run)
            try:
                _suspend_if_harmless(run)
                async for event in opened.events:
                    if _needs_to_stay(run, event) and not self.stopping:
                        run.keep_waiting()
                        self._kept[run.run_id] = opened._replace(closing=closing.pop_all())
                        return Waiting(run.run_id, tuple(run.pending()))
                    _suspend_if_harmless(run)
                    if watcher is not None:
                        await watcher(event)
            except BaseException:
                if not cancels:  # a client that tires of waiting must not undo what a person has decided
                    run.interrupt()
                raise
            result = await run.result()
        if isinstance(result, Err):
            self._on_stopped(result)
            if result.status == "needs_input":
                return Waiting(run.run_id, tuple(result.pending))
        return result

    async def decide(self, run_id: str, decision: Decision) -> Decision | None:
        """The decision that stands: this one, or one that came first. None if the item no longer waits."""
        try:
            await engine_of(self._app).decide(
                run_id, decision.id, decision.action, decision.text, decision.by
            )
        except StoreError:
            history = await self._app.runs.history(run_id)
            if history.waiting(decision.id):
                raise
            return history.decisions.get(decision.id)
        return decision

    async def until_decided(self, run_id: str, items: tuple[Pending, ...]) -> None:
        """Wait until someone decides one of the items or cancels the run, or the server stops."""
        store, wanted, seen = self._app.runs.store, {item.id for item in items}, 0
        while not self.stopping:
            with suppress(StoreError):  # a store that stays broken is reported at the next write
                fresh = await store.decisions(run_id, seen)
                if any(each.id in wanted for each in fresh) or await asks_to_cancel(store, run_id, fresh):
                    return
                seen += len(fresh)
            await anyio.sleep(POLL)


async def _enter(opening: AbstractAsyncContextManager[Run[Any]]) -> _Open:
    closing = AsyncExitStack()
    run = await closing.enter_async_context(opening)
    return _Open(run, run.events(), closing)


def _is_a_tools_question(item: Pending) -> bool:
    """Such as another MCP server asks in the middle of its work."""
    return item.kind == "question" and item.path[-1] != ASK_USER.name


def _needs_to_stay(run: Run[Any], event: Event) -> bool:
    if not (isinstance(event, InputNeeded) and _is_a_tools_question(event.pending)):
        return False
    return any(item.id == event.pending.id for item in run.pending())


def _suspend_if_harmless(run: Run[Any]) -> None:
    if (pending := run.pending()) and not any(map(_is_a_tools_question, pending)):
        run.suspend()


def _key_of(history: History) -> str:
    key: str = history.began.origin[MCP]["call"]
    return key


def _has_ended(outcome: Outcome) -> bool:
    return not isinstance(outcome, Waiting) and outcome.status not in UNFINISHED
