"""Independent support against the truth: the marks of the sources that each supporter had really seen."""

from itertools import combinations

from tests.simulation.program import WRITERS


def support(story):
    for call in story.calls:
        for note in call.notes["support"]:
            yield from _judge(story, call, note)
        for note in call.notes["decide"]:
            enough = note.support.independent >= max(note.require, note.support.opposed + 1)
            if note.made != enough and call.open_at(note):
                yield f"{call} {'decided' if note.made else 'could not decide'} on {note.support}"


def _judge(story, call, asked):
    told, counted = asked.support, asked.counted
    if None in counted or len(counted) != told.independent:
        yield f"{call} was told of {told.independent} supporters, with other grounds."
        return
    for claim in counted:
        if flaw := _flaw(story, claim, asked, True):
            yield f"{call} counted the claim of site {claim.site}, which {flaw}."
    for one, other in combinations(counted, 2):
        if shared := _seen(one, asked) & _seen(other, asked):
            yield f"{call} counted sites {one.site} and {other.site}, which had both seen {sorted(shared)}."
    made = [claim for claim in story.notes("claim") if claim.at < asked.at]
    for count, supports in (told.independent, True), (told.opposed, False):
        seen = [_seen(claim, asked) for claim in made if not _flaw(story, claim, asked, supports)]
        if not _some_are_apart(seen, count):
            yield f"{call} was told of {count} independent claims, and there are not so many."
    if _some_are_apart(list(_beyond_doubt(story, call, asked)), told.independent + 1):
        yield f"{call} was told of {told.independent} independent supporters, and has more."


def _some_are_apart(sets, count):
    return any(sum(map(len, some)) == len(set().union(*some)) for some in combinations(sets, count))


def _beyond_doubt(story, asker, asked):
    """For each child that is plainly an eligible supporter, all that it could possibly have seen."""
    if asker.life.found or any(each.span.restarts or each.site.kind == "message" for each in asker.line):
        return
    calls = story.calls_in(asker.life)
    for child in asker.children:
        below = [each for each in calls if each.is_under(child)]
        claims = (note for note in child.notes["claim"] if not note.relayed)
        if not any(not _flaw(story, note, asked, True) for note in claims) or not _is_plain(story, below):
            continue
        if child.end.at > asked.at or any(
            note.at < child.span.start.at for each in asker.line for note in each.notes["claim"]
        ):
            continue
        peeks = any(note.op == "peek" for each in below for note in each.notes["step"])
        if not child.site.blind or child.site.handed or peeks:
            made = max(note.at for note in asker.notes["step"] if note.at < child.span.start.at)
            below += (each for each in calls if each.span.start.at < made)
        yield {_source(each.site) for each in below if each.started.kind == "tool"} - {asked.given}


def _is_plain(story, subtree):
    """Its caller took its result, and nothing in it has a past or reads what the run may have written."""
    top, rules = subtree[0], story.rules
    written = {site.key for site in rules.sites.values() if site.name in WRITERS}
    taken = rules.steps[top.site.n].op in ("call", "attempt", "gather")
    # A judge may have been shown a passage that is no fact of its own.
    quotes_others = top.site.kind == "agent" and (
        top.site.handed or any(each.children for each in subtree[1:])
    )
    return (
        taken
        and top.result
        and top.result.status == "ok"
        and top.site.verdict != "unknown"
        and not quotes_others
        and not any(
            each.site is None
            or each.span.restarts
            or each.site.kind == "message"
            or each.site.presumes
            or each.site.key in written
            for each in subtree
        )
    )


def _source(site):
    return {"read": f"doc:{site.key.replace('copy', 'a')}", "ask_user": "person"}.get(site.name, site.name)


def _seen(claim, asked):
    """A restart never clears exposure, so what its earlier attempts saw counts too."""
    return (claim.sources | claim.earlier) - {asked.given}


def _flaw(story, claim, asked, supports):
    if (claim.statement, claim.supports) != (asked.statement, supports):
        return "says something else"
    if claim.hypothesis:
        return "is a hypothesis"
    if not (claim.relayed or claim.facts - {asked.given}):
        return "rests on no fact"
    if supports and asked.statement in claim.asserted:
        return "repeats what an ancestor had asserted"
    presumed = (site.presumes for site in story.rules.inherited(story.rules.sites[claim.site]))
    return "was presumed" if supports and asked.statement in presumed else None
