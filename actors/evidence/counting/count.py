"""Counting support. A count depends only on the claims that an actor knows."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from actors.evidence.claims import Claim, Kind, key_of, place_of
from actors.evidence.counting import findings
from actors.evidence.counting.copies import Copies
from actors.evidence.counting.findings import Flaw
from actors.evidence.counting.independence import Choice
from actors.evidence.counting.overlap import Links, Overlap
from actors.evidence.counting.passages import passages_of
from actors.evidence.exposure import Exposure
from actors.evidence.support import Finding, Support
from actors.values.ids import CallId


class Grounding:
    """Which claims pass a fact on to one statement, and why the others do not."""

    def __init__(self, key: str, overlap: Overlap) -> None:
        self._key = key
        self._overlap = overlap
        self._flaws: dict[Claim, Flaw | None] = {}
        self._credited: set[Claim] = set()
        self.sources: list[str] = []  # sorted
        self.uncompared: list[Claim] = []  # those whose passages have yet to be searched for copies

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

    def credit(self, claim: Claim) -> None:
        """Add the sources that an eligible claim rests on to `sources`, and its grounds to `uncompared`."""
        waiting = [claim]
        for each in waiting:
            if each not in self._credited and not self._flaws[each]:
                self._credited.add(each)
                waiting += each.depends_on
                if each.depends_on:
                    self.uncompared.append(each)
                if each.source:
                    at = bisect_left(self.sources, each.source)
                    if self.sources[at : at + 1] != [each.source]:
                        self.sources.insert(at, each.source)


def _inherited(flaws: list[Flaw | None], claim: Claim) -> Flaw | None:
    if None in flaws:
        return None
    return findings.ungrounded(claim.flaw) if claim.flaw or not flaws else flaws[0]


class Side:
    """Those for a statement, or those against it, with one claim for each call."""

    def __init__(self, key: str, overlap: Overlap) -> None:
        self._overlap = overlap
        self.grounding = Grounding(key, overlap)
        self.by_call: dict[tuple[str, CallId], Claim] = {}
        self.eligible: list[Claim] = []
        self.blind: list[Claim] = []
        self._flawed: dict[Flaw, list[Claim]] = {}
        self._copies = Copies(overlap)
        self._choose()

    def _choose(self) -> None:
        self.choice = Choice(self.eligible, self._overlap, self._copies)
        self._echoes = findings.Echoes(self.choice, self._copies)

    def add(self, claims: Iterable[Claim], parts: Sequence[Exposure]) -> None:
        """Take in more claims. `parts` are those that the graph has gained since the last time."""
        had_any, added = bool(self.eligible), []
        for claim in claims:
            if not self._stands_for_its_call(claim):
                continue
            if flaw := self.grounding.flaw(claim):
                insort(self._flawed.setdefault(flaw, []), claim, key=place_of)
                continue
            insort(self.eligible, claim, key=place_of)
            if claim.blind is not None:
                insort(self.blind, claim, key=place_of)
            self.grounding.credit(claim)
            added.append(claim)
        if self._find_copies(parts) and had_any:
            self.choice.extend(parts)
            if all(map(self.choice.add, added)):
                return
        self._choose()

    def _find_copies(self, parts: Sequence[Exposure]) -> bool:
        """False if what was found bears on the claims that were counted before."""
        if len(self.eligible) < 2:
            return True
        claims, self.grounding.uncompared = self.grounding.uncompared, []
        passages = (each for claim in claims for each in passages_of(claim))
        return self._copies.add((each for each in passages if not self._overlap.is_given(each.source)), parts)

    def _stands_for_its_call(self, claim: Claim) -> bool:
        """Exposure only grows, so a call's first eligible claim is its best."""
        if earlier := self.by_call.get((claim.run_id, claim.call)):
            if not (flaw := self.grounding.flaw(earlier)):
                return False
            peers = self._flawed[flaw]
            del peers[peers.index(earlier, bisect_left(peers, place_of(earlier), key=place_of))]
            if not peers:
                del self._flawed[flaw]
        self.by_call[claim.run_id, claim.call] = claim
        return True

    def explain(self) -> Iterator[Finding]:
        yield from self._echoes
        for flaw, claims in sorted(self._flawed.items(), key=lambda group: place_of(group[1][0])):
            yield findings.of_flaw(flaw, claims)


