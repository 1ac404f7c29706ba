"""The store's rows. SQLite does not notice a flipped bit, so they have checksums and are counted."""

import sqlite3
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from supervisors.store import Decision, RunStatus, group_of

Database = sqlite3.Connection
# The action of an approval with changed arguments. Its text is JSON, so the table needs no new column.
_EDIT = "edit"
TABLES = (
    "CREATE TABLE runs (run INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, "
    "goal TEXT NOT NULL, status TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL, owner TEXT, "
    "chunks INTEGER NOT NULL, decisions INTEGER NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE chunks (place INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE decisions (run INTEGER NOT NULL, item TEXT NOT NULL, action TEXT NOT NULL, "
    "text TEXT NOT NULL, person TEXT NOT NULL, time REAL NOT NULL, checksum INTEGER NOT NULL, "
    "PRIMARY KEY (run, item))",
)
# Since format 2. `whose` is the run's owner in the sense of `RunInfo`, and not the process that has it.
SUMMARIES = (
    "summaries (run INTEGER PRIMARY KEY, whose TEXT NOT NULL, asked REAL, data BLOB NOT NULL, "
    "checksum INTEGER NOT NULL)"
)


class Damaged(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class RunRow(NamedTuple):
    run: int
    run_id: str
    name: str
    goal: str
    status: RunStatus
    created: float
    updated: float
    owner: str | None
    chunks: int = 0
    decisions: int = 0

    @property
    def places(self) -> tuple[int, int]:
        """The first and last key for its chunks. With no index, a commit writes one page fewer."""
        return self.run << 32, ((self.run + 1) << 32) - 1


def all_runs(db: Database, group: str = "") -> list[RunRow]:
    if group:
        # Without the index, a few conversations would cost as much to list as all.
        found = db.execute("SELECT * FROM runs WHERE run_id > ? AND run_id < ?", (group, f"{group[:-1]} "))
    else:
        found = db.execute("SELECT * FROM runs")
    rows = (RunRow(*row) for row in checked(found))
    return sorted((row for row in rows if group_of(row.run_id) == group), reverse=True)


def find_run(db: Database, run_id: str) -> RunRow | None:
    found = checked(db.execute("SELECT * FROM runs WHERE run_id = ?", (text(run_id),)))
    return RunRow(*found[0]) if found else None


def add_run(db: Database, run_id: str, name: str, goal: str, now: float, owner: str) -> RunRow:
    [run] = db.execute("SELECT coalesce(max(run), 0) + 1 FROM runs").fetchone()
    row = RunRow(run, run_id, text(name), text(goal), "running", now, now, owner)
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, checksum_of(row)))
    return row


def update_run(db: Database, row: RunRow, **changes: Any) -> None:
    row = row._replace(**changes)
    db.execute(
        "UPDATE runs SET status = ?, updated = ?, owner = ?, chunks = ?, decisions = ?, checksum = ? "
        "WHERE run = ?",
        (row.status, row.updated, row.owner, row.chunks, row.decisions, checksum_of(row), row.run),
    )


def add_chunk(db: Database, row: RunRow, chunk: bytes, status: RunStatus, now: float) -> None:
    checksum = zlib.crc32(chunk, row.chunks)
    db.execute("INSERT INTO chunks VALUES (?, ?, ?)", (row.places[0] + row.chunks, checksum, chunk))
    update_run(db, row, chunks=row.chunks + 1, status=status, updated=now)


def chunks(db: Database, row: RunRow, after: int) -> list[bytes]:
    first, last = row.places
    found = db.execute(
        "SELECT checksum, data FROM chunks WHERE place BETWEEN ? AND ? ORDER BY place", (first + after, last)
    )
    sound = [
        data
        for number, (checksum, data) in enumerate(found, after)
        if type(data) is bytes and zlib.crc32(data, number) == checksum
    ]
    if len(sound) != max(row.chunks - after, 0):
        raise Damaged(f"the journal of run {row.run_id} fails its checksum")
    return sound


def add_decision(db: Database, row: RunRow, decision: Decision) -> None:
    said: tuple[str, str] = decision.action, decision.text
    if decision.arguments is not None:
        said = _EDIT, msgspec.json.encode((text(decision.text), decision.arguments)).decode()
    values = row.run, *map(text, (decision.id, *said, decision.by)), float(decision.time)
    db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", (*values, checksum_of(values)))
    update_run(db, row, decisions=row.decisions + 1)


def decisions(db: Database, row: RunRow, after: int) -> list[Decision]:
    wanted = max(row.decisions - after, 0)
    if after:
        # Going back from the table's end finds the newest ones. The index would visit all of the run's.
        query = "SELECT * FROM decisions NOT INDEXED WHERE run = ? ORDER BY rowid DESC LIMIT ?"
        found = checked(db.execute(query, (row.run, wanted)))[::-1]
    else:
        found = checked(db.execute("SELECT * FROM decisions WHERE run = ? ORDER BY rowid", (row.run,)))
    if len(found) != wanted:
        raise Damaged(f"a decision on run {row.run_id} is missing")
    return [_decision(*values) for _, *values in found]


def find_decision(db: Database, row: RunRow, item: str) -> Decision | None:
    query = "SELECT * FROM decisions WHERE run = ? AND item = ?"
    found = checked(db.execute(query, (row.run, text(item))))
    return _decision(*found[0][1:]) if found else None


def _decision(item: str, action: Any, said: str, by: str, time: float) -> Decision:
    if action != _EDIT:
        return Decision(item, action, said, by, time)
    try:
        said, arguments = msgspec.json.decode(said, type=tuple[str, dict[str, Any]])
    except (ValueError, RecursionError):
        raise Damaged(f"the decision on {item} cannot be read") from None
    return Decision(item, "approve", said, by, time, arguments)


def delete_run(db: Database, row: RunRow) -> None:
    db.execute("DELETE FROM chunks WHERE place BETWEEN ? AND ?", row.places)
    for table in ("decisions", "runs"):
        db.execute(f"DELETE FROM {table} WHERE run = ?", (row.run,))


def text(value: str) -> str:
    return value.encode(errors="replace").decode()


def checksum_of(values: Iterable[Any]) -> int:
    return zlib.crc32(ascii(list(values)).encode())


def checked(found: Iterable[Any]) -> list[Any]:
    rows = []
    for *values, checksum in list(found):
        if checksum_of(values) != checksum:
            raise Damaged("a row fails its checksum")
        rows.append(values)
    return rows
