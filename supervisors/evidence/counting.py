"""Counting support. These are pure functions of the claims that an actor knows."""

from collections.abc import Sequence

from msgspec import Struct

from actors.claims import Claim, Kind, place_of
from actors.support import Support
from supervisors.evidence import findings
from supervisors.evidence.findings import Flaw
from supervisors.evidence.overlap import Links, Overlap


class Grounding:
    """Which claims pass a fact on to one statement, and why the others do not."""

    def __init__(self, key: str, overlap: Overlap) -> None:
        self._key = key
        self._overlap = overlap
        self._flaws: dict[Claim, Flaw | None] = {}

    def flaw(self, top: Claim) -> Flaw | None:
        waiting = [top]
        while waiting:  # no recursion, since a chain of citations can be any length
            claim = waiting[-1]
            if claim in self._flaws:
                waiting.pop()
            elif (own := self._own_flaw(claim, top.supports)) or claim.kind is Kind.FACT:
                self._flaws[claim] = own
            elif unknown := [cited for cited in claim.depends_on if cited not in self._flaws]:
                waiting += unknown
            else:
                self._flaws[claim] = _inherited([self._flaws[cited] for cited in claim.depends_on], claim)
        return self._flaws[top] or (findings.ungrounded(None) if top.exposure is None else None)

    def _own_flaw(self, claim: Claim, supports: bool) -> Flaw | None:
        if claim.kind is Kind.HYPOTHESIS:
            return findings.HYPOTHESIS
        # What was found while arguing for a statement is no support for it, but may still count against it.
        for key, author in claim.presumed if supports else ():
            if key == self._key:
                return findings.presumed(author)
        if claim.key == self._key and claim.supports != supports:
            return findings.CONTRARY
        if claim.circular is not None and claim.key == self._key:
            return findings.circular(claim.circular)
        if claim.kind is Kind.FACT and self._overlap.is_given(claim.source or ""):
            return findings.ONLY_GIVENS
        return None

    def sources(self, claims: Sequence[Claim]) -> tuple[str, ...]:
        waiting, seen = list(claims), set(claims)
        for claim in waiting:
            fresh = [cited for cited in claim.depends_on if cited not in seen and not self._flaws[cited]]
            seen.update(fresh)
            waiting += fresh
        return tuple(sorted({claim.source for claim in waiting if claim.source}))


def _inherited(flaws: list[Flaw | None], claim: Claim) -> Flaw | None:
    if None in flaws:
        return None
    return findings.ungrounded(claim.flaw) if claim.flaw or not flaws else flaws[0]


class Side(Struct):
    """Those for a statement, or those against it, with one claim for each call."""

    eligible: list[Claim]
    flawed: dict[Claim, Flaw]
    independent: list[Claim]
    exact: bool
    sources: tuple[str, ...]


def _side(claims: Sequence[Claim], key: str, overlap: Overlap) -> Side:
    grounding = Grounding(key, overlap)
    by_call: dict[object, Claim] = {}
    for claim in claims:
        # Exposure only grows, so a call's first eligible claim is its best.
        earlier = by_call.get((claim.run_id, claim.call))
        if earlier is None or grounding.flaw(earlier):
            by_call[claim.run_id, claim.call] = claim
    flawed = {claim: flaw for claim in by_call.values() if (flaw := grounding.flaw(claim))}
    eligible = [claim for claim in by_call.values() if claim not in flawed]
    chosen, exact = overlap.largest(findings.exposures(eligible))
    return Side(eligible, flawed, [eligible[index] for index in chosen], exact, grounding.sources(eligible))


def count(
    statement: str, key: str, known: Sequence[Claim], links: Links, given: Sequence[str]
) -> tuple[Support, int]:
    """The support for a statement, and the most independent opposition that there could be.

    `links` holds the asker's other facts, which may show that two names are one source.
    """
    claims = sorted(known, key=place_of)
    overlap = Overlap((claim.exposure for claim in claims), given, links)
    pro = _side([claim for claim in claims if claim.supports], key, overlap)
    con = _side([claim for claim in claims if not claim.supports], key, overlap)
    support = Support(
        statement=statement,
        independent=len(pro.independent),
        supporters=len(pro.eligible) + len(pro.flawed),
        opposed=len(con.independent),
        exact=pro.exact and con.exact,
        sources=pro.sources,
        models=tuple(sorted({claim.model for claim in claims if claim.supports and claim.model})),
        findings=(
            *findings.echoes(pro.eligible, pro.independent, overlap),
            *findings.of_flaws(pro.flawed),
            *findings.echoes(con.eligible, con.independent, overlap),
            *findings.of_flaws(con.flawed),
            *findings.ways_out(pro.eligible + con.eligible, given, overlap),
        ),
        grounds=tuple(pro.independent),
    )
    return support, len(con.independent if con.exact else con.eligible)


def shortfall(support: Support, opposition: int, require: int) -> str | None:
    """What a decision still lacks, if anything."""
    needed = max(require, opposition + 1)
    if support.independent >= needed:
        return None
    why = f"require={require}" if needed == require else "more than the opposition"
    return (
        f"A decision needs {needed} independently in favour ({why}). It would help to have "
        f"{needed - support.independent} more, each citing a source that no other supporter has seen."
    )
