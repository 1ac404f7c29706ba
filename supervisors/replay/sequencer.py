"""Recorded results come in the order in which they first came, without taking the time that they took."""

import asyncio
import heapq
from collections.abc import Iterable, Sequence
from itertools import count

from supervisors.budget.deadline import Deadline
from supervisors.replay.memory_recorder import MARGIN
from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState
from supervisors.tree.waiting import resolve, when_quiet

SLACK = 0.5  # seconds


class Sequencer:
    """`expected` are the positions that code should ask for, and `times` says when each position was written.

    A skill may be asleep before it asks for an earlier position, or changed code may never ask. So a later
    one is held back for as long as the run first took to get there, up to `MARGIN`. Timeouts stand
    still meanwhile, since the record says which of them ran out.
    """

    def __init__(self, expected: Iterable[float], times: Sequence[float]) -> None:
        self._expected, self._times = sorted(expected), times  # a heap
        self._passed: set[float] = set()
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # likewise
        self._arrivals = count()
        self._timer: asyncio.TimerHandle | None = None
        self._is_looking = False
        self.position = 0.0
        self.is_patient = True
        self._paused: list[Deadline[Invocation]] = []

    def turn(self, node: Invocation, position: float) -> asyncio.Future[None]:
        future = node.run.loop.create_future()
        heapq.heappush(self._waiting, (position, next(self._arrivals), future))
        self._look(node.run)
        return future

    def skip(self, node: Invocation, positions: Iterable[float]) -> None:
        """Nobody will ask for these any more."""
        self._passed.update(positions)
        self._look(node.run)

    def _look(self, run: RunState[Invocation]) -> None:
        self._stop_waiting()
        if not self._is_looking:
            self._is_looking = True
            when_quiet(run, lambda: self._release(run))

    def _wait(self, run: RunState[Invocation], seconds: float) -> None:
        self._timer = run.loop.call_later(seconds + SLACK, self._release, run, True)
        nodes = [run.root]
        for node in nodes:
            nodes += node.children
            self._paused += filter(None, (node.task.own_deadline, node.task.group_deadline))
        for deadline in self._paused:
            deadline.pause("record")

    def _stop_waiting(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        while self._paused:
            self._paused.pop().resume("record")

    def _release(self, run: RunState[Invocation], is_overdue: bool = False) -> None:
        self._is_looking = False
        self._stop_waiting()
        waiting, expected = self._waiting, self._expected
        while waiting and waiting[0][2].done():
            heapq.heappop(waiting)
        while expected and (expected[0] in self._passed or expected[0] <= self.position):
            heapq.heappop(expected)
        is_early = bool(expected) and self.is_patient and not is_overdue
        if not waiting:
            if is_early and run.root.result is None:
                self._wait(run, MARGIN)
            return
        position = waiting[0][0]
        if is_early and expected[0] < position:
            took = self._times[int(position)] - next(filter(None, self._times), 0)
            return self._wait(run, min(max(took, 0), MARGIN))
        self.position = max(self.position, position)
        resolve(heapq.heappop(waiting)[2])
        self._look(run)
