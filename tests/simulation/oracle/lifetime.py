"""Work stops when it should, and only then."""

import math

from tests.simulation.oracle.clocks import clocks_of, write_at
from tests.simulation.oracle.story import GRACE, SLACK, named

LONGEST_BACKOFF = 8
PATIENCE = 5


def orphans(story):
    for life in story.running_lives:
        abandoned = 0
        over = next((note for note in life.notes if note.what == "counted"), None)
        for call in story.calls_in(life):
            if not call.end:
                continue
            leaves = call.notes["leave"] + call.notes["reply"]
            running = len(call.ran) - sum(note.at < call.end.at for note in leaves)
            if running and not call.ended.abandoned:
                yield f"{call} still ran after its end, and was not reported as abandoned."
            if any(note.at > call.end.at for note in call.ran):
                yield f"{call} began to run after its end."
            abandoned += over is not None and len(call.ran) > sum(note.at < over.at for note in leaves)
        # Rebuilding an Actor abandons a handler again, which was reported the first time.
        reported = {call.site.n for call in _cut_messages(story, life) if call.ended.abandoned}
        for note in life.notes:
            if note.replay and over and note.at < over.at and getattr(note, "site", None) in reported:
                abandoned += {"enter": 1, "leave": -1}.get(note.what, 0)
        if len(life.tasks_left) > abandoned or life.timers_left > abandoned:
            yield f"Left behind: {life.timers_left} timers and the tasks {life.tasks_left}."
    handlers = [
        (call, note) for call in story.calls for note in call.notes["enter"] if hasattr(note, "actor")
    ]
    for call, note in handlers:
        for other, earlier in handlers:
            busy = sum(each.at < note.at for each in other.notes["enter"]) - sum(
                each.at < note.at for each in other.notes["leave"]
            )
            if earlier.actor is note.actor and earlier.at < note.at and busy:
                yield f"An Actor took {call} while it was busy with {other}."


def _covering(call):
    """It and the calls above it, up to one that was made to clean up, which only the grace period bounds."""
    for each in reversed(call.line):
        yield each
        if each.cleans_up:
            return


def _orders_to_stop(story, call):
    """The notes from which on this call was not wanted any more."""
    if call.parent is None:
        return [note for note in call.life.notes if note.what == "cancel run"]
    notes = call.parent.notes
    cancels = [note for note in notes["cancel"] if call.site.n in note.sites]
    # From a graceful stop on, a failure cancels nothing, so that effects in flight can finish.
    stop = min((note.at for note in story.interrupts_in(call.life)), default=math.inf)
    failures = [note for note in notes["leave"] if note.failed and note.at < stop]
    return [note for note in cancels + failures if note.at > call.span.start.at]


def deadlines(story):
    for call in story.calls:
        for note in call.notes["work"]:
            if not call.stopped_before(note):
                yield from _late(story, call, note)
        yield from _grace(call)
        for note in _timeouts_of(story, call):
            clocks = (each for above in call.line for each in clocks_of(story, above, note))
            if not any(clock.ran_at_most(note.time) + SLACK > clock.seconds for clock in clocks):
                yield f"{call} timed out early."


def _late(story, call, work):
    # From a graceful stop on, only an effect in flight can time out. The others get their time anew.
    stop = min((note.time for note in story.interrupts_in(call.life)), default=math.inf)
    end = work.until or call.life.notes[-1].time  # or its process died first
    for above in _covering(call):
        until = end if above.is_effect else min(end, stop)
        for clock in clocks_of(story, above, work):
            allowed = clock.seconds + SLACK
            if until - clock.latest > allowed and (late := clock.ran_at_least(until) - allowed) > 0:
                yield f"{call} worked {late:.2f} s past a timeout of {clock.seconds} s on {above}."
        for order in _orders_to_stop(story, above):
            if end > order.time + SLACK and work.at < order.at:
                yield f"{call} went on working after {above} was cancelled."


def _timeouts_of(story, call):
    """For each attempt that timed out, the first note that shows it."""
    errors = [call.own_error]
    if call.span.restarts:
        events = (event for event in call.life.events if named(event) == "CallRestarted")
        errors[:0] = [event.error for event in events if event.id == call.id][: len(call.span.restarts)]
    # A message that was stopped part-way is not handled again, and in the end gives its recorded result.
    earlier = _cut_messages(story, call.life) if call.started.kind == "message" and not call.ran else ()
    if any(each.id == call.id and each.ended.result.status == "timed_out" for each in earlier):
        return
    since = 0
    for error, end in zip(errors, [*call.span.restarts, call.end], strict=True):
        if error and (error.status, error.path) == ("timed_out", call.path):
            yield next((note for note in call.notes["stopped"] if since < note.at < end.at), end)
        since = end and end.at


