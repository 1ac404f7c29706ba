"""A run in another process, followed through its journal."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, Self

from msgspec.structs import replace

from actors.calls.limits import Usage
from actors.calls.result import Error, Pending, Result
from actors.values.keywords import checks_keywords
from orchestrator.runs.stored import StoredRuns, final_result, held_up_by
from orchestrator.runs.stored_view import stored_events
from orchestrator.runs.text import held_up, inert
from supervisors.event_log import EventLog
from supervisors.events import CallEnded, CallStarted, ClaimMade, Event, InputGiven, InputNeeded
from supervisors.journal.entries import StoredResult
from supervisors.journal.history import History
from supervisors.journal.packing import stored_error
from supervisors.journal.unpacking import Unpacker
from supervisors.pipeline import DRAIN
from supervisors.run import Frame, Run
from supervisors.store import StoreError

FIRST_POLL, LAST_POLL = 0.05, 0.5
CHECK_SECONDS = 10.0
_log = logging.getLogger("orchestrator.cluster")


class RemoteRun(Run[Any]):
    """Its events are those that the journal keeps, so a model's text does not stream."""

    def __init__(
        self,
        run_id: str,
        runs: StoredRuns,
        extent: Callable[[], Awaitable[object]],
        dropped: Callable[[], Awaitable[bool]],
    ) -> None:
        self.run_id, self._runs, self._extent, self._dropped = run_id, runs, extent, dropped
        self.suspends = False
        self._log = EventLog()
        self._told: set[tuple[object, ...]] = set()
        self._reasons: set[str] = set()
        self._history: History | None = None
        self._result: Result[Any] | None = None
        self._cancelling = False
        self._interrupted = False

    async def __aenter__(self) -> Self:
        self._following = asyncio.create_task(self._follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._following.cancel()
        await asyncio.gather(self._following, return_exceptions=True)
        if self._cancelling and self._result is None:
            await self._send_cancel()

    async def _send_cancel(self) -> None:
        if not (await self._runs.history(self.run_id)).finished:
            await self._runs.cancel(self.run_id)
        self._cancelling = False

    async def _follow(self) -> None:
        try:
            await self._poll()
        except Exception as error:
            self._end(self._unfinished(Error.at(self._path, "failed", str(error))), keep=False)
            raise

    async def _poll(self) -> None:
        seen, pause, checked, warned = None, FIRST_POLL, time.monotonic(), False
        while not self._interrupted:
            dropped = False
            if time.monotonic() - checked > CHECK_SECONDS:
                dropped, checked = await self._dropped(), time.monotonic()
                if not (warned or (self._history and self._history.calls)):
                    _log.warning("No worker has begun the run %s yet. It waits for one.", self.run_id)
                    warned = True
            try:
                if self._cancelling:
                    await self._send_cancel()
                if (extent := await self._extent()) is not None and extent != seen:
                    history, seen = await self._read(), extent
                    began = time.monotonic()
                    self._tell(history)
                    pause = max(
                        FIRST_POLL, 10 * (time.monotonic() - began)
                    )  # a long journal is read less often
            except StoreError as error:
                if not warned:
                    _log.warning("Run %s cannot be followed for now. %s", self.run_id, error)
                warned = True
            else:
                if extent is None:
                    raise StoreError(f"The run {self.run_id} is no longer in the store.")
                if self._concluded():
                    return
                if dropped:
                    raise StoreError(
                        f"Temporal no longer has the run {self.run_id}. Its workflow was terminated, or the "
                        "workers use another store. Resume it to hand it over again."
                    )
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LAST_POLL)
        why = f"The run {self.run_id} goes on in a worker, and is no longer being followed."
        self._end(self._unfinished(Error.at(self._path, "interrupted", why)))

    async def _read(self) -> History:
        if self._history is None:
            self._history = await self._runs.history(self.run_id)
        else:
            await self._runs.catch_up(self._history)
        return self._history

    def _tell(self, history: History) -> None:
        for why in held_up_by(history):
            if why not in self._reasons:
                self._reasons.add(why)
                _log.warning("%s", inert(held_up(self.run_id, why)))
        counts, ends = Counter[object](), list[CallEnded]()
        for event in stored_events(history):
            if isinstance(event, CallEnded):
                ended = history.calls[event.id].ended
                if len(event.id) > 1 and ended and (ended.stands or history.finished):
                    ends.append(event)
                continue
            counts[type(event), event.id] += 1
            self._once(event, _mark(event) or counts[type(event), event.id])
        for end in sorted(ends, key=lambda event: (event.time, -len(event.id))):
            self._once(end)

    def _once(self, event: Event, mark: object = 1) -> None:
        if (key := (type(event), event.id, mark)) not in self._told:
            self._told.add(key)
            self._log.notify(event)

    def _concluded(self) -> bool:
        history = self._history
        assert history is not None
        if history.finished:
            self._end(final_result(history))
        elif self.suspends and history.parked and not self._cancelling:
            lines = "".join(f"\n  {item}" for item in history.pending[:20])
            error = Error.at(self._path, "needs_input", f"The run waits for a person:{lines}")
            self._end(replace(self._unfinished(error), pending=tuple(history.pending)))
        return self._result is not None

    @property
    def _path(self) -> tuple[str]:
        return (self._history.info.name if self._history else self.run_id,)

    def _unfinished(self, error: Error) -> Result[Any]:
        history = self._history
        root = history.calls.get((0,)) if history else None
        stored = StoredResult((0,), self._path, root.usage if root else Usage(), error=stored_error(error))
        result = (history.unpacker if history else Unpacker(self.run_id)).result(stored, None)
        if history and root:
            result.call.kwargs = history.arguments(root)
        return result

    def _end(self, result: Result[Any], keep: bool = True) -> None:
        at: dict[str, Any] = {"id": (0,), "path": self._path}
        self._once(CallStarted(**at, run_id=self.run_id, kind="skill", depth=0, goal="", arguments={}))
        self._result = result if keep else None
        self._once(CallEnded(**at, result=result))

    @property
    def outcome(self) -> Result[Any] | None:
        return self._result

    async def result(self) -> Result[Any]:
        if self._result is None:
            await asyncio.wait([self._following])
            if self._following.cancelled():
                raise StoreError(
                    f"The run {self.run_id} is no longer being followed. Resume it for its result."
                )
            self._following.result()
        assert self._result is not None
        return self._result

    def stack(self) -> list[Frame]:
        calls = sorted(self._history.calls.items()) if self._history and self._result is None else []
        return [
            Frame(id, c.path, c.started.kind, c.started.depth, c.goal, time.time() - c.started.time, c.usage)
            for id, c in calls
            if c.ended is None
        ]

    def pending(self) -> list[Pending]:
        return self._history.pending if self._history else []

    def suspend(self) -> None:
        self.suspends = True

    def keep_waiting(self) -> None:
        self.suspends = False

    def cancel(self) -> None:
        self._cancelling = True

    @checks_keywords("run.interrupt")
    def interrupt(self, drain: float = DRAIN) -> None:
        """Stop following. The run itself goes on, since it needs nothing from this process."""
        self._interrupted = not self._cancelling


def _mark(event: Event) -> object:
    """What tells an event from others of its call, where their order in the journal may not."""
    if isinstance(event, InputNeeded | InputGiven):
        return event.pending.id
    return (event.claim.number, event.claim.key) if isinstance(event, ClaimMade) else None
