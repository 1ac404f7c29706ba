"""What runs and tasks share in reaching Redis: the pool, the format's version and the meaning of errors."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis.asyncio

from supervisors.store import Outage, StoreError

VERSION = 2  # of all that a database holds: runs, conversations and tasks
FORMAT_KEY = "orchestrator:format"
MAX_CONNECTIONS = 32
# A script calls this just before it adds to the store, so a store that is only read or pruned stays as it is.
# Format 2 has logs and entries that a reader of format 1 would misread, and a summary of each run.
MIGRATE = f"""
local function migrate()
    local found = tonumber(redis.call('GET', '{FORMAT_KEY}') or 0)
    if found > {VERSION} then error({{err = 'ERR it now has format ' .. found .. '. Upgrade to use it.'}}) end
    if found < {VERSION} then redis.call('SET', '{FORMAT_KEY}', {VERSION}) end
end
"""


def pooled_client(url: str, **options: Any) -> redis.asyncio.Redis:
    """For one event loop. A command waits its turn when every connection is in use."""
    pool = redis.asyncio.BlockingConnectionPool.from_url(url, max_connections=MAX_CONNECTIONS, **options)
    return redis.asyncio.Redis.from_pool(pool)


def store_error(error: Exception, store: str) -> StoreError:
    if isinstance(error, redis.AuthenticationError):
        return StoreError(f"The store {store} refused the user or password in its URL. Check the password.")
    return (Outage if will_pass(error) else StoreError)(f"The store {store} cannot be used: {error}")


def require_known(version: Any, store: str) -> None:
    if version not in (None, *(b"%d" % known for known in range(1, VERSION + 1))):
        raise StoreError(
            f"{store} has format {version[:20].decode(errors='replace')}, "
            f"but this release knows only {VERSION}. Upgrade to open it."
        )


def will_pass(error: Exception) -> bool:
    """Whether the server is away, loading, busy, full or failing over, as against refusing this request."""
    away = redis.ConnectionError, redis.TimeoutError, OSError
    unable = redis.OutOfMemoryError, redis.ReadOnlyError, redis.exceptions.MasterDownError
    return isinstance(error, away + unable) or str(error).startswith(("BUSY", "MISCONF", "NOREPLICAS"))


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """The client uses `asyncio.wait_for`, which on Python 3.11 drops one that coincides with a reply."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    yield
    if task.cancelling() > before:
        raise asyncio.CancelledError
