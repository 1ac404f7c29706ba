"""Where served tasks are kept, with their events, shares, push configurations and outbox."""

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
