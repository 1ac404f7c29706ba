"""Work stops when it should, and only then."""

import math

from tests.simulation.oracle.story import SLACK

GRACE = 2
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


def _stopped_before(call, note):
    """Whether this attempt's own code had been told to stop."""
    since = max((each.at for each in call.span.restarts if each.at < note.at), default=0)
    return any(since < each.at < note.at for each in call.notes["stopped"])


def _covering(call):
    """It and the calls above it, up to one that was made to clean up, which only the grace period bounds."""
    for each in reversed(call.line):
        yield each
        if each.parent and _stopped_before(each.parent, _submission(each)):
            return


def _submission(call):
    """The note of the step that made it. A member of a gather may start much later."""
    steps = (note for note in call.parent.notes["step"] if note.at < call.span.start.at)
    return max(steps, key=lambda note: note.at, default=call.span.start)


def _timeouts(story, call, note):
    """Each that starts with this call, with the earliest and the latest time from which it may count."""
    rules, start = story.rules, call.span.start.time
    if call.parent is None:
        yield rules.run_limits["timeout"], start, start
    elif seconds := rules.steps[call.site.n].limits.get("timeout"):
        yield seconds, _submission(call).time, _submission(call).time
    if seconds := rules.own_limits(call.site).get("timeout"):
        earliest = latest = start
        if restarts := [each.time for each in call.span.restarts if each.at < note.at]:
            restart = rules.restart(call.site)
            earliest, latest = restarts[-1], restarts[-1] + restart["backoff"] * 2 ** (restart["times"] - 1)
        yield seconds, earliest, latest + _queued(call, latest, note)


def _queued(call, since, note):
    """How long a tool or a MiniAgent had nothing under way before it got to run or to ask its model."""
    if call.site.kind not in ("tool", "agent"):
        return 0
    ends = [*call.notes["reply"], *(child.end for child in call.children if child.end)]
    turns = (each for each in call.ran if each.at <= note.at and each.time >= since)
    return sum(turn.time - max([since, *(end.time for end in ends if end.at < turn.at)]) for turn in turns)


def _orders_to_stop(story, call):
    """The notes from which on this call was not wanted any more."""
    if call.parent is None:
        return [note for note in call.life.notes if note.what == "cancel run"]
    notes = call.parent.notes
    cancels = [note for note in notes["cancel"] if call.site.n in note.sites]
    failures = [note for note in notes["leave"] if note.failed]
    return [note for note in cancels + failures if note.at > call.span.start.at]


def _waits_for_people(story, call):
    """An upper bound on how long clocks stood still in its process."""
    program = story.program
    asked = sum(len(each.asked) for each in story.calls_in(call.life))
    return asked and asked * (math.inf if program.suspends else program.person_seconds + 1)


def deadlines(story):
    for call in story.calls:
        for note in call.notes["work"]:
            if note.until is None or _stopped_before(call, note):
                continue
            for above in _covering(call):
                for seconds, _, latest in _timeouts(story, above, note):
                    late = note.until - latest - seconds - SLACK
                    if late > 0 and late > _waits_for_people(story, call):
                        yield f"{call} worked {late:.2f} s past a timeout of {seconds} s on {above}."
                for order in _orders_to_stop(story, above):
                    if note.until > order.time + SLACK and note.at < order.at:
                        yield f"{call} went on working after {above} was cancelled."
        yield from _grace(call)
        if call.result and call.result.status == "timed_out" and call.own_error:
            clocks = (each for above in call.line for each in _timeouts(story, above, call.end))
            if not any(call.end.time + SLACK > earliest + seconds for seconds, earliest, _ in clocks):
                yield f"{call} timed out early."


def _grace(call):
    if not call.end:
        return
    since = call.span.restarts[-1].at if call.span.restarts else 0
    stop = next((note for note in call.notes["stopped"] if since < note.at < call.end.at), None)
    if stop:
        earlier = (child.end.time for child in call.children if _submission(child).at < stop.at)
        if call.end.time > max([stop.time, *earlier]) + GRACE + SLACK:
            yield f"{call} got more than its grace period."
        cut = any(
            above.ended.abandoned or _stopped_before(above, call.span.start) for above in call.line[:-1]
        )
        if call.ended.abandoned and not cut and call.end.time < stop.time + GRACE - SLACK:
            yield f"{call} was abandoned before its grace period was over."
        for child in call.children:
            if child.ran and child.site.kind != "tool" and _submission(child).at > stop.at:
                yield f"{child} ran, though its caller was being stopped."


def _cut_messages(story, life):
    """Those that an earlier process handled, and not to a good end."""
    earlier = (call for call in story.calls if call.life in life.found)
    return [c for c in earlier if c.started.kind == "message" and c.ran and c.ended.result.status != "ok"]


def progress(story):
    """A timeout would hide a deadlock. So whenever time passes, something must be taking that time."""
    for life in story.running_lives:
        busy_until, longest = None, LONGEST_BACKOFF
        # A message that was stopped part-way cannot be sent again, so a resume waits for it to be stopped
        # again: once in rebuilding its Actor, and once for its sender.
        for call in _cut_messages(story, life):
            longest += 2 * ((call.end or call.life.notes[-1]).time - call.span.start.time + PATIENCE)
        for note in life.notes:
            if note.what == "over":
                break
            if busy_until is not None and note.time > busy_until + longest + 1:
                yield f"Nothing happened for {note.time - busy_until:.0f} s."
            until = (note.until or math.inf) if note.what == "work" else note.time
            for end in getattr(note.span, "ends", ()) if note.what == "work" else ():
                until = min(until, end.time)  # nobody waits for what was abandoned
            busy_until = max(busy_until or 0, until)


# How the runtime words the failures that a program can bring upon itself.
EXPECTED = (
    "though nobody cancelled it",
    "has stopped",
    "already had an effect here",
    "The answer was cut off at",
)


def failures(story):
    """A failure has a cause in the program, and one that nobody looked at fails the skill."""
    for call in story.calls:
        if (error := call.own_error) and error.status == "failed":
            cause = error.exception and error.exception.__name__
            if cause not in ("Boom", "OutcomeUnknown", "ModelError") and not any(
                text in error.message for text in EXPECTED
            ):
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
