"""Judges retries, replays and forks by the plan and the record alone. It imports nothing of the product."""

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from tests.simulation.oracle import CHECKS, Story, durability
from tests.simulation.oracle.story import named
from tests.simulation.program import EFFECTS, WRITERS

ACTING = {*EFFECTS, *WRITERS}
LIMITS = "max_calls", "max_tokens", "max_cost"


def faults(plan, chapters):
    for number, chapter in enumerate(chapters):
        kind = chapter.act.kind
        found = ((name, text) for name, check in BY_ACT[kind].items() for text in check(plan, chapter))
        yield from ((name, f"Act {number}, a {kind}: {text}") for name, text in found)


def as_ever(*names):
    """Checks of the main oracle, on this chapter alone."""
    return {name: lambda _, chapter, name=name: CHECKS[name](chapter.story) for name in names}


def over_the_run(*names):
    """The same, on this chapter with those before it in its run."""
    return {name: lambda _, chapter, name=name: CHECKS[name](whole_run(chapter)) for name in names}


def by_name(*checks):
    return {check.__name__: check for check in checks}


@lru_cache(maxsize=8)
def whole_run(chapter):
    earlier = {life: each.story for each in chapter.run[:-1] for life in each.story.lives}
    lives, ancestors = [*earlier, *chapter.story.lives], list(map(whole_run, chapter.ancestors))
    return Story(chapter.story.program, lives, None, earlier, ancestors)


def deed(call):
    """Every edit gives its site the same number, so the name counts too."""
    return call.site.n, call.site.name, repr(call.started.arguments)


def place(call):
    """What makes it the same call in another try or another run."""
    return tuple((*deed(each), each.started.goal) for each in call.line)


def has_one_place(call):
    """A snapshot is part of a place too, and the notes do not tell it."""
    return not any(step.op == "share" for each in call.line for step in each.site.steps)


def is_ok(call):
    return call.result.status == "ok"


def was_held(call):
    """Whether it was put to a person."""
    return any(named(event) == "InputNeeded" and event.id == call.id for event in call.life.events)


def is_tool(call):
    return call.site is not None and call.site.kind == "tool"


def answered_turns(chapter):
    """The requests whose reply is certainly in the journal."""
    for call in chapter.calls:
        for request, then in zip(call.requests, [*call.requests[1:], None], strict=False):
            is_kept = call in chapter.kept or (then and not call.life.died)
            is_whole = request.note and not (
                request.note.cut or request.note.is_last or call.notes["stopped"]
            )
            if is_kept and is_whole and request.charged.response:
                yield request


def finishing(_, chapter):
    if chapter.result.status in ("interrupted", "needs_input"):
        yield f"The run was left unfinished: {chapter.result}"


# Retries


def successes(_, chapter):
    """No call that had succeeded runs again, and no model is asked for a turn that it had answered."""
    before, rules = chapter.before, chapter.story.rules
    ids = {call.id for call in before.kept if is_ok(call)}
    places = Counter(place(call) for call in before.kept if is_ok(call) and is_tool(call))
    turns = {(each.call.id, each.note.turn, each.note.shown) for each in answered_turns(before)}
    for call in chapter.story.calls:
        if call.id in ids:
            yield f"{call} had succeeded, and began again."
        if (
            is_tool(call)
            and call.ran
            and has_one_place(call)
            and places[place(call)] >= rules.times(call.site)
        ):
            yield f"{call} had succeeded under another id, and ran again."
        for note in call.notes["request"]:
            if (call.id, note.turn, note.shown) in turns and not rules.restart(call.site):
                yield f"The model of {call} was asked turn {note.turn} again."


