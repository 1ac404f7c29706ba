"""Opening the SQLite file: private, ignored by git, and only if it is ours and of a version that we know."""

import asyncio
import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from orchestrator.storage.sqlite.rows import SUMMARIES, TABLES, Damaged, Database
from supervisors.store import Outage, StoreError

T = TypeVar("T")
APPLICATION_ID = 0x534B4F52
VERSION = 2  # of all that the file holds: runs, conversations and tasks
BUSY_SECONDS = 30
_SMALLEST_PAGE = 512
_DAMAGED = "It is damaged, and was left as it is. Restore it, or name another file."
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space.",
    sqlite3.SQLITE_IOERR: "Check the disk, which may be full.",
    sqlite3.SQLITE_NOTADB: "It is damaged or is no store, and was left as it is. Name another file.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_ERROR: _DAMAGED,  # the statements are fixed, so it is the file that does not fit them
    sqlite3.SQLITE_BUSY: "Another program keeps it locked.",
}
_PASSING = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY


class DatabaseFile:
    """One connection, whose transactions run in one thread in the order that they were asked for."""

    def __init__(self, location: str) -> None:
        self.path = None if location == ":memory:" else Path(location).expanduser().resolve()
        self._db: Database | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._users = 0
        self._damaged = False
        self._counting = threading.Lock()

    @property
    def is_open(self) -> bool:
        return self._users > 0

    def open(self) -> None:
        with self._counting:
            self._users += 1
            self._thread = self._thread or ThreadPoolExecutor(1, "orchestrator-store")

    async def close(self, then: Callable[[], None] = lambda: None) -> None:
        """`then` is called if this was the last user, once the file is closed."""
        with self._counting:
            self._users -= 1
        assert self._thread is not None
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect, then)

    def _disconnect(self, then: Callable[[], None]) -> None:
        if not self._users and self._db is not None and self.path is not None:
            if self._damaged:
                close_untouched(self._db, self.path)
            self._db.close()
            self._db, self._damaged = None, False
            then()

    async def do(self, work: Callable[[Database], T], begin: str = "IMMEDIATE", sync: bool = False) -> T:
        assert self._thread is not None, "open() comes first"
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, self._transact, work, begin, sync
        )

    def _transact(self, work: Callable[[Database], T], begin: str, sync: bool) -> T:
        try:
            if self._db is None:
                self._db = connect(self.path)
                if self.path is None:
                    weakref.finalize(self, self._db.close)
            db = self._db
            if sync:
                db.execute("PRAGMA synchronous = FULL")
            try:
                with db:
                    db.execute(f"BEGIN {begin}")
                    return work(db)
            finally:
                if sync:
                    db.execute("PRAGMA synchronous = NORMAL")
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # SQLite's own message may quote the damaged bytes.
            fix = _DAMAGED if isinstance(error, UnicodeDecodeError) else _FIXES.get(code, "")
            self._damaged |= fix == _DAMAGED
            raise (Outage if code in _PASSING else StoreError)(
                f"The store {self.path or ':memory:'} cannot be used: {error}. {fix}".rstrip()
            ) from None


def connect(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        make_private_file(path)
        _require_whole_pages(path)
    db = sqlite3.connect(
        path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    db.text_factory = lambda data: data.decode(errors="replace")  # the checksums report damaged text
    try:
        if _is_empty(db, path):
            _create(db, path)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        close_untouched(db, path)
        raise
    return db


def close_untouched(db: sqlite3.Connection, path: Path | None) -> None:
    """The last connection to close moves the log into the file, unless that connection is read-only."""
    with closing(db), suppress(sqlite3.Error, OSError):
        if path is not None and Path(f"{path}-wal").stat().st_size:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as last:
                with suppress(sqlite3.Error):
                    last.execute("PRAGMA schema_version")
                db.close()


def make_private_file(path: Path) -> None:
    """Unless it exists, an empty one that only its owner can read, and that git ignores."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _hide_from_git(path)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _hide_from_git(path: Path) -> None:
    """The folder may hold the user's files and rules too, so only the store's own names are added."""
    name = re.sub(r"[][*?\\ ]", r"\\\g<0>", path.name)
    rules = [os.fsencode(f"/{name}{end}") for end in ("", "-wal", "-shm", "-journal", "-owners/")]
    with open(path.parent / ".gitignore", "a+b") as ignore:
        ignore.seek(0)
        present = ignore.read()
        if path.parent.name == ".orchestrator":
            rules = [b"*"]
        if missing := [rule for rule in rules if rule not in present.splitlines()]:
            ignore.write(b"\n" * (present[-1:] not in b"\n") + b"\n".join(missing) + b"\n")


def _require_whole_pages(path: Path) -> None:
    """SQLite would fill a cut page with zeros, and write over a file of one byte. A log can mend either."""
    mendable = any(Path(f"{path}{end}").exists() for end in ("-wal", "-journal"))
    if path.stat().st_size % _SMALLEST_PAGE and not mendable:
        raise StoreError(f"{path} is damaged or is no store, and was left as it is. Name another file.")


def _is_empty(db: sqlite3.Connection, path: Path | None) -> bool:
    """Only reads, so a file that is refused stays as it was."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables and not application:
        return True
    if application != APPLICATION_ID:
        raise StoreError(f"{path} is some other program's database. Name another file as the store.")
    _require_known(version, path)
    if not set(TABLES) <= {sql for (sql,) in db.execute("SELECT sql FROM sqlite_schema")}:
        raise Damaged("its tables are not those of a store")
    return False


def _require_known(version: int, path: object) -> None:
    if version > VERSION:
        raise StoreError(
            f"{path} has format {version}, but this release knows only {VERSION}. Upgrade to open it."
        )


def migrate(db: Database) -> None:
    """For a transaction that adds to the store, so that both happen or neither does.

    Format 2 has logs and entries that a reader of format 1 would misread, and a table of summaries.
    """
    [version] = db.execute("PRAGMA user_version").fetchone()
    _require_known(version, "The store")  # a later release may have migrated it since we connected
    if version < VERSION:
        db.execute(f"CREATE TABLE {SUMMARIES}")
        db.execute(f"PRAGMA user_version = {VERSION}")


def _create(db: sqlite3.Connection, path: Path | None) -> None:
    if path is not None:
        path.chmod(0o600)
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # SQLite does not wait its turn for this one
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _is_empty(db, path):  # another process may have been quicker
            for table in TABLES:
                db.execute(table)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            migrate(db)
