"""Deadlines. One stands still while what it covers waits for a person, its turn or the store."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

Pause = Literal["person", "queue", "outage"]


class Clock:
    """The timeout of one attempt at a call, of a gather, or of the run."""

    def __init__(self, seconds: float, outer: Clock | None, expire: Callable[[Invocation], None]) -> None:
        self.members: dict[Invocation, None] = {}
        self._loop = asyncio.get_running_loop()
        self._outer = outer
        self._expire = expire
        self._deadline = self._loop.time() + seconds
        self._paused_at: float | None = None
        self._reasons: set[Pause] = set()
        self._timer: asyncio.TimerHandle | None = None

    def join(self, node: Invocation) -> None:
        self.members[node] = None
        if self._timer is None:
            self._arm()

    def leave(self, node: Invocation) -> None:
        self.members.pop(node, None)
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
            self._deadline += self._loop.time() - self._paused_at
            self._paused_at = None
            self._arm()

    def _arm(self) -> None:
        if self.members and self._deadline < math.inf and self._paused_at is None:
            self._timer = self._loop.call_at(self._deadline, self._ring)

    def _disarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        for node in list(self.members):
            self._expire(node)


@contextmanager
def queueing(own: Clock | None) -> Iterator[None]:
    """A call's own timeout does not run while it waits for a slot or a reservation."""
    if own is not None:
        own.pause("queue")
    try:
        yield
    finally:
        if own is not None:
            own.resume("queue")


def time_left(clock: Clock | None, now: float) -> float:
    left = math.inf
    while clock is not None:
        left = min(left, clock._deadline - (now if clock._paused_at is None else clock._paused_at))
        clock = clock._outer
    return left
