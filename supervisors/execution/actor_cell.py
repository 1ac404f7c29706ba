"""A started Actor: its state, its mailbox, and who waits for whom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from actors.calls.envelope import Constraint, Envelope, joined
from actors.calls.mailbox import Mailbox
from actors.calls.result import Halt
from actors.definitions.skill import Actor, ActorDefinition
from actors.evidence.exposure import Exposure, union
from actors.values.copying import recopied
from actors.values.ids import Path
from supervisors.execution.resume_order import ResumeOrder
from supervisors.policy.refusal import Refusal
from supervisors.provenance.knowledge import Knowledge
from supervisors.replay.call_record import CallRecord, record_of
from supervisors.tree import lifetime
from supervisors.tree.endpoint import Endpoint
from supervisors.tree.invocation import Invocation


class ActorCell(Endpoint):
    definition: ActorDefinition

    def __init__(self, definition: ActorDefinition, label: str) -> None:
        self.definition = definition
        self.name = definition.name
        self.signature = definition.signature
        self.label = label
        self.address: tuple[CallRecord, int] | None = None  # its starter's record, and its number there
        self.knowledge = Knowledge()
        self.order: ResumeOrder | None = None  # after a resume: what its messages must wait for
        self._constraints: tuple[Constraint, ...] = ()
        self._presumed: tuple[tuple[str, Path], ...] = ()
        self._exposure: Exposure | None = None
        self._starter: Invocation | None = None
        self._arguments: dict[str, Any] = {}
        self._instance: Actor[Any, Any] | None = None
        self._mailbox = Mailbox()
        self._messages: dict[Invocation, tuple[ActorCell, ...]] = {}  # with the Actors that each keeps busy
        self._queued: dict[Invocation, None] = {}
        self._early: set[Invocation] = set()  # admitted before its starter was known
        self._waits_for: Counter[ActorCell] = Counter()
        self._stopped_because = f"The Actor {self.name!r} has stopped."

    @property
    def alive(self) -> bool:
        return self._starter is not None

    def begin(self, arguments: dict[str, Any], starter: Invocation) -> None:
        self._instance = self.definition.cls(**recopied(arguments))
        self._arguments, self._starter = arguments, starter
        starter.budget.count_actors(1)
        self._constraints, self._presumed = starter.envelope.constraints, starter.envelope.presumed
        self._exposure = union(None, starter.exposure, ("its starter", starter.envelope.path))

    def stop(self, reason: str) -> None:
        if self._starter is not None:
            self._starter.budget.count_actors(-1)
            self._starter = self._instance = None
            self.explain_stop(reason)
            if self.order is not None:
                self.order.rebuilt(())
            for message in list(self._messages):
                lifetime.stop(message, "failed", self._stopped_because)

    def explain_stop(self, reason: str) -> None:
        fix = "Start it in a skill that outlasts its senders."
        self._stopped_because = f"The Actor {self.name!r} has stopped: {reason}.\n{fix}"

    def starter_ended(self) -> None:
        if self._starter is not None:
            self.stop(f"its starter {self._starter.call.name!r} has ended")

    def check(self, message: Invocation) -> Refusal | None:
        # In a replay or a fork the Actor may have a moment longer to live, so this waits for its turn.
        return None if _came_too_late(message) else self._check_sender(message)

    def _check_sender(self, message: Invocation) -> Refusal | None:
        sender = message.parent
        assert sender is not None
        if self._starter is None:
            return None  # the message fails, and says why the Actor stopped
        if sender.run is not self._starter.run:
            return Refusal(
                "invalid_arguments", f"This Ref belongs to another run.\nStart {self.name!r} in this one."
            )
        if circle := self._circle(_kept_busy_by(sender)):
            waits = " waits for ".join(repr(cell.name) for cell in circle)
            return Refusal(
                "cycle",
                f"The message would wait for ever: {waits}, which is busy until it is done.\n"
                "Send it once that Actor has replied.",
            )
        return sender.run.authority.check_message(sender.lineage, self._starter.lineage, self.definition)

    def _circle(self, busy: tuple[ActorCell, ...]) -> list[ActorCell] | None:
        """A chain of waits from the sender, through this Actor, to one that the sender keeps busy."""
        reached_from: dict[ActorCell, ActorCell | None] = {self: None}
        remaining = [self] if busy else []
        while remaining:
            cell = remaining.pop()
            if cell in busy:
                chain = [cell]
                while (previous := reached_from[chain[-1]]) is not None:
                    chain.append(previous)
                return [busy[-1], *reversed(chain)]
            for other in cell._waits_for.keys() - reached_from.keys():
                reached_from[other] = cell
                remaining.append(other)
        return None

    def post(self, message: Invocation) -> None:
        message.envelope = self._governing(message.envelope)
        # A tell counts like an ask, since its sender waits for it before ending.
        busy = self._messages[message] = _kept_busy_by(message.parent)
        for cell in busy:
            cell._waits_for[self] += 1
        if self.order is not None and self.order.is_held and not self.alive:
            self._early.add(message)
        message.on_end(self._answered)
        if (record := record_of(message)) is not None and self.address is not None:
            record.note_message(*self.address)

    def _governing(self, envelope: Envelope) -> Envelope:
        """A message carries the constraints and presumptions of its Actor's starter too."""
        if not (self._constraints or self._presumed):
            return envelope
        presumed = envelope.presumed + tuple(each for each in self._presumed if each not in envelope.presumed)
        return replace(
            envelope, constraints=joined(envelope.constraints, self._constraints), presumed=presumed
        )

    def ahead_of(self, message: Invocation) -> Invocation | None:
        current = self._mailbox.current
        return current if isinstance(current, Invocation) and message in self._queued else None

    def queued_behind(self, message: Invocation) -> Iterable[Invocation]:
        return self._queued if self._mailbox.current is message else ()

    async def take_turn(self, message: Invocation) -> Actor[Any, Any]:
        """Wait until the message is next. It then has all that the Actor has received."""
        again = self._mailbox.current is message
        if not again:
            await self._queue_up(message)
        # Only its own `Restart` gives it fresh state. A sender's merely sends the message again.
        retried = again or (message.record is not None and message.record.earlier.was_handled)
        if retried and self.alive and self.definition.restart:
            self._instance = self.definition.cls(**recopied(self._arguments))
        if self._instance is None:
            raise Halt("failed", self._stopped_because)
        provenance = message.provenance()
        provenance.receive(self._exposure, ("the state of", (self.name,)))
        if provenance.knowledge is not self.knowledge:
            if provenance.knowledge is not None:
                self.knowledge.unread.append(tuple(provenance.knowledge.claims()))
            provenance.knowledge = self.knowledge
        return self._instance

    async def _queue_up(self, message: Invocation) -> None:
        if self.order is not None and message.run is self.order.run:  # a recorded one has a run of its own
            await self.order.wait_until_rebuilt(message)
            if message in self._early:
                if refusal := self._check_sender(message):
                    raise refusal.halt()
                message.envelope = self._governing(message.envelope)
            await self.order.wait_for_earlier(message)
        if _came_too_late(message) and (refusal := self._check_sender(message)):
            raise refusal.halt()
        self._queued[message] = None
        message.run.moved(message)
        try:
            await self._mailbox.enter(message)
        finally:
            del self._queued[message]

    def _answered(self, message: Invocation) -> None:
        self._early.discard(message)
        if self.order is not None:
            self.order.arrived(message.record)
        for cell in self._messages.pop(message):
            cell._waits_for[self] -= 1
            if not cell._waits_for[self]:
                del cell._waits_for[self]
        if self._mailbox.current is message:
            self._exposure = message.exposure
            if message.task.abandoned:  # that handler may still be changing the state
                self.stop("it did not give up a message that was cancelled")
        self._mailbox.leave(message)


def _came_too_late(message: Invocation) -> bool:
    return (record := record_of(message)) is not None and record.came_too_late


def _kept_busy_by(node: Invocation | None) -> tuple[ActorCell, ...]:
    """The Actors that cannot take another message until this call has ended, outermost first."""
    busy: tuple[ActorCell, ...] = ()
    while node is not None:
        if node.target.kind == "message" and isinstance(node.target, ActorCell):
            busy = (node.target, *busy)
        node = node.parent
    return busy