def second_tries(_, chapter):
    """What a skill asks for is made, unless it had succeeded or its Actor has handled a later message."""
    story, ended = chapter.story, set()
    if not story.calls:
        yield "Not even the root ran again."
    settled = {
        call.site.n for call in chapter.before.calls if call.site and call.ended and _stands(chapter, call)
    }
    for call in story.calls:
        if call.site and call.site.kind in ("skill", "message") and call.ran and not call.life.died:
            made = {each.site.n for each in call.children if each.site}
            for site in _asked_for(call):
                if site.n not in made | settled | ended and not call.notes["no ref"]:
                    yield f"{call} got the old failure of site {site.n}."
        ended.add(call.site and call.site.n)


def _stands(chapter, call):
    if call.site.kind == "message" and call.ran:
        others = (each for each in chapter.before.calls if each.site and each.site.to == call.site.to)
        if any(each.ran and each.ran[0].at > call.ran[0].at for each in others):
            return True
    return call.ended.result.status == "ok" or not call.end


def _asked_for(call):
    """The sites of the steps that its first try certainly began."""
    over = [*call.notes["leave"], *call.notes["stopped"], call.end]
    left = min(note.at for note in over if note)
    begun = sum(note.at < left for note in call.notes["step"]) - len(call.site.cleanup)
    return [site for step in call.site.steps[: max(begun, 0)] if step.op != "flaky" for site in step.sites]


def decisions(_, chapter):
    decided = {note.item for each in chapter.before.run for note in each.story.notes("decision")}
    for item in decided & chapter.story.items.keys():
        yield f"A person was asked about {item} again."


def effects(plan, chapter):
    return forked_effects(plan, chapter) if chapter.ancestors else durability.effects(whole_run(chapter))


def budgets(_, chapter):
    """Usage goes on from where it was."""
    story, was, now = chapter.story, chapter.before.result.usage, chapter.result.usage
    if now.calls < was.calls or now.tokens < was.tokens:
        yield f"The usage went down from {was} to {now}."
    charges = [each.charged for call in story.calls for each in call.requests if each.charged]
    spent = sum(each.usage.input + each.usage.output for each in charges if each.usage)
    if not any(life.died or life.gave_up for life in story.lives) and now.tokens != was.tokens + spent:
        yield f"{was.tokens} tokens and {spent} more were counted as {now.tokens}."


def outcome(plan, chapter):
    if twin := twin_of(plan, chapter):
        ours, theirs = _gist(chapter.result), _gist(twin.lives[-1].result)
        if ours != theirs:
            yield f"It ends as {ours}, but undisturbed as {theirs}"


def twin_of(plan, chapter):
    """The program without its mishap, if that is cured and has left no mark that the rules let stand."""
    if not hasattr(chapter, "twin"):
        chapter.twin, story = None, chapter.story
        is_cured = chapter.act.cures and not chapter.ancestors and not plan.program.cancel_at
        if is_cured and not _has_races(story, plan.mishap) and not _has_left_a_mark(plan, chapter.before):
            calm = replace(
                story.program,
                crashes=[],
                stops=[],
                outages=[],
                suspends=False,
                schedule=story.program.schedule + 1,
            )
            twin = Story(calm, story.rerun(calm), None)
            chapter.twin = None if _has_races(twin) else twin
    return chapter.twin


def _has_left_a_mark(plan, before):
    """A call that succeeded, a model or an Actor took in a failure that the mishap may explain."""
    succeeded = {call.id for call in before.calls if call.ended and call.ended.result.status == "ok"}
    for call in before.calls:
        error = getattr(call.ended.result, "error", None)
        # A process may die between recording a failure and ending its span.
        if not (call.site and error and (call.result or error.status != "cancelled")):
            continue
        is_caused = call.site.n == plan.culprit or error.rule in LIMITS or error.status != "refused"
        is_taken = any(each.id in succeeded or each.site.kind == "agent" for each in call.line[:-1])
        if is_caused and (is_taken or any(each.site.kind == "message" for each in call.line)):
            return True
    return False


