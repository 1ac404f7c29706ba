"""When a call starts again, and the record that keeps its effects from repeating."""

from __future__ import annotations

from collections import Counter
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from actors.agent import AgentSpec
from actors.call import Call, Target
from actors.envelope import Envelope
from actors.limits import Restart
from actors.result import Error, Ok
from actors.values import fingerprint, recopied

if TYPE_CHECKING:
    from supervisors.hosting import Host


def restart_delay(restart: Restart, error: Error, earlier: list[float], now: float) -> float | None:
    """How long to wait before another attempt, or None if there is none."""
    if error.rule is not None or error.status not in ("failed", "timed_out"):
        return None
    if not any(
        error.status == trigger
        if isinstance(trigger, str)
        else issubclass(error.exception or object, trigger)
        for trigger in restart.triggers
    ):
        return None
    recent = sum(restart.within is None or now - time < restart.within for time in earlier)
    return restart.backoff * 2.0 ** min(recent, 30) if recent < restart.times else None


def place_key(call: Call[Any], target: Target, arguments: dict[str, Any], envelope: Envelope) -> str:
    """What makes a call the same call in another attempt. It never depends on timing."""
    parts: list[Any] = [
        getattr(target, "label", target.name),
        arguments,
        envelope.goal,
        envelope.constraints,
        envelope.presumed,
        envelope.blind,
        # A timeout that is worked out from the time left differs in every attempt.
        call.opts.limits is not None,
        {key: entry.digest for key, entry in envelope.shared.items()},
    ]
    if isinstance(target, AgentSpec):
        parts += [target.instructions, target.history, repr(target.output), repr(target.uses)]
        parts += [getattr(target.model, "name", target.model), target.settings, target.judges]
    return blake2b(fingerprint(parts).encode(), digest_size=16).hexdigest()


class Place:
    """A call's place in the tree: its parent's place, its key, and which occurrence of that key it is."""

    def __init__(self, parent: Place | None) -> None:
        self.parent = parent
        self.result: Ok[Any] | None = None
        self.finished = 0  # its rank among the siblings that ended
        self.revisited = False
        # The tools that have had their effect at or below this place.
        self.effects: set[str] = set()
        # Actors from further up that were sent messages from here.
        self.actors: set[Host] = set()
        self._children: dict[str, list[Place]] = {}
        self._asked: Counter[str] = Counter()
        self._ended = 0
        # For each tool, the children with its effect that this attempt has not asked for again.
        self._unclaimed: Counter[str] = Counter()

    def child(self, key: str) -> Place:
        places, occurrence = self._children.setdefault(key, []), self._asked[key]
        self._asked[key] += 1
        if occurrence < len(places):
            self._unclaimed.subtract(places[occurrence].effects)
            places[occurrence].revisit()
        else:
            places.append(Place(self))
        return places[occurrence]

    def revisit(self) -> None:
        self.revisited = True
        self._asked.clear()
        self._unclaimed.clear()
        for places in self._children.values():
            # Of equal calls, those that got somewhere go first: the others may have been retried by them.
            places.sort(key=lambda place: (place.result is None, not place.effects))
            self._unclaimed.update(tool for place in places for tool in place.effects)

    def record(self, result: Ok[Any]) -> None:
        self.result = recopied(result)
        if self.parent is not None:
            self.finished = self.parent._ended = self.parent._ended + 1

    def recorded(self) -> Ok[Any] | None:
        """The earlier result, unless an Actor that has since started afresh needs these messages again."""
        return self.result if all(actor.alive for actor in self.actors) else None

    def note_effect(self, tool: str) -> None:
        place: Place | None = self
        while place is not None and tool not in place.effects:
            place.effects.add(tool)
            place = place.parent

    def note_message(self, actor: Host, starter: Place | None) -> None:
        place: Place | None = self
        while place is not None and place is not starter:
            place.actors.add(actor)
            place = place.parent

    def would_repeat(self, tool: str) -> bool:
        """Whether this new call stands in for an earlier one, as when each attempt makes a fresh id."""
        if self.revisited:
            return False
        place = self.parent
        while place is not None and not place.revisited:
            place = place.parent
        return place is not None and place._unclaimed[tool] > 0
