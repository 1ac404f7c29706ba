"""Waiting for a person: who waits, whose clocks stand still, and when a run is put away."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from actors.claims import Goals
from actors.result import Halt, Pending, PendingKind
from actors.values import Copier
from supervisors import lifetime
from supervisors.blocking import Blocked
from supervisors.events import InputGiven, InputNeeded
from supervisors.journal import entries
from supervisors.journal.history import CANCEL, History
from supervisors.store import Decision, StoreError

if TYPE_CHECKING:
    from supervisors.invocation import Invocation
    from supervisors.journal.writer import Journal
    from supervisors.supervisor import Supervisor

# How often the store is asked for decisions from other processes: while someone waits, and otherwise.
POLL, SLOW_POLL = 0.25, 1.0
# A run is suspended only after being still for this long, since a skill's own tasks may be about to move.
SETTLE = 0.02


class People:
    def __init__(self, run: Supervisor, journal: Journal, history: History | None) -> None:
        self._run = run
        self._journal = journal
        self.suspends = False
        self._decisions = dict(history.decisions) if history else {}
        self._polled = len(self._decisions)
        # What the journal has already, so that a resume writes only what is new.
        self._on_record = {item for item in history.asked if history.waiting(item)} if history else set()
        self._suspended_on = dict(history.suspended_on) if history else {}
        self.waiting: dict[Invocation, tuple[Pending, asyncio.Future[None]]] = {}
        self.pending: dict[str, Invocation] = {}  # the same calls, by the id of their item
        self._blocked = Blocked(lambda node: node in self.waiting and not self.waiting[node][1].done())
        self._review: asyncio.Handle | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._poller = run.loop.create_task(self._poll())

    def close(self) -> None:
        for handle in (self._poller, self._review, self._settling):
            if handle is not None:
                handle.cancel()

    async def ask(self, node: Invocation, kind: PendingKind, suffix: str, question: str) -> Decision:
        """The id names one occurrence, so a decision that a resumed run finds is about this very call."""
        item = item_id(node, suffix)
        if item not in self._decisions:
            if node.parent is not None and node.parent.verdict:
                why = "It needs a person, and a clean-up cannot wait.\nLeave it out of Policy(approve=)."
                raise Halt("refused", why, "denied")
            envelope, run = node.envelope, self._run
            defaults = node.target.signature.defaults_beside(node.arguments)
            goals = Goals(envelope.root_goal, envelope.caller_goal, envelope.goal)
            copier = Copier(freezing=True)
            copier.foreign = True
            pending = Pending(item, kind, envelope.path, goals, question, copier(node.arguments | defaults))
            packed = self.packed_defaults(node)
            if item not in self._on_record or self._journal.status != "needs_input":
                self._journal.add(entries.Asked(item, node.id, kind, goals, question, time.time(), packed))
            self._journal.status = "needs_input"
            try:
                # Synced, or after a loss of power the id that a person holds could name another call.
                await self._journal.written(sync=True)
                self.waiting[node] = pending, run.loop.create_future()
                self.pending[item] = node
                run.emit(InputNeeded(id=node.id, path=envelope.path, pending=pending))
                self.stir(node)
                if item not in self._decisions:
                    await self.waiting[node][1]
            finally:
                self.waiting.pop(node, None)
                self.pending.pop(item, None)
                self._blocked.changed[node] = None
                self._look()  # before this call goes on, so that its clocks run again
                if not self.waiting and not self._journal.sealed:
                    self._journal.status = "running"
            self._journal.add(entries.Resumed(time.time()))
            run.emit(
                InputGiven(id=node.id, path=envelope.path, pending=pending, decision=self._decisions[item])
            )
        return self._decisions[item]

    def packed_defaults(self, node: Invocation) -> dict[str, entries.Packed]:
        defaults = node.target.signature.defaults_beside(node.arguments)
        return {name: self._journal.packer.value(value) for name, value in defaults.items()}

    def kind_of(self, item: str) -> PendingKind | None:
        """Of an item that waits. It may be asked from any thread."""
        node = self.pending.get(item)
        found = self.waiting.get(node) if node else None
        return found[0].kind if found else None

    def tell(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self._decisions[decision.id] = decision
            if decision.id == CANCEL:
                lifetime.stop(self._run.root, "cancelled", f"The run was cancelled by {decision.by}.")
            elif (node := self.pending.get(decision.id)) and not (future := self.waiting[node][1]).done():
                future.set_result(None)
                self.stir(node)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL if self.waiting else SLOW_POLL)
            try:
                fresh = await self._journal.store.decisions(self._run.run_id, self._polled)
            except StoreError:
                continue  # a store that stays broken halts the run at its next write
            self._polled += len(fresh)
            self.tell(fresh)

    def stir(self, node: Invocation) -> None:
        """This call has moved, so look again at who is waiting."""
        if self._settling is not None:
            self._settling.cancel()
            self._settling = None
        if self.waiting or self._blocked:
            self._blocked.changed[node] = None
            self._review = self._review or self._run.loop.call_soon(self._look)

    def _look(self) -> bool:
        """Whether nothing but waits for people remains."""
        self._review = None
        self._blocked.review()
        still = self._run.root in self._blocked
        if still and self.suspends and self._settling is None:
            self._settling = self._run.loop.call_later(SETTLE, self.suspend)
        return still

    def suspend(self) -> bool:
        """Put the run away, if nothing but waits for people remains."""
        if still := self._look():
            waiting = sorted(self.waiting, key=lambda node: node.id)
            pending = tuple(self.waiting[node][0] for node in waiting)
            lines = "".join(f"\n  {item}" for item in pending[:20])
            why = f"The run waits for a person. Decide, then resume {self._run.run_id}:{lines}"
            self._run.halt("needs_input", why, pending)
        return still

    def suspension(self, pending: tuple[Pending, ...]) -> entries.Suspended:
        if not pending:
            return entries.Suspended(time.time(), [])
        new = [item.id for item in pending if item.id not in self._suspended_on]
        gone = [item for item in self._suspended_on if item not in self.pending]
        return entries.Suspended(time.time(), new, gone)


def item_id(node: Invocation, suffix: str) -> str:
    return ".".join(map(str, node.id)) + (f"-r{node.attempt}" if node.attempt else "") + suffix


def people_of(node: Invocation, need: str) -> People:
    if node.run.people is None:
        raise Halt(
            "failed", f'{need}, which needs a store.\nPass Orchestrator(store="runs.db") or store=":memory:"'
        )
    return node.run.people


def rejection(node: Invocation, decision: Decision) -> Halt:
    reason = f"\nReason: {decision.text}" if decision.text else ""
    return Halt("refused", f"A person rejected this call of {node.call.name!r}.{reason}", "denied")
