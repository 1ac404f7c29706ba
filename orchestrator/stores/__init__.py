"""Where runs are kept."""

import os

from supervisors.store import Store


def store_at(location: "str | os.PathLike[str] | Store") -> Store:
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "append"):
            raise TypeError(f'store= takes a path or ":memory:", not {type(location).__name__}.')
        return location
    if not str(location) or "://" in str(location):
        raise ValueError('store= takes the path of a SQLite file, or ":memory:".')
    from orchestrator.stores.sqlite import SQLiteStore

    return SQLiteStore(os.fspath(location))
