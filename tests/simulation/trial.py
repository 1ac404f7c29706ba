"""Trying a program, and making one that fails as small as it can be."""

import copy
from dataclasses import MISSING, fields, is_dataclass
from functools import partial

from tests.simulation.driver import simulate
from tests.simulation.oracle import Story, first_fault
from tests.simulation.program import Site, default_of, walk


def story_of(program):
    return Story(program, simulate(program), partial(simulate, reopens=False))


def fault_of(program):
    return first_fault(story_of(program))


def shrink(program, check):
    return smallest(program, check, _try)


def smallest(case, check, attempt):
    """Take away whatever the same check fails without, until nothing more can go.

    `attempt` makes one change, and takes it back unless the check still fails.
    """
    case, progress = copy.deepcopy(case), True
    while progress:
        progress = False
        for holder, name in _parts(case):
            progress |= any(attempt(case, check, holder, name, each) for each in _simpler(holder, name))
    return case


def _parts(thing):
    for spec in fields(thing):
        if default_of(spec) is not MISSING:
            yield thing, spec.name
        value = getattr(thing, spec.name)
        for each in value if isinstance(value, list) else [value]:
            if is_dataclass(each):
                yield from _parts(each)


def _simpler(holder, name):
    value, default = getattr(holder, name), default_of(holder.__dataclass_fields__[name])
    if value == default or name in ("n", "to", "key", "name"):
        return
    yield default
    if isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in reversed(range(len(value))))
    elif isinstance(value, dict) and name != "restart":
        yield from ({key: each for key, each in value.items() if key != gone} for gone in value)
    if isinstance(holder, Site) and holder.kind != "agent" and name == "steps":
        for index, step in enumerate(value):  # a skill's steps in place of the call of it
            for inner in (site.steps for site in step.sites if site.kind == "skill"):
                yield value[:index] + inner + value[index + 1 :]


def _try(program, check, holder, name, simpler):
    """A smaller program has fewer moments and other races, so a crash or a schedule may have to move."""
    before = getattr(holder, name)
    setattr(holder, name, simpler)
    if _is_whole(program):
        schedule, cancel_at = program.schedule, program.cancel_at
        troubles = [*program.crashes[:1], *program.stops, *program.outages]
        moments = [each.moment for each in troubles]
        for _ in _variations(program, troubles, name in ("steps", "sites", "cleanup")):
            if (fault := fault_of(program)) and fault[0] == check:
                return True
        program.schedule, program.cancel_at = schedule, cancel_at
        for each, moment in zip(troubles, moments, strict=True):
            each.moment = moment
    setattr(holder, name, before)
    return False


def _variations(program, troubles, smaller):
    yield
    for _ in range(2):
        program.schedule += 1
        yield
    program.schedule -= 2
    while smaller and (program.cancel_at > 1 or any(each.moment > 1 for each in troubles)):
        program.cancel_at -= program.cancel_at > 1
        for each in troubles:
            each.moment -= each.moment > 1
        yield


def _is_whole(program):
    """It names nothing that is gone, and has a store if it needs a person."""
    sites, defined = list(walk(program.root)), {each.name for each in program.definitions}
    starts = [step for site in sites for step in site.steps if step.op == "start"]
    needed = {site.name for site in sites if site.kind in ("skill", "message")} | {
        step.name for step in starts
    }
    for holder in (*sites, *program.definitions):
        needed |= {name for name in holder.uses if name[0] == "z" or name[1].isdigit()}
    asks = program.approve or any(site.kind == "question" for site in sites)
    return (
        needed <= defined
        and {site.to for site in sites if site.kind == "message"} <= {step.n for step in starts}
        and all(step.sites for site in sites if site.kind == "agent" for step in site.steps)
        and (program.store or not (asks or program.crashes or program.stops or program.outages))
    )


def timeline(story):
    """What happened, line by line."""
    calls = {call.span: call for call in story.calls}
    for number, life in enumerate(story.lives, 1):
        yield f"Process {number}"
        starts = {span.start.at: span for span in life.spans}
        ends = {end.at: span for span in life.spans for end in span.ends}
        for note in life.notes:
            span = starts.get(note.at) or ends.get(note.at) or note.span
            call = calls.get(span) or calls.get(getattr(span, "parent", None))
            told = {key: value for key, value in vars(note).items() if key in _SHOWN and value}
            if note.what == "append":
                told = {}
            if "sources" in told:
                told["sources"] = sorted(told["sources"])
            if note.at in ends and span in calls:
                told = str(getattr(call.result, "error", "ok")).replace("\n", " ")
            who = "" if note.what in _OF_NO_CALL else call or ""
            yield f"{note.at:5} {note.time:8.3f} s  {note.what:10} {who} {told or ''}".rstrip()
        yield f"{'It died' if life.died else life.result}"


_OF_NO_CALL = ("append", "committed", "write failed", "outage", "decision", "interrupt")
_SHOWN = ("op", "drain", "replay", "item", "action", "failed", "turn", "billed", "sources")
