"""Set packing: the most sets of which no two share an element, within a bound on the work."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

Sets = dict[int, frozenset[int]]


class OutOfSteps(Exception):
    pass


class Steps:
    """Counts work, not time, so that the same question always gets the same answer."""

    def __init__(self, limit: int) -> None:
        self.left = limit

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfSteps


def pack(sets: Sets, steps: Steps) -> tuple[list[int], bool]:
    """The keys of a largest packing of these non-empty sets, and whether it is certainly the largest."""
    chosen, rest = _take_the_obvious(sets)
    exact = True
    for component in sorted(_components(rest), key=len):
        best = _greedy(component)
        try:
            _improve(best, _without_supersets(component, steps), steps)
        except OutOfSteps:
            exact = False
        chosen += best
    return chosen, exact


def _counts(sets: Sets) -> Counter[int]:
    return Counter(chain.from_iterable(sets.values()))


def _holders(sets: Sets) -> dict[int, set[int]]:
    holders: dict[int, set[int]] = defaultdict(set)
    for key, elements in sets.items():
        for element in elements:
            holders[element].add(key)
    return holders


def _take_the_obvious(sets: Sets) -> tuple[list[int], Sets]:
    """A set that contests at most one element is in some largest packing. Taking it may free others."""
    alone = {element for element, count in _counts(sets).items() if count == 1}
    sets = {key: each if alone.isdisjoint(each) else each - alone for key, each in sets.items()}
    if all(len(elements) > 1 for elements in sets.values()):  # as at most steps of a hard search
        return [], sets
    holders = _holders(sets)
    contested = {key: set(elements) for key, elements in sets.items()}
    chosen, waiting = [], list(reversed(sets))
    while waiting:
        key = waiting.pop()
        if key not in contested or len(contested[key]) > 1:
            continue
        chosen.append(key)
        for gone in sorted({key}.union(*(holders[element] for element in contested[key]))):
            for element in contested.pop(gone):
                holders[element].discard(gone)
                if len(holders[element]) == 1:
                    [last] = holders[element]
                    contested[last].discard(element)
                    waiting.append(last)
    return chosen, {key: frozenset(elements) for key, elements in contested.items()}


def _components(sets: Sets) -> Iterator[Sets]:
    holders, left = _holders(sets), dict(sets)
    for start in sets:
        if start in left:
            keys = [start]
            del left[start]
            for key in keys:
                for element in sets[key]:
                    keys += (other for other in holders.pop(element, ()) if left.pop(other, None))
            yield {key: sets[key] for key in sorted(keys)}


def _without_supersets(sets: Sets, steps: Steps) -> Sets:
    """A duplicate or a superset can always be swapped for the smaller set."""
    kept: Sets = {}
    filed: dict[int, list[frozenset[int]]] = defaultdict(list)
    counts = _counts(sets)
    for key in sorted(sets, key=lambda key: len(sets[key])):
        elements = sets[key]
        steps.spend(sum(len(filed[element]) for element in elements))
        if not any(smaller <= elements for element in elements for smaller in filed[element]):
            kept[key] = elements
            filed[min(elements, key=counts.__getitem__)].append(elements)
    return kept


def _greedy(sets: Sets) -> list[int]:
    counts = _counts(sets)
    chosen, used = [], set[int]()
    for key in sorted(sets, key=lambda key: sum(counts[element] for element in sets[key])):
        if used.isdisjoint(sets[key]):
            chosen.append(key)
            used |= sets[key]
    return chosen


def _at_most(sets: Sets) -> int:
    """A packing has one set at most for each element of a collection that meets every set."""
    holders, met, hits = _holders(sets), set[int](), 0
    for keys in sorted(holders.values(), key=len, reverse=True):
        hits += not keys <= met
        met |= keys
    return min(hits, len(holders) // min(map(len, sets.values())))


def _improve(best: list[int], sets: Sets, steps: Steps) -> None:
    """Branch and bound. `best` is changed in place, so that it survives running out of steps."""
    waiting: list[tuple[list[int], Sets]] = [([], sets)]
    while waiting:
        chosen, rest = waiting.pop()
        steps.spend(1 + sum(map(len, rest.values())))
        obvious, rest = _take_the_obvious(rest)
        chosen = chosen + obvious
        if len(chosen) > len(best):
            best[:] = chosen
        if rest and len(chosen) + _at_most(rest) > len(best):
            key = min(rest, key=lambda key: len(rest[key]))
            taken = rest.pop(key)
            waiting.append((chosen, rest))
            waiting.append(
                ([*chosen, key], {k: other for k, other in rest.items() if taken.isdisjoint(other)})
            )
