"""Where served tasks are kept, with their events, shares, push configurations and outbox."""

from orchestrator.tasks.backend import Unreachable
from orchestrator.tasks.duties import Cleanup, Dispatch, Progress, Retry
from orchestrator.tasks.records import (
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
from orchestrator.tasks.store import TaskStore, task_store_at
from orchestrator.tasks.view import View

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
