"""The sources behind everything that an actor has received."""

from __future__ import annotations


class Exposure:
    """An immutable set of sources. It shares its parts, so a union costs the same at any size."""

    __slots__ = ("parts", "source")

    def __init__(self, source: str | None, parts: tuple[Exposure, ...] = ()) -> None:
        self.source = source
        self.parts = parts

    def sources(self) -> frozenset[str]:
        seen = {self}
        waiting = [self]
        while waiting:
            fresh = [part for part in waiting.pop().parts if part not in seen]
            seen.update(fresh)
            waiting += fresh
        return frozenset(part.source for part in seen if part.source is not None)


def union(first: Exposure | None, second: Exposure | None) -> Exposure | None:
    if first is None or first is second:
        return second
    return first if second is None else Exposure(None, (first, second))
