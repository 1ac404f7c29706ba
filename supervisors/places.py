"""Where a call stands in the tree, and what happened there before a restart or a resume."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from actors.agent import AgentSpec
from actors.call import Target
from actors.claims import Claim
from actors.envelope import Envelope
from actors.exposure import Exposure
from actors.fingerprint import fingerprint
from actors.limits import Usage
from actors.model import ModelResponse
from actors.result import CallId, Path, Result, Rule

if TYPE_CHECKING:
    from supervisors.journal.entries import Ended, Started, StoredResult


def key_from(*parts: Any) -> str:
    return blake2b(fingerprint(parts).encode(errors="surrogatepass"), digest_size=12).hexdigest()


def place_key(target: Target, arguments: dict[str, Any], envelope: Envelope) -> str:
    """What makes it the same call another time. Limits are left out, as they may depend on the clock."""
    parts: list[Any] = [getattr(target, "label", target.name), arguments, envelope.goal]
    if envelope.constraints or envelope.presumed or envelope.blind or envelope.shared:
        shared = {key: entry.digest for key, entry in envelope.shared.items()}
        parts += [envelope.constraints, envelope.presumed, envelope.blind, shared]
    if isinstance(target, AgentSpec):
        # A script's classes are in `__main__` in one process, and not in the next.
        output = re.sub(r"\w+\.", "", repr(target.output))
        parts += [target.instructions, target.history, output, repr(target.uses), target.judges]
        parts += [getattr(target.model, "name", target.model), target.settings.get("max_tokens")]
    return key_from(*parts)


class Record(Struct):
    """How a call ended. If it comes from a journal, its value is still in `stored`."""

    result: Result[Any]
    doubts: tuple[tuple[Path, bool], ...] = ()
    stands: bool = True
    stored: StoredResult | None = None
    seconds: float = 0.0
    admitted: bool = True


class Letter(Struct):
    place: Place
    started: Started
    ended: Ended
    circular: dict[Path, list[str]]  # what its handler claimed that a call above had asserted, by that call


class Inbox(Struct):
    """An Actor's recorded messages: those that it had handled, in order, and those still on their way."""

    handled: list[Letter] = field(default_factory=list)
    waiting: dict[Place, None] = field(default_factory=dict)


