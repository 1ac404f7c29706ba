"""Where runs are kept."""

import os
from pathlib import Path

from supervisors.store import Store, StoreError

MISSING_EXTRA = (
    "A Redis store needs the 'cluster' extra. In a clone of the project, run: pip install \".[cluster]\"\n"
    'Anywhere else: pip install "redis>=8.2.1"'
)


def store_at(location: "str | os.PathLike[str] | Store") -> Store:
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "append"):
            raise TypeError(f'store= takes a path, a Redis URL or ":memory:", not {type(location).__name__}.')
        return location
    if isinstance(location, str) and location.lower().startswith(("redis://", "rediss://")):
        try:
            from orchestrator.storage.redis.runs import RedisStore
        except ImportError as error:
            raise StoreError(f"{MISSING_EXTRA}\n({error})") from None
        scheme, _, rest = location.strip().partition(":")
        return RedisStore(f"{scheme.lower()}:{rest}")
    if not str(location) or "://" in str(location):
        raise ValueError(
            'store= takes the path of a SQLite file, a redis:// or rediss:// URL, or ":memory:".'
        )
    from orchestrator.storage.sqlite.runs import SQLiteStore

    return SQLiteStore(os.fspath(location))


def path_of(store: Store | None) -> Path | None:
    return getattr(store, "path", None)


def url_of(store: Store | None) -> str | None:
    """With its password, so never for showing."""
    return getattr(store, "secret_url", None)
