"""The storage back ends, and which of them a location names."""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from actors.values.extras import missing_extra
from supervisors.store import Store, StoreError

if TYPE_CHECKING:
    from orchestrator.storage.tasks.protocol import Backend


class StorageBackend(NamedTuple):
    """Its two classes are written "module:Class", so that a program loads only those that it uses."""

    runs: str
    tasks: str
    missing: str
    """What to say if they cannot be imported."""


_SQLITE = StorageBackend(
    "orchestrator.storage.sqlite.runs:SQLiteStore",
    "orchestrator.storage.sqlite.tasks:SQLiteTasks",
    "A SQLite store needs a Python that was built with the sqlite3 module.",
)
_REDIS = StorageBackend(
    "orchestrator.storage.redis.runs:RedisStore",
    "orchestrator.storage.redis.tasks:RedisTasks",
    missing_extra("A Redis store", "cluster"),
)
# By the scheme of a URL. A path has none.
BACKENDS = {None: _SQLITE, "redis": _REDIS, "rediss": _REDIS}
_RUN_USAGE = 'store= takes the path of a SQLite file, a redis:// or rediss:// URL, or ":memory:".'
_TASK_USAGE = 'A task store is the path of a SQLite file, ":memory:", or a redis:// URL.'


def store_at(location: str | os.PathLike[str] | Store) -> Store:
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "append"):
            raise TypeError(f'store= takes a path, a Redis URL or ":memory:", not {type(location).__name__}.')
        return location
    backend, where = _backend_for(location, _RUN_USAGE)
    store: Store = _loaded(backend.runs, backend)(where)
    return store


def task_backend_at(location: str | os.PathLike[str]) -> "Backend":
    backend, where = _backend_for(location, _TASK_USAGE)
    tasks: Backend = _loaded(backend.tasks, backend)(where)
    return tasks


def _backend_for(location: str | os.PathLike[str], usage: str) -> tuple[StorageBackend, str]:
    where = os.fspath(location)
    scheme, is_url, rest = where.partition("://")
    if where and not is_url:
        return BACKENDS[None], where
    if backend := BACKENDS.get(scheme.lower()):
        return backend, f"{scheme.lower()}://{rest.rstrip()}"
    raise ValueError(usage)


def _loaded(name: str, backend: StorageBackend) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except ImportError as error:
        raise StoreError(f"{backend.missing}\n({error})") from None


def path_of(store: Store | None) -> Path | None:
    return getattr(store, "path", None)


def url_of(store: Store | None) -> str | None:
    """With its password, so never for showing."""
    return getattr(store, "secret_url", None)


def files_of(store: Store | None) -> list[Path]:
    """The store's file, its owners' locks and its server's secret."""
    path = path_of(store)
    return [Path(f"{path}{end}") for end in ("", "-owners", "-secret")] if path else []
