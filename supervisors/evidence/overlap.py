"""Which exposures overlap.

Written out as sets, the exposures of n children that ran one after another would take n² room. So this
works on the graph of shared parts, and writes sets out only where that is not enough.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from actors.exposure import Exposure, Route
from supervisors.evidence.packing import OutOfSteps, Sets, Steps, pack

STEPS = 500_000

Links = Mapping[str | bytes, Sequence[str | bytes]]
Trail = tuple[Route, "Trail"] | None
Hits = dict[Exposure, tuple[int, Trail]]
"""For each part that contains a marked source: that source, and the way to it."""


class Overlap:
    """Sources are numbered, and names that gave the same content get one number."""

    def __init__(self, roots: Iterable[Exposure | None], given: Collection[str], links: Links) -> None:
        self._parts = _parts_first(roots)
        self._numbers = _number_sources(self._parts, links)
        self.names: dict[int, list[str]] = {}
        for name, number in sorted(self._numbers.items()):
            self.names.setdefault(number, []).append(name)
        self._given = {self._numbers[name] for name in given if name in self._numbers}
        self._leaves: dict[int, list[Exposure]] = {}
        self._wholes: dict[Exposure, list[Exposure]] = {}
        # Counts a source once for each way to it, so it is only a guide. Parts with no source are left out.
        self._size: dict[Exposure, float] = {}
        for part in self._parts:
            if part.source is None:
                for inner in self._inside(part):
                    self._wholes.setdefault(inner, []).append(part)
                    self._size[part] = self._size.get(part, 0) + self._size[inner]
            elif not self.is_given(part.source):
                self._leaves.setdefault(self._numbers[part.source], []).append(part)
                self._size[part] = 1.0

    def is_given(self, source: str) -> bool:
        return self._numbers.get(source) in self._given

    def _inside(self, part: Exposure) -> list[Exposure]:
        return [inner for inner in (part.old, part.new) if inner is not None and inner in self._size]

    def _sources(self, exposure: Exposure, steps: Steps | None = None) -> list[int]:
        found, seen, waiting = dict[int, None](), {exposure}, [exposure]
        while waiting:
            part = waiting.pop()
            if part.source is not None:
                found[self._numbers[part.source]] = None
            else:
                fresh = [inner for inner in self._inside(part) if inner not in seen]
                seen.update(fresh)
                waiting += fresh
        if steps:
            steps.spend(len(seen))
        return list(found)

    def _mark(self, hits: Hits, sources: Iterable[int]) -> None:
        for source in sources:
            waiting = [leaf for leaf in self._leaves[source] if leaf not in hits]
            hits.update(dict.fromkeys(waiting, (source, None)))
            for part in waiting:
                for whole in self._wholes.get(part, ()):
                    if whole not in hits:
                        route = whole.route if part is whole.new else None
                        hits[whole] = (source, (route, hits[part][1])) if route else hits[part]
                        waiting.append(whole)

    def largest(self, exposures: Sequence[Exposure]) -> tuple[list[int], bool]:
        """The indexes of as many as share no source, and whether no more are possible."""
        chosen, taken, used = [], [], Hits()
        for index in sorted(range(len(exposures)), key=lambda index: self._size[exposures[index]]):
            if exposures[index] not in used:
                chosen.append(index)
                taken.append(self._sources(exposures[index]))
                self._mark(used, taken[-1])
        if len(chosen) == len(exposures) or self._one_each_meets_all(taken, exposures):
            return sorted(chosen), True
        steps = Steps(STEPS)
        try:
            sets: Sets = {i: frozenset(self._sources(each, steps)) for i, each in enumerate(exposures)}
        except OutOfSteps:
            return sorted(chosen), False
        better, exact = pack(sets, steps)
        return sorted(better if len(better) > len(chosen) else chosen), exact

    def _one_each_meets_all(self, taken: list[list[int]], exposures: Sequence[Exposure]) -> bool:
        """If every exposure holds one of k sources, no more than k can be apart."""
        reach = dict.fromkeys(exposures, 1.0)
        for part in reversed(self._parts):
            for inner in self._inside(part) if part in reach else ():
                reach[inner] = reach.get(inner, 0) + reach[part]

        def popularity(source: int) -> float:
            return sum(reach.get(leaf, 0) for leaf in self._leaves[source])

        met = Hits()
        self._mark(met, (max(sources, key=popularity) for sources in taken))
        return all(exposure in met for exposure in exposures)

    def shared_with(self, chosen: Sequence[Exposure]) -> tuple[Hits, dict[int, int]]:
        """What shares a source with these, and for each of their sources, which of them has it."""
        owners = {source: index for index, each in enumerate(chosen) for source in self._sources(each)}
        hits = Hits()
        self._mark(hits, owners)
        return hits, owners


def routes(trail: Trail) -> Iterator[Route]:
    while trail is not None:
        route, trail = trail
        yield route


def _parts_first(roots: Iterable[Exposure | None]) -> list[Exposure]:
    """Every part once, each after those that it is made of."""
    done: dict[Exposure, None] = {}
    for root in roots:
        waiting = [root] if root else []
        while waiting:
            part = waiting[-1]
            if part.old is not None and part.old not in done:
                waiting.append(part.old)
            elif part.new is not None and part.new not in done:
                waiting.append(part.new)
            else:
                done[waiting.pop()] = None
    return list(done)


def _number_sources(parts: Iterable[Exposure], links: Links) -> dict[str, int]:
    """Names get one number if a chain of equal contents joins them, in these parts or in `links`."""
    near: dict[str | bytes, list[str | bytes]] = {}
    for part in parts:
        if part.source is not None:
            near.setdefault(part.source, []).extend([part.content] if part.content else [])
            if part.content:
                near.setdefault(part.content, []).append(part.source)
    numbers: dict[str | bytes, int] = {}
    for number, start in enumerate(sorted(name for name in near if isinstance(name, str))):
        waiting: list[str | bytes] = [start]
        while waiting:
            if (item := waiting.pop()) not in numbers:
                numbers[item] = number
                waiting += (*near.get(item, ()), *links.get(item, ()))
    return {name: number for name, number in numbers.items() if isinstance(name, str)}
