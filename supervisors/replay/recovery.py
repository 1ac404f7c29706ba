"""From a run's history back to the records of its calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from actors.calls.edit import Edit
from actors.model.protocol import ModelResponse
from actors.values.copying import BadValue
from actors.values.ids import CallId, Path
from supervisors.approval.edits import edited
from supervisors.evidence.writes import Period, Write
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History, StoredCall
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.authority import Authority
from supervisors.policy.refusal import Refusal
from supervisors.replay.call_record import CallRecord, Inbox, RecordedMessage, RecordedResult, Reply
from supervisors.replay.effect_guard import REPEAT, TWIN
from supervisors.replay.identity import likeness
from supervisors.replay.recovered import Recovered
from supervisors.replay.turns import Turns
from supervisors.tree.admission import UnknownName


def recover(history: History, authority: Authority) -> Recovered:
    """Go through the entries in order, doing to the records what the live run did."""
    try:
        recovery = _Recovery(history, authority)
        for entry in history.entries:
            recovery.follow(entry)
        return recovery.finish()
    except LookupError:
        raise entries.damaged("the place of a call is missing") from None


class _Recovery:
    def __init__(self, history: History, authority: Authority) -> None:
        self._history, self._unpacker, self._authority = history, history.unpacker, authority
        self._recovered = Recovered()
        self._records: dict[CallId, CallRecord] = {(): self._recovered.top}
        self._inboxes: dict[CallId, Inbox] = {}
        self._circular: defaultdict[CallId, dict[Path, list[str]]] = defaultdict(dict)
        self._turns = Turns()
        self._running: dict[tuple[Path, int], Period] = {}

    def follow(self, entry: entries.Entry) -> None:
        recovered, records, unpacker = self._recovered, self._records, self._unpacker
        match entry:
            case entries.Started():
                self._started(entry)
            case entries.Restarted():
                self._restarted(entry)
            case entries.Asked(kind="approval"):
                earlier = records[entry.call].earlier
                if all(each.defaults != entry.defaults for each in earlier.held):
                    earlier.held += (entry,)
            case entries.Asked(kind="effect") if entry.id.endswith(REPEAT):
                records[entry.call].effect.questioned = True
            case entries.Asked(kind="effect") if suffix := TWIN.search(entry.id):
                records[entry.call].effect.twin_items[suffix[0]] = None
            case entries.Edited(id=call):
                records[call].edit = entry.arguments
                recovered.edits[call] = Edit(self._history.calls[call].path, entry.arguments)
            case entries.Claimed():
                claim = unpacker.get(entry.claim)
                if claim.circular is not None:
                    self._circular[claim.call].setdefault(claim.circular, []).append(claim.key)
            case entries.Effect(id=call):
                records[call].effect.starts += 1
                records[call].effect.in_doubt, records[call].effect.read_outcome = True, None
                if entry.settles is not None:
                    recovered.records[entry.settles].effect.settled = True
            case entries.Returned(id=call):
                records[call].effect.in_doubt, records[call].effect.read_outcome = (
                    False,
                    partial(unpacker.value, entry.value),
                )
                records[call].note_effect(records[call].name)
            case entries.Delegated(id=call):
                records[call].effect.note_remote_task(entry.task)
            case entries.Ended(result=stored) if stored.id in records:
                self._ended(entry)
            case entries.Replied(id=call):
                response = ModelResponse(unpacker.get(entry.message), entry.usage, cast(Any, entry.finish))
                self._turns.add(
                    records[call],
                    Reply(
                        response,
                        Refusal(*entry.cut_by) if entry.cut_by else None,
                        entry.is_last,
                        bool(entry.key),
                        entry.prompt,
                    ),
                    keyed=bool(entry.key),
                )
            case entries.Cut(id=call):
                self._turns.cut(records[call], entry)
            case entries.Resumed():
                self._turns.resumed()
                for period in self._running.values():  # unless an end follows, the process had died
                    period.end = period.end or int(entry.time * 1e9)
            case entries.Ran(end=None):
                period = Period(entry.path, unpacker.get(entry.exposure), entry.start)
                self._running[entry.path, entry.start] = period
                recovered.writes.append(period)
            case entries.Ran():
                self._running.pop((entry.path, entry.start)).end = entry.end
            case entries.Wrote():
                recovered.writes.append(
                    Write(entry.source, entry.write, entry.path, unpacker.get(entry.exposure))
                )
            case entries.Retried() if (0,) in records:
                self._retried()

    def _started(self, entry: entries.Started) -> None:
        call, numbered = entry.id, self._recovered.records
        parent, stored = self._records[call[:-1]], self._history.calls[call]
        parent.next_id = max(parent.next_id, call[-1] + 1)
        if entry.place is None:
            return
        if entry.place not in numbered:
            numbered[entry.place] = parent.adopt(entry.key, entry.place, entry.suspect)
        record = self._records[call] = numbered[entry.place]
        record.id, record.next_id, record.earlier.spent = call, 0, stored.usage
        record.name, record.context = entry.name, entry.context
        if not entry.key.startswith("?"):
            record.read_likeness = partial(stored_likeness, self._unpacker, self._authority, stored)
        self._turns.called(parent, record)
        if (to := entry.delivery) is not None:
            self._inboxes[call] = numbered[to.starter].inboxes.setdefault(to.actor, Inbox())
            self._inboxes[call].waiting[record] = None
            record.note_message(numbered[to.starter], to.actor)

    def _restarted(self, entry: entries.Restarted) -> None:
        call, record, unpacker = entry.id, self._records[entry.id], self._unpacker
        if call in self._inboxes and not entry.missed:
            # This try changed the state too.
            sent = self._history.calls[call]
            tried = entries.StoredResult(call, sent.path, sent.usage, error=entry.error)
            end = entries.Ended(tried, entry.time, cut_after=entry.cut_after, progress=entry.progress)
            self._inboxes[call].handled.append(
                RecordedMessage(record.as_it_is(), sent.started, end, self._circular[call], unpacker)
            )
            record.earlier.was_handled = True
        record.restart()
        record.earlier.reopened = False
        record.earlier.attempt += 1
        record.effect.in_doubt = record.effect.in_doubt and entry.in_doubt
        record.earlier.carried = (
            unpacker.get(entry.exposure),
            unpacker.get(entry.below),
            unpacker.all(entry.claims),
        )

    def _ended(self, entry: entries.Ended) -> None:
        stored = entry.result
        record, result = self._records[stored.id], self._unpacker.result(stored, None)
        started = self._history.calls[stored.id].started
        seconds = entry.time - started.time
        read_value = partial(self._unpacker.value, stored.value)
        record.keep(RecordedResult(result, entry.doubts, entry.stands, read_value, seconds, started.admitted))
        if started.admitted:  # a refusal says nothing about an earlier try's effect
            record.effect.in_doubt = record.effect.in_doubt and bool(entry.doubts)
        if record.effect.starts and stored.error is None:
            record.note_effect(stored.path[-1])
            # If changed code cannot use the value, the call may yet end in a failure. It has still happened.
            record.effect.read_outcome = record.effect.read_outcome or read_value
        if result.messages:
            self._recovered.transcripts.add(result)
        if inbox := self._inboxes.get(stored.id):
            inbox.waiting.pop(record, None)
            if entry.handled:
                record.delivered = True
                # A restart may clear the record of a failure, or of one that led to another starter's Actor.
                is_lasting = stored.error is None and len(record.starters) == 1
                handled = record if is_lasting else record.as_it_is()
                inbox.handled.append(
                    RecordedMessage(handled, started, entry, self._circular[stored.id], self._unpacker)
                )

    def _retried(self) -> None:
        """Open again what did not end ok, except what a model or an Actor has already acted on."""
        unfinished = self._unfinished(lambda _: True)
        for inbox in {id(each): each for each in self._inboxes.values()}.values():
            # Later messages met the state that a failed one left, so only those at the end can be undone.
            while inbox.handled and (last := self._records[inbox.handled[-1].started.id]) in unfinished:
                last.delivered = False
                inbox.handled.pop()
        for record in self._unfinished(lambda each: not each.delivered):
            if record.ending is not None and not record.ending.admitted:
                record.id = None  # it was refused, so this time it is counted as a new call
            record.ending, record.finished, record.earlier.reopened = None, 0, True
            if record.turns.replies:
                record.turns.before_retry = len(record.turns.replies)
            else:
                record.put_successes_first()

    def _unfinished(self, include: Callable[[CallRecord], bool]) -> dict[CallRecord, None]:
        found = [self._records[(0,)]]
        for record in found:
            self._turns.drop_cut_off(record)
            calls = self._turns.last_calls(record) if record.turns.replies else record.each_child()
            found += (child for child in calls if not child.succeeded and include(child))
        return dict.fromkeys(found)

    def finish(self) -> Recovered:
        recovered = self._recovered
        for record in recovered.records.values():
            if record.effect.in_doubt:
                record.note_effect(record.name)
            unconfirmed = record.effect.in_doubt or (record.effect.read_outcome and not record.succeeded)
            if unconfirmed and record.ending is not None and not record.effect.settled:
                recovered.unsettled[record.ran_as] = record
        self._turns.finish()
        recovered.top.rewind()
        return recovered


def stored_likeness(
    unpacker: Unpacker, authority: Authority, call: StoredCall, edit: Mapping[str, Any] | None = None
) -> str | None:
    started, is_tool = call.started, call.started.kind == "tool"
    try:
        arguments = {name: unpacker.value(value) for name, value in started.arguments.items()}
    except Unreadable:
        return None
    target = (authority.find(started.name) if is_tool else None) or UnknownName(started.name)
    if edit:
        arguments = {**arguments, **edit}
        with suppress(BadValue):
            if not isinstance(target, UnknownName):
                arguments = edited(target, arguments, edit)
    return likeness(target, arguments, None if is_tool else call.goal)
