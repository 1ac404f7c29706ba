"""A journal's entries gather in memory, and one task sends them to the store in batches."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVarTuple

from supervisors.journal import entries
from supervisors.store import Decision, Outage, RunStatus, Store, StoreError, group_of

Content = TypeVarTuple("Content")
# Entries that nobody waits for are written this soon, so that `show` keeps up with a live run.
LINGER = 0.05
# How long a write waits for a store that is away, in seconds. After that the run is put away unfinished.
PATIENCE = 300.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
# A write that has no answer after this long counts as an outage.
SILENCE = 2.0
_log = logging.getLogger("orchestrator.store")


class WriteBuffer:
    def __init__(self, store: Store, run_id: str) -> None:
        self.store = store
        self.run_id = run_id
        self.status: RunStatus = "running"
        self.on_failure: Callable[[Exception], None] | None = None
        # Told True when the store stops answering, and False when it is back.
        self.on_outage: Callable[[bool], None] = lambda away: None
        self.sealed = False
        self.failure: Exception | None = None
        self.decisions: list[Decision] = []
        """Those that a fork takes from its first run. They are stored after the next batch."""
        self._loop = asyncio.get_running_loop()
        self._subject = "a conversation" if group_of(run_id) else f"run {run_id}"
        self._lines: list[bytes] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._sync = False
        self._away = False
        self._reported: set[str] = set()  # the causes of this outage that have been logged
        self._timer: asyncio.TimerHandle | None = None
        self._draining: asyncio.Task[None] | None = None

    def add(self, entry: entries.Line) -> None:
        if self.sealed:
            return
        try:
            self._lines.append(entries.encode(entry))
        except (TypeError, ValueError, OverflowError) as error:
            # Raised from here, it would leave a call unfinished.
            self._fail(StoreError(f"The run could not be recorded: {error}."))
        if self._timer is None and self._draining is None:
            self._timer = self._loop.call_later(LINGER, self._flush)

    def _fail(self, error: Exception) -> None:
        self.sealed, self.failure = True, error
        if self.on_failure is None:
            raise error  # the run has not begun
        self.on_failure(error)

    def take(self) -> bytes:
        if self._timer is not None:
            self._timer.cancel()
        lines, self._lines, self._timer = self._lines, [], None
        return b"\n".join(lines)

    async def written(self, sync: bool = False) -> None:
        """Wait until what was just added is in the store. If it cannot be, the run has been halted."""
        if self._lines:
            self._sync = self._sync or sync
            self._waiters.append(waiter := self._loop.create_future())
            self._flush()
            await waiter

    def seal(self, status: RunStatus, last: entries.Line) -> None:
        """What happens from here on is the run being put away, and no part of its history."""
        if not self.sealed:
            self.add(last)
            self.status, self.sealed = status, True

    def set_status(self, status: RunStatus) -> None:
        """It is stored with the next entry."""
        if not self.sealed:
            self.status = status

    @contextmanager
    def unsealed(self) -> Iterator[None]:
        self.sealed = False
        try:
            yield
        finally:
            self.sealed = True

    async def close(self) -> None:
        self.sealed = True
        self._flush()
        if self._draining is not None:
            await asyncio.shield(self._draining)

    def _flush(self) -> None:
        if self._draining is None and self._lines:
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._lines:
                waiters, self._waiters, sync, self._sync = self._waiters, [], self._sync, False
                decisions, self.decisions = self.decisions, []
                try:
                    await self._write(self.store.append, self.take(), self.status, sync)
                    for decision in decisions:
                        await self._write(self._decide, decision)
                except Exception as error:
                    self._lines, waiters = [], waiters + self._waiters
                    self._fail(error)
                for waiter in waiters:
                    if not waiter.done():
                        waiter.set_result(None)
        finally:
            self._draining = None

    async def _decide(self, run_id: str, decision: Decision) -> None:
        try:
            await self.store.decide(run_id, decision)
        except StoreError:
            # An earlier try may have got through, and only its reply been lost.
            if decision.id not in {each.id for each in await self.store.decisions(run_id)}:
                raise

    async def _write(self, send: Callable[[str, *Content], Awaitable[None]], *content: *Content) -> None:
        """Wait out an outage. A chunk is sent again unchanged, so a store can tell if it already has it."""
        give_up, pause = self._loop.time() + PATIENCE, FIRST_PAUSE
        self._watch_for_silence()
        try:
            while True:
                try:
                    await send(self.run_id, *content)
                    break
                except Outage as outage:
                    if self._loop.time() >= give_up:
                        raise
                    self._report_outage(str(outage))
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
            if self._away:
                _log.warning("The store is back, and %s goes on.", self._subject)
        finally:
            self._silence.cancel()
            if self._away:
                self._away, self._reported = False, set()
                self.on_outage(False)

    def _watch_for_silence(self) -> None:
        """A store that is paused or locked raises nothing for a long time.

        The wait has two halves, so that an answer which came while the event loop was blocked is read first.
        """

        def second_half() -> None:
            self._silence = self._loop.call_later(SILENCE / 2, self._report_outage, "")

        self._silence = self._loop.call_later(SILENCE / 2, second_half)

    def _report_outage(self, cause: str) -> None:
        self._silence.cancel()
        if cause not in self._reported:
            self._reported.add(cause)
            cause = cause or "It does not answer."
            subject = self._subject[0].upper() + self._subject[1:]
            _log.warning("%s waits for its store, for up to %g s. %s", subject, PATIENCE, cause)
        if not self._away:
            self._away = True
            self.on_outage(True)
