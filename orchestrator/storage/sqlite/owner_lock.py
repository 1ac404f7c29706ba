"""Whether a run's owner is alive. It holds a lock on a file, which the system frees the moment it dies."""

import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path


class Owner:
    """The lock is SQLite's, which works on every platform, and between two owners in one process."""

    def __init__(self, folder: Path | None) -> None:
        self.name = uuid.uuid4().hex
        self._folder = folder
        self._lock: sqlite3.Connection | None = None

    def appear(self) -> None:
        if self._lock is None and self._folder is not None:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / self.name).touch(0o600)
            self._lock = sqlite3.connect(
                self._folder / self.name, isolation_level=None, check_same_thread=False
            )
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._lock.execute("BEGIN EXCLUSIVE")

    def leave(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None
            self.forget(self.name)

    def forget(self, name: str) -> None:
        if self._folder is not None and name.isalnum():
            with suppress(OSError):
                (self._folder / name).unlink()

    def sees_alive(self, name: str) -> bool:
        if self._folder is None or not name.isalnum():
            return False
        try:
            with closing(
                sqlite3.connect(f"{(self._folder / name).as_uri()}?mode=ro", uri=True, timeout=0)
            ) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False
