"""A run's events, kept for any number of readers."""

from __future__ import annotations

from collections.abc import AsyncIterator

import anyio
from msgspec.structs import replace

from actors.values.copying import recopied
from actors.values.ids import CallId
from supervisors.events import CallEdited, CallEnded, CallStarted, Event, Observer, ReasoningDelta, TextDelta

Delta = TextDelta | ReasoningDelta


class EventLog(Observer):
    """Keeps a run's events for any number of readers, none of whom can hold the run up."""

    def __init__(self) -> None:
        self._entries: list[Event | list[Delta]] = []
        # For each call, the deltas that no reader has reached, and that later ones can still join.
        self._unread: dict[CallId, list[Delta]] = {}
        self._grown: anyio.Event | None = None

    def notify(self, event: Event) -> None:
        if isinstance(event, Delta):
            deltas = self._unread.get(event.id)
            if deltas is None or type(deltas[0]) is not type(event):
                deltas = self._unread[event.id] = []
                self._entries.append(deltas)
            deltas.append(event)
        else:
            self._unread.pop(event.id, None)
            # A reader comes later, by when the receiver may have changed its own objects.
            if isinstance(event, CallStarted | CallEdited):
                event = replace(event, arguments=recopied(event.arguments))
            elif isinstance(event, CallEnded):
                event = replace(event, result=recopied(event.result))
            self._entries.append(event)
        if self._grown:
            self._grown.set()
            self._grown = None

    def reader(self) -> AsyncIterator[Event]:
        return _Reader(self)

    async def read(self, index: int) -> Event:
        while index >= len(self._entries):
            self._grown = self._grown or anyio.Event()
            await self._grown.wait()
        entry = self._entries[index]
        if isinstance(entry, list):
            if self._unread.get(entry[0].id) is entry:
                del self._unread[entry[0].id]
            entry = self._entries[index] = replace(entry[0], text="".join(delta.text for delta in entry))
        return entry


class _Reader:
    """A plain iterator: a generator that is left half-read would need closing."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._index = 0
        self._ended = False

    def __aiter__(self) -> _Reader:
        return self

    async def __anext__(self) -> Event:
        if self._ended:
            raise StopAsyncIteration
        event = await self._log.read(self._index)
        self._index += 1
        self._ended = isinstance(event, CallEnded) and len(event.id) == 1
        return event
