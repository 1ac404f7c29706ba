"""A call that leaves the process: what goes along with it, and how a loop through other agents is seen."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from actors.caller import RemoteCaller
from actors.exposure import digest
from actors.limits import Limits, Usage
from actors.model import TokenUsage
from actors.tools import Tool
from supervisors.allowance import Allowance
from supervisors.authority import Grants, Objection
from supervisors.budget import Slot
from supervisors.clocks import queueing
from supervisors.journal.entries import Delegated, Spent
from supervisors.people import people_of, rejection

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


def _mark(grants: Grants) -> str:
    """Two agents may each have a `search`. It is the same skill only if it also has the same `uses`."""
    return f"{grants.name}#{digest(' '.join(sorted(grants.direct))).hex()[:12]}"


def against_loop(caller: RemoteCaller, grants: Grants) -> Objection | None:
    if grants.name not in caller.marks and _mark(grants) not in caller.marks:
        return None
    return "cycle", (
        f"{grants.name!r} is already on the remote caller's path, so the call could loop for ever: "
        f"{' > '.join(caller.path)} > {grants.name}\nReturn to it with a result instead."
    )


class Delegate(Tool[..., Any]):
    """A tool that hands work to another agent. In place of the run's deps it gets a `Delegation`."""


class Delegation:
    def __init__(self, node: Invocation, slot: Slot) -> None:
        self._node, self._slot = node, slot
        self.above = node.run.caller
        self.path = node.envelope.path

    @property
    def key(self) -> str:
        """Names this call: the same after a resume, and another after a restart or in any other run.

        It also changes once a task has ended badly, or a retry would only be shown that task again.
        """
        attempts, node = [], self._node
        while node.parent is not None:
            attempts.append(node.attempt)
            node = node.parent
        if (place := self._node.place) is not None and place.remote_failures:
            attempts.append(-place.remote_failures)
        return digest(repr((node.run.nonce, node.run.run_id, self._node.id, attempts))).hex()[:32]

    @property
    def will_resume(self) -> bool:
        """Whether the run is only being put away, so that the work elsewhere should go on."""
        return self._node.run.halted is not None

    @property
    def task(self) -> str | None:
        """The id of the remote task that this call has begun, perhaps in an earlier process."""
        return self._node.place.remote_task if self._node.place else None

    async def record_task(self, task: str) -> None:
        """From here on a resume can pick the task up, so an interruption need not wait for it."""
        node, journal = self._node, self._node.run.journal
        if journal is not None and node.place is not None:
            if node.place.remote_task != task:
                node.place.note_remote_task(task)
                journal.add(Delegated(node.id, task))
                await journal.written(sync=True)
            node.run.effect_recorded(node)

    def record_failure(self) -> None:
        """The task has ended without a result, so there is nothing to pick up."""
        node, journal = self._node, self._node.run.journal
        if journal is not None and node.place is not None:
            node.place.note_remote_task(None)
            journal.add(Delegated(node.id, None))

    def as_caller(self, trusted: bool, traceparent: str | None) -> RemoteCaller:
        node, envelope = self._node, self._node.envelope
        assert node.parent is not None
        return RemoteCaller(
            (*self.above.path, *self.path[:-1]),
            (*self.above.marks, *(_mark(grants) for grants in node.parent.lineage if not grants.is_agent)),
            tuple(constraint.text for constraint in envelope.constraints),
            node.budget.remaining(envelope.depth, node.time_left()),
            envelope.root_goal if trusted else "",
            envelope.goal if trusted else "",
            traceparent or self.above.traceparent,
        )

    @contextmanager
    def budgeted(self) -> Iterator[None]:
        """Entered early, so that calls which start together know of each other before any reserves."""
        self._allowance = Allowance(self._node.budget, self._node.own)
        try:
            yield
        finally:
            self._allowance.give_back()

    async def reserve(self) -> Limits:
        """The limits to offer. Nobody else can spend them until `budgeted` ends."""
        node, allowance = self._node, self._allowance
        if waits := not allowance.fits:
            self._slot.release()  # whoever is in the way may need it to finish
            with queueing(node.own_clock):
                await allowance.wait_for_room()
        offer = allowance.reserve()
        if waits:
            await self._slot.acquire()
        return replace(node.budget.remaining(node.envelope.depth, node.time_left()), **offer)

    def charge(self, usage: Usage, offered: Limits) -> None:
        """Take its word for what it spent, up to what it was offered."""
        node = self._node
        calls, tokens = _at_most(usage.calls, offered.max_calls), _at_most(usage.tokens, offered.max_tokens)
        cost = None if usage.cost is None else _at_most(usage.cost, offered.max_cost)
        node.budget.settle(0, 0.0, tokens, cost or 0.0)
        node.charge(tokens, cost)
        node.count(calls, node.budget)
        if node.run.journal is not None and usage != Usage():
            now, spent = time.time(), TokenUsage(tokens, 0)
            node.run.journal.add(Spent(node.id, node.call.name, spent, cost, now, now, calls=calls))

    async def ask(self, question: str, name: str) -> str:
        """Put the other agent's question to our own person. `name` tells it from its other questions."""
        node = self._node
        people = people_of(node, f"{question} That waits for a person")
        self._slot.release()
        decision = await people.ask(node, "question", f"-q{name}", question)
        if decision.action != "answer":
            raise rejection(node, decision)
        await self._slot.acquire()
        return decision.text


def _at_most(amount: Any, limit: float | None) -> Any:
    return amount if limit is None else min(amount, limit)
