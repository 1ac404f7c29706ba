"""What one call has received, and what its result will carry."""

from collections.abc import Iterable, Sequence

from actors.calls.result import Outcome
from actors.calls.snapshot import SharedEntry
from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure, ExposureRoute, union
from actors.model.messages import Message
from actors.values.copying import Portable
from supervisors.provenance.knowledge import Knowledge
from supervisors.provenance.transcripts import Transcript, Transcripts, after


class Provenance:
    handed: Sequence[Portable] = ()  # the claims and results among its arguments
    messages: tuple[Message, ...] = ()  # a MiniAgent's conversation so far
    claims_made = 0
    below: Exposure | None = None  # of its children, whether or not it took their results
    knowledge: Knowledge | None = None

    def __init__(self, exposure: Exposure | None, transcripts: Transcripts) -> None:
        self.exposure = exposure
        self.claims: dict[Claim, None] = {}  # of its whole subtree
        self._transcripts = transcripts
        self._entries_read: set[SharedEntry] = set()

    def receive(self, exposure: Exposure | None, route: ExposureRoute | None = None) -> None:
        self.exposure = union(self.exposure, exposure, route)

    def knows(self) -> Knowledge:
        self.knowledge = self.knowledge or Knowledge()
        return self.knowledge

    def learn(self, things: Iterable[Portable]) -> list[Claim]:
        """Take in the claims, results and messages that came inside a value, and all that is behind them."""
        claims: list[Claim] = []
        messages = []
        for thing in things:
            if isinstance(thing, Claim):
                self.receive(thing.exposure, ("a claim of", thing.author))
                claims.append(thing)
            elif isinstance(thing, Outcome):
                self.receive(thing.exposure, ("a handed result of", thing.path))
                claims += thing.claims
            else:
                messages.append(thing)
        for author in self._transcripts.authors_of(messages) if messages else ():
            self.receive(author.exposure, ("the history of", author.path))
            claims += author.claims
        if claims:
            self.knows().unread.append(claims)
        return claims

    def learn_history(self, history: Sequence[Message]) -> Transcript | None:
        """Take in all that is behind these messages. Gives the transcript that they continue."""
        if base := self._transcripts.base_of(history):
            self.receive(base.result.exposure, ("the history of", base.result.path))
            self.knows().unread.append(base)
        self.learn(after(base, history))
        return base

    def read(self, entry: SharedEntry) -> None:
        """Reading from the snapshot is receiving."""
        if entry not in self._entries_read:
            self._entries_read.add(entry)
            self.receive(entry.exposure, ("a snapshot entry of", entry.author))
            self.learn(entry.found)

    def carry(self, claims: Iterable[Claim]) -> None:
        """Add to what its result will hold."""
        self.claims.update(dict.fromkeys(claims))
