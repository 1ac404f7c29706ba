"""Neither a restart nor a resume repeats what was done, or changes the outcome."""

from collections import Counter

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
    # Otherwise a cancellation ended it, or a last write that its process never heard back from.
    settled = not (before.died or before.gave_up or before.result.status in ("needs_input", "interrupted"))
    if last.had_ended and (last.spans or (settled and _whole(last.result) != _whole(before.result))):
        yield f"A run that had ended as {before.result} was resumed as {last.result}"
    yield from _done_again(story)
    yield from _asked_again(story)
    yield from _forgotten(story)
    yield from _begun_again(story)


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
        place = _place(call)
        if len(succeeded.get(place, ())) >= story.rules.times(call.site) and _has_one_place(story, call):
            yield f"{call} had succeeded, and ran again."
        if story.is_kept(call):
            if call.result.status == "ok":
                succeeded.setdefault(place, []).append(call)
            if call.result.status == "ok" or (call.own_error and call.result.status == "refused"):
                over[call.id] = call


def _place(call):
    return tuple((each.site.n, repr(each.started.arguments), each.started.goal) for each in call.line)


def _begun_again(story):
    """A call that was under way is carried on, with its turns and approvals, even if its prompt is edited."""
    if len(story.running_lives) == 1:
        return
    begun, rules = {}, story.rules
    for call in story.calls:
        if not call.site or rules.times(call.site) > 1 or not (call.ran or call.waits or call.children):
            continue
        if not any(rules.restart(each.site) for each in call.line[:-1]) and _has_one_place(story, call):
            first = begun.get(place := _place(call), call)
            if first.id != call.id:
                yield f"{call} was begun afresh, though the store had it as {first.id}."
            if call.span.start.at < story.lives[-1].found.get(call.life, 0):
                begun[place] = call


def _has_one_place(story, call):
    """The snapshot is part of a place, and a fresh Actor needs its messages again."""
    shares = any(step.op == "share" for each in call.line for step in each.site.steps)
    return not shares and not any(
        site.kind == "message" and call.site in story.rules.paths[site.n]
        for site in story.rules.sites.values()
    )


def _asked_again(story):
    answered, restarted = set(), {call.id for call in story.calls if call.span.restarts}
    for request in (request for call in story.calls for request in call.requests if request.note):
        call, turn = request.call, (request.call.id, request.note.turn, request.note.shown)
        if turn in answered and call.id not in restarted:
            yield f"The model of {call} was asked turn {request.note.turn} again."
        kept = request.end and request.end.at < story.lives[-1].found.get(call.life, 0)
        if kept and request.charged.response and not call.notes["stopped"]:
            answered.add(turn)


def _forgotten(story):
    """An Actor remembers each try at a message that is over, unless a restart has made it afresh."""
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
            kept = (e for e in over if e.life is call.life or story.is_kept(e))
            tries = Counter(e.site.n for e in kept for _ in e.ran)
            if lost := tries - Counter(call.ran[0].before):
                yield f"{call} found that its Actor had forgotten the messages of sites {sorted(lost)}."


def _timed_out(call):
    return call.own_error and call.own_error.status == "timed_out"
