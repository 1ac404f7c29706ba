"""A run as its owner sees it: the events, the live tree and the result."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

import anyio
from msgspec import Struct
from msgspec.structs import replace

from actors.limits import Usage, require_number
from actors.result import CallId, Path, Pending, Result
from actors.values import recopied
from supervisors import lifetime
from supervisors.events import CallEnded, CallKind, CallStarted, Event, Observer, TextDelta
from supervisors.invocation import Invocation

T = TypeVar("T", covariant=True)
DRAIN = 20.0


class EventLog(Observer):
    """Keeps a run's events for any number of readers, none of whom can hold the run up."""

    def __init__(self) -> None:
        self._entries: list[Event | list[TextDelta]] = []
        # For each call, the deltas that no reader has reached, and that later ones can still join.
        self._unread: dict[CallId, list[TextDelta]] = {}
        self._grown: anyio.Event | None = None

    def notify(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            if event.id not in self._unread:
                self._entries.append(self._unread.setdefault(event.id, []))
            self._unread[event.id].append(event)
        else:
            self._unread.pop(event.id, None)
            # A reader comes later, by when the receiver may have changed its own objects.
            if isinstance(event, CallStarted):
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


class Frame(Struct, frozen=True):
    """A call that is under way."""

    id: CallId
    path: Path
    kind: CallKind
    depth: int
    goal: str
    seconds: float
    usage: Usage


class Run(Generic[T]):
    def __init__(self, root: Invocation, log: EventLog) -> None:
        self._root = root
        self._log = log
        self.run_id = root.run.run_id

    def events(self) -> AsyncIterator[Event]:
        """Every event from the first, ending with the root's `CallEnded`."""
        return self._log.reader()

    def stack(self) -> list[Frame]:
        """The calls that are under way now, each before its children."""
        frames, waiting, now = [], [self._root], time.time()
        while waiting:
            node = waiting.pop()
            if node.started_at is not None and node.result is None:
                at, usage = node.envelope, node.usage()
                frames.append(
                    Frame(node.id, at.path, node.kind, at.depth, at.goal, now - node.started_at, usage)
                )
                waiting += reversed(node.children)
        return frames

    def pending(self) -> list[Pending]:
        """What waits for a person now."""
        people = self._root.run.people
        return [item for item, _ in people.waiting.values()] if people else []

    def suspend(self) -> None:
        """End as `needs_input` as soon as nothing but waits for people remains."""
        if people := self._root.run.people:
            people.suspends = True
            people.stir(self._root)

    def keep_waiting(self) -> None:
        """Take back `suspend`, since somebody is about to decide."""
        if people := self._root.run.people:
            people.suspends = False

    async def close(self) -> None:
        """What leaving the `async with` does."""
        if self.outcome is None:
            run = self._root.run
            if not (run.leaving or (run.people and run.people.suspend())):
                self.cancel()
            with anyio.CancelScope(shield=True):
                await self.result()

    def cancel(self) -> None:
        lifetime.stop(self._root, "cancelled", "The run was cancelled.")

    def interrupt(self, drain: float = DRAIN) -> None:
        """Stop gracefully, so that the run can be resumed. Its result is then `interrupted`.

        No new call starts. Effects in flight get `drain` seconds to finish, and are recorded.
        A run with no store is cancelled.
        """
        require_number("interrupt(drain=)", drain)
        self._root.run.interrupt(drain)

    @property
    def outcome(self) -> Result[T] | None:
        """The result without waiting: None until the run has ended, as it has after the `async with`."""
        return self._root.result

    async def result(self) -> Result[T]:
        await lifetime.ended(self._root)
        assert self._root.result is not None
        return self._root.result
