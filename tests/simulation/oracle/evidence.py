"""Independent support against the truth: the marks of the sources that each supporter had really seen."""

from itertools import combinations

from tests.simulation.program import WRITERS, walk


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
    sites, rules = story.rules.sites.values(), story.rules
    if asker.life is not story.lives[0] or any(call.span.restarts for call in story.calls):
        return
    if any(site.kind == "message" or site.name in WRITERS for site in sites):
        return
    above = [note for each in asker.line for note in each.notes["claim"]]
    for child in asker.children:
        claims = [
            note for note in child.notes["claim"] if not note.relayed and not _flaw(story, note, asked, True)
        ]
        if not claims or not child.result or child.result.status != "ok" or child.site.verdict == "unknown":
            continue
        if any(site.presumes for site in walk(child.site)):
            continue
        if rules.steps[child.site.n].op not in ("call", "attempt", "gather"):
            continue
        if any(note.at < child.span.start.at for note in above) or not _quotes_own_reading(child):
            continue
        peeks = any(note.op == "peek" for note in story.notes("step"))
        alone = child.site.blind and not child.site.handed and not peeks
        tools = (each for each in story.calls if each.started.kind == "tool" and each.life is asker.life)
        made = max(note.at for note in asker.notes["step"] if note.at < child.span.start.at)
        seen = (each for each in tools if each.is_under(child) or (not alone and each.span.start.at < made))
        yield {_source(each.site) for each in seen} - {asked.given}


def _quotes_own_reading(call):
    """A judge may have been shown a passage that is no fact of its own."""
    return call.site.kind != "agent" or (
        not call.site.handed and all(child.site.kind == "tool" for child in call.children)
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
