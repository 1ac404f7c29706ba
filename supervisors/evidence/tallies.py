"""The counts that one actor has asked for lately, kept so that the next costs only what is new."""

from collections.abc import Sequence

from anyio import to_thread

from actors.evidence.claims import Claim, key_of, place_of
from actors.evidence.counting.count import Tally
from actors.evidence.counting.overlap import Links, Overlap
from actors.evidence.support import Support
from supervisors.provenance.knowledge import Knowledge

# Each may hold the graph of the actor's whole history.
MOST_TALLIES = 8
MANY = 500  # claims, whose count would hold the event loop for a noticeable time


def count_support(
    knowledge: Knowledge, statement: str, key: str, given: Sequence[str] = ()
) -> tuple[Support, int]:
    """The support for a statement, and the most independent opposition that there could be."""
    known = knowledge.about(key)
    return _tallies(knowledge).of(key, known, given).count(statement, known)


async def count_apart(knowledge: Knowledge, statement: str, claims: Sequence[Claim]) -> Support:
    """Count only these claims, in a thread."""
    tally = Tally(key_of(statement), (), Overlap((), (), knowledge.links))
    return (await to_thread.run_sync(tally.count, statement, claims, abandon_on_cancel=True))[0]


async def count_ahead(knowledge: Knowledge) -> None:
    """`ctx.support` cannot wait, so many new claims are counted beforehand, in a thread."""
    kept = _tallies(knowledge).kept
    for key, known in knowledge.statements()[:MOST_TALLIES]:
        counted = kept[key, ()].counted if (key, ()) in kept else 0
        # It starts afresh, so only a doubling keeps the work linear.
        if len(known) - counted >= max(MANY, counted):
            tally, size = Tally(key, (), Overlap((), (), knowledge.links)), len(knowledge.claims())
            await to_thread.run_sync(tally.count, "", list(known), abandon_on_cancel=True)
            # What another task of the skill has received meanwhile may show two sources to be one.
            if len(knowledge.claims()) == size and ((key, ()) in kept or len(kept) < MOST_TALLIES):
                kept[key, ()] = tally


def _tallies(knowledge: Knowledge) -> "_Tallies":
    if knowledge.tallies is None:
        knowledge.tallies = _Tallies(knowledge.links)
        knowledge.on_link = knowledge.tallies.join
    tallies: _Tallies = knowledge.tallies
    return tallies


class _Tallies:
    def __init__(self, links: Links) -> None:
        self._links = links
        self.kept: dict[tuple[str, tuple[str, ...]], Tally] = {}  # the last used is last

    def join(self, source: str, content: bytes) -> None:
        for tally in self.kept.values():
            tally.overlap.join(source, content)

    def of(self, key: str, known: Sequence[Claim], given: Sequence[str]) -> Tally:
        question = key, tuple(given)
        tally = self.kept.pop(question, None) or Tally(key, given, self._graph_of(known, given))
        self.kept[question] = tally
        return tally

    def _graph_of(self, claims: Sequence[Claim], given: Sequence[str]) -> Overlap:
        """Statements mostly share their history, so the oldest tally's graph is cheaper than a new one."""
        roots = [claim.exposure for claim in sorted(claims, key=place_of)]
        if len(self.kept) < MOST_TALLIES:
            return Overlap(roots, given, self._links)
        overlap = self.kept.pop(next(iter(self.kept))).overlap
        overlap.move_to(roots, given)
        return overlap
