"""Who leads to whom. A set of names is the bits of one integer, so a dense registry stays cheap."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property


class Graph:
    def __init__(self, edges: Mapping[str, Iterable[str]]) -> None:
        """An edge to a name that is not a key is dropped."""
        self._names = list(edges)
        self.bit = {name: 1 << index for index, name in enumerate(edges)}
        self.direct = {name: self.mask(targets) for name, targets in edges.items()}

    def mask(self, names: Iterable[str]) -> int:
        return sum(self.bit[name] for name in self.bit.keys() & names)

    def names(self, mask: int) -> Iterator[str]:
        while mask:
            lowest = mask & -mask
            yield self._names[lowest.bit_length() - 1]
            mask ^= lowest

    @cached_property
    def below(self) -> dict[str, int]:
        """What each name leads to in one step or more."""
        below: dict[str, int] = {}
        done = 0
        for name in reversed(self._names):  # callees tend to be registered after their callers
            seen = waiting = self.direct[name]
            while waiting:
                other = next(self.names(waiting & done or waiting))
                waiting ^= self.bit[other]
                if other in below:
                    waiting &= ~below[other]
                    seen |= below[other]
                else:
                    waiting |= self.direct[other] & ~seen
                    seen |= self.direct[other]
            below[name] = seen
            done |= self.bit[name] if seen else 0
        return below

    @cached_property
    def callers(self) -> dict[str, int]:
        callers = dict.fromkeys(self._names, 0)
        for name, bit in self.bit.items():
            for callee in self.names(self.direct[name]):
                callers[callee] |= bit
        return callers

    def path(self, start: str, goals: int) -> tuple[str, ...]:
        """A shortest path of one step or more to any of the goals. There must be one."""
        paths, seen = deque[tuple[str, ...]]([(start,)]), self.bit[start]
        while not self.direct[paths[0][-1]] & goals:
            path = paths.popleft()
            fresh = self.direct[path[-1]] & ~seen
            seen |= fresh
            for name in self.names(fresh):
                if self.direct[name] & goals:
                    return (*path, name, next(self.names(self.direct[name] & goals)))
                if self.below[name] & goals:
                    paths.append((*path, name))
        return (start, next(self.names(self.direct[start] & goals)))

    def circles(self) -> list[list[str]]:
        """The groups whose members all lead to each other."""
        groups: dict[int, list[str]] = {}
        for name, bit in self.bit.items():
            if self.below[name] & bit:
                groups.setdefault(self.below[name], []).append(name)
        return list(groups.values())
