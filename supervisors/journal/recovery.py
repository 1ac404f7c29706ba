"""From a run's history back to the places that it had reached."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from actors.model import ModelResponse
from actors.result import CallId, Path
from supervisors.effects import REPEAT
from supervisors.evidence.facts import Writes
from supervisors.identity import likeness
from supervisors.journal import entries
from supervisors.journal.classes import Unreadable
from supervisors.journal.history import History, StoredCall
from supervisors.journal.turns import Turns
from supervisors.journal.unpacking import Unpacker
from supervisors.places import Inbox, Letter, Place, Record, Reply

if TYPE_CHECKING:
    from supervisors.supervisor import Supervisor


def recover(run: Supervisor, history: History) -> None:
    """Go through the entries in order, doing to the places what the live run did."""
    try:
        recovery = _Recovery(run, history)
        for entry in history.entries:
            recovery.follow(entry)
        recovery.finish()
    except LookupError:
        raise entries.damaged("the place of a call is missing") from None


class _Recovery:
    def __init__(self, run: Supervisor, history: History) -> None:
        assert run.top is not None
        self._run, self._history, self._unpacker = run, history, history.unpacker
        self._places: dict[CallId, Place] = {(): run.top}
        self._inboxes: dict[CallId, Inbox] = {}
        self._circular: defaultdict[CallId, dict[Path, list[str]]] = defaultdict(dict)
        self._turns = Turns()

    def follow(self, entry: entries.Entry) -> None:
        run, places, unpacker = self._run, self._places, self._unpacker
        match entry:
            case entries.Started():
                self._started(entry)
            case entries.Restarted():
                self._restarted(entry)
            case entries.Asked(kind="approval") if entry.defaults not in places[entry.call].held:
                places[entry.call].held += (entry.defaults,)
            case entries.Asked(kind="effect") if entry.id.endswith(REPEAT):
                places[entry.call].questioned = True
            case entries.Claimed():
                claim = unpacker.get(entry.claim)
                if claim.circular is not None:
                    self._circular[claim.call].setdefault(claim.circular, []).append(claim.key)
            case entries.Effect(id=call):
                places[call].effects_begun += 1
                places[call].in_doubt = True
                if entry.settles is not None:
                    run.recorded[entry.settles].settled = True
            case entries.Delegated(id=call):
                places[call].note_remote_task(entry.task)
            case entries.Ended(result=stored) if stored.id in places:
                self._ended(entry)
            case entries.Replied(id=call):
                response = ModelResponse(unpacker.get(entry.message), entry.usage, cast(Any, entry.finish))
                self._turns.add(places[call], Reply(response, entry.cut_by), keyed=bool(entry.key))
            case entries.Resumed():
                self._turns.resumed()
            case entries.Wrote():
                run.writes.setdefault(entry.source, Writes()).add(
                    entry.source, entry.write, entry.path, unpacker.get(entry.exposure)
                )
            case entries.Retried() if (0,) in places:
                self._retried()

    def _started(self, entry: entries.Started) -> None:
        call, numbered = entry.id, self._run.recorded
        parent, stored = self._places[call[:-1]], self._history.calls[call]
        parent.next_id = max(parent.next_id, call[-1] + 1)
        if entry.place is None:
            return
        if entry.place not in numbered:
            numbered[entry.place] = parent.adopt(entry.key, entry.place, entry.suspect)
        place = self._places[call] = numbered[entry.place]
        place.id, place.next_id, place.spent = call, 0, stored.usage
        place.name, place.context = entry.name, entry.context
        if not entry.key.startswith("?"):
            place.read_likeness = partial(_likeness, stored, self._unpacker)
        self._turns.called(parent, place)
        if (to := entry.delivery) is not None:
            self._inboxes[call] = numbered[to.starter].inboxes.setdefault(to.actor, Inbox())
            self._inboxes[call].waiting[place] = None
            place.note_message(numbered[to.starter])

    def _restarted(self, entry: entries.Restarted) -> None:
        call, place, unpacker = entry.id, self._places[entry.id], self._unpacker
        if call in self._inboxes and not entry.missed:
            # This try changed the state too.
            sent = self._history.calls[call]
            tried = entries.StoredResult(call, sent.path, sent.usage, error=entry.error)
            end = entries.Ended(tried, entry.time, cut_after=entry.cut_after, progress=entry.progress)
            self._inboxes[call].handled.append(
                Letter(place.as_it_is(), sent.started, end, self._circular[call])
            )
        place.restart()
        place.attempt += 1
        place.in_doubt = place.in_doubt and entry.in_doubt
        place.carried = unpacker.get(entry.exposure), unpacker.get(entry.below), unpacker.all(entry.claims)

    def _ended(self, entry: entries.Ended) -> None:
        stored = entry.result
        place, result = self._places[stored.id], self._unpacker.result(stored, None)
        started = self._history.calls[stored.id].started
        seconds = entry.time - started.time
        place.keep(Record(result, entry.doubts, entry.stands, stored, seconds, started.admitted))
        place.in_doubt = place.in_doubt and bool(entry.doubts)
        if place.effects_begun and stored.error is None:
            place.note_effect(stored.path[-1])
        if result.messages:
            self._run.transcripts.add(result)
        if inbox := self._inboxes.get(stored.id):
            inbox.waiting.pop(place, None)
            if entry.handled:
                place.delivered = True
                handled = place if stored.error is None else place.as_it_is()
                inbox.handled.append(Letter(handled, started, entry, self._circular[stored.id]))

    def _retried(self) -> None:
        """Open again what did not end ok, except what a model or an Actor has already acted on."""
        unfinished = self._unfinished(lambda _: True)
        for inbox in {id(each): each for each in self._inboxes.values()}.values():
            # Later messages met the state that a failed one left, so only those at the end can be undone.
            while inbox.handled and (last := self._places[inbox.handled[-1].started.id]) in unfinished:
                last.delivered = False
                inbox.handled.pop()
        for place in self._unfinished(lambda each: not each.delivered):
            if place.record is not None and not place.record.admitted:
                place.id = None  # it was refused, so this time it is counted as a new call
            place.record, place.finished = None, 0
            if place.replies:
                place.turns_before = len(place.replies)
            else:
                place.put_successes_first()

    def _unfinished(self, include: Callable[[Place], bool]) -> dict[Place, None]:
        found = [self._places[(0,)]]
        for place in found:
            self._turns.drop_cut_off(place)
            calls = self._turns.last_calls(place) if place.replies else place.each_child()
            found += (child for child in calls if not child.succeeded and include(child))
        return dict.fromkeys(found)

    def finish(self) -> None:
        run = self._run
        for place in run.recorded.values():
            if place.in_doubt:
                place.note_effect(place.name)
                if place.record is not None and not place.settled:
                    run.unknown_outcomes[place.likeness] = place
        run.places = max(run.recorded, default=0)
        self._places[()].rewind()


def _likeness(call: StoredCall, unpacker: Unpacker) -> str | None:
    started = call.started
    try:
        arguments = {name: unpacker.value(value) for name, value in started.arguments.items()}
    except Unreadable:
        return None
    return likeness(started.name, arguments, None if started.kind == "tool" else call.goal)
