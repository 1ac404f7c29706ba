"""Runs in one SQLite file, which several processes may share. All of its work is done in one thread."""

import time
import zlib
from typing import Any, cast

from orchestrator.stores.database import Database, DatabaseFile
from orchestrator.stores.owners import Owner
from supervisors.store import Decision, RunActive, RunInfo, RunStatus, StoredRun, StoreError

_INFO = "run_id, name, goal, status, created, updated, owner"


class SQLiteStore:
    def __init__(self, location: str) -> None:
        self._file = DatabaseFile(location)
        self._do = self._file.do
        self.path = self._file.path
        self._owner = Owner(self.path and self.path.with_name(f"{self.path.name}-owners"))
        self._owned: set[str] = set()

    def open(self) -> None:
        self._file.open()

    async def close(self) -> None:
        await self._file.close(then=self._owner.leave)

    def _row(self, db: Database, run_id: str, columns: str) -> Any:
        row = db.execute(f"SELECT {columns} FROM runs WHERE run_id = ?", (_text(run_id),)).fetchone()
        if row is None:
            raise StoreError(
                f"There is no run {run_id!r} in {self.path or ':memory:'}. To list them: orchestrator runs"
            )
        return row

    def _is_active(self, run_id: str, owner: str | None) -> bool:
        return (
            run_id in self._owned
            if owner == self._owner.name
            else bool(owner and self._owner.sees_alive(owner))
        )

    def _info(self, row: Any) -> RunInfo:
        run_id, name, goal, status, created, updated, owner = row
        active = self._is_active(run_id, owner)
        if status == "running" and not active:
            status = "interrupted"
        return RunInfo(run_id, name, goal, cast(RunStatus, status), created, updated, active)

    def _require_idle(self, db: Database, run_id: str) -> int:
        run, owner = self._row(db, run_id, "run, owner")
        if self._is_active(run_id, owner):
            raise RunActive(
                f"The run {run_id} is already active. Wait for it, or stop the process that has it."
            )
        if owner and owner != self._owner.name:
            self._owner.forget(owner)
        return int(run)

    async def create(self, run_id: str, name: str, goal: str, chunk: bytes) -> None:
        def create(db: Database) -> None:
            if db.execute("SELECT 1 FROM runs WHERE run_id = ?", (run_id,)).fetchone():
                raise StoreError(f"There is a run {run_id!r} already. Resume it, or choose another run_id.")
            self._owner.appear()
            row = run_id, _text(name), _text(goal), "running", time.time(), time.time(), self._owner.name
            db.execute(f"INSERT INTO runs ({_INFO}, chunks) VALUES (?, ?, ?, ?, ?, ?, ?, 0)", row)
            self._append(db, run_id, chunk, "running")
            self._owned.add(run_id)

        await self._do(create)

    async def acquire(self, run_id: str) -> None:
        def acquire(db: Database) -> None:
            run = self._require_idle(db, run_id)
            self._owner.appear()
            db.execute("UPDATE runs SET owner = ? WHERE run = ?", (self._owner.name, run))
            self._owned.add(run_id)

        await self._do(acquire)

    def _append(self, db: Database, run_id: str, chunk: bytes, status: RunStatus) -> None:
        run, number, owner = self._row(db, run_id, "run, chunks, owner")
        if owner != self._owner.name:
            raise StoreError(f"The run {run_id} has been taken over by another process.")
        db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", (run, number, zlib.crc32(chunk), chunk))
        db.execute(
            "UPDATE runs SET chunks = ?, status = ?, updated = ? WHERE run = ?",
            (number + 1, status, time.time(), run),
        )

    async def append(self, run_id: str, chunk: bytes, status: RunStatus, sync: bool) -> None:
        await self._do(lambda db: self._append(db, run_id, chunk, status), sync=sync)

    async def release(self, run_id: str) -> None:
        def release(db: Database) -> None:
            db.execute(
                "UPDATE runs SET owner = NULL WHERE run_id = ? AND owner = ?", (run_id, self._owner.name)
            )

        try:
            await self._do(release)
        finally:
            self._owned.discard(run_id)

    async def read(self, run_id: str) -> StoredRun:
        def read(db: Database) -> StoredRun:
            run, count, *info = self._row(db, run_id, f"run, chunks, {_INFO}")
            rows = db.execute(
                "SELECT checksum, data FROM chunks WHERE run = ? ORDER BY number", (run,)
            ).fetchall()
            if len(rows) != count or any(
                type(data) is not bytes or zlib.crc32(data) != check for check, data in rows
            ):
                raise StoreError(
                    f"The journal of run {run_id} is damaged. Restore {self.path} from a backup."
                )
            return StoredRun(self._info(info), [data for _, data in rows], self._decisions(db, run_id))

        return await self._do(read, "DEFERRED")

    async def decide(self, run_id: str, decision: Decision) -> None:
        def decide(db: Database) -> None:
            for earlier in self._decisions(db, run_id, decision.id):
                raise StoreError(f"{decision.id} was already decided by {earlier.by}: {earlier.action}.")
            row = decision.id, decision.action, _text(decision.text), _text(decision.by), decision.time
            db.execute(
                "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", (*self._row(db, run_id, "run"), *row)
            )

        await self._do(decide, sync=True)

    def _decisions(self, db: Database, run_id: str, item: str | None = None) -> list[Decision]:
        query = (
            "SELECT item, action, text, person, time FROM decisions WHERE run = ?"
            + " AND item = ?" * bool(item)
        )
        return [
            Decision(*row) for row in db.execute(query, (*self._row(db, run_id, "run"), *[item] * bool(item)))
        ]

    async def decisions(self, run_id: str) -> list[Decision]:
        return await self._do(lambda db: self._decisions(db, run_id), "DEFERRED")

    async def runs(self) -> list[RunInfo]:
        query = f"SELECT {_INFO} FROM runs ORDER BY run DESC"
        return await self._do(lambda db: list(map(self._info, db.execute(query))), "DEFERRED")

    async def delete(self, run_id: str) -> None:
        def delete(db: Database) -> None:
            run = self._require_idle(db, run_id)
            for table in ("decisions", "chunks", "runs"):
                db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))

        await self._do(delete)


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()
