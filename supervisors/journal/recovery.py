"""From a run's history back to the places that it had reached."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, cast

from actors.model import ModelResponse
from actors.result import CallId, Path
from supervisors.evidence.facts import Writes
from supervisors.journal import entries
from supervisors.journal.history import History
from supervisors.places import Inbox, Letter, Place, Record

if TYPE_CHECKING:
    from supervisors.supervisor import Supervisor


def recover(run: Supervisor, history: History) -> None:
    try:
        _retrace(run, history)
    except LookupError:
        raise entries.damaged("the place of a call is missing") from None


def _retrace(run: Supervisor, history: History) -> None:
    """Go through the entries in order, doing to the places what the live run did."""
    assert run.top is not None
    unpacker = history.unpacker
    numbered = run.recorded
    places: dict[CallId, Place] = {(): run.top}
    inboxes: dict[CallId, Inbox] = {}
    circular: defaultdict[CallId, dict[Path, list[str]]] = defaultdict(dict)
    for entry in history.entries:
        match entry:
            case entries.Started(id=call):
                parent = places[call[:-1]]
                parent.next_id = max(parent.next_id, call[-1] + 1)
                if entry.place is None:
                    continue
                if entry.place not in numbered:
                    numbered[entry.place] = parent.adopt(entry.key, entry.place, entry.suspect)
                place = places[call] = numbered[entry.place]
                place.id, place.next_id, place.spent = call, 0, history.calls[call].usage
                if (to := entry.delivery) is not None:
                    inboxes[call] = numbered[to.starter].inboxes.setdefault(to.actor, Inbox())
                    inboxes[call].waiting[place] = None
                    place.note_message(numbered[to.starter])
            case entries.Restarted(id=call):
                place = places[call]
                if call in inboxes and not entry.missed:
                    # This try changed the state too.
                    sent = history.calls[call]
                    tried = entries.StoredResult(call, sent.path, sent.usage, error=entry.error)
                    end = entries.Ended(tried, entry.time, cut_after=entry.cut_after)
                    inboxes[call].handled.append(Letter(place.as_it_is(), sent.started, end, circular[call]))
                place.restart()
                place.attempt += 1
                place.carried = (
                    unpacker.get(entry.exposure),
                    unpacker.get(entry.below),
                    unpacker.all(entry.claims),
                )
            case entries.Asked(kind="approval") if entry.defaults not in places[entry.call].held:
                places[entry.call].held += (entry.defaults,)
            case entries.Claimed():
                claim = unpacker.get(entry.claim)
                if claim.circular is not None:
                    circular[claim.call].setdefault(claim.circular, []).append(claim.key)
            case entries.Effect(id=call):
                places[call].effects_begun += 1
                places[call].in_doubt = True
            case entries.Ended(result=stored) if stored.id in places:
                place, result = places[stored.id], unpacker.result(stored, None)
                started = history.calls[stored.id].started
                seconds = entry.time - started.time
                place.keep(Record(result, entry.doubts, entry.stands, stored, seconds, started.admitted))
                began, place.in_doubt = place.effects_begun, place.in_doubt and bool(entry.doubts)
                if began and stored.error is None:
                    place.note_effect(stored.path[-1])
                for message in result.messages:
                    run.histories.setdefault(id(message), result)
                if stored.id in inboxes:
                    inboxes[stored.id].waiting.pop(place, None)
                    if entry.handled:
                        place.delivered = True
                        handled = place if stored.error is None else place.as_it_is()
                        inboxes[stored.id].handled.append(
                            Letter(handled, started, entry, circular[stored.id])
                        )
            case entries.Replied(id=call):
                response = ModelResponse(unpacker.get(entry.message), entry.usage, cast(Any, entry.finish))
                places[call].replies[entry.key] = response, entry.cut_by
            case entries.Wrote():
                run.writes.setdefault(entry.source, Writes()).add(
                    entry.source, entry.write, entry.path, unpacker.get(entry.exposure)
                )
    for call, place in places.items():
        if place.in_doubt and place.id == call:
            place.note_effect(history.calls[call].path[-1])
    run.places = max(numbered, default=0)
    run.top.rewind()
