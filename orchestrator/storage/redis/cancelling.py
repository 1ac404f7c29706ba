"""Keeping a cancellation that the Redis client would lose."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """The client uses `asyncio.wait_for`, which on Python 3.11 drops one that coincides with a reply."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    yield
    if task.cancelling() > before:
        raise asyncio.CancelledError
