"""Waking those who wait for a task to change. A ring carries no data: whoever wakes reads the store."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OUTBOX = ""  # no task has this id


class Bell:
    def __init__(self) -> None:
        self.listeners: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        rung = asyncio.Event()
        self.listeners.setdefault(topic, set()).add(rung)
        try:
            yield rung
        finally:
            self.listeners[topic].remove(rung)
            if not self.listeners[topic]:
                del self.listeners[topic]

    def ring(self, *topics: str) -> None:
        for topic in topics:
            for rung in self.listeners.get(topic, ()):
                rung.set()


async def wait(rung: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await rung.wait()
