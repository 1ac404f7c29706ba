"""A consistent copy of a SQLite store, taken while other processes write to it."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from orchestrator.storage.sqlite.database import BUSY_SECONDS
from supervisors.store import StoreError


def back_up(store: Path, target: Path) -> None:
    """Write all that `store` holds now to the new file `target`, which appears only once it is whole.

    Raises `StoreError`. Writers are not held up, and the copy is readable by its owner only.
    """
    # SQLite would apply a log that it finds beside the copy, whichever database that log was written for.
    for taken in (target, Path(f"{target}-wal")):
        if os.path.lexists(taken):
            raise StoreError(f"{taken} exists already, and a backup replaces nothing. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            _copy(store, draft)
            draft.rename(target)
    except (OSError, sqlite3.Error) as error:
        why = getattr(error, "strerror", None) or error
        raise StoreError(f"{store} could not be backed up to {target}: {why}.") from None


def _copy(store: Path, draft: Path) -> None:
    with (
        closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True, timeout=BUSY_SECONDS)) as source,
        closing(sqlite3.connect(draft)) as copy,
    ):
        # All pages go in one step. In several, each write by another process would start the copy again.
        source.backup(copy, pages=-1)
        if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the store is damaged")
