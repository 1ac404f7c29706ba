"""Where a call stands in the tree, and what happened there before a restart or a resume."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from actors.agent.context_window import Cuts
from actors.calls.envelope import Constraint, Envelope
from actors.calls.limits import Usage
from actors.calls.result import Result
from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure
from actors.model.protocol import ModelResponse
from actors.values.ids import CallId, Path
from supervisors.journal.entries import Asked, Ended, Started
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.refusal import Refusal
from supervisors.tree.invocation import Invocation

ByLikeness = dict[str | None, list["CallRecord"]]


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
    is_last: bool = False  # the agent had reached that limit, and this is its report
    literal: bool = False  # the first release recorded it, and took its tool calls as they were written
    prompt: tuple[str, str] | None = None  # as in the journal's `Replied`
    model: str | None = None  # who gave it, if that was in another run


class Compaction(Struct):
    """How a MiniAgent's conversation was cut when it had `length` messages."""

    cuts: Cuts
    notes: str  # the model's part of the summary
    length: int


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


class EffectRecord(Struct):
    """What is known about one call of a tool that has an effect."""

    starts: int = 0
    in_doubt: bool = False
    read_outcome: Callable[[], Any] | None = None  # what the tool itself gave, before middleware saw it
    settled: bool = False  # a person has said which later call stands for it
    questioned: bool = (
        False  # a person was asked whether it is a repeat, and their word counts on every resume
    )
    twin_items: dict[str, None] = {}  # likewise, how the ids end of the items on other turns' effects
    remote_task: str | None = None  # which another agent is working on for it
    remote_failures: int = 0

    def note_remote_task(self, task: str | None) -> None:
        self.remote_task = task
        self.remote_failures += task is None


class RecordedTurns(Struct):
    """A MiniAgent's conversation, as far as a journal has it."""

    replies: list[Reply] = []
    compactions: dict[int, Compaction] = {}  # by their `length`
    before_retry: int = 0  # how many of them `max_turns` no longer counts
    under_way: bool = False  # calls of the last one had begun


class Earlier(Struct):
    """How far the call had got that a journal left here, and that a resumed run carries on."""

    spent: Usage = Usage()
    attempt: int = 0
    was_handled: bool = False  # of a message: one of its earlier tries had reached the Actor
    carried: tuple[Exposure | None, Exposure | None, tuple[Claim, ...]] | None = None
    # Its approvals, one for each set of defaults. A person's word counts whatever the policy says now.
    held: tuple[Asked, ...] = ()
    reopened: bool = False  # by a retry


class Matching:
    """One pass of a call's code over the children that it had before."""

    def __init__(self, effects: Iterable[CallRecord] = ()) -> None:
        self.asked: dict[str, int] = {}  # how often each key has been asked for
        self.reserved: Container[str] = ()  # the keys of calls that are about to be made, in the same gather
        self.furthest = 0  # the highest number among the children that have been asked for again
        self.after_reopened: CallRecord | None = None  # the last of those, if a retry reopened it
        self.in_order: list[CallRecord] | None = None  # the children by number. Made on first use.
        # By name, then by likeness: children from a journal that have not been asked for. Made on first use.
        self.unasked: dict[str, dict[str | None, dict[CallRecord, None]]] | None = None
        # By tool: the effects below that have not been asked for.
        self.unmatched: dict[str, dict[CallRecord, None]] = {}
        for record in sorted(effects, key=lambda each: each.number):
            if not record.effect.settled:
                self.unmatched.setdefault(record.tool, {})[record] = None

    def effects_like(self, new: CallRecord) -> list[CallRecord]:
        """Those that were asked for, or that ran, with its arguments. Some may have been matched since."""
        asked, ran = self._effects_by_likeness
        return [*asked.get(new.likeness, ()), *ran.get(new.ran_as, ())]

    @cached_property
    def _effects_by_likeness(self) -> tuple[ByLikeness, ByLikeness]:
        asked: ByLikeness = {}
        ran: ByLikeness = {}
        for effects in self.unmatched.values():
            for effect in effects:
                asked.setdefault(effect.likeness, []).append(effect)
                ran.setdefault(effect.ran_as, []).append(effect)
        return asked, ran

    def forget(self, effect: CallRecord) -> None:
        if effects := self.unmatched.get(effect.tool):
            effects.pop(effect, None)
            if not effects:
                del self.unmatched[effect.tool]


