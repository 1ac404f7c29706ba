"""Where served tasks are kept, with their events, shares, push configurations and outbox.

Tasks go in the same SQLite file or Redis as runs, and their contents are opaque bytes. Code that acts for a
caller gets a `View` of that owner's tasks. Each background job gets only the access that it needs:
`progress`, `dispatch`, `retry` or `cleanup`.

    async with task_store_at("tasks.db", page_keys=[secrets.token_bytes(32)]) as store:
        alice = store.view("alice")
        task, _ = await alice.create("t1", "chat", Snapshot("working", 1, b"task"), b"started")
        await store.progress.update("t1", task.version, Snapshot("completed", 2, b"task"), b"finished")
        assert [event.data async for event in alice.events("t1")] == [b"started", b"finished"]

- A task, its event and its deliveries are written in one transaction. A task that has ended is final.
- Subscribers read stored events, so they miss none when they reconnect. Another process hears of a write at
  once on Redis, and within 0.1 s on SQLite.
- Each push configuration gets its events in order, and at least once.
- A task whose status changes during a listing moves to the front, so later pages leave it out.
- Only a task that has ended expires. Its message id goes too, so sending that again starts a new task.
- Owners are compared exactly, with no folding of case or Unicode forms.
- A write survives a killed process. On SQLite, a power loss may undo the last writes, but no revocation.
"""

from orchestrator.storage.tasks.protocol import Unreachable
from orchestrator.storage.tasks.records import (
    RUNNING,
    TERMINAL,
    Conflict,
    Delivery,
    Event,
    Invalid,
    LimitReached,
    NotOwner,
    Page,
    PushConfig,
    Query,
    Snapshot,
    State,
    StoredTask,
    Subscriber,
    TaskHead,
    TaskNotFound,
)
from orchestrator.tasks.owner_view import View
from orchestrator.tasks.server_access import Cleanup, Dispatch, Progress, Retry
from orchestrator.tasks.store import TaskStore, task_store_at

__all__ = [
    "RUNNING",
    "TERMINAL",
    "Cleanup",
    "Conflict",
    "Delivery",
    "Dispatch",
    "Event",
    "Invalid",
    "LimitReached",
    "NotOwner",
    "Page",
    "Progress",
    "PushConfig",
    "Query",
    "Retry",
    "Snapshot",
    "State",
    "StoredTask",
    "Subscriber",
    "TaskHead",
    "TaskNotFound",
    "TaskStore",
    "Unreachable",
    "View",
    "task_store_at",
]
