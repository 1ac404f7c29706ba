"""Tasks in a SQLite file, which several processes may share."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from orchestrator.storage.sqlite.database import DatabaseFile, migrate
from orchestrator.storage.sqlite.push import OUTBOX_MARK, SQLitePush, enqueue, put_config
from orchestrator.storage.sqlite.rows import Database
from orchestrator.storage.sqlite.task_tables import (
    COLUMNS,
    HAS_ENDED,
    IS_RUNNING,
    IS_WAITING,
    PARTS_OF_A_TASK,
    add_tables,
    readable,
    require_owner,
    stored,
)
from orchestrator.storage.tasks.keys import key, name
from orchestrator.storage.tasks.notifier import OUTBOX
from orchestrator.storage.tasks.page_tokens import Position
from orchestrator.storage.tasks.protocol import id_taken, too_many_running, too_many_shares
from orchestrator.storage.tasks.records import (
    MAX_PAGE_BYTES,
    MAX_SHARES,
    RUNNING,
    TERMINAL,
    Conflict,
    Event,
    PushConfig,
    Query,
    Snapshot,
    StoredTask,
    TaskHead,
    TaskNotFound,
    Unfinished,
)
from supervisors.store import StoreError

T = TypeVar("T")
POLL_SECONDS = 0.1


class SQLiteTasks(SQLitePush):
    def __init__(self, location: str) -> None:
        self._file = DatabaseFile(location)
        super().__init__(self._file)
        self._watcher: asyncio.Task[None] | None = None

    async def open(self) -> None:
        self._file.open()
        await self._do(add_tables)
        if self._file.path is not None:
            self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._file.close()

    async def _watch(self) -> None:
        """Notify of other processes' writes: one look for all subscribers, a cheap one if nobody wrote."""
        stamp, seen = None, dict[str, Any]()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self.notifier.listeners:
                with suppress(StoreError):  # the subscribers' own reads report it
                    look = partial(_look, list(self.notifier.listeners), stamp)
                    if found := await self._do(look, "DEFERRED"):
                        stamp, now = found
                        self.notifier.notify(*(t for t in now if t not in seen or seen[t] != now[t]))
                        seen = now

    async def _write(self, task_id: str, work: Callable[[Database], tuple[T, bool]]) -> T:
        """`work` also says whether it queued a delivery."""

        def write(db: Database) -> tuple[T, bool]:
            migrate(db)
            return work(db)

        queued = True
        try:
            result, queued = await self._do(write)
            return result
        finally:  # a cancelled write may still happen, and those who wake read behind it
            self.notifier.notify(task_id, *[OUTBOX] * queued)

    async def create(
        self, task: StoredTask, event: bytes, message_id: str, config: PushConfig | None, limit: int | None
    ) -> tuple[StoredTask, bool]:
        owner, message = key(task.owner), key(message_id) or None

        def create(db: Database) -> tuple[tuple[StoredTask, bool], bool]:
            earlier = f"SELECT {COLUMNS} FROM tasks WHERE owner = ? AND message = ?"
            if row := db.execute(earlier, (owner, message)).fetchone():
                return (stored(row), False), False
            if db.execute("SELECT 1 FROM tasks WHERE id = ?", (key(task.id),)).fetchone():
                raise id_taken()
            if task.state in RUNNING:
                _admit(db, task.owner, limit)
            names = key(task.id), owner, key(task.context_id)
            db.execute(
                f"INSERT INTO tasks ({COLUMNS}, message, written) VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?)",
                (*names, task.state, task.status_time, task.data, message, time.time()),
            )
            if config is not None:
                put_config(db, task.owner, task.id, config, 0)
            return (task, True), _announce(db, task, event)

        return await self._write(task.id, create)

    async def update(
        self, task_id: str, version: int | None, snapshot: Snapshot, event: bytes, limit: int | None
    ) -> StoredTask:
        def update(db: Database) -> tuple[StoredTask, bool]:
            row = db.execute(f"SELECT {COLUMNS} FROM tasks WHERE id = ?", (key(task_id),)).fetchone()
            if row is None:
                raise TaskNotFound
            old = stored(row)
            if old.state in TERMINAL or version not in (None, old.version):
                raise Conflict(old)
            if snapshot.state in RUNNING and old.state not in RUNNING:
                _admit(db, old.owner, limit)
            task = replace(old, version=old.version + 1, **asdict(snapshot))
            db.execute(
                """UPDATE tasks SET version = ?, state = ?, status_time = ?, data = ?, written = ?,
                   rings = rings + 1 WHERE id = ?""",
                (task.version, task.state, task.status_time, task.data, time.time(), key(task_id)),
            )
            return task, _announce(db, task, event)

        return await self._write(task_id, update)

    async def get(self, caller: str, task_id: str) -> StoredTask:
        return stored(await self._do(lambda db: readable(db, caller, task_id, COLUMNS), "DEFERRED"))

    async def page(
        self, owner: str, query: Query, after: Position | None, size: int
    ) -> tuple[list[StoredTask], int]:
        matches = "FROM tasks WHERE owner = ? AND status_time >= ?"
        values: list[Any] = [key(owner), query.since]
        for column, value in ("context", query.context_id), ("state", query.state):
            if value:
                matches += f" AND {column} = ?"
                values.append(key(value))
        beyond, place = ("AND (status_time, id) < (?, ?)", (after[0], key(after[1]))) if after else ("", ())

        def page(db: Database) -> tuple[list[StoredTask], int]:
            (total,) = db.execute(f"SELECT count(*) {matches}", values).fetchone()
            rows = db.execute(
                f"SELECT {COLUMNS} {matches} {beyond} ORDER BY status_time DESC, id DESC LIMIT ?",
                (*values, *place, size),
            )
            tasks, room = [], MAX_PAGE_BYTES
            with closing(rows):
                for task in map(stored, rows):
                    tasks.append(task)
                    if (room := room - len(task.data)) < 0 and len(tasks) > 1:
                        break
            return tasks, total

        return await self._do(page, "DEFERRED")

    async def events(self, caller: str, task_id: str, after: int, limit: int) -> tuple[list[Event], bool]:
        def events(db: Database) -> tuple[list[Event], bool]:
            (state,) = readable(db, caller, task_id, "state")
            rows = db.execute(
                """SELECT version, state, data FROM task_events WHERE task = ? AND version > ?
                   ORDER BY version LIMIT ?""",
                (key(task_id), after, limit),
            )
            return [Event(*row) for row in rows], state in TERMINAL

        return await self._do(events, "DEFERRED")

    async def share(self, owner: str, task_id: str, reader: str) -> None:
        def share(db: Database) -> None:
            require_owner(db, owner, task_id)
            pair = key(task_id), key(reader)
            others = "SELECT count(*) FROM task_shares WHERE task = ? AND reader != ?"
            if db.execute(others, pair).fetchone()[0] >= MAX_SHARES:
                raise too_many_shares()
            db.execute("INSERT OR IGNORE INTO task_shares VALUES (?, ?)", pair)

        await self._do(share)

    async def revoke(self, owner: str, task_id: str, reader: str) -> None:
        def revoke(db: Database) -> None:
            require_owner(db, owner, task_id)
            pair = key(task_id), key(reader)
            db.execute("DELETE FROM task_shares WHERE task = ? AND reader = ?", pair)
            db.execute("DELETE FROM task_configs WHERE task = ? AND owner = ?", pair)
            db.execute("UPDATE tasks SET rings = rings + 1 WHERE id = ?", pair[:1])

        try:
            await self._do(revoke, sync=True)  # a loss of power must not bring a share back
        finally:
            self.notifier.notify(task_id)

    async def shares(self, owner: str, task_id: str) -> list[str]:
        def shares(db: Database) -> list[str]:
            require_owner(db, owner, task_id)
            rows = db.execute("SELECT reader FROM task_shares WHERE task = ?", (key(task_id),))
            return [name(reader) for (reader,) in rows]

        return await self._do(shares, "DEFERRED")

    async def unfinished(self, after: str, limit: int) -> list[StoredTask]:
        query = f"SELECT {COLUMNS} FROM tasks WHERE {IS_RUNNING} AND id > ? ORDER BY id LIMIT ?"
        return await self._do(
            lambda db: list(map(stored, db.execute(query, (key(after), limit)))), "DEFERRED"
        )

    async def heads(self, which: Unfinished, after: str, limit: int) -> list[TaskHead]:
        matches = IS_RUNNING if which == "running" else IS_WAITING
        query = f"SELECT id, owner, version FROM tasks WHERE {matches} AND id > ? ORDER BY id LIMIT ?"
        rows = await self._do(lambda db: db.execute(query, (key(after), limit)).fetchall(), "DEFERRED")
        return [TaskHead(name(task), name(owner), version) for task, owner, version in rows]

    async def probe(self) -> None:
        await self._do(lambda db: db.execute("REPLACE INTO tasks_probe VALUES (1, randomblob(16))").close())

    async def running(self, owner: str) -> int:
        return await self._do(lambda db: _running(db, owner), "DEFERRED")

    async def expire(self, age: float, limit: int) -> list[str]:
        def expire(db: Database) -> list[str]:
            # The first condition is that of the index.
            old = f"""SELECT id FROM tasks WHERE NOT {IS_RUNNING} AND {HAS_ENDED} AND written <= ?
                ORDER BY written LIMIT ?"""
            ids = db.execute(old, (time.time() - age, limit)).fetchall()
            for table in PARTS_OF_A_TASK:
                db.executemany(f"DELETE FROM {table} WHERE task = ?", ids)
            db.executemany("DELETE FROM tasks WHERE id = ?", ids)
            db.executemany("INSERT OR IGNORE INTO tasks_expired VALUES (?)", ids)
            newest = "SELECT id FROM tasks_expired ORDER BY rowid DESC LIMIT ?"
            return [name(task) for (task,) in db.execute(newest, (limit,))]

        expired = await self._do(expire)
        self.notifier.notify(*expired)
        return expired

    async def forget(self, task_ids: list[str]) -> None:
        ids = [(key(task_id),) for task_id in task_ids]
        await self._do(lambda db: db.executemany("DELETE FROM tasks_expired WHERE id = ?", ids).close())


def _running(db: Database, owner: str) -> int:
    query = f"SELECT count(*) FROM tasks INDEXED BY tasks_by_state WHERE owner = ? AND {IS_RUNNING}"
    return int(db.execute(query, (key(owner),)).fetchone()[0])


def _admit(db: Database, owner: str, limit: int | None) -> None:
    if limit is not None and _running(db, owner) >= limit:
        raise too_many_running(limit)


def _announce(db: Database, task: StoredTask, event: bytes) -> bool:
    if not event:
        return False
    db.execute("INSERT INTO task_events VALUES (?, ?, ?, ?)", (key(task.id), task.version, task.state, event))
    return enqueue(db, task.id)


def _look(topics: list[str], stamp: int | None, db: Database) -> tuple[int, dict[str, Any]] | None:
    (now,) = db.execute("PRAGMA data_version").fetchone()
    if now == stamp:
        return None
    rings = "SELECT rings FROM tasks WHERE id = ?"
    return now, {
        topic: (db.execute(OUTBOX_MARK) if topic == OUTBOX else db.execute(rings, (key(topic),))).fetchone()
        for topic in topics
    }
