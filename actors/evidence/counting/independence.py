"""Choosing the most claims that have no source in common, and finding what each of the others shares."""

import math
from bisect import insort
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from actors.evidence.claims import Claim, place_of
from actors.evidence.counting.copies import Copies, Shared
from actors.evidence.counting.overlap import Overlap, Source
from actors.evidence.counting.set_packing import OutOfSteps, Sets, Steps, pack
from actors.evidence.exposure import Exposure, ExposureRoute

STEPS = 500_000


def exposure_of(claim: Claim) -> Exposure:
    assert claim.exposure is not None  # an eligible claim cites a fact
    return claim.exposure


class Taken:
    """Sources that claims have taken, in order, and the first of them that each part holds.

    A source is looked at only when a question needs it, so a long common history is never walked.
    """

    def __init__(self, overlap: Overlap, copies: Copies) -> None:
        self._overlap, self._copies = overlap, copies
        self._waiting: deque[tuple[Claim, Iterator[Shared]]] = deque()
        self._rank: dict[Shared, float] = {}
        self._first: dict[Exposure, Shared] = {}
        self.owners: dict[Shared, Claim] = {}

    def take(self, claim: Claim, sources: Iterator[Shared] | None = None) -> None:
        """Take these sources for the claim, or else all that it has."""
        self._waiting.append((claim, sources or self.all_of(claim)))

    def all_of(self, claim: Claim) -> Iterator[Shared]:
        """Its sources, and the groups of copies that they are in."""
        return self._copies.with_groups(self._overlap.sources_in(self._overlap.parts_of(exposure_of(claim))))

    def shared_with(self, claim: Claim) -> Shared | None:
        """The first source taken that this claim has too."""
        exposure = exposure_of(claim)
        while exposure not in self._first and self._waiting:
            owner, sources = self._waiting[0]
            if (source := next(sources, None)) is None:
                self._waiting.popleft()
            elif source not in self.owners:
                self.owners[source], self._rank[source] = owner, len(self._rank)
                self._mark(source)
        return self._first.get(exposure)

    def _mark(self, source: Shared) -> None:
        waiting = list(source.leaves)
        for part in waiting:
            if part not in self._first:
                self._first[part] = source
                waiting += self._overlap.wholes[part]

    def extend(self, parts: Iterable[Exposure]) -> None:
        """Catch up with parts that the graph has gained."""
        for part in parts:
            if part.source is None:
                held = [self._first[inner] for inner in self._overlap.inside(part) if inner in self._first]
                if held:
                    self._first[part] = min(held, key=self._rank.__getitem__)
            else:
                source = self._overlap.source(part.source)
                self._take_new_group(source)
                shared = self._copies.with_groups([source])
                if held := [each for each in shared if each in self.owners]:
                    self._first[part] = min(held, key=self._rank.__getitem__)

    def _take_new_group(self, copy: Source) -> None:
        """Whoever took a source has also taken the group that it forms with its first copies."""
        group = self._copies.sole_group(copy)
        if group is None or group in self.owners:
            return
        taken = [each for each in group.members if each in self.owners and self._copies.sole_group(each)]
        if taken:
            first = min(taken, key=self._rank.__getitem__)
            self.owners[group], self._rank[group] = self.owners[first], self._rank[first] + 0.5
            self._mark(group)

    def routes(self, source: Shared, claim: Claim) -> list[ExposureRoute]:
        """The shortest way by which the claim got the source, from its own end."""
        target = exposure_of(claim)
        came_from: dict[Exposure, Exposure | None] = dict.fromkeys(source.leaves)
        waiting = deque(came_from)
        while waiting and target not in came_from:
            part = waiting.popleft()
            for whole in self._overlap.wholes[part]:
                if whole not in came_from and self._first.get(whole) is source:
                    came_from[whole] = part
                    waiting.append(whole)
        found = []
        while inner := came_from.get(target):
            if target.route and inner is target.new:
                found.append(target.route)
            target = inner
        return found


class Proof:
    """One source picked from each of k claims. If every other claim has one of them, only k can be apart."""

    def __init__(self, overlap: Overlap, copies: Copies) -> None:
        self.picked = Taken(overlap, copies)
        self._picked_from: set[Claim] = set()

    def pick(self, owner: Claim, source: Shared) -> None:
        self._picked_from.add(owner)
        self.picked.take(owner, iter([source]))

    def covers(self, claim: Claim, owner: Claim, source: Shared) -> bool:
        """Whether the claim has a picked source. The one that it shares with `owner` is picked if need be."""
        if self.picked.shared_with(claim) is None and owner not in self._picked_from:
            self.pick(owner, source)
        return self.picked.shared_with(claim) is not None


