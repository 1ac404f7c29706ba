"""The claims that one actor has made or received."""

from collections.abc import Iterable, Sequence

from actors.claims import Claim, place_of
from actors.result import CallId
from actors.support import Support
from supervisors.evidence.counting import Tally
from supervisors.evidence.overlap import Overlap

# Each may hold the graph of the actor's whole history.
MOST_TALLIES = 8


class Knowledge:
    """Claims arrive in batches, which are only sorted out if the actor ever asks about them."""

    def __init__(self) -> None:
        self.unread: list[Iterable[Claim]] = []
        self._claims: dict[Claim, None] = {}
        self._by_statement: dict[str | None, list[Claim]] = {}
        # Names of sources and digests of their content, each with those of the other kind that go with it.
        self.links: dict[str | bytes, list[str | bytes]] = {}
        # For each statement: the call that first asserted it, and its number of children then.
        self.asserted: dict[str, tuple[CallId, int]] = {}
        self._tallies: dict[tuple[str, tuple[str, ...]], Tally] = {}  # the last used is last

    def _read(self) -> None:
        for batch in self.unread:
            for claim in batch:
                if claim not in self._claims:
                    self._claims[claim] = None
                    self._by_statement.setdefault(claim.key, []).append(claim)
                    if claim.identifies and claim.source and claim.content:
                        self.links.setdefault(claim.source, []).append(claim.content)
                        self.links.setdefault(claim.content, []).append(claim.source)
                        for tally in self._tallies.values():
                            tally.overlap.join(claim.source, claim.content)
        self.unread.clear()

    def about(self, key: str | None) -> list[Claim]:
        """The claims of one statement or, for None, what tools returned."""
        self._read()
        return self._by_statement.get(key, [])

    def claims(self) -> dict[Claim, None]:
        self._read()
        return self._claims

    def count(self, statement: str, key: str, given: Sequence[str] = ()) -> tuple[Support, int]:
        """The support for a statement, and the most independent opposition that there could be."""
        known, question = self.about(key), (key, tuple(given))
        tally = self._tallies.pop(question, None) or Tally(key, given, self._graph_of(known, given))
        self._tallies[question] = tally
        return tally.count(statement, known)

    def _graph_of(self, claims: Sequence[Claim], given: Sequence[str]) -> Overlap:
        """Statements mostly share their history, so the oldest tally's graph is cheaper than a new one."""
        roots = [claim.exposure for claim in sorted(claims, key=place_of)]
        if len(self._tallies) < MOST_TALLIES:
            return Overlap(roots, given, self.links)
        overlap = self._tallies.pop(next(iter(self._tallies))).overlap
        overlap.move_to(roots, given)
        return overlap
