"""The claims that one actor has made or received."""

from collections.abc import Callable, Iterable
from typing import Any

from actors.evidence.claims import Claim
from actors.values.ids import CallId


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
        self.unjudged: dict[str, set[str]] = {}  # for each statement, the sources whose judges failed
        # Support counting keeps its work here from one count to the next, and hears of each new link.
        self.tallies: Any = None
        self.on_link: Callable[[str, bytes], None] | None = None

    def _read(self) -> None:
        for batch in self.unread:
            for claim in batch:
                if claim not in self._claims:
                    self._claims[claim] = None
                    self._by_statement.setdefault(claim.key, []).append(claim)
                    if claim.identifies and claim.source and claim.content:
                        self._link(claim.source, claim.content)
        self.unread.clear()

    def _link(self, source: str, content: bytes) -> None:
        self.links.setdefault(source, []).append(content)
        self.links.setdefault(content, []).append(source)
        if self.on_link is not None:
            self.on_link(source, content)

    def about(self, key: str | None) -> list[Claim]:
        """The claims of one statement or, for None, what tools returned."""
        self._read()
        return self._by_statement.get(key, [])

    def statements(self) -> list[tuple[str, list[Claim]]]:
        """Each statement's key with its claims, the most claimed first."""
        self._read()
        stated = ((key, claims) for key, claims in self._by_statement.items() if key is not None)
        return sorted(stated, key=lambda statement: -len(statement[1]))

    def claims(self) -> dict[Claim, None]:
        self._read()
        return self._claims
