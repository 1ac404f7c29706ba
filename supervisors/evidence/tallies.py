"""The counts that one actor has asked for lately, kept so that the next costs only what is new."""

from collections.abc import Sequence

from actors.evidence.claims import Claim, place_of
from actors.evidence.counting.count import Tally
from actors.evidence.counting.overlap import Links, Overlap
from actors.evidence.support import Support
from supervisors.provenance.knowledge import Knowledge

# Each may hold the graph of the actor's whole history.
MOST_TALLIES = 8


def count_support(
    knowledge: Knowledge, statement: str, key: str, given: Sequence[str] = ()
) -> tuple[Support, int]:
    """The support for a statement, and the most independent opposition that there could be."""
    known = knowledge.about(key)
    if knowledge.tallies is None:
        knowledge.tallies = _Tallies(knowledge.links)
        knowledge.on_link = knowledge.tallies.join
    tallies: _Tallies = knowledge.tallies
    return tallies.of(key, known, given).count(statement, known)


class _Tallies:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._kept: dict[tuple[str, tuple[str, ...]], Tally] = {}  # the last used is last

    def join(self, source: str, content: bytes) -> None:
        for tally in self._kept.values():
            tally.overlap.join(source, content)

    def of(self, key: str, known: Sequence[Claim], given: Sequence[str]) -> Tally:
        question = key, tuple(given)
        tally = self._kept.pop(question, None) or Tally(key, given, self._graph_of(known, given))
        self._kept[question] = tally
        return tally

    def _graph_of(self, claims: Sequence[Claim], given: Sequence[str]) -> Overlap:
        """Statements mostly share their history, so the oldest tally's graph is cheaper than a new one."""
        roots = [claim.exposure for claim in sorted(claims, key=place_of)]
        if len(self._kept) < MOST_TALLIES:
            return Overlap(roots, given, self._links)
        overlap = self._kept.pop(next(iter(self._kept))).overlap
        overlap.move_to(roots, given)
        return overlap
