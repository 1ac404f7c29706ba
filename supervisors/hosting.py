"""A started Actor: its state, its mailbox, and who waits for whom."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from actors.call import Target
from actors.definitions import Actor, ActorDefinition
from actors.exposure import union
from actors.mailbox import Mailbox
from actors.result import Halt
from actors.values import recopied
from supervisors import lifetime
from supervisors.authority import Objection
from supervisors.knowledge import Knowledge

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class Host(Target):
    def __init__(self, definition: ActorDefinition, arguments: dict[str, Any], starter: Invocation) -> None:
        self.definition = definition
        self.name = definition.name
        self.signature = definition.signature
        # Free of timing and of attempts, so that a Ref is the same argument after a restart.
        self.label = f"{' > '.join(starter.envelope.path)} > {self.name} #{len(starter.hosts) + 1}"
        self.constraints = starter.envelope.constraints
        self.presumed = starter.envelope.presumed
        self.exposure = union(None, starter.exposure, ("its starter", starter.envelope.path))
        self.knowledge = Knowledge()
        self._starter: Invocation | None = starter
        self._arguments = arguments
        self._instance: Actor[Any, Any] | None = definition.cls(**recopied(arguments))
        self._mailbox = Mailbox()
        self._messages: dict[Invocation, None] = {}
        self._waits_for: Counter[Host] = Counter()
        self._stopped_because = ""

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
        # A tell counts like an ask, since its sender waits for it before ending.
        for host in message.holding:
            host._waits_for[self] += 1
        message.holding += (self,)
        self._messages[message] = None
        message.on_end(self._answered)
        if message.place is not None and self._starter is not None:
            message.place.note_message(self, self._starter.place)

    async def take_turn(self, message: Invocation) -> Actor[Any, Any]:
        if self._mailbox.current is not message:
            await self._mailbox.enter(message)
        elif self.alive and self.definition.restart:  # a sender's own Restart only sends again
            self._instance = self.definition.cls(**recopied(self._arguments))
        if self._instance is None:
            raise Halt("failed", self._stopped_because)
        message.receive(self.exposure, ("the state of", (self.name,)))
        if message.knowledge is not self.knowledge:
            self.knowledge.unread.append(tuple(message.knows().claims()))
            message.knowledge = self.knowledge
        return self._instance

    def _answered(self, message: Invocation) -> None:
        del self._messages[message]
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
        if self.alive:
            self._starter = self._instance = None
            fix = "Start it in a skill that outlasts its senders."
            self._stopped_because = f"The Actor {self.name!r} has stopped: {reason}.\n{fix}"
            for message in list(self._messages):
                lifetime.stop(message, "failed", self._stopped_because)