class Tally:
    """The count for one statement. Asked again, it works only on the claims that have come since."""

    def __init__(self, key: str, given: Sequence[str], overlap: Overlap) -> None:
        self._key = key
        self._given = given
        self.overlap = overlap
        self._start_over()

    def _start_over(self) -> None:
        self._pro, self._con = Side(self._key, self.overlap), Side(self._key, self.overlap)
        self._models: set[str] = set()
        self.counted = 0
        self._revision = self.overlap.revision

    def _side_of(self, claim: Claim) -> Side:
        return self._pro if claim.supports else self._con

    def _is_late(self, claim: Claim) -> bool:
        """Whether a claim that its call made afterwards has been counted already."""
        counted = self._side_of(claim).by_call.get((claim.run_id, claim.call))
        return counted is not None and claim.number < counted.number

    def count(self, statement: str, known: Sequence[Claim]) -> tuple[Support, int]:
        """The support, and the most independent opposition that there could be. `known` may only grow."""
        claims = sorted(known[self.counted :], key=place_of)
        parts = self.overlap.add((claim.exposure for claim in claims), self._given)
        if self._revision != self.overlap.revision or any(map(self._is_late, claims)):
            self._start_over()
            claims = sorted(known, key=place_of)
        self.counted = len(known)
        pro, con = self._pro, self._con
        pro.add((claim for claim in claims if claim.supports), parts)
        con.add((claim for claim in claims if not claim.supports), parts)
        self._models.update(claim.model for claim in claims if claim.supports and claim.model)
        support = Support(
            statement=statement,
            independent=len(pro.choice.independent),
            supporters=len(pro.by_call),
            opposed=len(con.choice.independent),
            exact=pro.choice.exact and con.choice.exact,
            sources=tuple(pro.grounding.sources),
            models=tuple(sorted(self._models)),
            findings=(
                *pro.explain(),
                *con.explain(),
                *findings.ways_out(pro.blind + con.blind, self._given, self.overlap),
            ),
            grounds=tuple(pro.choice.independent),
        )
        return support, len(con.choice.independent if con.choice.exact else con.eligible)


def count(
    statement: str, key: str, known: Sequence[Claim], links: Links, given: Sequence[str]
) -> tuple[Support, int]:
    """Count once. `links` holds the asker's other facts, which may show that two names are one source."""
    return Tally(key, given, Overlap((), given, links)).count(statement, known)


def count_among(claims: Sequence[Claim], statement: str, given: Sequence[str] = ()) -> Support:
    """Count over the facts and claims of finished calls. A decision is the outcome, and no supporter."""
    key = key_of(statement)
    links: dict[str | bytes, list[str | bytes]] = defaultdict(list)
    for claim in claims:
        if claim.identifies and claim.source and claim.content:
            links[claim.source].append(claim.content)
            links[claim.content].append(claim.source)
    stands = [claim for claim in claims if claim.key == key and claim.kind is not Kind.DECISION]
    return count(statement, key, stands, links, given)[0]


def shortfall(support: Support, opposition: int, require: int, unjudged: int) -> str | None:
    """What a decision still lacks, if anything. Each source whose judge failed may have been against."""
    needed = max(require, opposition + unjudged + 1)
    if support.independent >= needed:
        return None
    why = f"require={require}" if needed == require else "more than the opposition"
    why += f", counting {unjudged} whose judges failed" if unjudged and needed > require else ""
    failed = f"\nJudges failed on {unjudged} of the sources." if unjudged and needed == require else ""
    return (
        f"A decision needs {needed} independently in favour ({why}). It would help to have "
        f"{needed - support.independent} more, each citing a source that no other supporter has seen.{failed}"
    )
