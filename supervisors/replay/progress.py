"""How far an Actor's handler got, so that a rebuild stops it at the same place without waiting as long.

A position is twice the number of waits that the handler has begun, plus one once the last of them is over.
Giving way to the event loop, as `asyncio.sleep(0)` does, is no wait: how often code does that varies.
"""

from __future__ import annotations

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from supervisors.journal.entries import Progress
from supervisors.tree.waiting import Unwinding

Handling = Coroutine[Any, Any, Any]


class Tracker:
    """Stands between a handler and its task, and sees each thing that the handler waits for."""

    def __init__(self) -> None:
        self.position = 1
        self.altered = False  # middleware replaced its reply, or failed after it
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self._stopped: tuple[float, int] | None = None
        self._cancelled: list[int] = []

    def note_stop(self) -> None:
        self._stopped = self._clock(), self.position

    def how_far(self, stopped: bool, abandoned: bool) -> tuple[float | None, Progress]:
        """After how many seconds it was stopped, if it was, and where."""
        progress = Progress(None, (*self._cancelled, *[self.position] * abandoned), self.altered)
        if not stopped:
            return None, progress
        moment, progress.stopped = self._stopped or (self._clock(), self.position)
        return moment - self._began, progress

    @types.coroutine
    def follow(self, handling: Handling) -> Generator[Any, None, Any]:
        error: BaseException | None = None
        while True:
            try:
                awaited = handling.send(None) if error is None else handling.throw(error)
            except StopIteration as end:
                return end.value
            counts = awaited is not None and not isinstance(awaited, Unwinding)
            self.position += counts
            try:
                error = None
                yield from self._wait(handling, awaited, counts)
            except BaseException as thrown:
                error = thrown
                if counts and isinstance(thrown, asyncio.CancelledError):
                    self._cancelled.append(self.position)
            self.position += counts

    def _wait(self, handling: Handling, awaited: Any, counts: bool) -> Generator[Any, None, None]:
        yield awaited


class Replayer(Tracker):
    """Skips the sleeps that ran to their end, and holds the handler in each wait that did not.

    `cut` stops the handler. It is told whether the handler is waiting for asyncio tasks of its own.
    """

    def __init__(self, recorded: Progress, cut: Callable[[bool], None]) -> None:
        super().__init__()
        self._due, self._held, self._cut = recorded.stopped, set(recorded.cancelled), cut

    @types.coroutine
    def follow(self, handling: Handling) -> Generator[Any, None, Any]:
        value = yield from super().follow(handling)
        if self._due is not None:  # it had returned, and was stopped while its spawned calls went on
            yield from self._wait(handling, None, False, at_end=True)
        return value

    def _wait(
        self, handling: Handling, awaited: Any, counts: bool, at_end: bool = False
    ) -> Generator[Any, None, None]:
        frame = _innermost(handling)
        sleeps = counts and frame is not None and frame.f_code is asyncio.sleep.__code__
        holds = counts and self.position in self._held
        if self._due is not None and (self.position >= self._due or at_end):
            self._due, holds = None, not isinstance(awaited, Unwinding)
            self._cut(counts and not sleeps and _is_for_tasks(awaited, frame))
        if holds:
            try:
                yield from asyncio.get_running_loop().create_future()
            finally:
                if awaited is not None:
                    awaited.cancel()
        elif sleeps:
            for _ in range(5):  # tasks that the handler started get their turn, as they did in its sleep
                yield None
            if not awaited.done():
                awaited.set_result(None)
        else:
            yield awaited


def _innermost(handling: Any) -> types.FrameType | None:
    while hasattr(handling.cr_await, "cr_await"):
        handling = handling.cr_await
    frame: types.FrameType | None = handling.cr_frame
    return frame


def _is_for_tasks(awaited: Any, frame: types.FrameType | None) -> bool:
    module = frame.f_globals.get("__name__") if frame else None
    return type(awaited) is not asyncio.Future or module in ("asyncio.tasks", "asyncio.taskgroups")
