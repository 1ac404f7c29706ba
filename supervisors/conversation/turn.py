"""One MiniAgent's turn of a stored conversation. It writes as it goes, and only while it holds the lease."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from actors.calls.result import Halt
from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure, Recalled, union
from actors.model.messages import Message
from actors.values.ids import dotted
from supervisors.budget.deadline import queueing
from supervisors.conversation import entries, notes, reading
from supervisors.conversation.keeper import Keeper, Lease, patiently
from supervisors.conversation.log import Log, TurnState
from supervisors.evidence.writes import Period, Write, Writes
from supervisors.journal.entries import Line
from supervisors.journal.packing import Packer
from supervisors.journal.write_buffer import WriteBuffer
from supervisors.store import Decision, NotStored, RunStatus, StoreError
from supervisors.tree.invocation import Invocation

TITLE = 200


class Turn:
    def __init__(self, node: Invocation, keeper: Keeper, key: str, writes: Writes) -> None:
        run = node.run
        self.key, self.name = key, f"{run.nonce}/{dotted(node.id)}/{node.task.attempt}"
        self._node, self._store, self._writes = node, keeper.store, writes
        self._lease, self._busy = Lease(keeper, key), asyncio.Lock()
        self._packer = Packer(self._add)
        self._buffer: WriteBuffer | None = None  # while it holds the lease
        self.log: Log | None = None
        self.history: tuple[Message, ...] = ()
        self.compaction: entries.Shortened | None = None
        self.is_deleted = False
        self._failure: Exception | None = None
        self._is_over = False  # it has nothing more to write, as after a deletion
        self._may_begin = not node.record.turns.replies  # otherwise the conversation has it, or is gone
        # How much of each it has written.
        self._said = self._claims = 0
        self._claims_before: set[str] = set()
        self._writes_kept = len(writes.made)
        self._exposures: tuple[Exposure | None, ...] = ()

    @property
    def state(self) -> TurnState:
        assert self.log is not None
        return self.log.turns[self.name]

    @property
    def is_holding(self) -> bool:
        return self._buffer is not None

    async def begin(self) -> None:
        """Wait for the conversation, and take in its messages with all that stands behind them."""
        await self.hold()
        if (log := self.log) is None or self.is_deleted:
            return
        self.history, self.compaction = tuple(log.messages[: self.state.base]), self.state.compaction
        self._said, seen, recalled = self.state.said, self._node.provenance(), None
        if log.exposures:
            recalled = Recalled(
                log.name, (log.key, log.created, len(log.exposures) - 1), log.exposures[-1].marks
            )
            recalled.bind(log.exposures[-1])
            seen.receive(recalled)
        # After a resume, its own claims come back with the results of its calls.
        seen.knows().unread.append([claim for claim in log.claims if not self._is_own(claim)])
        self._claims_before = {claim.id for claim in log.claims if self._is_own(claim)}
        self._node.run.source_names.learn(log.unpacker.sources)
        self._writes.adopt(
            Write(source, digest, path, recalled) for (source, digest), path in log.writes.items()
        )
        self._writes.adopt(Period(path, recalled, start, end) for path, start, end in log.periods)

    def _is_own(self, claim: Claim) -> bool:
        return claim.run_id == self._node.run.run_id and claim.call[: len(self._node.id)] == self._node.id

    async def hold(self) -> bool:
        """Make sure that it has the lease. False if it is to write nothing more."""
        async with self._busy:
            return await self._hold()

    async def _hold(self) -> bool:
        self._require_whole()
        if self._buffer is None and not self._is_over:
            try:
                await self._take()
            except NotStored:
                self.is_deleted = self._is_over = True
            except StoreError as error:
                await self._lease.give_up()
                raise Halt("failed", str(error)) from None
            if self._is_over:
                await self._lease.give_up()
        return not self._is_over

    async def _take(self) -> None:
        goal = self._node.envelope.goal
        with queueing(self._node.task.own_deadline):
            self.log = log = await self._lease.take(goal[:TITLE] if self._may_begin else None)
        known = log.turns.get(self.name)
        self.is_deleted = known is None and not self._may_begin
        self._is_over = self.is_deleted or (known is not None and known.status == "ok")
        self._may_begin &= known is None
        if self._is_over:
            return
        found = await patiently(lambda: reading.unrecorded(self._store, log, self.name))
        self._buffer = WriteBuffer(self._store, self.key)
        self._buffer.on_failure = self._fail
        self._packer.catch_up(log.unpacker.objects)
        await self._apply([*found, *(reading.never_begun(log, self.name) if known is None else ())])
        if known is None or known.is_unheard:
            self._tell(but=known)
        self._may_begin = False  # only now, since until here the log lacks this turn if it is stopped
        await self._apply([entries.Opened(self.name, self._node.run.run_id, goal, time.time())])

    def _tell(self, but: TurnState | None = None) -> None:
        assert self.log is not None
        for turn, messages in notes.news(self.log):
            if turn is not but:
                self._add(entries.Told(turn.opened.turn, tuple(map(self._packer.ref, messages))))

    async def _apply(self, lines: Sequence[Line], sync: bool = False) -> None:
        """Write these, and read the conversation as it is then."""
        if lines:
            await self._write(lines, sync)
            self.log = await self._lease.catch_up()

    def _add(self, line: Line) -> None:
        assert self._buffer is not None
        self._buffer.add(line)

    async def _write(self, lines: Sequence[Line], sync: bool = False) -> None:
        buffer = self._buffer
        assert buffer is not None
        for line in lines:
            buffer.add(line)
        await buffer.written(sync)
        self._require_whole()

    def _fail(self, error: Exception) -> None:
        self._failure = error

    def _require_whole(self) -> None:
        """After a lost write, later entries could refer to what the log lacks."""
        if self._failure is not None:
            raise Halt("failed", f"The conversation could not be recorded. {self._failure}")

    async def twins(self, likeness: str) -> list[tuple[TurnState, entries.Acted | entries.Waits]]:
        """The same effect in other turns, where making it again may be a mistake."""
        if not await self.hold() or self.log is None:
            return []
        found = list(self.log.twins(self.state, likeness))
        last = self.log.last_made(likeness)
        if last and last not in found and (run_id := last[0].opened.run_id) != self._node.run.run_id:
            # That turn finished, but unless its run did too, the user never had its answer.
            with suppress(NotStored):
                found += [] if (await patiently(lambda: self._store.info(run_id))).status == "ok" else [last]
        return found

    async def keep(self, messages: Sequence[Message], compaction: entries.Shortened | None) -> None:
        """`messages` are all of this turn's so far. On a resume, the conversation has the first of them."""
        async with self._busy:
            if len(messages) <= self._said or not await self._hold():
                return
            lines: list[Line] = [*self._learnt()]
            new = tuple(map(self._packer.ref, messages[self._said :])) if self.state.told is None else ()
            if new and compaction != self.compaction and compaction is not None:
                lines.append(compaction)
            self._said, self.compaction = len(messages), compaction
            await self._write([*lines, entries.Said(self.name, len(messages), new)])

    async def note(self, lines: Sequence[Line], exposure: Exposure | None = None, sync: bool = False) -> None:
        """Write entries on a call below it that has seen `exposure`."""
        async with self._busy:
            if await self._hold():
                await self._write([*self._learnt(exposure), *lines], sync)

    def note_at_once(self, line: Line, exposure: Exposure | None) -> None:
        """For an effect's outcome. A wait here could be cancelled, and the run would lose that outcome."""
        if self._buffer is not None:
            for each in (*self._learnt(exposure), line):
                self._buffer.add(each)

    def _learnt(self, more: Exposure | None = None) -> list[Line]:
        seen, packer, line = self._node.provenance(), self._packer, entries.Learnt()
        if self._exposures != (now := (seen.exposure, seen.below, more)):
            self._exposures, line.exposure = now, packer.optional(union(union(now[0], now[1]), more))
        claims = islice(seen.claims, self._claims, None)
        line.claims = tuple(packer.ref(claim) for claim in claims if claim.id not in self._claims_before)
        made = self._writes.made[self._writes_kept :]
        line.writes = tuple((each.source, each.digest, each.path) for each in made if isinstance(each, Write))
        line.periods = tuple(
            (each.path, each.start, each.end or 0) for each in made if isinstance(each, Period)
        )
        self._claims, self._writes_kept = len(seen.claims), len(self._writes.made)
        return [] if line == entries.Learnt() else [line]

    async def stop(self, status: RunStatus, answer: str = "", is_last: bool = True) -> None:
        """Say how the turn stands, and let the next one have the conversation.

        One that has already let it go writes nothing. The next turn then asks its run what became of it.
        """
        async with self._busy:
            self._is_over |= is_last
            buffer = self._buffer
            try:
                if self._may_begin:
                    await self._leave_note(status)
                elif buffer is not None:
                    buffer.set_status(status)
                    # Synced, since the user is about to hear how it ended, and nobody will resume it then.
                    stopped = entries.Stopped(self.name, status, answer)
                    await self._apply([*self._learnt(), stopped], sync=is_last)
                    if is_last and self.state.told is not None:  # others came in between
                        self._tell()
                        await self._write([])
            finally:
                self._buffer = None
                if buffer is not None:
                    await buffer.close()
                await self._lease.give_up()

    async def _leave_note(self, status: RunStatus) -> None:
        """It never began, and a decision is what can be stored without the lease."""
        goal = self._node.envelope.goal
        note = Decision(self.name, "cancel", json.dumps([goal, status]), self._node.run.run_id, time.time())
        leave = partial(self._lease.leave, note, goal[:TITLE])
        with suppress(StoreError):  # as when it was stopped at this point once before
            # One that failed by itself has already waited for the store in vain.
            await (patiently(leave) if self._node.task.stop_reason else leave())