class Place:
    """Identified by its parent, its key, and which occurrence of that key it is; never by timing."""

    record: Record | None = None
    finished = 0  # its rank among the siblings that ended; one that was not admitted comes before them all
    keeps = False  # whether something above it may restart
    # New, at a time when its parent had yet to ask again for a recorded effect.
    suspect = False
    # Recorded effects that a person let another tool pass. A new call of the same tool still asks.
    excused: tuple[str, ...] = ()
    next_id = 0

    # Of the call that a journal left here, which a resumed run carries on.
    id: CallId | None = None
    spent = Usage()
    attempt = 0
    carried: tuple[Exposure | None, Exposure | None, tuple[Claim, ...]] | None = None
    effects_begun = 0
    in_doubt = False
    delivered = False  # a message that reached its Actor, which must not get it twice
    # The defaults with which it was put to a person, whose word counts whatever the policy says now.
    held: tuple[Any, ...] = ()

    _ended = 0
    _unclaimed: Counter[str] | None = None  # for each tool, its effects below here not yet asked for

    def __init__(self, parent: Place | None, key: str, number: int) -> None:
        self.parent = parent
        self.key = key
        self.number = number
        self.effects: frozenset[str] = frozenset()  # the tools that have had their effect at or below it
        self.starters: frozenset[Place] = frozenset()  # of the Actors further up that were sent messages
        self.children: dict[str, list[Place]] = {}
        self.asked: dict[str, int] = {}

    @cached_property
    def replies(self) -> dict[str, tuple[ModelResponse, tuple[Rule, str] | None]]:
        return {}

    @cached_property
    def inboxes(self) -> dict[int, Inbox]:
        return {}

    @property
    def succeeded(self) -> bool:
        return self.record is not None and self.record.result.status == "ok"

    @property
    def is_open(self) -> bool:
        """Whether a resumed run may get here again, with nothing on the way answered from the record."""
        return not (self.record and self.record.stands) and (self.parent is None or self.parent.is_open)

    def child(self, key: str, new_number: Callable[[], int]) -> Place:
        occurrence = self.asked.get(key, 0)
        self.asked[key] = occurrence + 1
        places = self.children.get(key, ())
        if occurrence >= len(places):
            place = self.adopt(key, new_number(), suspect=bool(self._unclaimed))
        else:
            place = places[occurrence]
            for tool in place.each_effect() if self._unclaimed else ():
                self.write_off(tool)
            place.rewind()
        place.keeps = self.keeps
        return place

    def adopt(self, key: str, number: int, suspect: bool) -> Place:
        place = Place(self, key, number)
        place.suspect = suspect
        self.children.setdefault(key, []).append(place)
        return place

    def rewind(self) -> None:
        """Its code is about to run from the top."""
        self.asked, self.excused = {}, ()
        self._unclaimed = Counter(self.each_effect() if self.children else ())

    def each_effect(self) -> list[str]:
        """The tool of every call at or below it that has had its effect."""
        tools: list[str] = []
        waiting = [self] if self.effects else []
        for place in waiting:
            tools += () if place.children else place.effects
            waiting += (child for places in place.children.values() for child in places if child.effects)
        return tools

    def keep(self, record: Record) -> None:
        self.record = record
        if self.parent is not None and record.admitted:
            self.finished = self.parent._ended = self.parent._ended + 1

    def restart(self) -> None:
        """Forget all below it but the successes, and even those if a fresh Actor needs their messages."""
        again = {self: None}
        waiting = [self]
        for place in waiting:
            place.replies.clear()
            place.inboxes.clear()
            place.record, place.in_doubt, place.delivered = None, False, False
            place.finished = 0
            for places in place.children.values():
                # Of equal calls, those that got somewhere go first, as they may have been retries.
                places.sort(key=lambda each: (not each.succeeded, not each.effects))
                for child in places:
                    if not child.succeeded or not again.keys().isdisjoint(child.starters):
                        child.id, child.attempt, child.carried, child.effects_begun = None, 0, None, 0
                        again[child] = None
                        waiting.append(child)
        self.rewind()

    def has_doubt(self) -> bool:
        """Whether an effect below it, from before a resume, is still of unknown outcome."""
        waiting = [self]
        for place in waiting:
            waiting += (
                child for places in place.children.values() for child in places if not child.succeeded
            )
        return any(place.in_doubt for place in waiting)

    def as_it_is(self) -> Place:
        """A copy that a later restart leaves alone."""
        clone = copy.copy(self)
        clone.children = {
            key: [place.as_it_is() for place in places] for key, places in self.children.items()
        }
        return clone

    def note_effect(self, tool: str) -> None:
        place: Place | None = self
        while place is not None and tool not in place.effects:
            place.effects |= {tool}
            place = place.parent

    def note_message(self, starter: Place) -> None:
        place: Place | None = self
        while place is not None and place is not starter:
            place.starters |= {starter}
            place = place.parent

    def displaced(self, tool: str | None) -> tuple[Place, str] | None:
        """A recorded effect, of this tool or of any, that this new call may be standing in for."""
        place = self
        while (parent := place.parent) is not None:
            if place.suspect and parent._unclaimed:
                left = parent._unclaimed if tool else parent._unclaimed - Counter(parent.excused)
                if tool in left or (left and tool is None):
                    return parent, tool or min(left)
            place = parent
        return None

    def write_off(self, tool: str) -> None:
        if self._unclaimed and tool in self._unclaimed:
            self._unclaimed[tool] -= 1
            if not self._unclaimed[tool]:
                del self._unclaimed[tool]
