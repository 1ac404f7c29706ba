"""A call that leaves the process: what goes along with it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import anyio
from msgspec.structs import replace

from actors.calls.limits import Limits, Usage
from actors.calls.remote_caller import RemoteCaller
from actors.calls.result import Halt
from actors.definitions.tool import Tool
from actors.evidence.exposure import digest
from actors.model.messages import Message
from actors.model.protocol import TokenUsage
from supervisors.approval.middleware import answer_to
from supervisors.budget.budget import Slot
from supervisors.budget.deadline import queueing
from supervisors.budget.remote_share import RemoteShare
from supervisors.execution.services import services_of
from supervisors.policy.remote_cycles import mark_of
from supervisors.replay.call_record import record_of
from supervisors.replay.journal_recorder import Charge, RemoteTask
from supervisors.tree.invocation import Invocation


class Delegate(Tool[..., Any]):
    """A tool that hands work to another agent. In place of the run's deps it gets a `Delegation`."""


class Delegation:
    def __init__(self, node: Invocation, slot: Slot) -> None:
        self._node, self._slot = node, slot
        self.above = node.run.caller
        self.path = node.envelope.path

    @property
    def callers_messages(self) -> Sequence[Message] | None:
        """The conversation of the MiniAgent that made this call, or None if code made it."""
        parent = self._node.parent
        return parent.provenance().messages if parent is not None and parent.kind == "agent" else None

    @property
    def earlier_turns(self) -> Sequence[Message]:
        """What came before `callers_messages` in a stored conversation."""
        parent, turns = self._node.parent, services_of(self._node).turns
        return turns.history_of(parent) if parent is not None and turns is not None else ()

    @property
    def is_made_by_model(self) -> bool:
        return self._node.parent is not None and self._node.parent.kind == "agent"

    @property
    def is_approved(self) -> bool:
        """Whether a person has seen this very call, and let it run."""
        node, inputs = self._node, services_of(self._node).inputs
        return node.run.authority.policy.holds(node.call.name) or bool(inputs and node in inputs.approved)

    @property
    def source(self) -> str:
        """The name that this run has for the call's source."""
        node = self._node
        assert isinstance(node.target, Tool)
        return node.run.source_names.meant(node.target.source_of(node.arguments))[0]

    @property
    def key(self) -> str:
        """Names this call: the same after a resume, and another after a restart or in any other run.

        It also changes once a task has ended badly, or a retry would only be shown that task again.
        """
        attempts, node = [], self._node
        while node.parent is not None:
            attempts.append(node.task.attempt)
            node = node.parent
        if (record := record_of(self._node)) is not None and record.effect.remote_failures:
            attempts.append(-record.effect.remote_failures)
        return digest(repr((node.run.nonce, node.run.run_id, self._node.id, attempts))).hex()[:32]

    @property
    def will_resume(self) -> bool:
        """Whether the run is only being put away, so that the work elsewhere should go on."""
        return self._node.run.halted is not None

    @property
    def task(self) -> str | None:
        """The id of the remote task that this call has begun, perhaps in an earlier process."""
        return record.effect.remote_task if (record := record_of(self._node)) else None

    async def record_task(self, task: str) -> None:
        """From here on a resume can pick the task up, so an interruption need not wait for it."""
        node, recorder = self._node, self._node.run.recorder
        if recorder.durable and self.task != task:
            recorder.record(node, RemoteTask(task))
            await recorder.flushed(sync=True)
        node.run.release(node)

    async def take_back(self) -> None:
        """Undo `record_task` before a request that a resume could not pick up, and so must not repeat."""
        node, run = self._node, self._node.run
        if self.task is not None:
            if run.draining:
                await anyio.sleep_forever()
            run.must_finish.add(node)
            node.on_end(run.release)
            run.recorder.record(node, RemoteTask(None))
            await run.recorder.flushed(sync=True)

    def record_failure(self) -> None:
        """The task has ended without a result, so there is nothing to pick up."""
        self._node.run.recorder.record(self._node, RemoteTask(None))

    def as_caller(self, trusted: bool, to_a_model: bool, traceparent: str | None) -> RemoteCaller:
        """With `to_a_model`, a model reads the message, so untrusted text that code passes on counts too."""
        node, envelope, influence = self._node, self._node.envelope, services_of(self._node).influence
        # The receiver takes the root goal for the user's words, which a caller's message may not be.
        root_goal = envelope.root_goal if self.above.speaks_for_user else self.above.root_goal
        untrusted = influence.would_influence(node)
        influenced = untrusted if to_a_model else influence.is_influenced(node)
        assert node.parent is not None
        return RemoteCaller(
            (*self.above.path, *self.path[:-1]),
            (*self.above.marks, *(mark_of(grants) for grants in node.parent.lineage if not grants.is_agent)),
            tuple(constraint.text for constraint in envelope.constraints),
            node.budget.remaining(envelope.depth, node.time_left()),
            root_goal if trusted else "",
            envelope.goal if trusted else "",
            traceparent or self.above.traceparent,
            influenced,
            untrusted and not influenced,
        )

    @contextmanager
    def budgeted(self) -> Iterator[None]:
        """Entered early, so that calls which start together know of each other before any reserves."""
        self._share = RemoteShare(self._node.budget, self._node.own)
        try:
            yield
        finally:
            self._share.give_back()

    async def reserve(self) -> Limits:
        """The limits to offer. Nobody else can spend them until `budgeted` ends."""
        node, share = self._node, self._share
        if waits := not share.fits:
            self._slot.release()  # whoever is in the way may need it to finish
            with queueing(node.task.own_deadline):
                await share.wait_for_room()
        offer = share.reserve()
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
        if usage != Usage():
            spent = Charge(node.call.name, TokenUsage(tokens, 0), cost, time.time(), calls=calls)
            node.run.recorder.record(node, spent)

    async def ask(self, question: str, name: str) -> str:
        """Put the other agent's question to our own person. `name` tells it from its other questions."""
        node, need = self._node, f"{question} That waits for a person"
        self._slot.release()
        try:
            answer = await answer_to(services_of(node).inputs, node, need, name, question)
        except Halt:
            await self._slot.acquire()  # the call may go on without an answer
            raise
        await self._slot.acquire()
        return answer


def _at_most(amount: Any, limit: float | None) -> Any:
    return amount if limit is None else min(amount, limit)
