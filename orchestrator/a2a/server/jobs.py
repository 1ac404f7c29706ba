"""The seam between the protocol and whatever does the work, and the tasks that this server is working on."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from functools import cached_property
from typing import Any, Protocol

from a2a.types import Artifact, Message, Part, Task

from orchestrator.a2a import wire
from orchestrator.a2a.bulk import convert
from orchestrator.a2a.server.task_record import Record
from orchestrator.tasks import RUNNING, Conflict, Progress, Snapshot, State, StoredTask, TaskNotFound, View
from supervisors.store import Decision, Outage, RunActive, StoreError

ATTEMPTS = 8
LONGEST_PAUSE = 3.0
CLEAN_UP_SECONDS = 5

_log = logging.getLogger("orchestrator.a2a")


class Forbidden(Exception):
    """The caller may see the task, but may not do this. The message is fit for the caller."""


class Work(Protocol):
    """It never sees a request or another task. An `A2AError` from it goes to the caller."""

    def accept(self, message: Message) -> None:
        """Raise unless a task can be made of this first message. A large one is checked in a thread."""

    async def decisions(self, task: Task, message: Message, by: str, is_owner: bool) -> list[Decision]:
        """What a follow-up decides. This only reads: they come back in `job.record`."""

    async def moved_on(self, task: Task) -> bool:
        """Whether what an input-required task shows as waiting was settled elsewhere, as by an operator."""

    async def carry_on(self, job: "Job") -> None:
        """Work until the task ends or waits, and say so with `job.move`. It may have been begun before.

        Raise `RunActive` if someone else is at it. When `job.stop_by` is done, put the work away and return.
        If this is cancelled, stay resumable unless `job.cancelled`.
        """

    async def cancel(self, task_id: str, by: str) -> None:
        """End the work for good, wherever it is. It may never have begun, or be over."""

    async def delete(self, task_id: str) -> None:
        """Remove whatever is kept of an expired task."""


def log_decision(task_id: str, decision: Decision) -> None:
    """Without its text, which is a person's answer or reason."""
    _log.info("Task %s: decision=%s item=%r by=%r", task_id, decision.action, decision.id, decision.by)


class _Superseded(Exception):
    """The task has moved on without this job."""


class Job:
    """One stretch of work on a task: from a message until it ends or waits for the next."""

    def __init__(
        self, progress: Progress, stored: StoredTask, fresh: bool, stop_by: asyncio.Future[float]
    ) -> None:
        self._progress = progress
        self.stop_by = stop_by
        """Done once the server is stopping. It gives the event loop's time by which to have stopped."""
        self.stored = stored
        self.record = Record.of(stored)
        self.fresh = fresh
        """No work on the task can have begun."""
        self.cancelled = False
        self.ending = False

    async def move(
        self, state: State, parts: Iterable[Part] = (), metadata: Mapping[str, Any] | None = None
    ) -> None:
        parts, self.ending = list(parts), state not in RUNNING
        await self._write(lambda record: record.move(state, parts, metadata))
        if self.ending:
            _log.info("Task %s is %s.", self.stored.id, state)

    async def attach(self, artifact: Artifact) -> None:
        await self._write(lambda record: record.attach(artifact))

    async def _write(self, change: Callable[[Record], bytes | None]) -> None:
        def changed() -> tuple[bytes | None, Snapshot, int]:
            record = Record.of(self.stored)
            return change(record), record.snapshot(), len(record.task.history)

        while True:
            event, snapshot, messages = await convert(self.stored.owner, len(self.stored.data), changed)
            if not event:
                return
            try:
                self.stored = await self._progress.update(
                    self.stored.id, self.stored.version, snapshot, event
                )
                return
            except Conflict as conflict:
                now = conflict.current
                self.cancelled = now.state == "canceled"
                if now.state not in RUNNING or len(Record.of(now).task.history) > messages:
                    raise _Superseded from None
                self.stored = now
            except TaskNotFound:
                raise _Superseded from None


class Jobs:
    def __init__(self, work: Work, progress: Progress, view: Callable[[str], View]) -> None:
        self._work, self._progress, self._view = work, progress, view
        self._context = contextvars.copy_context()  # a job must not inherit a request's
        self._running: dict[asyncio.Task[None], str] = {}
        self.draining = False

    @cached_property
    def _stop_by(self) -> asyncio.Future[float]:
        return asyncio.get_running_loop().create_future()

    def task_ids(self) -> set[str]:
        return set(self._running.values())

    def __len__(self) -> int:
        return len(self._running)

    def start(self, stored: StoredTask, fresh: bool = False) -> None:
        job = Job(self._progress, stored, fresh, self._stop_by)
        task = asyncio.create_task(self._oversee(job), context=self._context.copy())
        self._running[task] = stored.id
        task.add_done_callback(self._running.pop)

    def ensure(self, stored: StoredTask) -> bool:
        """Work on a running task, in case its server has stopped. False if there was nothing to start."""
        needed = stored.state in RUNNING and not self.draining and stored.id not in self._running.values()
        if needed:
            self.start(stored)
        return needed

    async def drain(self, seconds: float) -> None:
        """Interrupt every job, for another server to carry on. Effects in flight get `seconds` to finish."""
        if self.draining:
            seconds = 0
        else:
            self.draining = True
            self._stop_by.set_result(asyncio.get_running_loop().time() + seconds)
            _log.info("Stopping, with %d tasks under way. Effects in flight get %g s.", len(self), seconds)
        if self._running:
            await asyncio.wait(self._running, timeout=seconds + CLEAN_UP_SECONDS)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=1)

    async def _oversee(self, job: Job) -> None:
        watching = asyncio.create_task(self._watch(job, asyncio.current_task()))
        try:
            await self._persist(job)
        except _Superseded:
            pass
        finally:
            watching.cancel()
            if job.cancelled:  # the server that took the request may have died, or found no run yet
                with suppress(StoreError):
                    await self._work.cancel(job.stored.id, job.stored.owner)

    async def _watch(self, job: Job, working: asyncio.Task[Any] | None) -> None:
        """Stops the job when any server ends the task or lets it wait."""
        assert working is not None
        while True:
            try:
                events = self._view(job.stored.owner).events(job.stored.id, job.stored.version)
                async with aclosing(events):
                    state = await anext((e.state async for e in events if e.state not in RUNNING), None)
                job.cancelled = state == "canceled"
            except TaskNotFound:
                pass
            except StoreError:
                await asyncio.sleep(LONGEST_PAUSE)
                continue
            if not job.ending:
                working.cancel()
            return

    async def _persist(self, job: Job) -> None:
        failures, pause = 0, 0.05
        while not self.draining:
            try:
                if failures < ATTEMPTS:
                    return await self._work.carry_on(job)
                return await job.move("failed", [Part(text="failed")], {wire.KEY: {"status": "failed"}})
            except _Superseded:
                raise
            except RunActive:
                pass
            except Exception as error:
                # An outage is waited out. It is no fault of the task, and nor are the failures around it.
                counts = failures < ATTEMPTS and not isinstance(error, Outage)
                failures = failures + 1 if counts and await self._store_is_up(job) else 0
                trace = not isinstance(error, StoreError)
                _log.warning("Task %s was held up: %s", job.stored.id, error, exc_info=trace)
            job.fresh = job.ending = False
            await asyncio.wait([job.stop_by], timeout=(pause := min(pause * 2, LONGEST_PAUSE)))

    async def _store_is_up(self, job: Job) -> bool:
        with suppress(StoreError):
            await self._progress.running(job.stored.owner)
            return True
        return False
