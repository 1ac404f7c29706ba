"""Why a count is lower than the number of supporters, in words that say what to change."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from actors.claims import Claim
from actors.exposure import Exposure
from actors.result import Path
from actors.support import Finding, FindingKind
from supervisors.evidence.overlap import Hits, Overlap, routes

Flaw = tuple[FindingKind, str]
"""Why a claim is not eligible. Claims that cite only such a one have its flaw too."""

_NAMED = 4  # in a message; the finding's `claims` has them all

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


def exposures(claims: Sequence[Claim]) -> list[Exposure]:
    """An eligible claim cites a fact, so it has one."""
    return [claim.exposure for claim in claims if claim.exposure is not None]


def of_flaws(flawed: Mapping[Claim, Flaw]) -> Iterator[Finding]:
    groups: dict[Flaw, list[Claim]] = {}
    for claim, flaw in flawed.items():
        groups.setdefault(flaw, []).append(claim)
    for (kind, why), claims in groups.items():
        side = "" if claims[0].supports else " against"
        yield Finding(kind, f"The claim{side} by {_all(claims)} does not count. {why}", tuple(claims))


def echoes(eligible: Sequence[Claim], independent: Sequence[Claim], overlap: Overlap) -> Iterator[Finding]:
    """One finding for each source that keeps somebody from counting."""
    if len(eligible) == len(independent):
        return
    hits, owners = overlap.shared_with(exposures(independent))
    counted, groups = set(independent), dict[int, list[Claim]]()
    for claim, exposure in zip(eligible, exposures(eligible), strict=True):
        if claim not in counted and exposure in hits:
            source = hits[exposure][0]
            groups.setdefault(source, [independent[owners[source]]]).append(claim)
    for source, claims in groups.items():
        names = overlap.names[source]
        shared = names[0] + (f" (the same content as {', '.join(names[1:_NAMED])})" if names[1:] else "")
        ways = [_way(claim, source, hits) for claim in claims[:_NAMED]]
        advice = "Send them to sources that the others have not seen."
        if any(_INHERITED in way for way in ways):
            advice = "Start them in one gather before reading it, or with blind=True, or name it in given=."
        more = f"\n    and {len(claims) - _NAMED:,} more" if claims[_NAMED:] else ""
        side = "supporters" if claims[0].supports else "opponents"
        lines = "".join(f"\n    {way}" for way in ways)
        message = f"{len(claims):,} {side} share {shared} and count as one. {advice}{lines}{more}"
        yield Finding("echo", message, tuple(claims), tuple(names))


_INHERITED = "its caller"


def _way(claim: Claim, source: int, hits: Hits) -> str:
    assert claim.exposure is not None
    found, trail = hits[claim.exposure]
    steps = [f"{how} {_path(path)}" for how, path in islice(routes(trail), 7)] if found == source else []
    shown = ", from ".join(steps[:6]) + (", ..." if steps[6:] else "")
    return f"{_one(claim)} has it" + (f" from {shown}" if steps else "")


def ways_out(eligible: Sequence[Claim], given: Sequence[str], overlap: Overlap) -> Iterator[Finding]:
    """The two things that the runtime takes on trust."""
    if blind := [claim for claim in eligible if claim.blind is not None]:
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
    return _path(claim.author) + (f" (call {'.'.join(map(str, claim.call))})" if claim.call[1:] else "")


def _all(claims: Sequence[Claim]) -> str:
    more = f" and {len(claims) - _NAMED:,} more" if claims[_NAMED:] else ""
    return ", ".join(map(_one, claims[:_NAMED])) + more
