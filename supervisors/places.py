"""Where a call stands in the tree, and what happened there before a restart or a resume."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from actors.claims import Claim
from actors.exposure import Exposure
from actors.limits import Usage
from actors.model import ModelResponse
from actors.result import CallId, Path, Result, Rule

if TYPE_CHECKING:
    from supervisors.journal.entries import Ended, Started, StoredResult


class Record(Struct):
    """How a call ended. If it comes from a journal, its value is still in `stored`."""

    result: Result[Any]
    doubts: tuple[tuple[Path, bool], ...] = ()
    stands: bool = True
    stored: StoredResult | None = None
    seconds: float = 0.0
    admitted: bool = True


class Reply(Struct):
    """One recorded turn of a MiniAgent, with the budget's objection if that cut it off."""

    response: ModelResponse
    cut_by: tuple[Rule, str] | None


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
    # True if it is not in the record, and was made before its parent had replayed all its recorded effects.
    # It may be one of those effects with changed arguments.
    suspect = False
    next_id = 0
    context: str | None = None

    # Of an effect.
    effects_begun = 0
    in_doubt = False
    remote_task: str | None = None  # which another agent is working on for it
    remote_failures = 0
    settled = False  # a person has said which later call stands for it
    questioned = False  # a person was asked whether it is a repeat, and their word counts on every resume

    # Of the call that a journal left here, which a resumed run carries on.
    id: CallId | None = None
    name = ""
    read_likeness: Callable[[], str | None] | None = None
    spent = Usage()
    attempt = 0
    carried: tuple[Exposure | None, Exposure | None, tuple[Claim, ...]] | None = None
    delivered = False  # a message that reached its Actor, which must not get it twice
    # The defaults with which it was put to a person, whose word counts whatever the policy says now.
    held: tuple[Any, ...] = ()
    turns_before = 0  # a MiniAgent's turns before the last retry, which `max_turns` no longer counts

    _ended = 0
    _furthest = 0  # the highest number among the recorded children that have been asked for again
    _unmatched: dict[str, dict[Place, None]] | None = None  # by tool: effects below, not yet asked for again
    _unasked: dict[str, dict[str | None, dict[Place, None]]] | None = None  # by name, then by likeness

    def __init__(self, parent: Place | None, key: str, number: int) -> None:
        self.parent = parent
        self.key = key
        self.number = number
        self.effects: frozenset[str] = frozenset()  # the tools that have had their effect at or below it
        self.starters: frozenset[Place] = frozenset()  # of the Actors further up that were sent messages
        self.children: dict[str, list[Place]] = {}
        self.asked: dict[str, int] = {}

    @cached_property
    def likeness(self) -> str | None:
        return self.read_likeness() if self.read_likeness else None

    @cached_property
    def replies(self) -> list[Reply]:
        return []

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

    def each_child(self) -> Iterator[Place]:
        return (child for places in self.children.values() for child in places)

    def has_child(self, key: str) -> bool:
        return self.asked.get(key, 0) < len(self.children.get(key, ()))

    def child(self, key: str, new_number: Callable[[], int]) -> Place:
        if self.has_child(key):
            place = self.children[key][self.asked.get(key, 0)]
            self._match(place)
        else:
            place = self.adopt(key, new_number(), suspect=bool(self._unmatched))
        self.asked[key] = self.asked.get(key, 0) + 1
        place.keeps = self.keeps
        return place

    def _match(self, child: Place) -> None:
        if not child.suspect:
            self._furthest = max(self._furthest, child.number)
        for effect in child.each_effect() if self._unmatched else ():
            self._forget(effect)
        if self._unasked and child.name in self._unasked:
            self._unasked[child.name].get(child.likeness, {}).pop(child, None)
        child.rewind()

    def recognise(self, key: str, name: str, likeness: Callable[[], str], context: str | None) -> None:
        """Give this key to a call of the journal that has lost it to a change, such as an edited prompt."""
        if self._unasked is None:
            self._unasked = {}
            left = (p for k, places in self.children.items() for p in places[self.asked.get(k, 0) :])
            # One without an id belongs to an attempt before the last restart.
            for place in sorted(left, key=lambda each: (each.id is None, each.number)):
                if place.read_likeness is not None:
                    self._unasked.setdefault(place.name, {}).setdefault(place.likeness, {})[place] = None
        alike = self._unasked[name].get(likeness(), ()) if name in self._unasked else ()
        if found := next((place for place in alike if place.context in (None, context)), None):
            self.children[found.key].remove(found)
            self.children.setdefault(key, []).append(found)
            found.key = key

    def adopt(self, key: str, number: int, suspect: bool) -> Place:
        place = Place(self, key, number)
        place.suspect = suspect
        self.children.setdefault(key, []).append(place)
        return place

    def rewind(self) -> None:
        """Its code is about to run from the top."""
        self.asked, self._furthest, self._unmatched, self._unasked = {}, 0, {}, None
        for effect in sorted(self.each_effect() if self.children else (), key=lambda each: each.number):
            if not effect.settled:
                self._unmatched.setdefault(effect.tool, {})[effect] = None

    @property
    def tool(self) -> str:
        """Of an effect."""
        return min(self.effects)

    def each_effect(self) -> list[Place]:
        """Every call at or below it that has had its effect."""
        below = [self] if self.effects else []
        for place in below:
            below += (child for child in place.each_child() if child.effects)
        return [place for place in below if not place.children]

    def unmatched_effects(self) -> Iterator[Place]:
        return (effect for effects in (self._unmatched or {}).values() for effect in effects)

    def keep(self, record: Record) -> None:
        self.record = record
        if self.parent is not None and record.admitted:
            self.finished = self.parent._ended = self.parent._ended + 1

    def put_successes_first(self) -> None:
        """Of equal calls, those that got somewhere are matched first, as they may have been retries."""
        for places in self.children.values():
            places.sort(key=lambda each: (not each.succeeded, not each.effects))

    def restart(self) -> None:
        """Forget all below it but the successes, and even those if a fresh Actor needs their messages."""
        again = {self: None}
        waiting = [self]
        for place in waiting:
            place.replies.clear()
            place.inboxes.clear()
            place.record, place.delivered, place.finished, place.turns_before = None, False, 0, 0
            place.questioned = False
            place.put_successes_first()
            for child in place.each_child():
                if not child.succeeded or not again.keys().isdisjoint(child.starters):
                    child.id, child.attempt, child.carried, child.effects_begun = None, 0, None, 0
                    again[child] = None
                    waiting.append(child)
        self.rewind()

    def match_exactly(self) -> None:
        """The code is the same across a restart, so a MiniAgent with another model is meant as another."""
        self._unasked = {}

    def as_it_is(self) -> Place:
        """A copy that a later restart leaves alone."""
        clone = copy.copy(self)
        clone.replies = list(self.replies)
        clone.children = {
            key: [place.as_it_is() for place in places] for key, places in self.children.items()
        }
        return clone

    def note_effect(self, tool: str) -> None:
        place: Place | None = self
        while place is not None and tool not in place.effects:
            place.effects |= {tool}
            place = place.parent

    def note_remote_task(self, task: str | None) -> None:
        self.remote_task = task
        self.remote_failures += task is None

    def note_message(self, starter: Place) -> None:
        place: Place | None = self
        while place is not None and place is not starter:
            place.starters |= {starter}
            place = place.parent

    def displaced(self, tool: str, any_tool: bool) -> Place | None:
        """The recorded effect, not asked for again so far, that this new call most likely repeats.

        That is one with the same arguments elsewhere, or else one that this call came in place of.
        `any_tool` allows for a tool that has been renamed or replaced.
        """
        same_tool = other_tool = None
        place = self
        while (parent := place.parent) is not None:
            if unmatched := parent._unmatched:
                own = unmatched.get(tool, {})
                if twin := next((effect for effect in own if effect.likeness == self.likeness), None):
                    return twin
                if place.suspect:
                    same_tool = same_tool or next(iter(own), None)
                if place.suspect and any_tool:
                    # One that the code has gone past was dropped, not replaced.
                    last = (next(reversed(effects)) for effects in unmatched.values())
                    other_tool = other_tool or next((e for e in last if e.number > parent._furthest), None)
            place = parent
        return same_tool or other_tool

    def settle(self) -> None:
        self.settled, above = True, self.parent
        while above is not None:
            above._forget(self)
            above = above.parent

    def _forget(self, effect: Place) -> None:
        if self._unmatched and (effects := self._unmatched.get(effect.tool)):
            effects.pop(effect, None)
            if not effects:
                del self._unmatched[effect.tool]
