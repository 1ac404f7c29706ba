"""Opening the SQLite file: private, ignored by git, and only if it is ours and of a version that we know."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from supervisors.store import StoreError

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
