"""Which exposures overlap.

Written out as sets, the exposures of n children that ran one after another would take n² room. So this
works on the graph of shared parts, and writes sets out only where that is not enough. The graph is kept
from one count to the next, and only the parts that came or went cost any work.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence

from actors.evidence.exposure import Exposure

Links = Mapping[str | bytes, Sequence[str | bytes]]
"""Names of sources and digests of their content, each with those of the other kind that go with it."""


class Source:
    """One source, under all the names that a chain of equal contents joins."""

    __slots__ = ("contents", "leaves", "names")

    def __init__(self) -> None:
        self.names: list[str] = []
        self.contents: list[bytes] = []
        self.leaves: dict[Exposure, None] = {}  # the parts that stand for it in the graph


class Overlap:
    """The parts of some exposures, the roots, with the sources at their leaves."""

    def __init__(self, roots: Iterable[Exposure | None], given: Collection[str], links: Links) -> None:
        self._links = links
        self.revision = 0
        """Rises when sources that were in the graph turn out to be one, or to be given."""
        self._clear()
        self.add(roots, given)

    def _clear(self) -> None:
        self._roots: set[Exposure] = set()
        self._sources: dict[str | bytes, Source] = {}
        self._given: set[Source] = set()
        self._measured_at = self.revision
        self.wholes: dict[Exposure, dict[Exposure, None]] = {}
        """What each part is directly a part of. A part is listed after those that it is made of."""
        self.size: dict[Exposure, float] = {}
        """Counts a source once for each way to it, so it is only a guide. Given sources count 0."""

    def add(self, roots: Iterable[Exposure | None], given: Collection[str]) -> list[Exposure]:
        """Take in more roots. Gives the parts that are new, each after those that it is made of."""
        added = [root for root in roots if root]
        self._roots.update(added)
        parts = _parts_first(added, self.wholes)
        for part in parts:
            self.wholes[part] = {}
            for inner in _halves(part):
                self.wholes[inner][part] = None
            if part.source is not None:
                if part.content:
                    self.join(part.source, part.content)
                self.source(part.source).leaves[part] = None

        before, self._given = self._given, {self.source(name) for name in given}
        if any(leaf in self.size for source in before ^ self._given for leaf in source.leaves):
            self.revision += 1
        for part in parts if self._measured_at == self.revision else self.wholes:
            if part.source is None:
                self.size[part] = sum(self.size[inner] for inner in _halves(part))
            else:
                self.size[part] = 0.0 if self.source(part.source) in self._given else 1.0
        self._measured_at = self.revision
        return parts

    def move_to(self, roots: Sequence[Exposure | None], given: Collection[str]) -> None:
        """Hold these roots in place of the present ones, keeping the history that both have."""
        waiting, self._roots = list(self._roots), set()
        self.add(roots, given)
        while waiting:
            part = waiting.pop()
            if part in self._roots or part not in self.wholes or self.wholes[part]:
                continue
            del self.wholes[part], self.size[part]
            for inner in _halves(part):
                del self.wholes[inner][part]
                waiting.append(inner)
            if part.source is not None:
                if part.content and part.content not in self._links.get(part.source, ()):
                    self._clear()  # this part alone may have joined two names, which cannot be undone
                    break
                del self.source(part.source).leaves[part]
        self.add(roots, given)

    def source(self, key: str | bytes) -> Source:
        if key not in self._sources:
            source, waiting = Source(), [key]
            for each in waiting:
                if each not in self._sources:
                    self._sources[each] = source
                    if isinstance(each, str):
                        source.names.append(each)
                    else:
                        source.contents.append(each)
                    waiting += self._links.get(each, ())
        return self._sources[key]

    def join(self, name: str, content: bytes) -> None:
        """Note that this name gave this content. Whoever adds to `links` must call it."""
        kept, other = self.source(name), self.source(content)
        if kept is other:
            return
        if kept.leaves and other.leaves:
            self.revision += 1
        if (bool(other.leaves), len(other.names)) > (bool(kept.leaves), len(kept.names)):
            kept, other = other, kept
        kept.contents += other.contents
        kept.leaves |= other.leaves
        kept.names += other.names
        self._sources.update(dict.fromkeys((*other.names, *other.contents), kept))

    def is_given(self, name: str) -> bool:
        """Whether it is given, and in the graph."""
        source = self._sources.get(name)
        return source in self._given and bool(source and source.leaves)

    @property
    def names(self) -> dict[Source, list[str]]:
        """Each source in the graph, with its names in alphabetical order."""
        return {source: sorted(source.names) for source in dict.fromkeys(self.sources_in(self.wholes))}

    def inside(self, part: Exposure) -> list[Exposure]:
        """Its halves, apart from one that has only given sources."""
        return [inner for inner in (part.old, part.new) if inner is not None and self.size[inner]]

    def parts_of(self, exposure: Exposure) -> Iterator[Exposure]:
        """Newest first, and lazily: what two calls share is seldom far down."""
        seen, waiting = {exposure}, [exposure]
        while waiting:
            yield (part := waiting.pop())
            fresh = [inner for inner in self.inside(part) if inner not in seen]
            seen.update(fresh)
            waiting += fresh

    def sources_in(self, parts: Iterable[Exposure]) -> Iterator[Source]:
        return (self._sources[part.source] for part in parts if part.source is not None)


def _halves(part: Exposure) -> list[Exposure]:
    return [inner for inner in (part.old, part.new) if inner is not None]


def _parts_first(roots: Iterable[Exposure], known: Container[Exposure]) -> list[Exposure]:
    """Every part that is not known, once, and after those that it is made of."""
    done: dict[Exposure, None] = {}
    for root in roots:
        waiting = [] if root in known else [root]
        while waiting:
            part = waiting[-1]
            if part.old is not None and part.old not in done and part.old not in known:
                waiting.append(part.old)
            elif part.new is not None and part.new not in done and part.new not in known:
                waiting.append(part.new)
            else:
                done[waiting.pop()] = None
    return list(done)
