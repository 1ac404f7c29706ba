"""Push configurations and their outbox, in SQLite."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.storage.sqlite.database import DatabaseFile
from orchestrator.storage.sqlite.rows import Database
from orchestrator.storage.sqlite.task_tables import readable
from orchestrator.storage.tasks.keys import key, name
from orchestrator.storage.tasks.notifier import OUTBOX, Notifier
from orchestrator.storage.tasks.protocol import too_many_configs
from orchestrator.storage.tasks.records import MAX_CONFIGS, Delivery, Event, PushConfig, Subscriber

# Each owner's earliest delivery. It hops from owner to owner, so the length of a queue costs nothing.
_HEADS = """WITH RECURSIVE owners(name) AS (
        SELECT min(owner) FROM task_configs WHERE due IS NOT NULL UNION ALL
        SELECT (SELECT min(owner) FROM task_configs WHERE due IS NOT NULL AND owner > name)
        FROM owners WHERE name IS NOT NULL),
    heads(name, first) AS (
        SELECT name, (SELECT min(due) FROM task_configs WHERE due IS NOT NULL AND owner = name)
        FROM owners WHERE name IS NOT NULL)"""
_IN_TURN = f"{_HEADS} SELECT name, first FROM heads ORDER BY first"
OUTBOX_MARK = f"{_HEADS} SELECT sum(first) FROM heads"  # changes when any owner's earliest does
_ONE = "task = :task AND owner = :owner AND id = :id"


class SQLitePush:
    def __init__(self, file: DatabaseFile) -> None:
        self.notifier = Notifier()
        self._do = file.do

    async def set_config(self, caller: str, task_id: str, config: PushConfig) -> None:
        def set_config(db: Database) -> None:
            (version,) = readable(db, caller, task_id, "version")
            put_config(db, caller, task_id, config, version)

        await self._do(set_config)
        self.notifier.notify(OUTBOX)  # a replacement does not wait out its predecessor's pause

    async def configs(self, caller: str, task_id: str) -> list[PushConfig]:
        def configs(db: Database) -> list[PushConfig]:
            readable(db, caller, task_id)
            query = "SELECT id, data FROM task_configs WHERE task = ? AND owner = ?"
            return [PushConfig(name(id), data) for id, data in db.execute(query, (key(task_id), key(caller)))]

        return await self._do(configs, "DEFERRED")

    async def delete_config(self, caller: str, task_id: str, config_id: str) -> None:
        def delete(db: Database) -> None:
            readable(db, caller, task_id)
            db.execute(f"DELETE FROM task_configs WHERE {_ONE}", _names(task_id, caller, config_id))

        await self._do(delete)

    async def subscribers(self, task_id: str) -> list[Subscriber]:
        query = "SELECT owner, id, data FROM task_configs WHERE task = ?"
        return await self._do(
            lambda db: [_subscriber(*row) for row in db.execute(query, (key(task_id),))], "DEFERRED"
        )

    async def claim(
        self, limit: int, seconds: float, lease: str, share: int, held: Mapping[str, int]
    ) -> list[Delivery]:
        def claim(db: Database) -> list[Delivery]:
            now = time.time()
            rows: list[Any] = []
            for owner, due in db.execute(_IN_TURN).fetchall():
                if due > now or len(rows) == limit:
                    break
                room = max(min(limit - len(rows), share - held.get(name(owner), 0)), 0)
                rows += db.execute(
                    """UPDATE task_configs SET due = ?, lease = ?, attempts = attempts + 1 WHERE rowid IN
                       (SELECT rowid FROM task_configs WHERE owner = ? AND due <= ? ORDER BY due LIMIT ?)
                       RETURNING task, sent, attempts, owner, id, data""",
                    (now + seconds, lease, owner, now, room),
                ).fetchall()
            first = """SELECT version, state, data FROM task_events WHERE task = ? AND version > ?
                       ORDER BY version LIMIT 1"""
            return [
                Delivery(
                    name(task),
                    _subscriber(*who),
                    Event(*db.execute(first, (task, sent)).fetchone()),
                    attempt,
                    lease,
                )
                for task, sent, attempt, *who in rows
            ]

        return await self._do(claim)

    async def next_due(self, skip: Collection[str]) -> float | None:
        heads = await self._do(lambda db: db.execute(_IN_TURN).fetchall(), "DEFERRED")
        return next((float(due) - time.time() for owner, due in heads if name(owner) not in skip), None)

    async def done(self, delivery: Delivery) -> bool:
        return await self._settle(
            delivery,
            """UPDATE task_configs SET sent = :version, attempts = 0, lease = NULL,
               due = (SELECT :due FROM task_events WHERE task = :task AND version > :version) WHERE""",
        )

    async def later(self, delivery: Delivery, seconds: float) -> bool:
        return await self._settle(delivery, "UPDATE task_configs SET lease = NULL, due = :due WHERE", seconds)

    async def abandon(self, delivery: Delivery) -> bool:
        if await self._settle(delivery, "DELETE FROM task_configs WHERE attempts > 0 AND"):
            return True
        await self.later(delivery, 0)  # a replacement has had no attempt yet, so it gets its turn
        return False

    async def _settle(self, delivery: Delivery, change: str, pause: float = 0) -> bool:
        values = _names(delivery.task_id, delivery.subscriber.owner, delivery.subscriber.config.id)
        values.update(lease=delivery.lease, version=delivery.event.version, due=time.time() + pause)
        try:
            statement = f"{change} {_ONE} AND lease = :lease"
            return await self._do(lambda db: db.execute(statement, values).rowcount > 0)
        finally:
            self.notifier.notify(OUTBOX)


def put_config(db: Database, caller: str, task_id: str, config: PushConfig, sent: int) -> None:
    values = _names(task_id, caller, config.id) | {"data": config.data, "sent": sent}
    others = "SELECT count(*) FROM task_configs WHERE task = :task AND owner = :owner AND id != :id"
    if db.execute(others, values).fetchone()[0] >= MAX_CONFIGS:
        raise too_many_configs()
    db.execute(
        """INSERT INTO task_configs (task, owner, id, sent, data) VALUES (:task, :owner, :id, :sent, :data)
           ON CONFLICT (task, owner, id) DO UPDATE SET data = :data, attempts = 0,
           due = CASE WHEN lease IS NULL AND due IS NOT NULL THEN :now ELSE due END""",
        values | {"now": time.time()},
    )


def enqueue(db: Database, task_id: str) -> bool:
    """Make the newest event due for each configuration that is not busy with an earlier one."""
    statement = "UPDATE task_configs SET due = ? WHERE task = ? AND due IS NULL"
    return db.execute(statement, (time.time(), key(task_id))).rowcount > 0


def _names(task_id: str, owner: str, config_id: str) -> dict[str, Any]:
    return {"task": key(task_id), "owner": key(owner), "id": key(config_id)}


def _subscriber(owner: str, config_id: str, data: bytes) -> Subscriber:
    return Subscriber(name(owner), PushConfig(name(config_id), data))