def _has_races(story, cured=""):
    """Whether timing, or the number of tries, could have changed which calls succeed."""
    rules, sites = story.rules, story.rules.sites.values()
    steps = [step for site in sites for step in (*site.steps, *site.cleanup)]
    limited = {name for holder in (*sites, *steps, *rules.definitions.values()) for name in holder.limits}
    racing = {"cycle", *(name for name in LIMITS if name != cured or name in limited)}
    errors = [call.own_error for call in story.calls if call.own_error]
    errors += (e.error for life in story.lives for e in life.events if named(e) == "CallRestarted")
    return (
        any(site.fault in ("flaky", "unknown", "cut short", "outage", "rate limit") for site in sites)
        or any(step.op in ("flaky", "cancel", "give up", "decide") or step.fail_fast for step in steps)
        or any(step.op == "as_completed" and step.count for step in steps)
        or any(site.to and rules.starters[site.to] not in rules.paths[site.n] for site in sites)
        or any(error.status in ("cancelled", "timed_out") or error.rule in racing for error in errors)
    )


def _gist(result):
    """How each call ended. What it saw, and its usage, may show the failure."""

    def in_order(got):
        if not isinstance(got, list):
            return got
        return sorted((in_order(e) for e in got if not (isinstance(e, list) and "support" in e)), key=repr)

    told = result.value if result.status == "ok" else result.error.rule
    return result.status, in_order(told["got"]) if isinstance(told, dict) else result.status != "ok" and told


# Replays


def quiet(_, chapter):
    story = chapter.story
    for note in story.notes("enter"):
        if story.rules.sites[note.site].kind == "tool":
            yield f"The tool of site {note.site} ran."
    for what in ("request", "count", "append", "decision"):
        if story.notes(what):
            yield f"It reached a model or wrote to the store: {what}."


def verdict(_, chapter):
    replay, found = chapter.replay, chapter.replay.divergence
    if chapter.edited and (replay.same or not found):
        yield f"Site {chapter.edited} was edited ({chapter.act.edit}), and no difference was reported."
    if not chapter.edited and (found or not replay.same):
        yield f"Nothing was edited. {found}"
    if found and found.recorded == found.now:
        yield f"Both sides of the difference read the same. {found}"
    if replay.same and replay.result.status != chapter.before.result.status:
        yield f"It ends as {replay.result.status}, and the run did as {chapter.before.result.status}."


# Forks


def point(_, chapter):
    """What had come in before the point is taken from the record, and nothing is read from after it."""
    before, rules = chapter.before, chapter.story.rules
    # The journal has the first of its starts that no loss of power took back.
    starts = [call for call in before.calls if call.id == chapter.point.id]
    at, latest = starts[0].span.start.at, starts[-1].span.start.at
    early = Counter(place(call) for call in before.kept if is_tool(call) and is_ok(call) and call.end.at < at)
    begun = {call.site.n for call in before.calls if call.site and call.span.start.at < latest}
    turns = {(place(each.call), each.note.turn) for each in answered_turns(before) if each.end.at < at}
    for call in (call for call in chapter.story.calls if call.site):
        if (
            is_tool(call)
            and call.ran
            and has_one_place(call)
            and early[place(call)] >= rules.times(call.site)
        ):
            yield f"{call} had ended before the point, and ran live."
        if call.site.kind == "agent" and has_one_place(call) and not _may_start_anew(rules, call):
            for note in call.notes["request"]:
                if (place(call), note.turn) in turns:
                    yield f"Turn {note.turn} of {call} was answered before the point, and was asked for."
        is_live = call.site.kind == "agent" or (is_tool(call) and call.site.name not in ACTING)
        ran = any(each.ran for each in chapter.story.calls if each.id == call.id)
        if is_live and call.result and is_ok(call) and call.site.n not in begun and not ran:
            yield f"{call} came after the point, and was not live."


