"""The items that wait for a person, the decisions on them, and when a run is suspended."""

import asyncio
from collections.abc import Container, Iterable
from typing import Protocol

from msgspec import Struct

from actors.calls.result import Halt, Pending, PendingKind
from actors.evidence.claims import Goals
from actors.values.ids import dotted
from supervisors.approval.blocked import Blocked
from supervisors.events import InputGiven, InputNeeded
from supervisors.middleware import frozen_arguments
from supervisors.store import Decision, Store, StoreError
from supervisors.tree.interruption import cancel, halt
from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState
from supervisors.tree.waiting import resolve, when_quiet

# How often the store is asked for decisions from other processes: while someone waits, and otherwise.
POLL, SLOW_POLL = 0.25, 1.0


class InputClosed(Struct):
    """For the recorder: an item no longer waits, and whether that is because it was decided."""

    item: str
    decided: bool


class Listener(Protocol):
    """Hears of waits for people, as conversations must."""

    async def waiting(self, node: Invocation, pending: Pending) -> None: ...

    async def decided(self, node: Invocation, pending: Pending) -> None: ...

    def rest(self, blocked: Container[Invocation]) -> None:
        """These are the calls that now wait for nothing else."""


class PendingInputs:
    def __init__(
        self, run: RunState[Invocation], store: Store, decisions: Iterable[Decision], listener: Listener
    ) -> None:
        self._run, self._store, self._listener = run, store, listener
        self._decisions = {decision.id: decision for decision in decisions}
        self._polled = len(self._decisions)
        self.suspends = False
        self.items: dict[str, Pending] = {}  # those that wait now, by id
        self.approved: set[Invocation] = set()  # running calls that a condition held, and a person let go
        self._waiters: dict[str, Invocation] = {}
        self._futures: dict[Invocation, asyncio.Future[None]] = {}
        self._blocked = Blocked(self.awaits_person, pauses_deadlines=True)
        self._review: asyncio.Handle | None = None
        self._suspending = False
        self._poller = run.loop.create_task(self._poll())

    def close(self) -> None:
        self._poller.cancel()
        if self._review is not None:
            self._review.cancel()

    @property
    def waiters(self) -> Iterable[Invocation]:
        return self._futures

    def awaits_person(self, node: Invocation) -> bool:
        return node in self._futures and not self._futures[node].done()

    async def ask(self, node: Invocation, kind: PendingKind, suffix: str, question: str) -> Decision:
        """The id names one occurrence, so a decision that a resumed run finds is about this very call."""
        item = item_id(node, suffix)
        if item in self._decisions:
            return self._decisions[item]
        if node.parent is not None and node.parent.task.stop_reason:
            fix = "Make this call outside the clean-up, or leave it out of Policy(approve=) if it is there."
            raise Halt("refused", f"It needs a person, and a clean-up cannot wait.\n{fix}", "denied")
        run, envelope = self._run, node.envelope
        goals = Goals(envelope.root_goal, envelope.caller_goal, envelope.goal)
        pending = Pending(item, kind, envelope.path, goals, question, frozen_arguments(node))
        run.recorder.record(node, pending)
        decided = False
        try:
            # Synced, or after a loss of power the id that a person holds could name another call.
            await run.recorder.flushed(sync=True)
            await self._listener.waiting(node, pending)
            self._futures[node] = future = run.loop.create_future()
            self.items[item], self._waiters[item] = pending, node
            run.emit(InputNeeded(id=node.id, path=envelope.path, pending=pending))
            run.moved(node)
            if item not in self._decisions:
                await future
            decided = True
        finally:
            self._futures.pop(node, None)
            self._waiters.pop(item, None)
            self.items.pop(item, None)
            run.moved(node)
            self._is_idle()  # before this call goes on, so that its deadlines run again
            run.recorder.record(node, InputClosed(item, decided))
        run.emit(InputGiven(id=node.id, path=envelope.path, pending=pending, decision=self._decisions[item]))
        await self._listener.decided(node, pending)
        return self._decisions[item]

    def tell(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self._decisions[decision.id] = decision
            if decision.action == "cancel":
                cancel(self._run, f"The run was cancelled by {decision.by}.")
            elif node := self._waiters.get(decision.id):
                resolve(self._futures[node])
                self._run.moved(node)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL if self.items else SLOW_POLL)
            try:
                fresh = await self._store.decisions(self._run.run_id, self._polled)
            except StoreError:
                continue  # a store that stays broken halts the run at its next write
            self._polled += len(fresh)
            self.tell(fresh)

    def recheck_idle(self, node: Invocation) -> None:
        """This call has moved, so look again at what is blocked."""
        if self.items or self._blocked:
            self._blocked.changed[node] = None
            self._review = self._review or self._run.loop.call_soon(self._is_idle)

    def _is_idle(self) -> bool:
        """Whether nothing but waits for people remains."""
        self._review = None
        self._blocked.review()
        self._listener.rest(self._blocked)
        idle = self._run.root in self._blocked
        if idle and self.suspends and not self._suspending:
            self._suspending = True
            when_quiet(self._run, self._suspend_if_still_wanted)
        return idle

    def _suspend_if_still_wanted(self) -> None:
        if self.suspends:
            self.suspend()
        self._suspending = False

    def suspend(self) -> bool:
        """Put the run away, if nothing but waits for people remains."""
        if idle := self._is_idle():
            pending = tuple(sorted(self.items.values(), key=lambda item: self._waiters[item.id].id))
            lines = "".join(f"\n  {item}" for item in pending[:20])
            why = f"The run waits for a person. Decide, then resume {self._run.run_id}:{lines}"
            halt(self._run, "needs_input", why, pending)
        return idle


def item_id(node: Invocation, suffix: str) -> str:
    attempt = node.task.attempt
    return dotted(node.id) + (f"-r{attempt}" if attempt else "") + suffix


def required(inputs: PendingInputs | None, need: str) -> PendingInputs:
    """`need` says what would wait for a person, for a run that cannot."""
    if inputs is None:
        fix = 'Pass Orchestrator(store="runs.db") or store=":memory:"'
        raise Halt("failed", f"{need}, which needs a store.\n{fix}")
    return inputs


def rejection(node: Invocation, decision: Decision) -> Halt:
    summary = f"A person rejected this call of {node.call.name!r}."
    reason = f"\nReason: {decision.text}" if decision.text else ""
    return Halt("refused", summary + reason, "denied", summary=summary)
