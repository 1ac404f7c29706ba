"""Graceful stops, outages of the store and edited prompts cost a run nothing but time."""

import math

from tests.simulation.oracle.clocks import write_at, writes_of
from tests.simulation.oracle.story import SLACK
from tests.simulation.record import PATIENCE, STORE_TIMEOUT, edition, site_number

LONGEST_PAUSE = 1  # between the tries at a write


def stops(story):
    """No call starts after a graceful stop. Effects in flight get their time, and then the run ends."""
    for life in story.running_lives:
        orders = story.interrupts_in(life)
        if not orders:
            continue
        first, calls = orders[0], story.calls_in(life)
        is_heeded = life.result.status == "interrupted"
        for call in calls:
            # A run that was coming to its end anyway goes through with its clean-ups.
            if call.ran and call.span.start.at > first.at and (is_heeded or not call.cleans_up):
                yield f"{call} began after a graceful stop."
            for note in call.ran if call.is_effect and not call.cleans_up else ():
                if note.time > first.time + SLACK and not _was_being_recorded(life, first, note):
                    yield f"{call} had its effect after a graceful stop."
            if call.is_effect and call.ran and call.is_put_away and not life.gave_up:
                since = max(note.at for note in (*call.ran, *call.span.restarts))
                cut = [note for note in call.notes["stopped"] if note.at > since]
                if cut and not _is_drain_over(story, life, cut[0]):
                    yield f"{call} was cut short by a graceful stop before its time was up."
        ends = (_end_of_effect(call) for call in calls if call.is_effect and call.span.start.at < first.at)
        halt = min(max([first.time, *ends]), *(note.time + note.drain for note in orders))
        for call in calls:
            for note in call.notes["work"] if not call.cleans_up else ():
                if note.until and note.until > halt + SLACK and not call.stopped_before(note):
                    yield f"{call} worked {note.until - halt:.2f} s longer than a graceful stop allows."


def _was_being_recorded(life, order, start):
    """An effect is in flight from the moment at which its start is handed to the store.

    That write may have had to wait for one other.
    """
    later = [write for write in writes_of(life) if order.at < write.at < start.at]
    return write_at(life, start.time - SLACK / 2) and all(w.time > start.time - SLACK for w in later[1:])


def _end_of_effect(call):
    if call.is_put_away and not call.ran and not write_at(call.life, call.end.time - SLACK):
        return 0
    return call.end.time if call.end else math.inf


def _is_drain_over(story, life, note):
    return any(note.time + SLACK > order.time + order.drain for order in story.interrupts_in(life))


def outages(story):
    """A write waits for the store for five minutes, and no effect runs that the store does not know of."""
    for life in story.running_lives:
        for write in writes_of(life):
            waited = (write.until or write.time) - write.time
            if not write.confirmed and not life.died and waited < PATIENCE:
                yield f"A write was given up after {waited:.2f} s."
            if waited > PATIENCE + LONGEST_PAUSE + STORE_TIMEOUT + 1:
                yield f"A write was tried for {waited:.0f} s."
    for call in story.calls if story.program.store else ():
        for note in call.ran if call.is_effect else ():
            since = max(each.at for each in (call.span.start, *call.span.restarts) if each.at < note.at)
            if not any(since < w.at and w.confirmed and w.until <= note.time for w in writes_of(call.life)):
                yield f"{call} ran before the store had its start."


def endings(story):
    """Only a person's cancel cancels a run, and what a process is told of its run is what the store holds."""
    error = getattr(story.lives[-1].result, "error", None)
    if error and (error.status, len(error.path)) == ("cancelled", 1) and not story.notes("cancel asked"):
        yield f"Nobody cancelled the run, which gave {error}"
    for life, following in zip(story.lives, story.lives[1:], strict=False):
        if life.died or life.gave_up:
            continue
        cancels = (note for note in story.notes("decision") if note.action == "cancel")
        is_cancelled = any(note.at <= life.notes[-1].at for note in cancels)
        if (is_cancelled or life.result.status not in ("needs_input", "interrupted")) != following.had_ended:
            yield f"The run was {'over' if following.had_ended else 'resumed'} after {life.result}"
        if life.result.status == "interrupted" and not story.interrupts_in(life):
            yield f"Nobody stopped the run, which gave {life.result}"


def questions(story):
    """A person is asked whether an effect happened only if nobody knows."""
    for call in story.calls:
        for wait in call.waits:
            item = wait.pending
            if item.kind == "effect" and "-e" in item.id:
                site = story.rules.sites[site_number(item.arguments)]
                tries = (e for e in story.calls if e.site is site and e.span.start.time <= wait.since)
                tries = [*((story, each) for each in tries), *story.inherited(site)]
                if not any(_left_doubt(*each, call) for each in tries):
                    yield f"A person was asked about {call}, whose outcome was known."


def _left_doubt(story, call, asker):
    if call.ran and (story.site_in(call.life, call.site.n).fault == "unknown" or call.notes["stopped"]):
        return True
    if call is asker:
        return False
    return not story.is_kept(call) and (call.life.died or call.life.gave_up or call.life.lost_writes)


def edits(story):
    """An edit applies from a MiniAgent's next new turn. That it keeps the others is part of `resuming`."""
    for call in story.calls if story.program.edits else ():
        today = edition(story.lives.index(call.life))
        for note in call.notes["request"] if call.site and not story.rules.by_model(call.site) else ():
            if today not in note.instructions:
                yield f"The model of {call} was not given the instructions of {today!r}"
