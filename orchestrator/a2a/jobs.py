"""The seam between the protocol and whatever does the work, and the tasks that this server is working on."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any, Protocol

from a2a.types import Artifact, Message, Part, Task

from orchestrator.a2a import wire
from orchestrator.a2a.stored import Record
from orchestrator.tasks import RUNNING, Conflict, Progress, State, StoredTask, TaskNotFound, View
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
        """Raise unless a task can be made of this first message."""

    async def decisions(self, task: Task, message: Message, by: str, is_owner: bool) -> list[Decision]:
        """What a follow-up decides. This only reads: they come back in `job.record`."""

    async def moved_on(self, task: Task) -> bool:
        """Whether what an input-required task shows as waiting was settled elsewhere, as by an operator."""

    async def carry_on(self, job: "Job") -> None:
        """Work until the task ends or waits, and say so with `job.move`. It may have been begun before.

        Raise `RunActive` if someone else is at it. If interrupted, stay resumable unless `job.cancelled`.
        """

    async def cancel(self, task_id: str, by: str) -> None:
        """End the work for good, wherever it is. It may never have begun, or be over."""

    async def delete(self, task_id: str) -> None:
        """Remove whatever is kept of an expired task."""


class _Superseded(Exception):
    """The task has moved on without this job."""


class Job:
    """One stretch of work on a task: from a message until it ends or waits for the next."""

    def __init__(self, progress: Progress, stored: StoredTask, fresh: bool) -> None:
        self._progress = progress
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

    async def attach(self, artifact: Artifact) -> None:
        await self._write(lambda record: record.attach(artifact))

    async def _write(self, change: Callable[[Record], bytes | None]) -> None:
        while event := change(record := Record.of(self.stored)):
            try:
                self.stored = await self._progress.update(
                    self.stored.id, self.stored.version, record.snapshot(), event
                )
                return
            except Conflict as conflict:
                now = conflict.current
                self.cancelled = now.state == "canceled"
                if now.state not in RUNNING or len(Record.of(now).task.history) > len(record.task.history):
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

    def __len__(self) -> int:
        return len(self._running)

    def start(self, stored: StoredTask, fresh: bool = False) -> None:
        job = Job(self._progress, stored, fresh)
        task = asyncio.create_task(self._oversee(job), context=self._context.copy())
        self._running[task] = stored.id
        task.add_done_callback(self._running.pop)

    def ensure(self, stored: StoredTask) -> None:
        """For a message sent again: the first may have been stored by a server that then failed."""
        if stored.state in RUNNING and stored.id not in self._running.values():
            self.start(stored)

    async def drain(self, seconds: float) -> None:
        """What has not ended by then is interrupted, and carried on at the next start."""
        self.draining = True
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=CLEAN_UP_SECONDS)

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
        while True:
            try:
                if failures < ATTEMPTS:
                    return await self._work.carry_on(job)
                return await job.move("failed", [Part(text="failed")], {wire.KEY: {"status": "failed"}})
            except _Superseded:
                raise
            except RunActive:
                if self.draining:
                    return
            except Exception as error:
                # An outage is waited out. It is no fault of the task, and nor are the failures around it.
                counts = failures < ATTEMPTS and not isinstance(error, Outage)
                failures = failures + 1 if counts and await self._store_is_up(job) else 0
                trace = not isinstance(error, StoreError)
                _log.warning("Task %s was held up: %s", job.stored.id, error, exc_info=trace)
            job.fresh = job.ending = False
            await asyncio.sleep(pause := min(pause * 2, LONGEST_PAUSE))

    async def _store_is_up(self, job: Job) -> bool:
        with suppress(StoreError):
            await self._progress.running(job.stored.owner)
            return True
        return False
