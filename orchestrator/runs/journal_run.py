"""The `Run` of a run that is not in this process: it is over, or a worker has it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

from msgspec.structs import replace

from actors.calls.limits import Usage
from actors.calls.result import Error, Failure, Pending, Result
from actors.values.ids import CallId
from actors.values.keywords import checks_keywords
from orchestrator.runs.journal_events import JournalEvents, call_started
from orchestrator.runs.stored import StoredRuns, final_result, held_up_by
from orchestrator.runs.text import held_up, inert
from orchestrator.runs.view import RunView
from supervisors.event_log import EventLog
from supervisors.events import CallEnded, CallStarted, Event, InputNeeded
from supervisors.journal.entries import StoredResult
from supervisors.journal.history import History
from supervisors.journal.packing import stored_error
from supervisors.journal.unpacking import Unpacker
from supervisors.pipeline import DRAIN
from supervisors.run import Frame, Run
from supervisors.store import StoreError

FIRST_POLL, LAST_POLL = 0.05, 0.5
CHECK_SECONDS = 10.0
_ROOT = (0,)
_log = logging.getLogger("orchestrator.cluster")

Extent = Callable[[], Awaitable[object]]
Dropped = Callable[[], Awaitable[bool]]


class JournalRun(Run[Any]):
    """Its events are those that the journal keeps, so a model's text does not stream."""

    def __init__(self, run_id: str, runs: StoredRuns) -> None:
        self.run_id, self._runs = run_id, runs
        self._log = EventLog()
        self._view = RunView()
        self._journal: JournalEvents | None = None
        self._following: asyncio.Task[None] | None = None
        self._result: Result[Any] | None = None
        # Calls that were stopped from outside, and run again if the run goes on.
        self._provisional_ends: dict[CallId, CallEnded] = {}
        self._told: set[CallId | str] = set()  # ends of calls, and pending items
        self._reasons: set[str] = set()
        self._suspends = self._cancelling = self._interrupted = False

    @classmethod
    def ended(cls, history: History, runs: StoredRuns) -> Self:
        """A run that has nothing left to do. Its only events are its root's start and end."""
        run = cls(history.info.run_id, runs)
        start = replace(call_started(history, _ROOT), time=time.time())
        run._view.apply(start)
        run._log.notify(start)
        run._end(final_result(history))
        return run

    @classmethod
    @asynccontextmanager
    async def followed(
        cls, run_id: str, runs: StoredRuns, extent: Extent, dropped: Dropped
    ) -> AsyncIterator[Self]:
        """A worker's run. `extent` changes with its journal, and `dropped` says that Temporal lost it."""
        run = cls(run_id, runs)
        run._following = asyncio.create_task(run._follow(extent, dropped))
        try:
            yield run
        finally:
            await run.close()

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.gather(self._following, return_exceptions=True)
        if self._cancelling and self._result is None:
            await self._send_cancel()

    async def _send_cancel(self) -> None:
        if not (await self._runs.history(self.run_id)).finished:
            await self._runs.cancel(self.run_id)
        self._cancelling = False

    async def _follow(self, extent: Extent, dropped: Dropped) -> None:
        try:
            await self._poll(extent, dropped)
        except Exception as error:
            self._end(self._unfinished("failed", str(error)), keep=False)
            raise

    async def _poll(self, extent: Extent, dropped: Dropped) -> None:
        seen, pause, checked, warned = None, FIRST_POLL, time.monotonic(), False
        while not self._interrupted:
            is_dropped = False
            if time.monotonic() - checked > CHECK_SECONDS:
                is_dropped, checked = await dropped(), time.monotonic()
                if not (warned or self._view.root):
                    _log.warning("No worker has begun the run %s yet. It waits for one.", self.run_id)
                    warned = True
            try:
                if self._cancelling:
                    await self._send_cancel()
                if (now := await extent()) is not None and now != seen:
                    await self._read()
                    seen, pause = now, FIRST_POLL
            except StoreError as error:
                if not warned:
                    _log.warning("Run %s cannot be followed for now. %s", self.run_id, error)
                warned = True
            else:
                if now is None:
                    raise StoreError(f"The run {self.run_id} is no longer in the store.")
                if self._concluded():
                    return
                if is_dropped:
                    raise StoreError(
                        f"Temporal no longer has the run {self.run_id}. Its workflow was terminated, or the "
                        "workers use another store. Resume it to hand it over again."
                    )
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LAST_POLL)
        why = f"The run {self.run_id} goes on in a worker, and is no longer being followed."
        self._end(self._unfinished("interrupted", why))

    async def _read(self) -> None:
        if self._journal is None:
            self._journal = JournalEvents(await self._runs.history(self.run_id))
        else:
            await self._runs.catch_up(self._journal.history)
        history = self._journal.history
        for why in held_up_by(history):
            if why not in self._reasons:
                self._reasons.add(why)
                _log.warning("%s", inert(held_up(self.run_id, why)))
        for event in self._journal.read():
            self._view.apply(event)
            if isinstance(event, CallEnded):
                self._call_ended(event, history)
            elif isinstance(event, InputNeeded):
                self._tell_once(event.pending.id, event)
            elif isinstance(event, Event):
                self._log.notify(event)
        if history.finished:
            for end in self._provisional_ends.values():
                if self._view.nodes[end.id].end is end:
                    self._tell_once(end.id, end)

    def _call_ended(self, event: CallEnded, history: History) -> None:
        """`events()` has one end for each call, and the root's is left to `_end`."""
        ended = history.calls[event.id].ended
        if event.id == _ROOT or ended is None:
            return
        if ended.stands or history.finished:
            self._tell_once(event.id, event)
        else:
            self._provisional_ends[event.id] = event

    def _tell_once(self, key: CallId | str, event: Event) -> None:
        if key not in self._told:
            self._told.add(key)
            self._log.notify(event)

    def _concluded(self) -> bool:
        assert self._journal is not None
        history = self._journal.history
        if history.finished:
            self._end(final_result(history))
        elif self._suspends and history.parked and not self._cancelling:
            pending = tuple(history.pending)
            lines = "".join(f"\n  {item}" for item in pending[:20])
            result = self._unfinished("needs_input", f"The run waits for a person:{lines}")
            self._end(replace(result, pending=pending))
        return self._result is not None

    def _unfinished(self, status: Failure, why: str) -> Result[Any]:
        root, info = self._view.root, self._view.info
        path = (info.name if info else self.run_id,)
        error = stored_error(Error.at(path, status, why))
        stored = StoredResult(_ROOT, path, root.usage if root else Usage(), error=error)
        result = Unpacker(self.run_id).result(stored, None)
        if root:
            result.call.kwargs = dict(root.start.arguments)
        return result

    def _end(self, result: Result[Any], keep: bool = True) -> None:
        at: dict[str, Any] = {"id": _ROOT, "path": result.path}
        if self._view.root is None:
            self._log.notify(
                CallStarted(**at, run_id=self.run_id, kind="skill", depth=0, goal="", arguments={})
            )
        self._result = result if keep else None
        self._log.notify(CallEnded(**at, result=result))

    @property
    def outcome(self) -> Result[Any] | None:
        return self._result

    async def result(self) -> Result[Any]:
        if self._result is None and self._following:
            await asyncio.wait([self._following])
            if self._following.cancelled():
                raise StoreError(
                    f"The run {self.run_id} is no longer being followed. Resume it for its result."
                )
            self._following.result()
        assert self._result is not None
        return self._result

    def stack(self) -> list[Frame]:
        nodes = sorted(self._view.unfinished.items()) if self._result is None else []
        starts, now = ((node.start, node.usage) for _, node in nodes), time.time()
        return [Frame(s.id, s.path, s.kind, s.depth, s.goal, now - s.time, usage) for s, usage in starts]

    def pending(self) -> list[Pending]:
        return [needed.pending for needed in self._view.waiting.values()]

    def suspend(self) -> None:
        self._suspends = True

    def keep_waiting(self) -> None:
        self._suspends = False

    def cancel(self) -> None:
        self._cancelling = True

    @checks_keywords("run.interrupt")
    def interrupt(self, drain: float = DRAIN) -> None:
        """Stop following. The run itself goes on, since it needs nothing from this process."""
        self._interrupted = not self._cancelling
