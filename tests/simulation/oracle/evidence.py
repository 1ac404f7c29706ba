"""Independent support against the truth: the marks of the sources that each supporter had really seen."""

from itertools import combinations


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
        if not any(sum(map(len, some)) == len(set().union(*some)) for some in combinations(seen, count)):
            yield f"{call} was told of {count} independent claims, and there are not so many."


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
