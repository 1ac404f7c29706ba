"""A run as its owner sees it: the events, the live tree and the result."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

import anyio
from msgspec import Struct

from actors.calls.call import CallKind
from actors.calls.limits import Usage
from actors.calls.result import Pending, Result
from actors.values.ids import CallId, Path
from actors.values.keywords import checks_keywords
from actors.values.options import require_number
from supervisors.event_log import EventLog
from supervisors.events import Event
from supervisors.pipeline import DRAIN, Supervisor
from supervisors.tree import interruption, waiting

T = TypeVar("T", covariant=True)


class Frame(Struct, frozen=True):
    """A call that is under way, with the seconds since it started and what it has used so far."""

    id: CallId
    path: Path
    kind: CallKind
    depth: int
    goal: str
    seconds: float
    usage: Usage


class Run(ABC, Generic[T]):
    """A run to watch and steer, whether it is in this process, with a worker, or over.

    async with app.start(report()) as run:
        async for event in run.events():
            print(event)
    print(run.outcome)
    """

    run_id: str
    _log: EventLog

    def events(self) -> AsyncIterator[Event]:
        """Every event from the first, ending with the root's `CallEnded`."""
        return self._log.reader()

    @abstractmethod
    def stack(self) -> list[Frame]:
        """The calls that are under way now, each before its children."""

    @abstractmethod
    def pending(self) -> list[Pending]:
        """What waits for a person now."""

    @abstractmethod
    def suspend(self) -> None:
        """End as `needs_input` as soon as nothing but waits for people remains."""

    @abstractmethod
    def keep_waiting(self) -> None:
        """Take back `suspend`, since somebody is about to decide."""

    @abstractmethod
    def cancel(self) -> None:
        """End the run for good. Its result is `cancelled`, once its calls have cleaned up."""

    @abstractmethod
    def interrupt(self, drain: float = DRAIN) -> None:
        """Stop gracefully, so that the run can be resumed. Its result is then `interrupted`.

        No new call starts. Effects in flight get `drain` seconds to finish, and are recorded.
        A run with no store is cancelled.
        """

    @abstractmethod
    async def close(self) -> None:
        """What leaving the `async with` does."""

    @property
    @abstractmethod
    def outcome(self) -> Result[T] | None:
        """The result without waiting: None until the run has ended, as it has after the `async with`."""

    @abstractmethod
    async def result(self) -> Result[T]:
        """Wait until the run has ended, or has been put away, and give its result."""


class LocalRun(Run[T]):
    """A run in this process."""

    def __init__(self, supervisor: Supervisor, log: EventLog) -> None:
        self._supervisor, self._inputs, self._root = supervisor, supervisor.inputs, supervisor.state.root
        self._log = log
        self.run_id = supervisor.state.run_id

    def stack(self) -> list[Frame]:
        frames, remaining, now = [], [self._root], time.time()
        while remaining:
            node = remaining.pop()
            if node.task.started_at is not None and node.result is None:
                at, seconds = node.envelope, now - node.task.started_at
                frames.append(Frame(node.id, at.path, node.kind, at.depth, at.goal, seconds, node.usage()))
                remaining += reversed(node.children)
        return frames

    def pending(self) -> list[Pending]:
        return list(self._inputs.items.values()) if self._inputs else []

    def suspend(self) -> None:
        if self._inputs:
            self._inputs.suspends = True
            self._inputs.recheck_idle(self._root)

    def keep_waiting(self) -> None:
        if self._inputs:
            self._inputs.suspends = False

    def cancel(self) -> None:
        interruption.cancel(self._root.run, "The run was cancelled.")

    @checks_keywords("run.interrupt")
    def interrupt(self, drain: float = DRAIN) -> None:
        require_number("interrupt(drain=)", drain)
        self._supervisor.interrupt(drain)

    async def close(self) -> None:
        if self.outcome is None:
            if not (self._root.run.draining or (self._inputs and self._inputs.suspend())):
                self.cancel()
            with anyio.CancelScope(shield=True):
                await self.result()

    @property
    def outcome(self) -> Result[T] | None:
        return self._root.result

    async def result(self) -> Result[T]:
        await waiting.ended(self._root)
        assert self._root.result is not None
        return self._root.result
