"""The claims that one actor has made or received."""

from collections.abc import Sequence

from actors.claims import Claim
from actors.result import CallId


class Knowledge:
    """Claims arrive in batches, which are only sorted out if the actor ever asks about them."""

    def __init__(self) -> None:
        self.unread: list[Sequence[Claim]] = []
        self._claims: dict[Claim, None] = {}
        self._by_statement: dict[str | None, list[Claim]] = {}
        # Names of sources and digests of their content, each with those of the other kind that go with it.
        self.links: dict[str | bytes, list[str | bytes]] = {}
        # For each statement: the call that first asserted it, and its number of children then.
        self.asserted: dict[str, tuple[CallId, int]] = {}

    def _read(self) -> None:
        for batch in self.unread:
            for claim in batch:
                if claim not in self._claims:
                    self._claims[claim] = None
                    self._by_statement.setdefault(claim.key, []).append(claim)
                    if claim.identifies and claim.source and claim.content:
                        self.links.setdefault(claim.source, []).append(claim.content)
                        self.links.setdefault(claim.content, []).append(claim.source)
        self.unread.clear()

    def about(self, key: str | None) -> list[Claim]:
        """The claims of one statement or, for None, what tools returned."""
        self._read()
        return self._by_statement.get(key, [])

    def claims(self) -> dict[Claim, None]:
        self._read()
        return self._claims
