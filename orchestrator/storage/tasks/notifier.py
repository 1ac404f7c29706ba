"""Waking those who wait for a task to change. A notice carries no data: whoever wakes reads the store."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OUTBOX = ""  # no task has this id


class Notifier:
    def __init__(self) -> None:
        self.listeners: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        notified = asyncio.Event()
        self.listeners.setdefault(topic, set()).add(notified)
        try:
            yield notified
        finally:
            self.listeners[topic].remove(notified)
            if not self.listeners[topic]:
                del self.listeners[topic]

    def notify(self, *topics: str) -> None:
        for topic in topics:
            for notified in self.listeners.get(topic, ()):
                notified.set()


async def wait(notified: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await notified.wait()
