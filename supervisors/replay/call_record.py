"""Where a call stands in the tree, and what happened there before a restart or a resume."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from actors.calls.envelope import Constraint, Envelope
from actors.calls.limits import Usage
from actors.calls.result import CallId, Path, Result
from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure
from actors.model.protocol import ModelResponse
from supervisors.journal.entries import Ended, Started
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.refusal import Refusal
from supervisors.tree.invocation import Invocation


class RecordedResult(Struct):
    """How a call ended. If it comes from a journal, its value is read only when it is needed."""

    result: Result[Any]
    unknown_outcomes: tuple[tuple[Path, bool], ...] = ()
    is_final: bool = True  # if not, it was stopped from outside, and would run again
    read_value: Callable[[], Any] | None = None
    seconds: float = 0.0
    admitted: bool = True


class Reply(Struct):
    """One turn of a MiniAgent, with the budget's refusal if that cut it off."""

    response: ModelResponse
    cut_by: Refusal | None


class RecordedMessage(Struct):
    """One try at a message that reached its Actor. Its methods raise `Unreadable`."""

    record: CallRecord
    started: Started
    ended: Ended
    circular: dict[Path, list[str]]  # what its handler claimed that a call above had asserted, by that call
    unpacker: Unpacker

    def arguments(self) -> tuple[Any, ...]:
        return tuple(map(self.unpacker.value, self.started.arguments.values()))

    def reply(self) -> Any:
        return self.unpacker.value(self.ended.result.value)

    def envelope(self) -> Envelope:
        to = self.started.delivery
        assert to is not None
        return Envelope(
            *to.goals,
            tuple(Constraint(*each) for each in to.constraints),
            self.ended.result.path,
            self.started.depth,
            {key: self.unpacker.entry(number) for key, number in to.shared.items()},
            self.unpacker.get(to.exposure),
            to.presumed,
            to.blind,
        )


class Inbox(Struct):
    """An Actor's recorded messages: those that it had handled, in order, and those still on their way."""

    handled: list[RecordedMessage] = field(default_factory=list)
    waiting: dict[CallRecord, None] = field(default_factory=dict)