class CallRecord:
    """Identified by its parent, its key, and which occurrence of that key it is; never by timing."""

    ending: RecordedResult | None = None
    finished = 0  # its rank among the siblings that ended; one that was not admitted comes before them all
    children_ended = 0
    next_id = 0
    keeps = False  # whether something above it may restart
    # True if it is not in the record, and was made before its parent had replayed all its recorded effects.
    # It may be one of those effects with changed arguments.
    suspect = False
    context: str | None = None
    # The arguments that a person has changed. Its key and `likeness` stay those of the call as it was made.
    edit: Mapping[str, Any] = {}

    # Of a call from a journal.
    id: CallId | None = None
    name = ""
    read_likeness: Callable[..., str | None] | None = None  # it may be given an `edit`

    # Of a message.
    sent_to: tuple[int, int] | None = None  # its Actor's starter, and the Actor's number there
    delivered = False  # it reached its Actor, which must not get it twice
    came_too_late = False  # in the run that this one follows, its Actor had stopped

    def __init__(self, parent: CallRecord | None, key: str, number: int) -> None:
        self.parent = parent
        self.key = key
        self.number = number
        self.children: dict[str, list[CallRecord]] = {}
        self.effects: frozenset[str] = frozenset()  # the tools that have had their effect at or below it
        self.starters: frozenset[CallRecord] = frozenset()  # of the Actors further up that were sent messages
        self.effect = EffectRecord()
        self.earlier = Earlier()

    @cached_property
    def likeness(self) -> str | None:
        return self.read_likeness() if self.read_likeness else None

    @cached_property
    def ran_as(self) -> str | None:
        """The likeness of the call that really ran."""
        return self.read_likeness(self.edit) if self.edit and self.read_likeness else self.likeness

    @cached_property
    def matching(self) -> Matching:
        return Matching(self.each_effect() if self.children else ())

    @cached_property
    def turns(self) -> RecordedTurns:
        return RecordedTurns()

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

    @property
    def tool(self) -> str:
        """Of an effect."""
        return min(self.effects)

    def each_child(self) -> Iterator[CallRecord]:
        return (child for records in self.children.values() for child in records)

    def each_effect(self) -> list[CallRecord]:
        """Every call at or below it that has had its effect."""
        below = [self] if self.effects else []
        for record in below:
            below += (child for child in record.each_child() if child.effects)
        return [record for record in below if not record.children]

    def adopt(self, key: str, number: int, suspect: bool) -> CallRecord:
        record = CallRecord(self, key, number)
        record.suspect = suspect
        self.children.setdefault(key, []).append(record)
        return record

    def rewind(self) -> None:
        """Its code is about to run from the top."""
        vars(self).pop("matching", None)

    def keep(self, ending: RecordedResult) -> None:
        self.ending = ending
        if self.parent is not None and ending.admitted:
            self.finished = self.parent.children_ended = self.parent.children_ended + 1

    def put_successes_first(self) -> None:
        """Of equal calls, those that got somewhere are matched first, as they may have been retries."""
        for records in self.children.values():
            records.sort(key=lambda each: (not each.succeeded, not each.effects))

    def restart(self) -> None:
        """Forget all below it but the successes, and even those if a fresh Actor needs their messages."""
        again = {self: None}
        remaining = [self]
        for record in remaining:
            record.inboxes.clear()
            record.ending, record.delivered, record.finished = None, False, 0
            record.turns, record.effect.questioned, record.effect.twin_items = RecordedTurns(), False, {}
            record.put_successes_first()
            for child in record.each_child():
                if not child.succeeded or not again.keys().isdisjoint(child.starters):
                    child.id, child.earlier, child.effect.starts = None, Earlier(held=child.earlier.held), 0
                    again[child] = None
                    remaining.append(child)
        self.rewind()

    def as_it_is(self) -> CallRecord:
        """A copy that a later restart leaves alone."""
        clone = copy.copy(self)
        clone.effect, clone.earlier = copy.copy(self.effect), copy.copy(self.earlier)
        clone.children = {
            key: [each.as_it_is() for each in records] for key, records in self.children.items()
        }
        return clone

    def note_effect(self, tool: str) -> None:
        record: CallRecord | None = self
        while record is not None and tool not in record.effects:
            record.effects |= {tool}
            record = record.parent

    def note_message(self, starter: CallRecord, actor: int) -> None:
        self.sent_to = starter.number, actor
        record: CallRecord | None = self
        while record is not None and record is not starter:
            record.starters |= {starter}
            record = record.parent


def record_of(node: Invocation) -> CallRecord | None:
    """A call has one only where something may run again: in a run with a store, or under a `Restart`."""
    record: CallRecord | None = node.record
    return record
