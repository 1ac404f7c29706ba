"""Callers who follow a task or wait for it, until they hang up or the server stops."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio
from a2a.server.events import Event
from a2a.types import StreamResponse

from orchestrator.a2a.request_state import Visit
from orchestrator.tasks import (
    RUNNING,
    StoredTask,
    View,
)


class Streams:
    def __init__(self) -> None:
        self._waits: set[anyio.CancelScope] = set()
        self._closed = False

    def close(self) -> None:
        """End every stream, and answer each waiting send with the task as it stands."""
        self._closed = True
        for wait in self._waits:
            wait.cancel()

    async def wait(self, view: View, stored: StoredTask, visit: Visit | None = None) -> None:
        async with aclosing(self.follow(view, stored, until_waiting=True, visit=visit)) as events:
            async for _ in events:
                pass

    async def follow(
        self, view: View, stored: StoredTask, until_waiting: bool, visit: Visit | None = None
    ) -> AsyncGenerator[Event, None]:
        """Every event after this very version, so none falls between a snapshot and its stream."""
        async with aclosing(view.events(stored.id, stored.version)) as events:
            while not (self._closed or (visit and visit.gone)):
                event = None
                with anyio.CancelScope() as wait:
                    self._waits.add(wait)
                    if visit:
                        visit.wait = wait
                    try:
                        event = await anext(events, None)
                    finally:
                        self._waits.remove(wait)
                if event is None:
                    return
                response = StreamResponse.FromString(event.data)
                yield getattr(response, str(response.WhichOneof("payload")))
                if until_waiting and event.state not in RUNNING:
                    return