def _grace(call):
    if not call.end:
        return
    since = call.span.restarts[-1].at if call.span.restarts else 0
    stop = next((note for note in call.notes["stopped"] if since < note.at < call.end.at), None)
    if stop:
        earlier = (child.end.time for child in call.children if child.submission.at < stop.at)
        due = max([stop.time, *earlier]) + GRACE + SLACK
        if call.end.time > due and not _waited_for_store(call, stop, due):
            yield f"{call} got more than its grace period."
        cut = any(above.ended.abandoned or above.stopped_before(call.span.start) for above in call.line[:-1])
        if call.ended.abandoned and not cut and call.end.time < stop.time + GRACE - SLACK:
            yield f"{call} was abandoned before its grace period was over."
        for child in call.children:
            if child.ran and child.site.kind != "tool" and child.submission.at > stop.at:
                yield f"{child} ran, though its caller was being stopped."


def _waited_for_store(call, stop, due):
    """Its code had left in time, and its result came as soon as the store had it or the run was cancelled."""
    life, end = call.life, call.end.time
    has_left = any(stop.at < n.at and n.time < due for n in call.notes["leave"] + call.notes["reply"])
    cancels = (note for note in life.notes if note.what == "cancel run")
    is_late = (
        life.result.status == "cancelled"
        and not life.died
        and any(end > note.time + GRACE + SLACK for note in cancels)
    )
    return has_left and write_at(life, due) and write_at(life, end - SLACK / 2) and not is_late


def _cut_messages(story, life):
    """Those that an earlier process handled, and not to a good end."""
    earlier = (call for call in story.calls if call.life in life.found)
    return [c for c in earlier if c.started.kind == "message" and c.ran and c.ended.result.status != "ok"]


def progress(story):
    """A timeout would hide a deadlock. So whenever time passes, something must be taking that time."""
    for life in story.running_lives:
        busy_until, longest = None, LONGEST_BACKOFF
        # A message that was stopped part-way cannot be sent again, so its sender waits to stop it again.
        for call in _cut_messages(story, life):
            longest += (call.end or call.life.notes[-1]).time - call.span.start.time + PATIENCE
        for note in life.notes:
            if note.what == "over":
                break
            if busy_until is not None and note.time > busy_until + longest + 1:
                yield f"Nothing happened for {note.time - busy_until:.0f} s."
            until = (note.until or math.inf) if note.what in ("work", "outage") else note.time
            for end in getattr(note.span, "ends", ()) if note.what == "work" else ():
                until = min(until, end.time)  # nobody waits for what was abandoned
            busy_until = max(busy_until or 0, until)


def _has_cause(story, call, error):
    if error.exception and error.exception.__name__ in ("Boom", "OutcomeUnknown", "ModelError"):
        return True
    if call.is_put_away:
        return call.life.gave_up
    if "though nobody cancelled it" in error.message:
        return any(note.op == "stray" for note in call.notes["step"])
    if "The answer was cut off at" in error.message:
        return any(note.cut and note.site == call.site.n for note in story.notes("request"))
    if "already had an effect here" in error.message:
        earlier = (each for each in story.calls if each.is_effect and each.ran and each is not call)
        return not story.program.store and any(each.site.name == call.site.name for each in earlier)
    messages = (each for each in call.line if each.started.kind == "message")
    return "has stopped" in error.message and any(_may_have_stopped(story, each) for each in messages)


def _may_have_stopped(story, message):
    """An Actor lasts as long as one attempt of its starter, unless a handler of its is abandoned."""
    to = message.site.to
    starts = [note for call in story.calls for note in call.notes["started"] if note.number == to]
    return (
        story.rules.starters[to] not in story.rules.paths[message.site.n]
        or len(starts) > 1
        or starts[0].at < message.life.notes[0].at  # its starter has yet to start it again
        or any(call.site and call.site.to == to and call.ended.abandoned for call in story.calls)
    )


def failures(story):
    """A failure has a cause in the program, and one that nobody looked at fails the skill."""
    for call in story.calls:
        if (error := call.own_error) and error.status == "failed" and not _has_cause(story, call, error):
            yield f"{call} failed of itself: {error.traceback or error.message}"
        if call.site and len(call.span.restarts) > story.rules.restart(call.site).get("times", 0):
            yield f"{call} was restarted too often."
        if call.result and call.result.status == "ok" and call.ran:
            joined = max((note.at for note in call.notes["step"] if note.op == "join"), default=0)
            for child in call.children:
                spawned = child.site and story.rules.steps[child.site.n].op == "spawn"
                if (
                    spawned
                    and child.result.status != "ok"
                    and child.span.start.at > max(joined, call.ran[-1].at)
                ):
                    yield f"{call} is ok, though {child} is not and nobody looked."
