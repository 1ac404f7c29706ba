"""Calls that were submitted together, and start as there is room."""

from __future__ import annotations

from asyncio import CancelledError, Future, sleep
from collections import deque
from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

from actors.calls.call import Call
from actors.calls.limits import Limits
from actors.calls.result import Result
from actors.values.options import require_number, require_type
from supervisors.budget.budget import Budget
from supervisors.policy.refusal import Refusal
from supervisors.tree import lifetime, waiting
from supervisors.tree.conclusion import take
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import submit

# Submitted or started per turn of the event loop. Other runs get their turn meanwhile, and the tasks of
# quick calls are gone before the garbage collector has to look at them.
_BURST = 64

# The id that a model gave its call, and its agent's own reason to refuse the call.
FromModel = tuple[str | None, Refusal | None]


class Batch:
    def __init__(
        self,
        parent: Invocation,
        concurrency: int | None = None,
        limits: Limits | None = None,
        fail_fast: bool = False,
    ) -> None:
        if concurrency is not None:
            require_number("concurrency=", concurrency, whole=True, positive=True)
        require_type("gather(limits=)", limits, Limits)
        group = None
        if limits is not None:
            group = Budget(
                limits, f"the gather in {parent.call.name!r}", parent.envelope.depth, parent.budget
            )
            lifetime.time_group(group, parent)
        self._parent, self._group, self._concurrency = parent, group, concurrency
        self._members: list[Invocation] = []
        self._queued: deque[Invocation] = deque()
        self._ended: deque[Invocation] = deque()
        self._unfinished = 0
        self._running: set[Invocation] = set()
        self._room = 0  # nothing starts until every refusal has been seen
        self._fail_fast = fail_fast
        self._each = self._filling = False
        self._progress: Future[None] | None = None
        # A member may be started by the end of a sibling, whose context variables are not its business.
        self._context = copy_context()

    async def submit(self, calls: Sequence[Call[Any]], from_model: Sequence[FromModel] | None = None) -> None:
        parent, members, listeners = self._parent, self._members, (self._on_end,)
        origins = from_model or [(None, None)] * len(calls)
        if parent.record is not None:
            parent.run.recorder.expect(parent, calls)
        try:
            for call, (tool_call_id, refusal) in zip(calls, origins, strict=True):
                if members and not len(members) % _BURST:
                    await sleep(0)
                members.append(submit(parent, call, self._group, tool_call_id, refusal))
        except CancelledError:
            await self.close("Its caller stopped waiting for it.")
            raise
        self._queued, self._unfinished = deque(members), len(members)
        for member in members:
            if member.result is None:
                member.task.listeners += listeners  # one tuple for all spares the garbage collector
            else:
                self._on_end(member)
        if parent.record is not None:  # recorded results come back in the order in which they first came
            self._ended = deque(sorted(self._ended, key=parent.run.recorder.rank))
        self._room = self._concurrency or len(calls)
        self._fill()

    def _fill(self) -> None:
        self._filling = False
        for _ in range(_BURST):
            if not self._queued or len(self._running) >= self._room:
                return
            member = self._queued.popleft()
            if member.task.started_at is None:
                self._running.add(member)
                lifetime.start(member, self._context.copy())
        self._filling = True
        self._parent.run.loop.call_soon(self._fill)

    def _on_end(self, member: Invocation) -> None:
        assert member.result is not None
        self._running.discard(member)
        self._ended.append(member)
        self._unfinished -= 1
        if self._fail_fast and member.result.status != "ok":
            self.cancel(f"{member.call.name!r} did not end ok, and the gather has fail_fast=True.")
        if not self._filling:
            self._fill()
        if self._progress and not self._progress.done() and (self._each or not self._unfinished):
            self._progress.set_result(None)

    def cancel(self, why: str) -> None:
        self._fail_fast = False
        for member in self._members:
            lifetime.stop(member, "cancelled", why)

    async def _wait(self) -> None:
        self._progress = waiting.signal(self._parent)
        try:
            await self._progress
        except CancelledError:
            if not self._each:  # an iteration that is given up leaves the rest to its block
                await self.close("Its caller stopped waiting for it.")
            raise

    async def close(self, why: str) -> None:
        self.cancel(why)
        await waiting.unwind(self._members)

    async def results(
        self, calls: Sequence[Call[Any]], from_model: Sequence[FromModel] | None = None
    ) -> list[Result[Any]]:
        await self.submit(calls, from_model)
        await (self._wait() if self._unfinished else waiting.give_way(self._parent))
        return [take(self._parent, member) for member in self._members]

    def __aiter__(self) -> Batch:
        return self

    async def __anext__(self) -> Result[Any]:
        self._each = True
        if not self._ended and self._unfinished:
            await self._wait()
        else:
            await waiting.give_way(self._parent)
        if not self._ended:
            raise StopAsyncIteration
        return take(self._parent, self._ended.popleft())
