"""Which of the sources that one side cites are copies of each other, without comparing all pairs.

The answer depends only on the set of passages, and not on the order or the batches in which they came.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter

from actors.evidence.counting.documents import Document
from actors.evidence.counting.overlap import Overlap, Source
from actors.evidence.counting.passages import Passage, are_copies, side_by_side
from actors.evidence.exposure import Exposure

FEW = 50
"""Up to this many passages, each is compared with every other."""
CROWD = 8
"""Beyond that, wording that more than this many share is compared only with the shortest that has it."""

_rank = attrgetter("rank")
_NONE: frozenset[Passage] = frozenset()


class Group:
    """Sources of which each is a copy of every other. It counts like one more source that they all have.

    A source can be in several groups, since a copy of a copy need not be a copy of the original.
    """

    def __init__(self) -> None:
        self.members: dict[Source, Passage] = {}

    @property
    def leaves(self) -> Iterator[Exposure]:
        return chain.from_iterable(source.leaves for source in self.members)


Shared = Source | Group
"""What two claims may have in common."""


class Index:
    """Finds the few passages that one is worth comparing with."""

    def __init__(self) -> None:
        self._all: list[Passage] = []
        self._indexed = 0
        self._last: dict[int, Passage] = {}  # by key; most keys have only one holder, and need no list
        self._holders: dict[int, list[Passage]] = {}
        self._crowds: dict[int, list[Passage]] = {}
        self._heads: dict[int, Passage] = {}

    def add(self, passages: Sequence[Passage]) -> set[Passage]:
        """Gives those whose candidates may have changed."""
        self._all += passages
        if len(self._all) <= FEW:
            return set(self._all)
        changed = set() if self._indexed else set(self._all[:FEW])  # these were compared with all others
        fresh, self._indexed = self._all[self._indexed :], len(self._all)
        gained: dict[int, list[Passage]] = defaultdict(list)
        for passage in fresh:
            keys = dict.fromkeys(passage.keys, passage)
            for key in self._last.keys() & keys.keys():
                if key not in gained and key not in self._crowds:
                    self._holders.setdefault(key, [self._last[key]])
                gained[key].append(passage)
            self._last.update(keys)
        for key, more in gained.items():
            changed.update(self._extend(key, more))
        return changed

    def _extend(self, key: int, more: list[Passage]) -> Sequence[Passage]:
        if key in self._crowds:
            self._crowds[key] += more
            head, self._heads[key] = self._heads[key], min(self._heads[key], *more, key=_rank)
            return more if head is self._heads[key] else self._crowds[key]
        holders = self._holders[key]
        holders += more
        if len(holders) > CROWD:
            self._crowds[key], self._heads[key] = self._holders.pop(key), min(holders, key=_rank)
        return holders

    def candidates(self, passage: Passage) -> tuple[Iterable[Passage], Iterable[Passage]]:
        """Those that share rare wording with it, and the heads of the crowds that it is in."""
        if not self._indexed:
            return self._all, ()
        keys = passage.keys
        peers = chain.from_iterable(filter(None, map(self._holders.get, keys)))
        heads = Counter(filter(None, map(self._heads.get, keys)))
        # One stock phrase in common says nothing.
        return set(peers), [head for head, shared in heads.items() if shared > 1]


class Copies:
    """The groups of copies among the passages that one side relies on."""

    def __init__(self, overlap: Overlap) -> None:
        self._overlap = overlap
        self._index = Index()
        self._known: set[object] = set()
        self._compared: dict[tuple[Passage, Passage], bool] = {}
        self._peers: dict[Passage, frozenset[Passage]] = {}  # the copies of each
        self._heads: dict[Passage, frozenset[Passage]] = {}  # the heads of crowds that each is a copy of
        self._crowds: dict[Passage, Group] = {}  # by head
        self._groups_of: dict[Source, list[Group]] = {}
        self.side_by_side = cache(side_by_side)

    @property
    def groups(self) -> list[Group]:
        """All of them, in an order that does not depend on how they were found."""
        every = dict.fromkeys(chain.from_iterable(self._groups_of.values()))
        return sorted(every, key=lambda group: sorted(map(_rank, group.members.values())))

    def add(self, passages: Iterable[Passage], parts: Sequence[Exposure]) -> bool:
        """Take in more. False if the groups of a source that was there before these `parts` have changed."""
        fresh = {each.rank: each for each in passages if each.rank not in self._known}
        if not fresh:
            return True
        self._known.update(fresh)
        wording = lru_cache(maxsize=FEW)(Document.wording)
        before: dict[Passage, tuple[frozenset[Passage], frozenset[Passage]]] = {}
        for passage in self._index.add(list(fresh.values())):
            candidates = self._index.candidates(passage)
            peers, heads = (self._copies_among(each, passage, wording) for each in candidates)
            if (peers, heads) != (had := (self._peers.get(passage, _NONE), self._heads.get(passage, _NONE))):
                self._peers[passage], self._heads[passage] = peers, heads
                before[passage] = had
        # The usual case in a loop: the old passages have only gained copies, whose sources are new.
        new, joining = set(parts), {each for each in before if fresh.get(each.rank) is each}
        gained = all(
            had == (self._peers[each] - joining, self._heads[each])
            for each, had in before.items()
            if each not in joining
        )
        if gained and all(self._join(each, new) for each in joining):
            return True
        self._regroup()
        return False

    def _copies_among(
        self, others: Iterable[Passage], passage: Passage, wording: Callable[[Document], frozenset[int]]
    ) -> frozenset[Passage]:
        copies = []
        for other in others:
            if other is not passage:
                pair = (passage, other) if id(passage) < id(other) else (other, passage)
                if pair not in self._compared:
                    shared = wording(passage.document) & wording(other.document)
                    self._compared[pair] = are_copies(passage, other, shared)
                if self._compared[pair]:
                    copies.append(other)
        return frozenset(copies) if copies else _NONE

    def _join(self, passage: Passage, new: set[Exposure]) -> bool:
        """Put a new source in its groups. False if that is not all that has to change."""
        source = self._overlap.source(passage.source)
        peers, heads = self._peers[passage], self._heads[passage]
        if not new.issuperset(source.leaves) or (peers and heads) or not heads <= self._crowds.keys():
            return False
        if peers:
            return self._join_clique(peers | {passage})
        groups = [self._crowds[head] for head in sorted(heads, key=_rank)]
        if self._groups_of.setdefault(source, groups) != groups:
            return False
        for group in groups:
            group.members[source] = min(group.members.get(source, passage), passage, key=_rank)
        return True

    def _join_clique(self, clique: frozenset[Passage]) -> bool:
        """Only if they are all copies of each other and of nothing else, so that one group holds them."""
        members = {self._overlap.source(each.source): each for each in clique}
        if len(members) < len(clique) or any(self._peers[each] | {each} != clique for each in clique):
            return False
        groups = {group for source in members for group in self._groups_of.get(source, ())}
        crowded = any(self._heads[each] or each in self._crowds for each in clique)
        if crowded or not all(clique.issuperset(group.members.values()) for group in groups):
            return False
        group = groups.pop() if groups else Group()
        group.members = members
        self._groups_of.update((source, [group]) for source in members)
        return True

    def _regroup(self) -> None:
        crowds: dict[Passage, list[Passage]] = {}
        cliques: set[frozenset[Passage]] = set()
        circles = {passage: peers | {passage} for passage, peers in self._peers.items() if peers}
        for passage, heads in self._heads.items():
            for head in heads:
                crowds.setdefault(head, [head]).append(passage)
        for passage, circle in circles.items():
            if circle in cliques or all(circle <= circles[peer] for peer in circle):
                cliques.add(circle)
            else:
                cliques.update(frozenset([passage, peer]) for peer in self._peers[passage])
        self._groups_of = {}
        self._crowds = {head: self._group(crowds[head]) for head in sorted(crowds, key=_rank)}
        for clique in sorted(cliques, key=lambda clique: (-len(clique), sorted(map(_rank, clique)))):
            self._group(clique)

    def _group(self, passages: Iterable[Passage]) -> Group:
        group = Group()
        for passage in sorted(passages, key=_rank):
            if (source := self._overlap.source(passage.source)) not in group.members:
                group.members[source] = passage
                self._groups_of.setdefault(source, []).append(group)
        return group

    def sole_group(self, source: Source) -> Group | None:
        groups = self._groups_of.get(source, [])
        return groups[0] if len(groups) == 1 else None

    def with_groups(self, sources: Iterable[Source]) -> Iterator[Shared]:
        """Each source, followed by the groups that it is in."""
        for source in sources:
            yield source
            yield from self._groups_of.get(source, ())
