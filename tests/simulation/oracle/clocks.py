"""The timeouts over a call, and how long each has run.

A clock stands still while all that it covers waits for a person, and while the store is away. A call's own
also stands still while it waits for a slot or a reservation. Every process starts its clocks anew.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from tests.simulation.oracle.story import Call

NO, MAYBE, SURELY = range(3)
SILENCE = 2  # the seconds after which a write with no answer counts as an outage
INSTANT = 2e-4  # in so short a time the loop only takes its turns, and the notes cannot say who waits


@dataclass
class Clock:
    call: Call
    seconds: float
    earliest: float  # the times from which it may count
    latest: float
    stands_still: object  # for a time, NO, MAYBE or SURELY

    def ran_at_least(self, until):
        return self._ran(self.latest, until, NO)

    def ran_at_most(self, until):
        return self._ran(self.earliest, until, MAYBE)

    def _ran(self, since, until, doubt):
        life = self.call.life
        silences = (write.time + SILENCE for write in writes_of(life))
        times = {*life.heard, *silences, *(note.time for note in life.notes)}
        total = 0
        for start, end in pairwise([since, *sorted(time for time in times if since < time < until), until]):
            middle = (start + end) / 2
            still = MAYBE if end - start < INSTANT else max(self.stands_still(middle), _away(life, middle))
            total += (end - start) * (still <= doubt)
        return total


def clocks_of(story, call, note):
    """Those that start with this call, in the attempt that was under way at that note."""
    rules, start = story.rules, call.span.start.time
    if call.parent is None:
        yield Clock(call, rules.run_limits["timeout"], start, start, partial(_awaits_person, story, call))
    elif seconds := rules.steps[call.site.n].limits.get("timeout"):
        since = call.submission.time
        yield Clock(call, seconds, since, since, partial(_gather_awaits_person, story, call))
    if seconds := rules.own_limits(call.site).get("timeout"):
        earliest = latest = start
        if restarts := [each.time for each in call.span.restarts if each.at < note.at]:
            restart = rules.restart(call.site)
            earliest, latest = restarts[-1], restarts[-1] + restart["backoff"] * 2 ** (restart["times"] - 1)

        def stands_still(time):
            return max(_awaits_person(story, call, time), _is_queued(call, earliest, time))

        yield Clock(call, seconds, earliest, latest, stands_still)


def writes_of(life):
    return (note for note in life.notes if note.what == "append")


def write_at(life, time):
    """The write that was under way then, if any. One that is given up lasts as long as its process."""
    return next((w for w in writes_of(life) if w.time < time and (not w.confirmed or time < w.until)), None)


def _away(life, time):
    write = write_at(life, time)
    is_away = write and (time > write.time + SILENCE or (write.failed and time > write.failed.time))
    return SURELY if is_away else NO


def _unless_writing(call, time):
    """While the store is being written to, a call that seems to wait may only be waiting for that."""
    return MAYBE if write_at(call.life, time) else SURELY


def _is_open(thing, time):
    return thing.span.start.time < time < (thing.end.time if thing.end else math.inf)


def _is_queued(call, since, time):
    """A tool that has yet to run, or a MiniAgent with nothing under way, waits for its turn."""
    if call.site.kind == "tool" and not any(since <= note.time < time for note in call.ran):
        return _unless_writing(call, time)
    if call.site.kind != "agent" or any(_is_open(each, time) for each in (*call.requests, *call.children)):
        return NO
    before = [request for request in call.requests if since < request.span.start.time < time]
    backs_off = before and before[-1].charged.error
    return MAYBE if backs_off else _unless_writing(call, time)


def _gather_awaits_person(story, member, time):
    step = story.rules.steps[member.site.n]
    members = (each for each in member.parent.children if each.site and each.site in step.sites)
    return min((_awaits_person(story, each, time) for each in members if _is_open(each, time)), default=NO)


def _awaits_person(story, call, time, behind=()):
    """Whether nothing in this call can move until a person speaks."""
    for wait in call.waits:
        if wait.since < time < wait.until:
            return SURELY if wait.decided else _unless_writing(call, time)
    if call.started.kind == "message" and not any(note.time < time for note in call.ran):
        return _is_behind_a_wait(story, call, time, behind)
    if _is_busy(call, time):
        return NO
    children = (child for child in call.children if _is_open(child, time))
    return min((_awaits_person(story, child, time, behind) for child in children), default=NO)


def _is_behind_a_wait(story, message, time, behind):
    for other in story.calls_in(message.life):
        is_rival = other.site and other.site.to == message.site.to and other not in behind
        if is_rival and _is_open(other, time) and any(note.time < time for note in other.ran):
            # After a resume it may be waiting for its recorded place instead, or to be stopped again.
            most = MAYBE if message.life.found else _unless_writing(message, time)
            return min(_awaits_person(story, other, time, (*behind, other)), most)
    return NO


def _is_busy(call, time):
    """Its own code sleeps, or rebuilds an Actor, whatever the calls that it has spawned are doing."""
    if any(note.time < time < (note.until or math.inf) for note in call.notes["work"]):
        return True
    notes = (note for what in ("step", "started", "leave") for note in call.notes[what] if note.time < time)
    return getattr(max(notes, key=lambda note: note.at, default=None), "op", None) == "start"