def mailboxes(plan, chapter):
    """The messages that an Actor took before the point come first, in the same order."""
    before, story = chapter.before, chapter.story
    is_repeatable = any(act.kind == "replay" for act in plan.acts) and not (chapter.edited or before.edited)
    if not is_repeatable or len(before.run) + len(before.story.lives) + len(story.lives) > 3:
        return

    def taken(calls, until):
        messages = (call for call in calls if call.site and call.site.kind == "message" and call.ran)
        entered = sorted(
            (call.ran[0].at, call.site.to, call.site.n) for call in messages if call.end.at < until
        )
        return [(actor, site) for _, actor, site in entered]

    was, now = taken(before.calls, chapter.point.span.start.at), taken(story.calls, math.inf)
    for actor in {actor for actor, _ in was}:
        first, again = ([site for each, site in order if each == actor] for order in (was, now))
        if again[: len(first)] != first and Counter(first) <= Counter(again):
            yield f"An Actor had taken the messages of sites {first}, and now takes {again}."


def _may_start_anew(rules, call):
    return any(rules.restart(each.site) for each in call.line)


def forked_effects(_, chapter):
    """Each run of a tool that acts has an approval in this run, and a second effect of one call has two."""
    approved = [
        (note.at, note.item.partition("-")[0])
        for each in chapter.run
        for note in each.story.notes("decision")
        if note.action == "approve"
    ]
    done = Counter()
    for call in (call for call in chapter.calls if is_tool(call) and call.site.name in ACTING):
        name = ".".join(map(str, call.id))
        for note in sorted([*call.notes["enter"], *call.notes["effect"]], key=lambda note: note.at):
            done[name] += note.what == "effect"
            if sum(at < note.at and item == name for at, item in approved) < max(done[name], 1):
                yield f"{call} acted unasked."


def inheritance(_, chapter):
    """An effect that an earlier run made returns its result, once, and nobody is asked about it."""

    def acts(calls):
        return [call for call in calls if is_tool(call) and call.site.name in ACTING]

    def was_made(call, run):
        return any(each.ran or was_held(each) for each in run.calls if each.id == call.id)

    earlier = [(call, run) for run in chapter.ancestors for call in acts(run.kept) if is_ok(call)]
    made = Counter(deed(call) for call, run in earlier if was_made(call, run))

    def needed_a_person(call):
        """A clean-up cannot wait for one, and is refused."""
        return was_held(call) or (call.cleans_up and call.own_error and call.own_error.rule == "denied")

    asked = {call.id for call in chapter.calls if needed_a_person(call) or call.ran}
    taken = {(deed(call), call.id) for call in acts(chapter.calls) if call.id not in asked}
    left = made - Counter(each for each, _ in taken)
    for call in acts(chapter.story.calls):
        if needed_a_person(call) and left[deed(call)]:
            yield f"A person was needed for {call}, whose result an earlier run has."
    may_have = Counter(
        each
        for run in chapter.ancestors
        for each, _ in {(deed(call), call.id) for call in acts(run.calls) if call.ran or was_held(call)}
    )
    given = Counter(deed(call) for call in acts(chapter.kept) if is_ok(call) and call.id not in asked)
    for number, *_ in given - may_have:
        yield f"Site {number} got the result of an effect more often than it was made."


def untouched(_, chapter):
    if chapter.story.notes("trespass"):
        yield "It wrote to the journal of an earlier run."


ALWAYS = as_ever("termination", "events", "spans") | by_name(finishing)
LIVE = ALWAYS | as_ever("outages", "stops", "orphans", "authority", "constraints", "failures")
LIVE |= over_the_run("progress", "approval", "limits", "reservations", "usage", "refusals", "questions")
LIVE |= by_name(effects, untouched)
BY_ACT = {
    "run": ALWAYS | as_ever("limits"),
    "retry": LIVE | as_ever("deadlines") | by_name(successes, second_tries, decisions, budgets, outcome),
    "replay": as_ever("termination") | by_name(quiet, verdict),
    "fork": LIVE | by_name(point, mailboxes, inheritance),
}
