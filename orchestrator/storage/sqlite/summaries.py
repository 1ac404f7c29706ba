"""The table of summaries, and searches of it."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any
from zlib import crc32

from orchestrator.storage.sqlite import rows
from orchestrator.storage.sqlite.rows import Damaged, Database, RunRow
from supervisors.journal import entries
from supervisors.journal.summary import decoded, news_in, summarise, updated
from supervisors.store import GROUP_END, UNFINISHED, RunQuery, Summary, group_of, searched_text

BATCH = 500


def has_summaries(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'summaries'").fetchall())


def of(db: Database, row: RunRow) -> Summary:
    if group_of(row.run_id):
        return Summary()
    query = "SELECT data, checksum FROM summaries WHERE run = ?"
    found = has_summaries(db) and db.execute(query, (row.run,)).fetchone()
    return _checked(*found) if found else _from_journal(db, row)


def _from_journal(db: Database, row: RunRow) -> Summary:
    """For a run of format 1. One damaged journal must not keep the other runs from being listed."""
    found = db.execute("SELECT data FROM chunks WHERE place BETWEEN ? AND ? ORDER BY place", row.places)
    return summarise(data for (data,) in found if type(data) is bytes)


def _checked(data: object, checksum: int) -> Summary:
    if type(data) is not bytes or crc32(data) != checksum:
        raise Damaged("a run's summary fails its checksum")
    return decoded(data)


def add(db: Database, row: RunRow, chunk: bytes) -> None:
    """Before the chunk itself is added. Most chunks change nothing here."""
    if not group_of(row.run_id) and ((news := news_in(chunk)) or not row.chunks):
        put(db, row.run, updated(of(db, row) if row.chunks else Summary(), news))


def put(db: Database, run: int, summary: Summary) -> None:
    data = entries.encode(summary)
    values = run, ascii(summary.owner), summary.asked, data, crc32(data)
    db.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)", values)


def delete(db: Database, row: RunRow) -> None:
    if has_summaries(db):
        db.execute("DELETE FROM summaries WHERE run = ?", (row.run,))


def missing(db: Database) -> list[int]:
    """The runs that have no summary in the table, which are those of format 1."""
    query = "SELECT run FROM runs WHERE run NOT IN (SELECT run FROM summaries) AND NOT instr(run_id, ?)"
    return [run for (run,) in db.execute(query, (GROUP_END,))]


def fill(db: Database, runs: Sequence[int]) -> None:
    """Each is read again, as another process may have added to it or deleted it since it was found."""
    for run in runs:
        for values in rows.checked(db.execute("SELECT * FROM runs WHERE run = ?", (run,))):
            if not group_of((row := RunRow(*values)).run_id):
                put(db, run, of(db, row))


def make_temporary(db: Database) -> None:
    """Reading never changes a store of format 1, so there the table lasts until the caller rolls back."""
    db.execute(f"CREATE TEMP TABLE {rows.SUMMARIES}")
    fill(db, missing(db))


def _select(db: Database, columns: str, query: RunQuery, *more: tuple[str, Any]) -> Any:
    conditions = [
        ("name = ?", query.skill and rows.text(query.skill)),
        ("created >= ?", query.since),
        ("created < ?", query.until),
        ("instr(searched_text(run_id, name, goal), ?)", rows.text(query.search) or None),
        *more,
    ]
    tests = [test for test, value in conditions if value is not None]
    values = [value for _, value in conditions if value is not None]
    owners = None if query.owners is None else [ascii(owner) for owner in query.owners]
    for column, among in ("status", query.stored_statuses), ("whose", owners):
        if among is not None:
            tests.append(f"{column} IN ({', '.join('?' * len(among))})")
            values += among
    if query.search:
        db.create_function("searched_text", 3, searched_text)
    where = " AND ".join(tests) or "1"
    return db.execute(
        f"SELECT {columns} FROM summaries JOIN runs USING (run) WHERE {where} ORDER BY run DESC", values
    )


def candidates(db: Database, query: RunQuery, last: RunRow | None) -> Generator[RunRow, None, None]:
    """Newest first. Whether a run that is stored as running was interrupted is for the caller to see."""
    with closing(_select(db, "runs.*", query, ("run < ?", last and last.run))) as found:
        for values in found:
            yield RunRow(*rows.checked([values])[0])


def by_skill(db: Database, query: RunQuery) -> list[tuple[str, Summary]]:
    found = _select(db, "name, data, summaries.checksum", query)
    return [(name, _checked(data, checksum)) for name, data, checksum in found]


def asking(db: Database, query: RunQuery) -> list[tuple[float, str]]:
    unfinished = RunQuery(frozenset(UNFINISHED), query.owners, query.skill)
    return list(_select(db, "asked, run_id", unfinished, ("asked >= ?", 0)))
