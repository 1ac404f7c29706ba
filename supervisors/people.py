"""Waiting for a person: who waits, whose clocks stand still, and when a run is put away."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from actors.claims import Goals
from actors.result import Halt, Pending, PendingKind
from actors.values import Copier
from supervisors import lifetime
from supervisors.clocks import Clock
from supervisors.events import InputGiven, InputNeeded
from supervisors.journal import entries
from supervisors.store import Decision, StoreError

if TYPE_CHECKING:
    from supervisors.invocation import Invocation
    from supervisors.journal.writer import Journal
    from supervisors.supervisor import Supervisor

CANCEL = "cancel"  # the id of a decision that is about the whole run
# How often the store is asked for decisions from other processes: while someone waits, and otherwise.
POLL, SLOW_POLL = 0.25, 1.0
# A run is suspended only after being still for this long, since a skill's own tasks may be about to move.
SETTLE = 0.02


class People:
    def __init__(self, run: Supervisor, journal: Journal, decisions: Iterable[Decision]) -> None:
        self._run = run
        self._journal = journal
        self.suspends = False
        self._decisions = {decision.id: decision for decision in decisions}
        self.waiting: dict[Invocation, tuple[Pending, asyncio.Future[None]]] = {}
        self.pending: dict[str, Pending] = {}  # the same items, by id
        self.still = False  # nothing but waits for people remains
        self._paused: set[Clock] = set()
        self._review: asyncio.Handle | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._poller = run.loop.create_task(self._poll())

    def close(self) -> None:
        for handle in (self._poller, self._review, self._settling):
            if handle is not None:
                handle.cancel()

    async def ask(self, node: Invocation, kind: PendingKind, suffix: str, question: str) -> Decision:
        """The id names one occurrence, so a decision that a resumed run finds is about this very call."""
        item = ".".join(map(str, node.id)) + (f"-r{node.attempt}" if node.attempt else "") + suffix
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
            self._journal.add(entries.Asked(item, node.id, kind, goals, question, time.time(), packed))
            self._journal.status = "needs_input"
            try:
                # Synced, or after a loss of power the id that a person holds could name another call.
                await self._journal.written(sync=True)
                self.waiting[node] = pending, run.loop.create_future()
                self.pending[item] = pending
                run.emit(InputNeeded(id=node.id, path=envelope.path, pending=pending))
                self.stir()
                if item not in self._decisions:
                    await self.waiting[node][1]
            finally:
                self.waiting.pop(node, None)
                self.pending.pop(item, None)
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

    def tell(self, decisions: Iterable[Decision]) -> None:
        self._decisions |= {decision.id: decision for decision in decisions}
        if CANCEL in self._decisions:
            lifetime.stop(
                self._run.root, "cancelled", f"The run was cancelled by {self._decisions[CANCEL].by}."
            )
        for pending, future in self.waiting.values():
            if pending.id in self._decisions and not future.done():
                future.set_result(None)
        self.stir()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL if self.waiting else SLOW_POLL)
            try:
                fresh = await self._journal.store.decisions(self._run.run_id)
            except StoreError:
                continue  # a store that stays broken halts the run at its next write
            if len(fresh) > len(self._decisions):
                self.tell(fresh)

    def stir(self) -> None:
        """Something in the tree has moved, so look again at who is waiting."""
        if self._settling is not None:
            self._settling.cancel()
        self.still, self._settling = False, None
        if (self.waiting or self._paused) and self._review is None:
            self._review = self._run.loop.call_soon(self._look)

    def _look(self) -> None:
        self._review = None
        blocked = _blocked([node for node, (_, future) in self.waiting.items() if not future.done()])
        clocks = {clock for node in blocked for clock in (node.own_clock, node.group_clock) if clock}
        paused = {c for c in clocks if all(node in blocked or node.started_at is None for node in c.members)}
        for clock in self._paused - paused:
            clock.resume()
        for clock in paused:
            clock.pause()
        self._paused, self.still = paused, self._run.root in blocked
        if self.still and self.suspends and self._settling is None:
            self._settling = self._run.loop.call_later(SETTLE, self.suspend)

    def suspend(self) -> bool:
        """Put the run away, if nothing but waits for people remains."""
        self._look()
        if self.still:
            waiting = sorted(self.waiting, key=lambda node: node.id)
            pending = tuple(self.waiting[node][0] for node in waiting)
            lines = "".join(f"\n  {item}" for item in pending[:20])
            why = f"The run waits for a person. Decide, then resume {self._run.run_id}:{lines}"
            self._run.halt("needs_input", why, pending)
        return self.still


def _blocked(waiting: list[Invocation]) -> set[Invocation]:
    """The calls that cannot move until a person speaks."""
    blocked = set(waiting)
    # For each parent, its children from the first that may still move. So no child is looked at twice.
    fronts: dict[Invocation, tuple[Invocation | None, Iterator[Invocation]]] = {}
    for node in waiting:
        stuck = list(node.holding[-1].queued_behind(node)) if node.kind == "message" else []
        if (parent := node.parent) is not None and parent.parent is not None:
            moving, rest = fronts.get(parent, (node, iter(parent.children)))
            while moving is not None and (moving in blocked or moving.started_at is None):
                moving = next(rest, None)
            fronts[parent] = moving, rest
            if moving is None and parent not in blocked and not parent.verdict and _is_idle(parent):
                stuck.append(parent)
        waiting += (each for each in stuck if each not in blocked)
        blocked.update(stuck)
    return blocked


def _is_idle(node: Invocation) -> bool:
    return not node.running or bool(node.waits and not any(wait.done() for wait in node.waits))


def people_of(node: Invocation, need: str) -> People:
    if node.run.people is None:
        raise Halt(
            "failed", f'{need}, which needs a store.\nPass Orchestrator(store="runs.db") or store=":memory:"'
        )
    return node.run.people


def rejection(node: Invocation, decision: Decision) -> Halt:
    reason = f"\nReason: {decision.text}" if decision.text else ""
    return Halt("refused", f"A person rejected this call of {node.call.name!r}.{reason}", "denied")
