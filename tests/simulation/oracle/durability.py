"""Neither a restart nor a resume repeats what was done, or changes the outcome."""

from collections import Counter
from dataclasses import replace

from tests.simulation.oracle.story import named
from tests.simulation.program import WRITERS
from tests.simulation.record import site_number


def effects(story):
    """A recorded effect that is not asked for again is put to a person once, at the next new call of its
    tool. So an approval of that call may be the one for an effect of the same tool at another site."""
    sites, done, spent = story.rules.sites, Counter(), set()
    approvals = [(note, site_number(e.pending.arguments)) for note, e in story.decisions("effect", "approve")]
    for note in story.notes("effect"):
        site = sites[note.site]
        done[site.n] += 1
        if done[site.n] > story.rules.times(site):
            fitting = [
                (number != site.n, decision.at)
                for decision, number in approvals
                if decision.at < note.at and decision.at not in spent
                if number == site.n or (sites[number].name == site.name and "-d" in decision.item)
            ]
            if fitting:
                spent.add(min(fitting)[1])
            else:
                yield f"The effect of site {site.n} happened {done[site.n]} times, unasked."


def resuming(story):
    last, before = story.lives[-1], story.lives[-2:][0]
    if story.program.store and not last.had_ended:
        yield f"The run was left unfinished: {last.result}"
    settled = not before.died and before.result.status != "needs_input"  # otherwise a cancellation ended it
    if last.had_ended and (last.spans or (settled and _whole(last.result) != _whole(before.result))):
        yield f"A run that had ended as {before.result} was resumed as {last.result}"
    yield from _done_again(story)
    yield from _asked_again(story)
    yield from _forgotten(story)
    if twin := twin_of(story):
        ours, theirs = _gist(story, last.result), _gist(story, twin.lives[-1].result)
        if ours != theirs:
            yield f"It ends as {ours}, but undisturbed as {theirs}"


def _whole(result):
    told = result.value if result.status == "ok" else (result.error.rule, result.error.message)
    told = (told["saw"], told["got"]) if isinstance(told, dict) else told
    return result.status, told, result.usage.calls, result.usage.tokens, [claim.id for claim in result.claims]


def _done_again(story):
    """A call that succeeded is not made again in the same place, nor is any that was over before a crash."""
    over, succeeded = {}, {}
    for call in story.calls:
        if call.id in over:
            yield f"{call} had ended as {over[call.id].result.status}, and ran again."
        if call.site is None or not call.ran:
            continue
        place = tuple((each.site.n, repr(each.started.arguments), each.started.goal) for each in call.line)
        if len(succeeded.get(place, ())) >= story.rules.times(call.site) and _has_one_place(story, call):
            yield f"{call} had succeeded, and ran again."
        if call.result and not call.life.lost_writes:
            if call.result.status == "ok":
                succeeded.setdefault(place, []).append(call)
            if call.result.status == "ok" or (call.own_error and call.result.status == "refused"):
                over[call.id] = call


def _has_one_place(story, call):
    """The snapshot is part of a place, and a fresh Actor needs its messages again."""
    shares = any(step.op == "share" for each in call.line for step in each.site.steps)
    return not shares and not any(
        site.kind == "message" and call.site in story.rules.paths[site.n]
        for site in story.rules.sites.values()
    )


def _asked_again(story):
    answered = set()
    for request in (request for call in story.calls for request in call.requests if request.note):
        call, turn = request.call, (request.call.id, request.note.turn, request.note.shown)
        if turn in answered and not story.rules.restart(call.site):
            yield f"The model of {call} was asked turn {request.note.turn} again."
        kept = request.end and request.end.at < story.lives[-1].found.get(call.life, 0)
        if kept and request.charged.response and not call.notes["stopped"]:
            answered.add(turn)


def _forgotten(story):
    """An Actor remembers each try at a message that is over, unless a restart has made it afresh."""
    if any(life.lost_writes for life in story.lives):
        return
    rules, restarted = story.rules, [call.site for call in story.calls if call.span.restarts]
    starters = {(note.number, call.id) for call in story.calls for note in call.notes["started"]}
    messages = [call for call in story.calls if call.started.kind == "message" and call.ran]
    for call in messages:
        to = call.site.to
        if restarted and (
            rules.definitions[call.site.name].restart
            or any(site in restarted for site in rules.inherited(rules.starters[to]))
        ):
            continue
        if sum(number == to for number, _ in starters) == 1:
            earlier = (e for e in messages if e.site.to == to and e.end and e.end.at < call.ran[0].at)
            over = (e for e in earlier if e.result.status == "ok" or _timed_out(e))
            # Abandoning waits for nothing, not even the store, so a crash may take that end back.
            kept = (e for e in over if not (e.ended.abandoned and e.life.died))
            tries = Counter(e.site.n for e in kept for _ in e.ran)
            if lost := tries - Counter(call.ran[0].before):
                yield f"{call} found that its Actor had forgotten the messages of sites {sorted(lost)}."


def _timed_out(call):
    return call.own_error and call.own_error.status == "timed_out"


def twin_of(story):
    """The same program with no crash or suspension, if neither run's outcome could hang on a race."""
    if len(story.running_lives) > 1 and not story.program.cancel_at and not _has_races(story):
        if not hasattr(story, "twin"):
            calm = replace(story.program, crashes=[], suspends=False, schedule=story.program.schedule + 1)
            story.twin = type(story)(calm, story.rerun(calm), None)
        return None if _has_races(story.twin) else story.twin
    return None


def _has_races(story):
    sites = story.rules.sites.values()
    steps = [step for site in sites for step in site.steps]
    # These count their tries in the world, where a crash can use one up.
    if any(site.fault in ("flaky", "unknown", "cut short", "outage") for site in sites):
        return True
    if any(
        step.op in ("flaky", "cancel", "give up") or (step.op, bool(step.count)) == ("as_completed", True)
        for step in steps
    ):
        return True
    # A message from outside its starter's subtree races the start and the end of its Actor.
    rules = story.rules
    if any(site.to and rules.starters[site.to] not in rules.paths[site.n] for site in sites):
        return True
    if _shares_state(story) and any(step.op == "decide" for step in steps):
        return True
    if any(_was_raced(call.own_error) for call in story.calls if call.own_error):
        return True
    restarts = (event for life in story.lives for event in life.events if named(event) == "CallRestarted")
    return bool(story.notes("no ref")) or any(_was_raced(event.error) for event in restarts)


def _was_raced(error):
    return (
        error.status in ("cancelled", "timed_out")
        or error.rule in ("max_calls", "max_tokens", "max_cost")
        or any(words in error.message for words in ("has stopped", "leaves no time", "wait for ever"))
    )


def _shares_state(story):
    """What an Actor or a written document passes on depends on who came first."""
    rules = story.rules
    return any(
        site.name in WRITERS or (site.kind == "message" and not _is_in_turn(rules, site))
        for site in rules.sites.values()
    )


def _is_in_turn(rules, message):
    """The root sends it, and waits for the reply."""
    return len(rules.paths[message.n]) == 2 and rules.steps[message.n].op in ("call", "attempt")


def _gist(story, result):
    exact = not _shares_state(story)

    def in_order(got):
        if not isinstance(got, list):
            return got
        return sorted((in_order(each) for each in got if exact or not _is_support(each)), key=repr)

    told = result.value if result.status == "ok" else result.error.rule
    told = (in_order(told["got"]), exact and told["saw"]) if isinstance(told, dict) else exact and told
    return result.status, told, exact and (result.usage.calls, result.usage.tokens)


def _is_support(got):
    return isinstance(got, list) and got[:1] == ["support"]
