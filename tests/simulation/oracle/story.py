"""A simulation's record, sorted into calls."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

from tests.simulation.oracle.rules import Rules
from tests.simulation.program import EFFECTS
from tests.simulation.record import site_number

SLACK = 0.01  # seconds: the loop's turns take a little time, and its timers are a little late
GRACE = 2
# How the runtime words the end of a call in a run that is being put away, where its status does not tell.
PUT_AWAY = ("may now call nothing", "stopped before its next effect", "could not be recorded")


def named(event):
    return type(event).__name__


def is_put_away(error):
    return error.status in ("needs_input", "interrupted") or any(each in error.message for each in PUT_AWAY)


@dataclass
class Wait:
    """For a person."""

    pending: object
    since: float
    until: float = math.inf
    decided: bool = False


class Call:
    """One call in one process. A resumed run meets the same `id` again."""

    def __init__(self, life, started, span, parent):
        self.life, self.started, self.span, self.parent = life, started, span, parent
        self.id, self.path = started.id, started.path
        self.line = (*parent.line, self) if parent else (self,)
        self.site = None  # stays so for an Actor that could not be started
        self.ended = None  # its event, which in a process that died may be part of the tidying up
        self.end = span.ends[0] if span.ends else None
        self.children, self.requests, self.waits = [], [], []
        self.notes = defaultdict(list)

    def __str__(self):
        return f"{' > '.join(self.path)} (site {self.site and self.site.n}, id {self.id})"

    @property
    def result(self):
        return self.ended.result if self.end else None

    @property
    def own_error(self):
        """Its error, if that did not come from further down."""
        error = getattr(self.result, "error", None)
        return error if error and error.path == self.path else None

    @property
    def ran(self):
        return self.notes["enter"] + self.notes["request"]

    @property
    def asked(self):
        return [wait.pending for wait in self.waits]

    @property
    def is_effect(self):
        return self.started.kind == "tool" and self.path[-1] in EFFECTS

    @property
    def is_put_away(self):
        """It ended only because its process was done with the run, which another process can carry on."""
        error = getattr(self.result, "error", None)
        return bool(error) and is_put_away(error)

    @cached_property
    def submission(self):
        """The note of the step or the reply that made it. A member of a gather may start much later."""
        if self.parent is None:
            return self.span.start
        notes = (self.parent.span.start, *self.parent.notes["step"], *self.parent.notes["reply"])
        return max((note for note in notes if note.at < self.span.start.at), key=lambda note: note.at)

    def stopped_before(self, note):
        """Whether this attempt's own code had been told to stop."""
        since = max((each.at for each in self.span.restarts if each.at < note.at), default=0)
        return any(since < each.at < note.at for each in self.notes["stopped"])

    @cached_property
    def cleans_up(self):
        """Its caller made it after being told to stop."""
        return self.parent is not None and self.parent.stopped_before(self.submission)

    def open_at(self, note):
        return self.span.start.at < note.at < (self.end.at if self.end else math.inf)

    def is_under(self, other):
        return self.id[: len(other.id)] == other.id


class Request:
    """One try at a model: what the model noted, and what the runtime charged."""

    def __init__(self, call, span):
        self.call, self.span, self.note, self.charged = call, span, None, None
        self.end = span.ends[0] if span.ends else None


