"""Catching up with what happens to runs outside this server: another server stops, or an operator decides."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from orchestrator.a2a.server.jobs import Jobs
from orchestrator.a2a.server.submit import Intake
from orchestrator.tasks import Progress, TaskHead, TaskNotFound, View
from supervisors.store import UNFINISHED, RunStatus, Store, StoreError

POLL_SECONDS = 1.0
REST = 9  # times as long as a round took, so that polling takes about a tenth of the server's time
LONGEST_REST = 30

_log = logging.getLogger("orchestrator.a2a")


class Reconciler:
    """It reads no journal: only each run's status, and the decisions of those that wait."""

    def __init__(
        self,
        progress: Progress,
        view: Callable[[str], View],
        runs: Store,
        jobs: Jobs,
        intake: Intake,
        clustered: bool,
    ) -> None:
        self._progress, self._view, self._runs = progress, view, runs
        self._jobs, self._intake, self._clustered = jobs, intake, clustered
        self._unattended: set[TaskHead] = set()
        self._checked: set[tuple[TaskHead, RunStatus, int]] = set()

    async def run(self) -> None:
        """Until it is cancelled. The two duties are apart, so that many waiting tasks delay no takeover."""
        async with asyncio.TaskGroup() as group:
            for duty in self._take_over, self._wake_decided:
                group.create_task(self._repeat(duty))

    async def _repeat(self, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            began = monotonic()
            try:
                await duty()
            except StoreError:  # /health and every request report it
                began = monotonic()
            except Exception:
                _log.exception("Tasks could not be checked against their runs.")
            await asyncio.sleep(min(max(POLL_SECONDS, REST * (monotonic() - began)), LONGEST_REST))

    async def _take_over(self) -> None:
        """A task is taken at the second look, since its server needs a moment to open or report its run."""
        ours, unattended = self._jobs.task_ids(), set()
        async for head in self._progress.heads("running"):
            if head.id not in ours and await self._is_unattended(head.id):
                unattended.add(head)
        for head in unattended & self._unattended:
            with suppress(TaskNotFound):
                if self._jobs.ensure(await self._view(head.owner).get(head.id)):
                    _log.info("Task %s had no server, and is taken over.", head.id)
        self._unattended = unattended

    async def _is_unattended(self, run_id: str) -> bool:
        try:
            info = await self._runs.info(run_id)
        except StoreError:  # its server stopped before the run began
            return True
        # On a cluster, an interrupted run is one that waits for a worker.
        return not (info.active or (self._clustered and info.status == "interrupted"))

    async def _wake_decided(self) -> None:
        checked = set()
        async for head in self._progress.heads("waiting"):
            with suppress(StoreError, TaskNotFound):  # one missing or damaged run must not hold up the rest
                status = (await self._runs.info(head.id)).status
                decided = len(await self._runs.decisions(head.id))
                if decided or status not in UNFINISHED:
                    if (head, status, decided) not in self._checked:
                        await self._intake.wake_if_moved_on(await self._view(head.owner).get(head.id))
                    checked.add((head, status, decided))
        self._checked = checked
