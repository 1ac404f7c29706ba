"""A started Actor: its state, its mailbox, and who waits for whom."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import anyio
from msgspec.structs import replace

from actors.call import Target
from actors.definitions import Actor, ActorDefinition
from actors.envelope import Constraint, Envelope, joined
from actors.exposure import Exposure, union
from actors.mailbox import Mailbox, Ref
from actors.result import Halt, Path
from actors.values import recopied
from supervisors import lifetime
from supervisors.authority import Objection
from supervisors.evidence.knowledge import Knowledge
from supervisors.places import Place

if TYPE_CHECKING:
    from supervisors.invocation import Invocation
    from supervisors.supervisor import Supervisor


# How long a resumed Actor holds later messages back for one that was ahead of them before.
PATIENCE = 5.0
# How long a message waits for a resumed starter to reach its `ctx.start` again.
PATIENCE_FOR_STARTER = 60.0


def start_actor(
    definition: ActorDefinition, arguments: dict[str, Any], starter: Invocation
) -> tuple[Host, Ref[Any, Any]]:
    place, number = starter.place, len(starter.hosts)
    # Free of timing and of attempts, so that a Ref is the same argument after a restart or a resume.
    label = f"{definition.name} #{place.number if place else '.'.join(map(str, starter.id))}-{number + 1}"
    host = starter.run.awaited.pop(label, None) or Host(definition, label)
    host.begin(arguments, starter, (place, number) if place else None)
    starter.hosts = hosts = starter.hosts or []
    hosts.append(host)
    ref: Ref[Any, Any] = Ref(host, label)
    if place is not None and (place.keeps or starter.run.resumed):
        ref = starter.run.refs.setdefault(label, ref)
        ref._rebind(host)
    return host, ref


def recorded_ref(run: Supervisor, definition: ActorDefinition, label: str) -> Ref[Any, Any]:
    """A Ref in a recorded value. Its Actor has ended, or its starter has yet to start it again."""
    host = Host(definition, label)
    if numbers := re.search(r"#(\d{1,9})-(\d{1,9})$", label):
        place = run.recorded.get(int(numbers[1]))
        if place is not None and place.is_open:
            host.address, run.awaited[label] = (place, int(numbers[2]) - 1), host
            host.hold()
    return Ref(host, label)


class Host(Target):
    def __init__(self, definition: ActorDefinition, label: str) -> None:
        self.definition = definition
        self.name = definition.name
        self.signature = definition.signature
        self.label = label
        self.address: tuple[Place, int] | None = None  # its starter's place, and its number there
        self.constraints: tuple[Constraint, ...] = ()
        self.presumed: tuple[tuple[str, Path], ...] = ()
        self.exposure: Exposure | None = None
        self.knowledge = Knowledge()
        self._starter: Invocation | None = None
        self._arguments: dict[str, Any] = {}
        self._instance: Actor[Any, Any] | None = None
        self._mailbox = Mailbox()
        self._messages: dict[Invocation, None] = {}
        self._queued: dict[Invocation, None] = {}
        self._expected: dict[Place, anyio.Event] = {}
        self._ready: anyio.Event | None = None
        self._early: set[Invocation] = set()  # admitted before its starter was known
        self._waits_for: Counter[Host] = Counter()
        self._stopped_because = f"The Actor {self.name!r} has stopped."

    def begin(
        self, arguments: dict[str, Any], starter: Invocation, address: tuple[Place, int] | None
    ) -> None:
        self._instance = self.definition.cls(**recopied(arguments))
        self._arguments, self._starter, self.address = arguments, starter, address
        starter.budget.count_actors(1)
        self.constraints, self.presumed = starter.envelope.constraints, starter.envelope.presumed
        self.exposure = union(None, starter.exposure, ("its starter", starter.envelope.path))

    def start_afresh(self) -> None:
        """Only its own `Restart` does this. A sender's merely sends the message again."""
        if self.alive and self.definition.restart:
            self._instance = self.definition.cls(**recopied(self._arguments))

    def hold(self) -> None:
        """A Ref may be with others than its starter, whose messages must wait until the state is back."""
        self._ready = self._ready or anyio.Event()

    def release(self) -> None:
        if self._ready is not None:
            self._ready.set()
            self._ready = None

    def _governing(self, envelope: Envelope) -> Envelope:
        """A message carries the constraints and presumptions of its Actor's starter too."""
        presumed = envelope.presumed + tuple(each for each in self.presumed if each not in envelope.presumed)
        return replace(
            envelope, constraints=joined(envelope.constraints, self.constraints), presumed=presumed
        )

    def expect(self, places: Iterable[Place]) -> None:
        """These messages were on their way when the run was interrupted, and keep their order."""
        self._expected = {place: anyio.Event() for place in places}

    def queued_behind(self, message: Invocation) -> Iterable[Invocation]:
        return self._queued if self._mailbox.current is message else ()

    def ahead_of(self, message: Invocation) -> object:
        """The message in hand, if this one is queued behind it."""
        return self._mailbox.current if message in self._queued else None

    @property
    def alive(self) -> bool:
        return self._starter is not None

    def against_message(self, sender: Invocation) -> Objection | None:
        if self._starter is None:
            return None  # the message fails, and says why the Actor stopped
        if sender.run is not self._starter.run:
            return "invalid_arguments", f"This Ref belongs to another run.\nStart {self.name!r} in this one."
        if circle := self._circle(sender.holding):
            waits = " waits for ".join(repr(host.name) for host in circle)
            return "cycle", (
                f"The message would wait for ever: {waits}, which is busy until it is done.\n"
                "Send it once that Actor has replied."
            )
        return sender.run.authority.against_message(sender.lineage, self._starter.lineage, self.definition)

    def _circle(self, busy: tuple[Host, ...]) -> list[Host] | None:
        """A chain of waits from the sender, through this Actor, to one that the sender keeps busy."""
        reached_from: dict[Host, Host | None] = {self: None}
        waiting = [self] if busy else []
        while waiting:
            host = waiting.pop()
            if host in busy:
                chain = [host]
                while (previous := reached_from[chain[-1]]) is not None:
                    chain.append(previous)
                return [busy[-1], *reversed(chain)]
            for other in host._waits_for.keys() - reached_from.keys():
                reached_from[other] = host
                waiting.append(other)
        return None

    def post(self, message: Invocation) -> None:
        message.envelope = self._governing(message.envelope)
        # A tell counts like an ask, since its sender waits for it before ending.
        for host in message.holding:
            host._waits_for[self] += 1
        message.holding += (self,)
        self._messages[message] = None
        if self._ready is not None and not self.alive:
            self._early.add(message)
        message.on_end(self._answered)
        if message.place is not None and self.address is not None:
            message.place.note_message(self.address[0])

    async def _await_return(self, message: Invocation) -> None:
        if (ready := self._ready) is not None:
            with anyio.move_on_after(PATIENCE_FOR_STARTER):
                await ready.wait()
            if self.alive:
                await ready.wait()
        if message in self._early and message.parent is not None:
            if objection := self.against_message(message.parent):
                raise Halt("refused", objection[1], objection[0])
            message.envelope = self._governing(message.envelope)

    async def _queue_up(self, message: Invocation) -> None:
        if message.run.strayed is None:
            await self._await_return(message)
        while self._expected and (first := next(iter(self._expected))) is not message.place:
            with anyio.move_on_after(PATIENCE):
                await self._expected[first].wait()
            self._arrived(first)
        self._arrived(message.place)
        self._queued[message] = None
        if message.run.people is not None:
            message.run.people.stir(message)
        try:
            await self._mailbox.enter(message)
        finally:
            del self._queued[message]

    def _arrived(self, place: Place | None) -> None:
        if place in self._expected:
            self._expected.pop(place).set()

    async def take_turn(self, message: Invocation) -> Actor[Any, Any]:
        again = self._mailbox.current is message
        if not again:
            await self._queue_up(message)
        if again or (message.place is not None and message.place.attempt):
            self.start_afresh()
        if self._instance is None:
            raise Halt("failed", self._stopped_because)
        message.handled_at = message.run.loop.time()
        message.receive(self.exposure, ("the state of", (self.name,)))
        if message.knowledge is not self.knowledge:
            self.knowledge.unread.append(tuple(message.knows().claims()))
            message.knowledge = self.knowledge
        return self._instance

    def _answered(self, message: Invocation) -> None:
        del self._messages[message]
        self._early.discard(message)
        self._arrived(message.place)
        for host in message.holding[:-1]:
            host._waits_for[self] -= 1
            if not host._waits_for[self]:
                del host._waits_for[self]
        if self._mailbox.current is message:
            self.exposure = message.exposure
            if message.abandoned:  # that handler may still be changing the state
                self.stop("it did not give up a message that was cancelled")
        self._mailbox.leave(message)

    def stop(self, reason: str) -> None:
        if self._starter is not None:
            self._starter.budget.count_actors(-1)
            self._starter = self._instance = None
            fix = "Start it in a skill that outlasts its senders."
            self._stopped_because = f"The Actor {self.name!r} has stopped: {reason}.\n{fix}"
            self.release()
            for message in list(self._messages):
                lifetime.stop(message, "failed", self._stopped_because)
