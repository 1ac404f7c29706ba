"""Opening the SQLite file: private, ignored by git, and only if it is ours and of a version that we know."""

import asyncio
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from supervisors.store import StoreError

T = TypeVar("T")
Database = sqlite3.Connection
APPLICATION_ID = 0x534B4F52
VERSION = 1
BUSY_SECONDS = 30
_TABLES = (
    """CREATE TABLE runs (run INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        goal TEXT NOT NULL, status TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL,
        owner TEXT, chunks INTEGER NOT NULL)""",
    """CREATE TABLE chunks (run INTEGER NOT NULL, number INTEGER NOT NULL, checksum INTEGER NOT NULL,
        data BLOB NOT NULL, PRIMARY KEY (run, number))""",
    """CREATE TABLE decisions (run INTEGER NOT NULL, item TEXT NOT NULL, action TEXT NOT NULL,
        text TEXT NOT NULL, person TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (run, item))""",
)
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space.",
    sqlite3.SQLITE_IOERR: "Check the disk, which may be full.",
    sqlite3.SQLITE_NOTADB: "It is damaged or is no store, and was left as it is. Name another file.",
    sqlite3.SQLITE_CORRUPT: "It is damaged, and was left as it is. Restore it, or name another file.",
    sqlite3.SQLITE_BUSY: "Another program keeps it locked.",
}


class DatabaseFile:
    """One connection, whose transactions run in one thread in the order that they were asked for."""

    def __init__(self, location: str) -> None:
        self.path = None if location == ":memory:" else Path(location).expanduser().resolve()
        self._db: Database | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._users = 0
        self._counting = threading.Lock()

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
            self._db.close()
            self._db = None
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
        except (sqlite3.Error, OSError) as error:
            fix = _FIXES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
            raise StoreError(
                f"The store {self.path or ':memory:'} cannot be used: {error}. {fix}".rstrip()
            ) from None


def connect(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        _make_file(path)
    db = sqlite3.connect(
        path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        if _is_empty(db, path):
            _create(db, path)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        db.close()
        raise
    return db


def _make_file(path: Path) -> None:
    if path.exists():
        return
    own_folder = not path.parent.exists() or path.parent.name == ".orchestrator"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), open(path.parent / ".gitignore", "x") as ignore:
        ignore.write("*\n" if own_folder else f"/.gitignore\n/{path.name}*\n")
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _is_empty(db: sqlite3.Connection, path: Path | None) -> bool:
    """Only reads, so a file that is refused stays as it was."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables and not application:
        return True
    if application != APPLICATION_ID:
        raise StoreError(f"{path} is some other program's database. Name another file as the store.")
    if version > VERSION:
        raise StoreError(
            f"{path} has format {version}, but this release knows only {VERSION}. Upgrade to open it."
        )
    return False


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
            for table in _TABLES:
                db.execute(table)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
