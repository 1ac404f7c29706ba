"""What SQLite and Redis each provide. Every method is one transaction, and checks access inside it."""

from collections.abc import Collection, Mapping
from typing import Protocol

from orchestrator.storage.tasks.notifier import Notifier
from orchestrator.storage.tasks.page_tokens import Position
from orchestrator.storage.tasks.records import (
    MAX_CONFIGS,
    MAX_SHARES,
    Delivery,
    Event,
    LimitReached,
    PushConfig,
    Query,
    Snapshot,
    StoredTask,
    Subscriber,
    TaskHead,
    Unfinished,
)
from supervisors.store import StoreError


class Unreachable(StoreError):
    """The store cannot be reached just now. A write may or may not have happened."""


class Backend(Protocol):
    notifier: Notifier

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def create(
        self, task: StoredTask, event: bytes, message_id: str, config: PushConfig | None, limit: int | None
    ) -> tuple[StoredTask, bool]: ...

    async def get(self, caller: str, task_id: str) -> StoredTask: ...

    async def page(
        self, owner: str, query: Query, after: Position | None, size: int
    ) -> tuple[list[StoredTask], int]:
        """It may stop once it has two tasks or more, and they exceed `MAX_PAGE_BYTES`."""

    async def events(self, caller: str, task_id: str, after: int, limit: int) -> tuple[list[Event], bool]:
        """The flag says that the task has ended."""

    async def share(self, owner: str, task_id: str, reader: str) -> None: ...

    async def revoke(self, owner: str, task_id: str, reader: str) -> None: ...

    async def shares(self, owner: str, task_id: str) -> list[str]: ...

    async def set_config(self, caller: str, task_id: str, config: PushConfig) -> None: ...

    async def configs(self, caller: str, task_id: str) -> list[PushConfig]: ...

    async def delete_config(self, caller: str, task_id: str, config_id: str) -> None: ...

    async def update(
        self, task_id: str, version: int | None, snapshot: Snapshot, event: bytes, limit: int | None
    ) -> StoredTask: ...

    async def unfinished(self, after: str, limit: int) -> list[StoredTask]:
        """Running tasks, in the order of their encoded ids."""

    async def heads(self, which: Unfinished, after: str, limit: int) -> list[TaskHead]:
        """In the order of their encoded ids."""

    async def probe(self) -> None: ...

    async def running(self, owner: str) -> int: ...

    async def subscribers(self, task_id: str) -> list[Subscriber]: ...

    async def claim(
        self, limit: int, seconds: float, lease: str, share: int, held: Mapping[str, int]
    ) -> list[Delivery]: ...

    async def next_due(self, skip: Collection[str]) -> float | None:
        """Seconds until a delivery can be claimed, if any is queued for an owner not in `skip`."""

    async def done(self, delivery: Delivery) -> bool: ...

    async def later(self, delivery: Delivery, seconds: float) -> bool: ...

    async def abandon(self, delivery: Delivery) -> bool: ...

    async def expire(self, age: float, limit: int) -> list[str]: ...

    async def forget(self, task_ids: list[str]) -> None: ...


def too_many_running(limit: int | None) -> LimitReached:
    return LimitReached(f"You may have {limit} tasks running at once. Wait for one, or cancel one.")


def too_many_shares() -> LimitReached:
    return LimitReached(f"A task can be shared with {MAX_SHARES} others. Revoke a share first.")


def too_many_configs() -> LimitReached:
    return LimitReached(f"You may have {MAX_CONFIGS} push configurations on a task. Delete one first.")


def id_taken() -> StoreError:
    return StoreError("There is a task with this id already. Give each task a new random id.")
