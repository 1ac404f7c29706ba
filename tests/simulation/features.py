"""What a simulation really reached, so that a generator which misses something is noticed."""

import math

from tests.simulation.oracle.story import named
from tests.simulation.oracle.twin import comparison_of

STEPS = (
    "call, attempt, spawn, join, cancel, give up, gather, as_completed, ask, start, sleep, hang, swallow, "
    "fail, flaky, stray, share, peek, claim, support, decide"
)
KINDS = {
    "step": STEPS,
    "ran": (
        "skill, tool, agent, message, read, look, put, save, send, spawned agent, clean-up call, blind, "
        "handed"
    ),
    "tool that": "fails, flaky, unknown, hangs, swallows, never ends",
    "model that": "wordy, no usage, rate limit, cut short, outage, fails, flaky, hangs, swallows, never ends",
    "ended": "ok, failed, refused, timed_out, cancelled, insufficient_evidence, needs_input",
    "refused": (
        "cycle, max_depth, max_calls, max_tokens, max_cost, max_turns, undeclared, indirect, denied, "
        "invalid_arguments, circle of messages"
    ),
    "abandoned": "skill, tool, agent",
    "restarted": "skill, tool, agent, message",
    "person": (
        "approval approve, approval reject, question answer, question reject, effect approve, effect answer"
    ),
    "finding": "echo, circular, presumed, ungrounded, blind, given",
    "support": "0, 1, 2, opposed, decided, read back",
    "run": (
        "died, died again, lost writes, cancelled, rebuilt an Actor, compared with a twin, "
        "compared call by call, rebuilt an Actor and compared with a twin"
    ),
    "stop": "let an effect finish, cut an effect short, cut a request short, while a person is awaited",
    "outage": "ridden out, silent, given up, write landed, outlasted a timeout, with an effect in flight",
    "edit": "between two turns, under a held call",
    "wait": "outlasted a timeout, about a repeat",
}
FEATURES = {f"{kind}: {each}" for kind, names in KINDS.items() for each in names.split(", ")}


def features_of(story):
    found = {f"step: {note.op}" for note in story.notes("step")}
    for call in story.calls:
        found.update(_of_call(story, call))
    if len(story.running_lives) > 1 or story.items or story.notes("outage"):
        found.update(_of_troubles(story))
    for note in story.notes("decision"):
        found.update(f"person: {event.pending.kind} {note.action}" for event in story.items[note.item])
    for note in story.notes("support"):
        found.add(f"support: {min(note.support.independent, 2)}")
        found.update(f"finding: {finding.kind}" for finding in note.support.findings)
    reached = {
        "support: opposed": any(note.support.opposed for note in story.notes("support")),
        "support: decided": any(note.made for note in story.notes("decide")),
        "run: died": any(life.died for life in story.lives),
        "run: died again": sum(life.died for life in story.lives) > 1,
        "run: lost writes": any(life.lost_writes for life in story.lives),
        "outage: given up": any(life.gave_up for life in story.lives),
        "run: cancelled": story.notes("cancel asked"),
        "run: rebuilt an Actor": any(note.replay for note in story.notes("enter")),
        "run: compared with a twin": comparison_of(story).is_whole,
        "run: compared call by call": comparison_of(story).pairs and not comparison_of(story).is_whole,
        "wait: about a repeat": any("-d" in item for item in story.items),
    }
    reached["run: rebuilt an Actor and compared with a twin"] = (
        reached["run: rebuilt an Actor"] and reached["run: compared with a twin"]
    )
    return (found | {name for name, value in reached.items() if value}) & FEATURES


def _of_troubles(story):
    for write in story.notes("append"):
        if write.failed:
            yield "outage: ridden out" if write.confirmed else ""
            yield "outage: write landed" if write.landed and not write.confirmed else ""
        elif write.confirmed and write.until > write.time + 2:
            yield "outage: silent"
    asked_in = {}
    for call in (call for call in story.calls if call.site):
        timeouts = (story.rules.own_limits(each.site).get("timeout") for each in call.line)
        timeout, is_ok = min(filter(None, timeouts), default=math.inf), named(call.result) == "Ok"
        if any(wait.decided and wait.until - wait.since > timeout for wait in call.waits):
            yield "wait: outlasted a timeout"
        for write in story.notes("append") if is_ok else ():
            if write.failed and call.open_at(write.failed):
                yield "outage: outlasted a timeout" if write.until - write.time > timeout else ""
                yield "outage: with an effect in flight" if call.is_effect and call.ran else ""
        for order in story.interrupts_in(call.life):
            if call.is_effect and call.ran and call.ran[0].at < order.at and call.open_at(order):
                yield (
                    "stop: let an effect finish" if is_ok else "stop: cut an effect short" * call.is_put_away
                )
            if call.is_put_away and call.requests and call.notes["stopped"]:
                yield "stop: cut a request short"
            if any(wait.since < order.time < wait.until for wait in call.waits):
                yield "stop: while a person is awaited"
        if story.program.edits and call.started.kind == "agent" and call.id in asked_in:
            yield "edit: between two turns" if any(note.turn for note in call.notes["request"]) else ""
            if any(child.waits for child in asked_in[call.id].children):
                yield "edit: under a held call"
        if call.requests:
            asked_in[call.id] = call


def _of_call(story, call):
    site, kind = call.site, call.started.kind
    if call.ran:
        yield from (
            f"ran: {kind}",
            f"ran: {site.name}",
            f"{kind.replace('agent', 'model')} that: {site.fault}",
        )
        yield from (f"ran: {option}" for option in ("blind", "handed") if getattr(site, option))
        if kind == "agent" and story.rules.by_model(site):
            yield "ran: spawned agent"
        if call.parent and any(note.at < call.span.start.at for note in call.parent.notes["stopped"]):
            yield "ran: clean-up call"
    if call.span.restarts:
        yield f"restarted: {kind}"
    if call.result:
        yield f"ended: {call.result.status}"
        if named(call.result) == "Ok" and str(call.result.value).startswith("hearsay"):
            yield "support: read back"
        if call.ended.abandoned:
            yield f"abandoned: {kind}"
    if error := call.own_error:
        yield f"refused: {'circle of messages' if (error.rule, kind) == ('cycle', 'message') else error.rule}"
