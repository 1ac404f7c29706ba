"""The tasks as one caller may see them."""

from collections.abc import AsyncGenerator
from itertools import accumulate
from time import monotonic

from msgspec.structs import replace

from actors.values.keywords import checks_keywords
from orchestrator.storage.tasks.keys import checked
from orchestrator.storage.tasks.notifier import wait
from orchestrator.storage.tasks.page_tokens import PageTokens
from orchestrator.storage.tasks.protocol import Backend, Unreachable
from orchestrator.storage.tasks.records import (
    END_OF_TIME,
    MAX_OWNER,
    MAX_PAGE,
    MAX_PAGE_BYTES,
    Event,
    Invalid,
    Page,
    PushConfig,
    Query,
    Snapshot,
    StoredTask,
)

BATCH = 100
RECHECK_SECONDS = 15  # in case a notice was lost on a connection that only looks alive
OUTAGE_SECONDS = 60


@checks_keywords("view")
class View:
    """A task that the caller neither owns nor has a share in raises `TaskNotFound`, as a missing one does."""

    def __init__(self, backend: Backend, tokens: PageTokens, owner: str) -> None:
        self._backend = backend
        self._tokens = tokens
        self._owner = checked("An owner", owner, MAX_OWNER)

    @property
    def owner(self) -> str:
        """The caller whose view this is."""
        return self._owner

    async def create(
        self,
        task_id: str,
        context_id: str,
        snapshot: Snapshot,
        event: bytes | None,
        *,
        message_id: str | None = None,
        config: PushConfig | None = None,
        max_running: int | None = None,
    ) -> tuple[StoredTask, bool]:
        """Add a task at version 1, and say whether it is new. The server chooses `task_id`, never the caller.

        If this owner has sent `message_id` before, nothing is written and that task comes back as it now
        stands. Otherwise `max_running` may raise `LimitReached`. `config` is in time to get `event`.
        """
        checked("A task id", task_id)
        checked("A context id", context_id)
        if message_id is not None:
            checked("A message id", message_id)
        if config is not None:
            checked("A push configuration's id", config.id)
        snapshot.check(event)
        task = StoredTask(
            task_id, self._owner, context_id, 1, snapshot.state, snapshot.status_time, snapshot.data
        )
        return await self._backend.create(task, event or b"", message_id or "", config, max_running)

    async def get(self, task_id: str) -> StoredTask:
        """The task may be a shared one: before a change, check that its `owner` is the caller."""
        return await self._backend.get(self._owner, task_id)

    async def page(self, query: Query | None = None, size: int = 50, token: str = "") -> Page:
        """The caller's own tasks, newest status first and then by id. Shared ones are not listed."""
        if not 1 <= size <= MAX_PAGE:
            raise Invalid(f"The page size must be from 1 to {MAX_PAGE}, not {size}.")
        query = query or Query()
        query = replace(query, since=min(max(query.since, 0), END_OF_TIME - 1))
        after = self._tokens.read(self._owner, query, token) if token else None
        tasks, total = await self._backend.page(self._owner, query, after, size + 1)
        fitting = sum(so_far <= MAX_PAGE_BYTES for so_far in accumulate(len(task.data) for task in tasks))
        size = min(size, max(fitting, 1))
        if len(tasks) <= size:
            return Page(tasks, total, "")
        last = tasks[size - 1]
        return Page(tasks[:size], total, self._tokens.write(self._owner, query, (last.status_time, last.id)))

    async def events(self, task_id: str, after: int = 0) -> AsyncGenerator[Event, None]:
        """Every event after that version, from any node, until the task ends. Use `contextlib.aclosing`.

        It raises `TaskNotFound` when the share is revoked or the task expires, and sits out a short outage.
        """
        give_up = 0.0  # a store that is away from the start is reported at once
        with self._backend.notifier.listen(task_id) as rung:
            while True:
                rung.clear()  # before the read, so that a write during it is not slept through
                try:
                    events, ended = await self._backend.events(self._owner, task_id, max(after, 0), BATCH)
                except Unreachable:
                    if monotonic() > give_up:
                        raise
                    await wait(rung, 1)
                    continue
                for event in events:
                    after = event.version
                    yield event
                if len(events) < BATCH:
                    if ended:
                        return
                    await wait(rung, RECHECK_SECONDS)
                give_up = monotonic() + OUTAGE_SECONDS

    async def share(self, task_id: str, reader: str) -> None:
        """Let `reader` get the task, follow it and register for pushes. Raises `NotOwner`, `LimitReached`."""
        await self._backend.share(self._owner, task_id, self._other(reader))

    async def revoke(self, task_id: str, reader: str) -> None:
        """End a share, if there is one, with the reader's subscriptions, configurations and deliveries."""
        await self._backend.revoke(self._owner, task_id, self._other(reader))

    async def shares(self, task_id: str) -> list[str]:
        """The readers with whom the caller has shared this task, sorted."""
        return sorted(await self._backend.shares(self._owner, task_id))

    async def set_config(self, task_id: str, config: PushConfig) -> None:
        """Get the events from now on. One that replaces another of the same id takes over its queue."""
        checked("A push configuration's id", config.id)
        await self._backend.set_config(self._owner, task_id, config)

    async def configs(self, task_id: str) -> list[PushConfig]:
        """The caller's own, by id. Not even the task's owner sees a reader's."""
        return sorted(await self._backend.configs(self._owner, task_id), key=lambda config: config.id)

    async def delete_config(self, task_id: str, config_id: str) -> None:
        """Remove a configuration, if there is one, with its queued deliveries."""
        await self._backend.delete_config(self._owner, task_id, config_id)

    def _other(self, reader: str) -> str:
        if reader == self._owner:
            raise Invalid("A share is for someone else: name an owner other than yourself.")
        return checked("An owner", reader, MAX_OWNER)
