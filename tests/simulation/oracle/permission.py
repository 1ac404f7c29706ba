"""Nothing runs without authority and approval, or without its constraints."""

import json

from tests.simulation.record import GOAL


def authority(story):
    for call in story.calls:
        if call.ran and (rules := story.rules.against(call.site)):
            yield f"{call} ran against {sorted(rules)}."
        for note in call.notes["started"]:
            if rules := story.rules.against_start(call.site, note.name):
                yield f"{call} started {note.name} against {sorted(rules)}."


def approval(story):
    approvals = story.decisions("approval", "approve")
    for call in story.calls:
        if call.site and story.rules.is_held(call.site):
            # Each attempt is an occurrence. One that a crash cut short goes on with the approval that it had.
            for count, note in enumerate(call.ran, 1):
                given = [
                    event
                    for decision, event in approvals
                    if decision.at < note.at
                    and event.id == call.id
                    and event.pending.arguments.keys() >= call.started.arguments.keys()
                    and _plain(event.pending.arguments) == _plain(call.started.arguments)
                ]
                if len(given) < count:
                    yield f"{call} ran {count} times on {len(given)} approvals."


def _plain(arguments):
    arguments = arguments.get("message", arguments)
    return [arguments.get(name) for name in ("site", "key", "told")]


def constraints(story):
    for call in story.calls:
        if not call.ran or call.site.kind == "tool":
            continue
        expected = story.rules.constraints(call.site)
        for note in call.notes["enter"]:
            if set(note.constraints) != expected or (note.goal, note.path) != (GOAL, call.path):
                yield f"{call} had {note.goal!r} and {note.constraints}, for {sorted(expected)}."
        for note in call.notes["request"]:
            for text in (GOAL, *sorted(expected)):
                if json.dumps(text) not in note.instructions:
                    yield f"The model of {call} was not told {text!r}."