class CallRecord:
    """Identified by its parent, its key, and which occurrence of that key it is; never by timing."""

    ending: RecordedResult | None = None
    finished = 0  # its rank among the siblings that ended; one that was not admitted comes before them all
    keeps = False  # whether something above it may restart
    # True if it is not in the record, and was made before its parent had replayed all its recorded effects.
    # It may be one of those effects with changed arguments.
    suspect = False
    next_id = 0
    sent_to: tuple[int, int] | None = None  # of a message: its Actor's starter, and its number there
    context: str | None = None

    # Of an effect.
    effects_begun = 0
    in_doubt = False
    remote_task: str | None = None  # which another agent is working on for it
    remote_failures = 0
    read_outcome: Callable[[], Any] | None = None  # what the tool itself gave, before middleware saw it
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
    turn_under_way = False  # calls of its last recorded turn had begun
    reopened = False  # by a retry

    reserved: Container[str] = ()  # the keys of calls that are about to be made, in the same gather

    _ended = 0
    _after_reopened = False  # the last recorded child that was asked for again is one that a retry reopened
    _furthest = 0  # the highest number among the recorded children that have been asked for again
    _unmatched: dict[str, dict[CallRecord, None]] | None = (
        None  # by tool: effects below, not yet asked for again
    )
    _unasked: dict[str, dict[str | None, dict[CallRecord, None]]] | None = None  # by name, then by likeness

    def __init__(self, parent: CallRecord | None, key: str, number: int) -> None:
        self.parent = parent
        self.key = key
        self.number = number
        self.effects: frozenset[str] = frozenset()  # the tools that have had their effect at or below it
        self.starters: frozenset[CallRecord] = frozenset()  # of the Actors further up that were sent messages
        self.children: dict[str, list[CallRecord]] = {}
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
        return self.ending is not None and self.ending.result.status == "ok"

    @property
    def is_open(self) -> bool:
        """Whether a resumed run may get here again, with nothing on the way answered from the record."""
        return not (self.ending and self.ending.is_final) and (self.parent is None or self.parent.is_open)

    def each_child(self) -> Iterator[CallRecord]:
        return (child for records in self.children.values() for child in records)

    def has_child(self, key: str) -> bool:
        return self.asked.get(key, 0) < len(self.children.get(key, ()))

    def child(self, key: str, numbers: Iterator[int]) -> CallRecord:
        if self.has_child(key):
            record = self.children[key][self.asked.get(key, 0)]
            self._match(record)
        else:
            record = self.adopt(
                key, next(numbers), suspect=bool(self._unmatched) and not self._after_reopened
            )
        self.asked[key] = self.asked.get(key, 0) + 1
        record.keeps = self.keeps
        return record

    def _match(self, child: CallRecord) -> None:
        # A call that now succeeds leads to calls that its failure did not, and those replace nothing.
        self._after_reopened = child.reopened
        if not child.suspect and not self.replies:  # a model may yet make up for a call that it was refused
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
            left = (p for k, records in self.children.items() for p in records[self.asked.get(k, 0) :])
            # One without an id belongs to an attempt before the last restart.
            for record in sorted(left, key=lambda each: (each.id is None, each.number)):
                if record.read_likeness is not None:
                    self._unasked.setdefault(record.name, {}).setdefault(record.likeness, {})[record] = None
        alike = self._unasked[name].get(likeness(), ()) if name in self._unasked else ()
        fitting = (
            each for each in alike if each.context in (None, context) and each.key not in self.reserved
        )
        if found := next(fitting, None):
            self.children[found.key].remove(found)
            self.children.setdefault(key, []).append(found)
            found.key = key

    def adopt(self, key: str, number: int, suspect: bool) -> CallRecord:
        record = CallRecord(self, key, number)
        record.suspect = suspect
        self.children.setdefault(key, []).append(record)
        return record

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

    def each_effect(self) -> list[CallRecord]:
        """Every call at or below it that has had its effect."""
        below = [self] if self.effects else []
        for record in below:
            below += (child for child in record.each_child() if child.effects)
        return [record for record in below if not record.children]

    def unmatched_effects(self) -> Iterator[CallRecord]:
        return (effect for effects in (self._unmatched or {}).values() for effect in effects)

    def keep(self, record: RecordedResult) -> None:
        self.ending = record
        if self.parent is not None and record.admitted:
            self.finished = self.parent._ended = self.parent._ended + 1

    def put_successes_first(self) -> None:
        """Of equal calls, those that got somewhere are matched first, as they may have been retries."""
        for records in self.children.values():
            records.sort(key=lambda each: (not each.succeeded, not each.effects))

    def restart(self) -> None:
        """Forget all below it but the successes, and even those if a fresh Actor needs their messages."""
        again = {self: None}
        waiting = [self]
        for record in waiting:
            record.replies.clear()
            record.inboxes.clear()
            record.ending, record.delivered, record.finished, record.turns_before = None, False, 0, 0
            record.questioned = record.turn_under_way = record.reopened = False
            record.put_successes_first()
            for child in record.each_child():
                if not child.succeeded or not again.keys().isdisjoint(child.starters):
                    child.id, child.attempt, child.carried, child.effects_begun = None, 0, None, 0
                    again[child] = None
                    waiting.append(child)
        self.rewind()

    def match_exactly(self) -> None:
        """The code is the same across a restart, so a MiniAgent with another model is meant as another."""
        self._unasked = {}

    def as_it_is(self) -> CallRecord:
        """A copy that a later restart leaves alone."""
        clone = copy.copy(self)
        clone.replies = list(self.replies)
        clone.children = {
            key: [record.as_it_is() for record in records] for key, records in self.children.items()
        }
        return clone

    def note_effect(self, tool: str) -> None:
        record: CallRecord | None = self
        while record is not None and tool not in record.effects:
            record.effects |= {tool}
            record = record.parent

    def note_remote_task(self, task: str | None) -> None:
        self.remote_task = task
        self.remote_failures += task is None

    def note_message(self, starter: CallRecord, actor: int) -> None:
        self.sent_to = starter.number, actor
        record: CallRecord | None = self
        while record is not None and record is not starter:
            record.starters |= {starter}
            record = record.parent

    def displaced(self, tool: str, any_tool: bool) -> CallRecord | None:
        """The recorded effect, not asked for again so far, that this new call most likely repeats.

        That is one with the same arguments elsewhere, or else one that this call came in place of.
        `any_tool` allows for a tool that has been renamed or replaced.
        """
        same_tool = other_tool = None
        record = self
        while (parent := record.parent) is not None:
            if unmatched := parent._unmatched:
                own = unmatched.get(tool, {})
                if twin := next((effect for effect in own if effect.likeness == self.likeness), None):
                    return twin
                if record.suspect:
                    same_tool = same_tool or next(iter(own), None)
                if record.suspect and any_tool:
                    # One that the code has gone past was dropped, not replaced.
                    last = (next(reversed(effects)) for effects in unmatched.values())
                    other_tool = other_tool or next((e for e in last if e.number > parent._furthest), None)
            record = parent
        return same_tool or other_tool

    def settle(self) -> None:
        self.settled, above = True, self.parent
        while above is not None:
            above._forget(self)
            above = above.parent

    def _forget(self, effect: CallRecord) -> None:
        if self._unmatched and (effects := self._unmatched.get(effect.tool)):
            effects.pop(effect, None)
            if not effects:
                del self._unmatched[effect.tool]


def record_of(node: Invocation) -> CallRecord | None:
    """A call has one only where something may run again: in a run with a store, or under a `Restart`."""
    record: CallRecord | None = node.record
    return record
