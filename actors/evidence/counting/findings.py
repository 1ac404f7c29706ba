"""Why a count is lower than the number of supporters, in words that say what to change."""

from collections.abc import Iterator, Sequence

from actors.evidence.claims import Claim, place_of
from actors.evidence.counting.independence import Choice
from actors.evidence.counting.overlap import Overlap, Source
from actors.evidence.support import Finding, FindingKind
from actors.values.ids import Path, dotted

Flaw = tuple[FindingKind, str]
"""Why a claim is not eligible. Claims that cite only such a one have its flaw too."""

_NAMED = 4  # in a message; the finding's `claims` has them all
_INHERITED = "its caller"

HYPOTHESIS: Flaw = "ungrounded", "It is a hypothesis, or cites one, and only facts give support."
CONTRARY: Flaw = "ungrounded", "It cites only claims that say the opposite."
ONLY_GIVENS: Flaw = "given", "It rests only on given sources, which earn no credit."


def ungrounded(cause: str | None) -> Flaw:
    return "ungrounded", cause or "It rests on no fact. Cite a tool's Result: ctx.claim(..., cites=[result])"


def presumed(author: Path) -> Flaw:
    return "presumed", (
        f"It rests on work for which {_path(author)} had presumed the statement. "
        "Ask someone whose goal leaves the answer open."
    )


def circular(ancestor: Path) -> Flaw:
    return "circular", (
        f"{_path(ancestor)} had asserted it before delegating, so this is its own view coming back. "
        "Claim it there as a Kind.HYPOTHESIS instead."
    )


def of_flaw(flaw: Flaw, claims: Sequence[Claim]) -> Finding:
    kind, why = flaw
    side = "" if claims[0].supports else " against"
    return Finding(kind, f"The claim{side} by {_all(claims)} does not count. {why}", tuple(claims))


class Echoes:
    """One finding for each source that keeps somebody from counting. Only those that grew are reworded."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._worded: dict[Source, Finding] = {}
        self._ways: dict[tuple[Source, Claim], str] = {}

    def __iter__(self) -> Iterator[Finding]:
        for source, others in sorted(self._choice.echoes.items(), key=lambda echo: place_of(echo[1][0])):
            known = self._worded.get(source)
            if not known or (len(known.claims), len(known.sources)) != (1 + len(others), len(source.names)):
                self._worded[source] = self._word(source, (self._choice.taken.owners[source], *others))
            yield self._worded[source]

    def _word(self, source: Source, claims: tuple[Claim, ...]) -> Finding:
        names = sorted(source.names)
        shared = names[0] + (f" (the same content as {', '.join(names[1:_NAMED])})" if names[1:] else "")
        ways = [self._way(source, claim) for claim in claims[:_NAMED]]
        advice = "Send them to sources that the others have not seen."
        if any(_INHERITED in way for way in ways):
            advice = "Start them in one gather before reading it, or with blind=True, or name it in given=."
        more = f"\n    and {len(claims) - _NAMED:,} more" if len(claims) > _NAMED else ""
        side = "supporters" if claims[0].supports else "opponents"
        lines = "".join(f"\n    {way}" for way in ways)
        message = f"{len(claims):,} {side} share {shared} and count as one. {advice}{lines}{more}"
        return Finding("echo", message, claims, tuple(names))

    def _way(self, source: Source, claim: Claim) -> str:
        if (source, claim) not in self._ways:
            steps = [f"{how} {_path(path)}" for how, path in self._choice.taken.routes(source, claim)[:7]]
            shown = ", from ".join(steps[:6]) + (", ..." if steps[6:] else "")
            self._ways[source, claim] = f"{_one(claim)} has it" + (f" from {shown}" if steps else "")
        return self._ways[source, claim]


def ways_out(blind: Sequence[Claim], given: Sequence[str], overlap: Overlap) -> Iterator[Finding]:
    """The two things that the runtime takes on trust."""
    if blind:
        message = (
            f"{_all(blind)} started blind. What the callers had seen, and may have told, is not counted."
        )
        yield Finding("blind", message, tuple(blind))
    if given:
        unseen = [name for name in given if not overlap.is_given(name)]
        note = f" None of them has seen {', '.join(unseen[:_NAMED])}; check the spelling." if unseen else ""
        listed = ", ".join(given[:_NAMED]) + (", ..." if given[_NAMED:] else "")
        yield Finding(
            "given", f"Taken as given, with no credit and no overlap: {listed}.{note}", (), tuple(given)
        )


def _path(path: Path) -> str:
    return " > ".join(path) or "the operator"


def _one(claim: Claim) -> str:
    """Siblings often share a name, so add the id."""
    return _path(claim.author) + (f" (call {dotted(claim.call)})" if claim.call[1:] else "")


def _all(claims: Sequence[Claim]) -> str:
    more = f" and {len(claims) - _NAMED:,} more" if len(claims) > _NAMED else ""
    return ", ".join(map(_one, claims[:_NAMED])) + more
