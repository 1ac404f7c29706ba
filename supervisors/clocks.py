"""Deadlines. Each stands still while all that it covers waits for a person."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class Clock:
    """The timeout of one attempt at a call, of a gather, or of the run."""

    def __init__(self, seconds: float, outer: Clock | None, expire: Callable[[Invocation], None]) -> None:
        self.members: dict[Invocation, None] = {}
        self._loop = asyncio.get_running_loop()
        self._outer = outer
        self._expire = expire
        self._deadline = self._loop.time() + seconds
        self._paused_at: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def join(self, node: Invocation) -> None:
        self.members[node] = None
        if self._timer is None:
            self._arm()

    def leave(self, node: Invocation) -> None:
        self.members.pop(node, None)
        if not self.members:
            self._disarm()

    def pause(self) -> None:
        if self._paused_at is None:
            self._paused_at = self._loop.time()
            self._disarm()

    def resume(self) -> None:
        if self._paused_at is not None:
            self._deadline += self._loop.time() - self._paused_at
            self._paused_at = None
            self._arm()

    def _arm(self) -> None:
        if self.members and self._deadline < math.inf:
            self._timer = self._loop.call_at(self._deadline, self._ring)

    def _disarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        for node in list(self.members):
            self._expire(node)


def time_left(clock: Clock | None, now: float) -> float:
    left = math.inf
    while clock is not None:
        left = min(left, clock._deadline - (now if clock._paused_at is None else clock._paused_at))
        clock = clock._outer
    return left
