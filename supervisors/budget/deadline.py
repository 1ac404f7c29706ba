"""Deadlines. One stands still while what it covers waits for a person, its turn or the store."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar

Member = TypeVar("Member")
Pause = Literal["person", "queue", "outage", "record"]


class Deadline(Generic[Member]):
    """The timeout of one attempt at a call, of a gather, or of the run."""

    def __init__(
        self, seconds: float, outer: Deadline[Member] | None, expire: Callable[[Member], None]
    ) -> None:
        self.members: dict[Member, None] = {}
        self._loop = asyncio.get_running_loop()
        self._outer = outer
        self._expire = expire
        self._due = self._loop.time() + seconds
        self._paused_at: float | None = None
        self._reasons: set[Pause] = set()
        self._timer: asyncio.TimerHandle | None = None

    def join(self, member: Member) -> None:
        self.members[member] = None
        if self._timer is None:
            self._arm()

    def leave(self, member: Member) -> None:
        self.members.pop(member, None)
        if not self.members:
            self._disarm()

    def pause(self, reason: Pause) -> None:
        self._reasons.add(reason)
        if self._paused_at is None:
            self._paused_at = self._loop.time()
            self._disarm()

    def resume(self, reason: Pause) -> None:
        self._reasons.discard(reason)
        if self._paused_at is not None and not self._reasons:
            self._due += self._loop.time() - self._paused_at
            self._paused_at = None
            self._arm()

    def _arm(self) -> None:
        if self.members and self._due < math.inf and self._paused_at is None:
            self._timer = self._loop.call_at(self._due, self._ring)

    def _disarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        for member in list(self.members):
            self._expire(member)


@contextmanager
def queueing(own: Deadline[Any] | None) -> Iterator[None]:
    """A call's own timeout does not run while it waits for a slot or a reservation."""
    if own is not None:
        own.pause("queue")
    try:
        yield
    finally:
        if own is not None:
            own.resume("queue")


def time_left(deadline: Deadline[Any] | None, now: float) -> float:
    left = math.inf
    while deadline is not None:
        its = deadline._due - (now if deadline._paused_at is None else deadline._paused_at)
        left, deadline = its if its < left else left, deadline._outer
    return left
