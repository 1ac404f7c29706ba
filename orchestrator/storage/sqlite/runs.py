"""Runs in one SQLite file, which several processes may share. All of its work is done in one thread."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TypeVar

from orchestrator.storage.sqlite import rows, summaries
from orchestrator.storage.sqlite.database import DatabaseFile, migrate
from orchestrator.storage.sqlite.owner_lock import Owner
from orchestrator.storage.sqlite.rows import Damaged, Database, RunRow
from supervisors.store import (
    Decision,
    NotStored,
    Outage,
    RunActive,
    RunInfo,
    RunQuery,
    RunStatus,
    StoredRun,
    StoreError,
    Summary,
    group_of,
)

T = TypeVar("T")
RELEASE_PAUSE = 1.0  # seconds between the tries at a release that an outage has held up


class SQLiteStore:
    def __init__(self, location: str) -> None:
        self._file = DatabaseFile(location)
        self._do = self._file.do
        self.path = self._file.path
        self._owner = Owner(self.path and self.path.with_name(f"{self.path.name}-owners"))
        self._owned: set[str] = set()
        self._unreleased: set[str] = set()
        self._releasing: asyncio.Task[None] | None = None

    def open(self) -> None:
        self._file.open()

    async def close(self) -> None:
        await self._file.close(then=self._owner.leave)

    def _row(self, db: Database, run_id: str) -> RunRow:
        row = rows.find_run(db, run_id)
        if row is None:
            # A conversation is missing whenever one begins, which must not cost a search of the table.
            if not group_of(run_id) and any(each.run_id == run_id for each in rows.all_runs(db)):
                raise Damaged(f"its index lacks the run {run_id}")
            raise NotStored(
                f"There is no run {run_id!r} in {self.path or ':memory:'}. To list them: orchestrator runs"
            )
        return row

    def _is_active(self, row: RunRow) -> bool:
        if row.owner == self._owner.name:
            return row.run_id in self._owned
        return bool(row.owner and self._owner.sees_alive(row.owner))

    def _info(self, db: Database, row: RunRow) -> RunInfo:
        active = self._is_active(row)
        status = "interrupted" if row.status == "running" and not active else row.status
        summary = summaries.of(db, row)
        totals = summary.owner, summary.tokens, summary.cost
        return RunInfo(row.run_id, row.name, row.goal, status, row.created, row.updated, active, *totals)

    def _require_idle(self, db: Database, run_id: str) -> RunRow:
        row = self._row(db, run_id)
        if self._is_active(row):
            raise RunActive(
                f"The run {run_id} is already active. Wait for it, or stop the process that has it."
            )
        if row.owner and row.owner != self._owner.name:
            self._owner.forget(row.owner)
        return row

    async def create(self, run_id: str, name: str, goal: str, chunk: bytes) -> None:
        def create(db: Database) -> None:
            if rows.find_run(db, run_id):
                raise StoreError(f"There is a run {run_id!r} already. Resume it, or choose another run_id.")
            migrate(db)
            self._owner.appear()
            row = rows.add_run(db, run_id, name, goal, time.time(), self._owner.name)
            summaries.add(db, row, chunk)
            rows.add_chunk(db, row, chunk, "running", row.created)
            self._own(db, run_id)

        await self._do(create)

    async def acquire(self, run_id: str) -> None:
        def acquire(db: Database) -> None:
            row = self._require_idle(db, run_id)
            if not group_of(run_id):  # a conversation is taken for each turn, which reads only what is new
                self._read(db, row)  # a damaged run is refused before anything is written
            self._owner.appear()
            rows.update_run(db, row, owner=self._owner.name)
            self._own(db, run_id)

        await self._do(acquire)

    def _own(self, db: Database, run_id: str) -> None:
        db.commit()  # which may fail, as on a full disk
        self._owned.add(run_id)

    async def append(self, run_id: str, chunk: bytes, status: RunStatus, sync: bool) -> None:
        def append(db: Database) -> None:
            row = self._row(db, run_id)
            if row.owner != self._owner.name:
                raise RunActive(f"The run {run_id} has been taken over by another process.")
            migrate(db)
            summaries.add(db, row, chunk)
            rows.add_chunk(db, row, chunk, status, time.time())

        await self._do(append, sync=sync)

    async def release(self, run_id: str) -> None:
        try:
            await self._do(partial(self._sign_off, run_id))
        except Outage:
            self._unreleased.add(run_id)
            if self._releasing is None or self._releasing.done():
                self._releasing = asyncio.create_task(self._release_later())
            raise
        finally:
            self._owned.discard(run_id)

    def _sign_off(self, run_id: str, db: Database) -> None:
        if (row := rows.find_run(db, run_id)) and row.owner == self._owner.name:
            rows.update_run(db, row, owner=None)

    async def _release_later(self) -> None:
        """Otherwise other processes would find these runs active until this one closes the store."""

        def sign_off(run_ids: set[str], db: Database) -> None:
            for run_id in run_ids - self._owned:  # the others have been taken again
                self._sign_off(run_id, db)

        while self._unreleased:
            await asyncio.sleep(RELEASE_PAUSE)
            run_ids, self._unreleased = self._unreleased, set()
            try:
                if self._file.is_open:
                    await self._do(partial(sign_off, run_ids))
            except Outage:
                self._unreleased |= run_ids
            except StoreError:
                return  # whoever uses the file next is told that it is damaged

    def _read(self, db: Database, row: RunRow, after: int = 0, decisions_after: int = 0) -> StoredRun:
        return StoredRun(
            self._info(db, row), rows.chunks(db, row, after), rows.decisions(db, row, decisions_after)
        )

    async def info(self, run_id: str) -> RunInfo:
        return await self._do(lambda db: self._info(db, self._row(db, run_id)), "DEFERRED")

    async def read(self, run_id: str, after: int = 0, decisions_after: int = 0) -> StoredRun:
        return await self._do(
            lambda db: self._read(db, self._row(db, run_id), after, decisions_after), "DEFERRED"
        )

    async def decide(self, run_id: str, decision: Decision) -> None:
        def decide(db: Database) -> None:
            row = self._row(db, run_id)
            if earlier := rows.find_decision(db, row, decision.id):
                raise StoreError(f"{decision.id} was already decided by {earlier.by}: {earlier.action}.")
            migrate(db)
            rows.add_decision(db, row, decision)

        await self._do(decide, sync=True)

    async def decisions(self, run_id: str, after: int = 0) -> list[Decision]:
        return await self._do(lambda db: rows.decisions(db, self._row(db, run_id), after), "DEFERRED")

    async def runs(self, group: str = "") -> list[RunInfo]:
        return await self._do(
            lambda db: [self._info(db, row) for row in rows.all_runs(db, group)], "DEFERRED"
        )

    async def find(self, query: RunQuery) -> list[RunInfo]:
        def find(db: Database) -> list[RunInfo]:
            last = None if query.after is None else self._row(db, query.after)
            with closing(summaries.candidates(db, query, last)) as found:
                return list(
                    islice(filter(query.matches, (self._info(db, row) for row in found)), query.limit)
                )

        return await self._search(find)

    async def summaries(self, query: RunQuery) -> list[tuple[str, Summary]]:
        return await self._search(lambda db: summaries.by_skill(db, query))

    async def asking(self, query: RunQuery) -> list[tuple[float, str]]:
        return await self._search(lambda db: summaries.asking(db, query))

    async def _search(self, work: Callable[[Database], list[T]]) -> list[T]:
        """Runs of format 1 get their summaries first, in batches, so that other writers have their turns."""
        missing: list[int] = []

        def search(db: Database) -> list[T]:
            if summaries.has_summaries(db):
                missing[:] = summaries.missing(db)
                return [] if missing else work(db)
            summaries.make_temporary(db)
            found = work(db)
            db.rollback()
            return found

        while True:
            found = await self._do(search, "DEFERRED")
            if not missing:
                return found
            for start in range(0, len(missing), summaries.BATCH):
                await self._do(partial(summaries.fill, runs=missing[start : start + summaries.BATCH]))

    async def delete(self, run_id: str) -> None:
        def delete(db: Database) -> None:
            row = self._require_idle(db, run_id)
            summaries.delete(db, row)
            rows.delete_run(db, row)

        await self._do(delete)
