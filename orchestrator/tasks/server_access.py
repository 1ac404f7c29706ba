"""Access for the parts of a server that act for no caller. Each gets what its duty needs and no more."""

import secrets
from collections.abc import AsyncIterator, Collection, Mapping

from actors.values.keywords import checks_keywords
from orchestrator.storage.tasks.notifier import OUTBOX, wait
from orchestrator.storage.tasks.protocol import Backend
from orchestrator.storage.tasks.records import (
    Delivery,
    Snapshot,
    StoredTask,
    Subscriber,
    TaskHead,
    Unfinished,
)

BATCH = 100


class _Duty:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend


@checks_keywords("progress")
class Progress(_Duty):
    """For the code that runs tasks."""

    async def update(
        self,
        task_id: str,
        version: int | None,
        snapshot: Snapshot,
        event: bytes | None,
        *,
        max_running: int | None = None,
    ) -> StoredTask:
        """Write the task, its event and a delivery for each current subscriber: all of them or none.

        It raises `Conflict` if the task has ended, or is not at `version` (None accepts any), and
        `TaskNotFound` if it has expired. Without an event, nobody is told. `max_running` applies when
        a waiting task starts to run again.
        """
        snapshot.check(event)
        return await self._backend.update(task_id, version, snapshot, event or b"", max_running)

    async def unfinished(self) -> AsyncIterator[StoredTask]:
        """Every owner's submitted and working tasks, including those that another live server is running."""
        after = ""
        while tasks := await self._backend.unfinished(after, BATCH):
            for task in tasks:
                yield task
            after = tasks[-1].id

    async def heads(self, which: Unfinished) -> AsyncIterator[TaskHead]:
        """Every owner's running tasks, or those that wait for input, without reading their content."""
        after = ""
        while heads := await self._backend.heads(which, after, BATCH):
            for head in heads:
                yield head
            after = heads[-1].id

    async def probe(self) -> None:
        """Write something that no task depends on. It raises `StoreError` if the store takes no writes."""
        await self._backend.probe()

    async def running(self, owner: str) -> int:
        """Submitted and working tasks. One that waits for input does not count."""
        return await self._backend.running(owner)


@checks_keywords("dispatch")
class Dispatch(_Duty):
    """For the code that sends pushes."""

    async def subscribers(self, task_id: str) -> list[Subscriber]:
        """All who may be sent this task's events right now. None, if there is no such task."""
        found = await self._backend.subscribers(task_id)
        return sorted(found, key=lambda each: (each.owner, each.config.id))

    async def claim(
        self,
        limit: int,
        lease_seconds: float,
        *,
        share: int | None = None,
        held: Mapping[str, int] | None = None,
    ) -> list[Delivery]:
        """Take deliveries that are due: of each configuration, only its oldest.

        That configuration gives nobody another until this one is settled or the lease runs out.
        A configuration's owner gets at most `share`, less the number that is `held` for it already.
        """
        if limit <= 0:
            return []
        share = limit if share is None else share
        return await self._backend.claim(limit, lease_seconds, secrets.token_hex(8), share, held or {})

    async def done(self, delivery: Delivery) -> bool:
        """Move on to the next event. False if it was claimed again since, or its configuration is gone."""
        return await self._backend.done(delivery)

    async def wait(self, seconds: float, skip: Collection[str] = ()) -> None:
        """Return when a delivery may be due, on this node's account or another's, or after `seconds`.

        What is due already for the owners in `skip` does not count.
        """
        with self._backend.notifier.listen(OUTBOX) as rung:
            due = await self._backend.next_due(skip)
            await wait(rung, seconds if due is None else min(seconds, max(due, 0)))

    def wake(self) -> None:
        """End this node's `wait`."""
        self._backend.notifier.notify(OUTBOX)


class Retry(_Duty):
    """For the code that decides what follows a failed push. False means what it does for `Dispatch.done`."""

    async def later(self, delivery: Delivery, seconds: float) -> bool:
        """Try again after a pause. The configuration's later events wait behind it."""
        return await self._backend.later(delivery, seconds)

    async def abandon(self, delivery: Delivery) -> bool:
        """Remove the configuration and all of its deliveries, unless it was replaced since the claim."""
        return await self._backend.abandon(delivery)


@checks_keywords("cleanup")
class Cleanup(_Duty):
    """For the code that removes old tasks. It learns their ids and nothing else."""

    async def expire(self, age_seconds: float, limit: int = BATCH) -> list[str]:
        """Remove tasks that ended that long ago, with all that is theirs.

        Delete the runs of the ids that come back, then `forget` them; repeat until none comes back.
        An id comes back until it is forgotten, so a crash between the two steps strands no run.
        """
        return await self._backend.expire(age_seconds, limit) if limit > 0 else []

    async def forget(self, task_ids: list[str]) -> None:
        """Drop the ids that `expire` gave, once their runs have been deleted."""
        await self._backend.forget(task_ids)
