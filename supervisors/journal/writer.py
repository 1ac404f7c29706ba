"""Writing a run down. Entries gather in memory, and one task sends them to the store in batches."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from actors.claims import Claim
from actors.result import Error, Result
from actors.support import Support
from supervisors.hosting import Host
from supervisors.journal import entries
from supervisors.journal.packing import Packer, stored_error
from supervisors.store import RunStatus, Store, StoreError

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

# Entries that nobody waits for are written this soon, so that `show` keeps up with a live run.
LINGER = 0.05


class Journal:
    def __init__(self, store: Store, run_id: str, known: Iterable[object] = ()) -> None:
        self.store = store
        self.run_id = run_id
        self.packer = Packer(self.add, known)
        self.status: RunStatus = "running"
        self.on_failure: Callable[[Exception], None] | None = None
        self.sealed = False
        self.failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._sync = False
        self._timer: asyncio.TimerHandle | None = None
        self._draining: asyncio.Task[None] | None = None

    def add(self, entry: entries.Entry) -> None:
        if self.sealed:
            return
        try:
            self._lines.append(entries.encode(entry))
        except (TypeError, ValueError, OverflowError) as error:
            # Raised from here, it would leave a call unfinished.
            self._fail(StoreError(f"The run could not be recorded: {error}."))
        if self._timer is None and self._draining is None:
            self._timer = self._loop.call_later(LINGER, self._flush)

    def _fail(self, error: Exception) -> None:
        self.sealed, self.failure = True, error
        if self.on_failure is None:
            raise error  # the run has not begun
        self.on_failure(error)

    def take(self) -> bytes:
        if self._timer is not None:
            self._timer.cancel()
        lines, self._lines, self._timer = self._lines, [], None
        return b"\n".join(lines)

    async def written(self, sync: bool = False) -> None:
        """Wait until what was just added is in the store. If it cannot be, the run has been halted."""
        if self._lines:
            self._sync = self._sync or sync
            self._waiters.append(waiter := self._loop.create_future())
            self._flush()
            await waiter

    def seal(self, status: RunStatus, last: entries.Entry) -> None:
        """What happens from here on is the run being put away, and no part of its history."""
        if not self.sealed:
            self.add(last)
            self.status, self.sealed = status, True

    async def close(self) -> None:
        self.sealed = True
        self._flush()
        if self._draining is not None:
            await asyncio.shield(self._draining)

    def _flush(self) -> None:
        if self._draining is None and self._lines:
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._lines:
                waiters, self._waiters, sync, self._sync = self._waiters, [], self._sync, False
                try:
                    await self.store.append(self.run_id, self.take(), self.status, sync)
                except Exception as error:
                    self._lines, waiters = [], waiters + self._waiters
                    self._fail(error)
                for waiter in waiters:
                    if not waiter.done():
                        waiter.set_result(None)
        finally:
            self._draining = None

    def started(self, node: Invocation) -> None:
        assert node.parent is not None and node.started_at is not None
        envelope, place = node.envelope, node.place
        line = entries.Started(
            id=node.id,
            kind=node.kind,
            name=envelope.path[-1],
            depth=envelope.depth,
            time=node.started_at,
            goal=None if envelope.goal == envelope.caller_goal else envelope.goal,
            arguments={name: self.packer.value(value) for name, value in node.arguments.items()},
            admitted=node in node.parent.children,
        )
        if place is not None:
            line.place, line.key, line.suspect = place.number, place.key, place.suspect
        if line.admitted and isinstance(node.target, Host) and node.target.address is not None:
            line.delivery = entries.Delivery(
                node.target.address[0].number,
                node.target.address[1],
                (envelope.root_goal, envelope.caller_goal, envelope.goal),
                [(constraint.text, constraint.author) for constraint in envelope.constraints],
                {key: self.packer.ref(entry) for key, entry in envelope.shared.items()},
                self.packer.optional(envelope.exposure),
                envelope.presumed,
                envelope.blind,
            )
        self.add(line)

    def restarted(self, node: Invocation, error: Error) -> None:
        seen = self.packer.optional(node.exposure), self.packer.optional(node.below)
        claims = tuple(map(self.packer.ref, node.claims or ()))
        missed = node.kind == "message" and node.handled_at is None
        line = entries.Restarted(node.id, time.time(), stored_error(error), *seen, claims, missed)
        if node.handled_at is not None and node.stopped_at is not None:
            line.cut_after = node.stopped_at - node.handled_at
        self.add(line)

    def claimed(self, claim: Claim, support: Support | None) -> None:
        self.add(entries.Claimed(self.packer.ref(claim), time.time(), self.packer.value(support)))

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        assert node.parent is not None
        if self.sealed:
            return
        stopped = node.verdict is not None and result.status != "ok"
        # Whoever stopped it will decide afresh on a resume, unless that is on record too.
        stands = (
            not stopped or len(node.id) == 1 or (result.status != "cancelled" and not node.parent.verdict)
        )
        line = entries.Ended(self.packer.result(result), time.time(), stands, node.doubts)
        if node.handled_at is not None:
            line.handled = True
            line.cut_after = (node.stopped_at or self._loop.time()) - node.handled_at if stopped else None
        if len(node.id) == 1:
            self.seal(result.status, line)
        else:
            self.add(line)