class Story:
    def __init__(self, program, lives, rerun, earlier=None, ancestors=()):
        """`rerun` gives the lives of another program.

        `earlier` has its lives from before a retry, each with the story of the program that it ran.
        `ancestors` are the stories of the runs that it was forked from.
        """
        self.earlier, self.ancestors = earlier or {}, ancestors
        self.program, self.lives, self.rerun = program, lives, rerun
        self.rules = Rules(program)
        self.running_lives = [life for life in lives if not life.had_ended]

    @cached_property
    def _calls(self):
        return {life: list(self._calls_of(life)) for life in self.running_lives}

    @cached_property
    def calls(self):
        return [call for calls in self._calls.values() for call in calls]

    def calls_in(self, life):
        return self._calls[life]

    def site_in(self, life, number):
        return self.earlier.get(life, self).rules.sites[number]

    def inherited(self, site):
        """The calls of a site in the runs that it was forked from, each with its story."""
        calls = ((story, call) for story in self.ancestors for call in story.calls)
        return [(story, call) for story, call in calls if call.site and call.site.n == site.n]

    def interrupts_in(self, life):
        return [note for note in life.notes if note.what == "interrupt"]

    def is_kept(self, call):
        """Whether the store is sure to have its end, for every process that follows."""
        life, end = call.life, call.end
        if not end:
            return False
        was_stopped = call.result.status in ("timed_out", "cancelled")
        if was_stopped and any(note.at < end.at for note in self.interrupts_in(life)):
            return False  # it may have been cleaning up when the run was put away
        if end.at < self.lives[-1].found.get(life, 0):
            return True
        if life.lost_writes or life.gave_up:
            return False
        return not (life.died and self._was_given_up(call))

    def _was_given_up(self, call):
        """A result waits for the store beyond a grace period, unless code still runs or the run is over."""
        end, notes = call.end, call.notes
        if call.ended.abandoned or (call.cleans_up and call.parent.ended.abandoned):
            return True
        last = max((note.time for note in notes["leave"] + notes["reply"]), default=0)
        is_overdue = end.time > min([last, *(note.time for note in notes["stopped"])]) + GRACE - SLACK
        orders = (note for note in call.life.notes if note.what in ("cancel asked", "interrupt"))
        return (is_overdue or call.cleans_up) and any(note.at < end.at for note in orders)

    @cached_property
    def _notes(self):
        notes = defaultdict(list)
        for life in self.lives:
            for note in life.notes:
                notes[note.what].append(note)
        return notes

    def notes(self, what):
        return self._notes[what]

    @cached_property
    def items(self):
        """For all that was put to a person, by its id: the events that showed it."""
        items = defaultdict(list)
        for life in self.lives:
            for event in life.events:
                if named(event) == "InputNeeded":
                    items[event.pending.id].append(event)
        return items

    def decisions(self, kind, action):
        """The notes of these decisions, each with the event that asked for it."""
        taken = (note for note in self.notes("decision") if note.action == action)
        asked = (
            (note, self.items[note.item][0] if note.item in self.items else self._unshown(note))
            for note in taken
        )
        return [(note, event) for note, event in asked if event.pending.kind == kind]

    def _unshown(self, decision):
        """A fork may store a recorded approval, and be stopped before any event has shown the item."""
        assert self.ancestors, f"{decision.item} was decided, and never shown."
        id = tuple(map(int, decision.item.partition("-")[0].split(".")))
        arguments = next(call.started.arguments for call in self.calls if call.id == id)
        return SimpleNamespace(id=id, pending=SimpleNamespace(kind="approval", arguments=arguments))

    def _calls_of(self, life):
        """Spans begin in the order of the events. Those of a dead process have no span, and are left out."""
        calls, owners, spans = {}, {}, iter(life.spans)
        for event, time in zip(life.events, life.heard, strict=True):
            kind, call = named(event), calls.get(event.id)
            if kind == "CallStarted" and (span := next(spans, None)):
                owners[span] = calls[event.id] = call = Call(life, event, span, calls.get(event.id[:-1]))
                if call.parent:
                    call.parent.children.append(call)
            elif kind == "ModelStarted" and (span := next(spans, None)):
                call.requests.append(Request(call, span))
                owners[span] = call
            elif kind == "ModelEnded" and call and call.requests and not call.requests[-1].charged:
                call.requests[-1].charged = event
            elif kind == "InputNeeded" and call:
                call.waits.append(Wait(event.pending, time))
            elif kind == "CallEnded" and call:
                call.ended = event
            is_waiting = call and call.waits and call.waits[-1].until == math.inf
            if is_waiting and kind in ("InputGiven", "CallRestarted", "CallEnded"):
                call.waits[-1].until, call.waits[-1].decided = time, kind == "InputGiven"
        for note in life.notes:
            if not note.replay and (call := owners.get(note.span)):
                call.notes[note.what].append(note)
                if note.what == "request":
                    next(each for each in call.requests if each.span is note.span).note = note
        for call in calls.values():
            if call.started.kind == "agent":
                number = int(call.started.goal.split()[0][1:])
            else:
                number = site_number(call.started.arguments or call.ended.result.call.kwargs)
            call.site = self.rules.sites.get(number)
        return calls.values()
