"""Tasks in Redis or Valkey. The work is done by tasks.lua; this side encodes and decodes."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.storage.redis.task_link import TaskLink
from orchestrator.storage.tasks.keys import key, name, parts
from orchestrator.storage.tasks.notifier import Notifier
from orchestrator.storage.tasks.page_tokens import Position
from orchestrator.storage.tasks.protocol import id_taken, too_many_configs, too_many_running, too_many_shares
from orchestrator.storage.tasks.records import (
    MAX_CONFIGS,
    MAX_PAGE_BYTES,
    MAX_SHARES,
    TERMINAL,
    Conflict,
    Delivery,
    Event,
    NotOwner,
    PushConfig,
    Query,
    Snapshot,
    StoredTask,
    Subscriber,
    TaskHead,
    TaskNotFound,
    Unfinished,
)

_REFUSALS: dict[bytes, Any] = {
    b"missing": lambda _: TaskNotFound(),
    b"reader": lambda _: NotOwner(),
    b"taken": lambda _: id_taken(),
    b"conflict": lambda row: Conflict(_task(*row)),
    b"running": too_many_running,
    b"shares": lambda _: too_many_shares(),
    b"configs": lambda _: too_many_configs(),
}


class RedisTasks:
    def __init__(self, url: str) -> None:
        self.notifier = Notifier()
        self._link = TaskLink(url, self.notifier)

    async def open(self) -> None:
        await self._link.open()
        cursor = b"0"
        while (cursor := await self._do("index_waiting", cursor)) != b"0":
            pass

    async def close(self) -> None:
        await self._link.close()

    async def _do(self, operation: str, *arguments: str | bytes | float | None) -> Any:
        outcome, value = await self._link.run(
            operation, *("" if each is None else each for each in arguments)
        )
        if outcome != b"ok":
            raise _REFUSALS[outcome](value)
        return value

    async def create(
        self, task: StoredTask, event: bytes, message_id: str, config: PushConfig | None, limit: int | None
    ) -> tuple[StoredTask, bool]:
        names = map(key, (task.id, task.owner, task.context_id, message_id))
        push = (key(config.id), config.data) if config else ()
        earlier = await self._do(
            "create", *names, task.state, _time(task.status_time), task.data, event, limit, *push
        )
        return (_task(*earlier), False) if earlier else (task, True)

    async def update(
        self, task_id: str, version: int | None, snapshot: Snapshot, event: bytes, limit: int | None
    ) -> StoredTask:
        state, time, data = snapshot.state, _time(snapshot.status_time), snapshot.data
        return _task(*await self._do("update", key(task_id), version, state, time, data, event, limit), data)

    async def get(self, caller: str, task_id: str) -> StoredTask:
        return _task(*await self._do("get", key(caller), key(task_id)))

    async def page(
        self, owner: str, query: Query, after: Position | None, size: int
    ) -> tuple[list[StoredTask], int]:
        index = key(owner, query.context_id or "", query.state or "")
        below = f"({key(_time(after[0]), after[1])}" if after else "+"
        rows, total = await self._do("page", index, f"[{_time(query.since)}", below, size, MAX_PAGE_BYTES)
        return [_task(*row) for row in rows], total

    async def events(self, caller: str, task_id: str, after: int, limit: int) -> tuple[list[Event], bool]:
        state, rows = await self._do("events", key(caller), key(task_id), after, limit)
        return [_event(*row) for row in rows], state.decode() in TERMINAL

    async def share(self, owner: str, task_id: str, reader: str) -> None:
        await self._do("share", key(owner), key(task_id), key(reader), MAX_SHARES)

    async def revoke(self, owner: str, task_id: str, reader: str) -> None:
        await self._do("revoke", key(owner), key(task_id), key(reader))

    async def shares(self, owner: str, task_id: str) -> list[str]:
        return list(map(_name, await self._do("shares", key(owner), key(task_id))))

    async def set_config(self, caller: str, task_id: str, config: PushConfig) -> None:
        await self._do("set_config", key(caller), key(task_id), key(config.id), config.data, MAX_CONFIGS)

    async def configs(self, caller: str, task_id: str) -> list[PushConfig]:
        return [_subscriber(*row).config for row in await self._do("configs", key(caller), key(task_id))]

    async def delete_config(self, caller: str, task_id: str, config_id: str) -> None:
        await self._do("delete_config", key(caller), key(task_id), key(config_id))

    async def unfinished(self, after: str, limit: int) -> list[StoredTask]:
        return [_task(*row) for row in await self._do("unfinished", key(after), limit)]

    async def heads(self, which: Unfinished, after: str, limit: int) -> list[TaskHead]:
        rows = await self._do("heads", which, key(after), limit)
        return [TaskHead(_name(task), _name(owner), int(version)) for task, owner, version in rows]

    async def probe(self) -> None:
        await self._do("probe")

    async def running(self, owner: str) -> int:
        return int(await self._do("running", key(owner)))

    async def subscribers(self, task_id: str) -> list[Subscriber]:
        return [_subscriber(*row) for row in await self._do("subscribers", key(task_id))]

    async def claim(
        self, limit: int, seconds: float, lease: str, share: int, held: Mapping[str, int]
    ) -> list[Delivery]:
        counts = json.dumps({key(owner): count for owner, count in held.items()})
        return [
            Delivery(parts(config.decode())[0], _subscriber(config, data), _event(*event), attempt, lease)
            for config, data, event, attempt in await self._do("claim", limit, seconds, lease, share, counts)
        ]

    async def next_due(self, skip: Collection[str]) -> float | None:
        seconds = await self._do("next_due", key(*skip))
        return float(seconds) if seconds else None

    async def done(self, delivery: Delivery) -> bool:
        return await self._settle("done", delivery, delivery.event.version)

    async def later(self, delivery: Delivery, seconds: float) -> bool:
        return await self._settle("later", delivery, seconds)

    async def abandon(self, delivery: Delivery) -> bool:
        return await self._settle("abandon", delivery)

    async def _settle(self, operation: str, delivery: Delivery, *more: float) -> bool:
        config = key(delivery.task_id, delivery.subscriber.owner, delivery.subscriber.config.id)
        return bool(await self._do(operation, config, delivery.lease, *more))

    async def expire(self, age: float, limit: int) -> list[str]:
        return list(map(_name, await self._do("expire", age, limit)))

    async def forget(self, task_ids: list[str]) -> None:
        await self._do("forget", key(*task_ids))


def _time(microseconds: int) -> str:
    """Of one width, so that the order of the text is the order in time."""
    return f"{microseconds:018d}"


def _name(encoded: bytes) -> str:
    return name(encoded.decode())


def _task(*row: Any) -> StoredTask:
    task_id, owner, context, version, state, time, data = row
    names = _name(task_id), _name(owner), _name(context)
    return StoredTask(*names, int(version), state.decode(), int(time), data)


def _event(version: bytes, state: Any, data: bytes) -> Event:
    return Event(int(version), state.decode(), data)


def _subscriber(config: bytes, data: bytes) -> Subscriber:
    _, owner, config_id = parts(config.decode())
    return Subscriber(owner, PushConfig(config_id, data))