class Choice:
    """The independent claims among some eligible ones. Every list here is in the order of `place_of`."""

    def __init__(self, claims: Sequence[Claim], overlap: Overlap, copies: Copies) -> None:
        self._overlap, self._copies = overlap, copies
        self.exact = True
        greedy, taken = [], Taken(overlap, copies)
        for claim in sorted(claims, key=self._priority):
            if taken.shared_with(claim) is None:
                greedy.append(claim)
                taken.take(claim)
        self._adopt(claims, set(greedy))
        self._proof = self._prove(claims)
        if self._proof is None:
            better, self.exact = self._search(claims)
            if len(better) > len(greedy):
                self._adopt(claims, set(better))

    def _priority(self, claim: Claim) -> tuple[float, object]:
        """Those that have seen least are chosen first, since they rule out the fewest others."""
        return self._overlap.size[exposure_of(claim)], place_of(claim)

    def _adopt(self, claims: Sequence[Claim], chosen: set[Claim]) -> None:
        self.independent = [claim for claim in claims if claim in chosen]
        self.echoes: dict[Shared, list[Claim]] = {}
        """The others, by the first source that each shares with an independent claim."""
        self.taken = Taken(self._overlap, self._copies)
        self._taken_in_order = True
        for claim in self.independent:
            self.taken.take(claim)
        for claim in claims:
            if claim not in chosen and (source := self.taken.shared_with(claim)):
                self.echoes.setdefault(source, []).append(claim)

    def extend(self, parts: Sequence[Exposure]) -> None:
        """Catch up with parts that the graph has gained."""
        self.taken.extend(parts)
        if self._proof:
            self._proof.picked.extend(parts)

    def add(self, claim: Claim) -> bool:
        """Take in one more claim. False if that may change the rest, so that all must be chosen anew."""
        if self._proof is None:
            return False
        source = self.taken.shared_with(claim)
        if source is None:
            insort(self.independent, claim, key=place_of)
            self.taken.take(claim)
            self._taken_in_order &= self.independent[-1] is claim
        else:
            owner = self.taken.owners[source]
            if self._priority(claim) < self._priority(owner) or not self._proof.covers(claim, owner, source):
                return False
            insort(self.echoes.setdefault(source, []), claim, key=place_of)
        return self._taken_in_order or not self.echoes

    def _prove(self, claims: Sequence[Claim]) -> Proof | None:
        """Try the sources that were found to be shared, and then those that most claims have."""
        overlap, owners = self._overlap, self.taken.owners
        echoes = [
            (claim, owners[source], source) for source, others in self.echoes.items() for claim in others
        ]
        proof = Proof(overlap, self._copies)
        if all(proof.covers(*echo) for echo in echoes):
            return proof

        reach = dict.fromkeys(map(exposure_of, claims), 1.0)
        for part in reversed(overlap.wholes):
            for inner in overlap.inside(part) if part in reach else ():
                reach[inner] = reach.get(inner, 0) + reach[part]
        proof = Proof(overlap, self._copies)
        for claim in self.independent:
            sources = dict.fromkeys(self.taken.all_of(claim))
            ways = {source: sum(reach.get(leaf, 0) for leaf in source.leaves) for source in sources}
            # In a long history the ways outgrow a float. The oldest source is then the best guess.
            countless = [source for source in ways if ways[source] == math.inf]
            proof.pick(claim, countless[-1] if countless else max(ways, key=ways.__getitem__))
        return proof if all(proof.covers(*echo) for echo in echoes) else None

    def _search(self, claims: Sequence[Claim]) -> tuple[list[Claim], bool]:
        """As many as share no source, and whether no more are possible."""
        overlap, steps = self._overlap, Steps(STEPS)
        # Numbered by name, so that ties are broken alike however the graph was built.
        names = sorted({part.source for part in overlap.wholes if part.source is not None})
        shared: list[Shared] = [*map(overlap.source, names), *self._copies.groups]
        numbers = {each: number for number, each in reversed(list(enumerate(shared)))}
        sets: Sets = {}
        try:
            for index, claim in enumerate(claims):
                parts = list(overlap.parts_of(exposure_of(claim)))
                steps.spend(len(parts))
                sets[index] = frozenset(
                    map(numbers.__getitem__, self._copies.with_groups(overlap.sources_in(parts)))
                )
        except OutOfSteps:
            return [], False
        best, exact = pack(sets, steps)
        return [claims[index] for index in best], exact
