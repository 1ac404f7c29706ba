"""The run ends, and its events and spans tell of each call once."""

from collections import Counter

from tests.simulation.oracle.story import named


def termination(story):
    for life in story.lives:
        if life.stuck:
            yield f"The run does not end: {life.stuck}."
        for error in life.errors:
            yield f"An error got out: {error}"
        if life.result is None:
            yield "The run's block was left without a result."


def events(story):
    for life in story.lives:
        started, running, asking = set(), set(), set()
        for event in life.events:
            kind, call = named(event), event.id
            if kind == "CallStarted":
                if call in started or (len(call) > 1 and call[:-1] not in running):
                    yield f"{call} started twice, or outside its parent."
                started.add(call)
                running.add(call)
            elif call not in running:
                yield f"{kind} of {call}, which is not running."
            elif kind == "CallEnded":
                running.remove(call)
                if call in asking or any(other[:-1] == call for other in running):
                    yield f"{call} ended before its child or its request."
                if (event.result.id, event.result.path) != (call, event.path):
                    yield f"{call} ended with another call's result."
            elif kind in ("ModelStarted", "ModelEnded"):
                if (call in asking) == (kind == "ModelStarted"):
                    yield f"{kind} of {call} out of turn."
                asking ^= {call}
        if running or not started:
            yield f"No end event for {sorted(running)}."


def spans(story):
    for life in story.running_lives:
        begun = sum(named(event) in ("CallStarted", "ModelStarted") for event in life.events)
        if len(life.spans) > begun or (len(life.spans) < begun and not life.died):
            yield f"{len(life.spans)} spans for {begun} calls and requests."
        for span in life.spans:
            if len(span.ends) > 1 or not (span.ends or life.died):
                yield f"The span {span.name!r} ended {len(span.ends)} times."
    for call in story.calls:
        span, kind = call.span, call.started.kind
        if span.name != f"{'execute_tool' if kind == 'tool' else 'invoke_agent'} {call.path[-1]}":
            yield f"{call} has the span {span.name!r}."
        if span.parent is not (call.parent and call.parent.span):
            yield f"The span of {call} has the wrong parent."
        if call.result and span.attributes["orchestrator.status"] != call.result.status:
            yield f"The span of {call} has the wrong status."
        for request in call.requests:
            if request.span.parent is not span or request.span.name != "chat simulated":
                yield f"A request of {call} has the wrong span."
        if call.site and [each.site for each in call.line] != list(story.rules.paths[call.site.n]):
            yield f"{call} is not under the call that made it."
    # What really ran did so under the span of its own call, so no call goes unreported.
    ran = Counter(note.site for what in ("enter", "request") for note in story.notes(what) if not note.replay)
    ran.subtract(call.site.n for call in story.calls for note in call.ran if note.site == call.site.n)
    for site in +ran:
        yield f"Site {site} ran under no span of its own."
