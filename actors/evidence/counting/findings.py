"""Why a count is lower than the number of supporters, in words that say what to change."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from actors.evidence.claims import Claim, place_of
from actors.evidence.counting.copies import Copies, Group, Shared
from actors.evidence.counting.independence import Choice
from actors.evidence.counting.overlap import Overlap, Source
from actors.evidence.support import Finding, FindingKind
from actors.values.ids import Path, dotted


class Flaw(NamedTuple):
    """Why a claim is not eligible. Claims that cite only such a one have its flaw too."""

    kind: FindingKind
    cause: str
    advice: str = ""


_NAMED = 4  # in a message; the finding's `claims` has them all
_INHERITED = "its caller"

# A claim's `flaw` is stored as one text, in which the advice for Python starts with one of these.
_ADVICE = re.compile(r" (?=If that tool only reads|Pass claims as)")

HYPOTHESIS = Flaw("ungrounded", "It is a hypothesis, or cites one, and only facts give support.")
CONTRARY = Flaw("ungrounded", "It cites only claims that say the opposite.")
ONLY_GIVENS = Flaw("given", "It rests only on given sources, which earn no credit.")


def ungrounded(flaw: str | None) -> Flaw:
    if flaw:
        return Flaw("ungrounded", *_ADVICE.split(flaw, maxsplit=1))
    return Flaw("ungrounded", "It rests on no fact.", "Cite a tool's Result: ctx.claim(..., cites=[result])")


def presumed(author: Path) -> Flaw:
    return Flaw(
        "presumed",
        f"It rests on work for which {_path(author)} had presumed the statement. "
        "Ask someone whose goal leaves the answer open.",
    )


def circular(ancestor: Path) -> Flaw:
    return Flaw(
        "circular",
        f"{_path(ancestor)} had asserted it before delegating, so this is its own view coming back.",
        "Claim it there as a Kind.HYPOTHESIS instead.",
    )


def of_flaw(flaw: Flaw, claims: Sequence[Claim]) -> Finding:
    side = "" if claims[0].supports else " against"
    cause = f"The claim{side} by {_all(claims)} does not count. {flaw.cause}"
    return Finding(flaw.kind, f"{cause} {flaw.advice}".rstrip(), tuple(claims), cause=cause)


class Echoes:
    """One finding for each source that keeps somebody from counting. Only those that grew are reworded."""

    def __init__(self, choice: Choice, copies: Copies) -> None:
        self._choice, self._copies = choice, copies
        self._worded: dict[Shared, tuple[tuple[int, int], Finding]] = {}
        self._ways: dict[tuple[Source, Claim], str] = {}
        self._copied: dict[tuple[Group, Claim], Source] = {}

    def __iter__(self) -> Iterator[Finding]:
        for shared, others in sorted(self._choice.echoes.items(), key=lambda echo: place_of(echo[1][0])):
            size = len(others), len(shared.names) if isinstance(shared, Source) else 0
            if shared not in self._worded or self._worded[shared][0] != size:
                claims = self._choice.taken.owners[shared], *others
                finding = (
                    self._word(shared, claims)
                    if isinstance(shared, Source)
                    else self._word_copy(shared, claims)
                )
                self._worded[shared] = size, finding
            yield self._worded[shared][1]

    def _word_copy(self, group: Group, claims: tuple[Claim, ...]) -> Finding:
        held = [group.members[self._copy(group, claim)] for claim in claims]
        # A source that was read word for word under several names has a passage under only one of them.
        every = (name for claim in claims for name in sorted(self._copy(group, claim).names))
        names = tuple(dict.fromkeys([*(passage.source for passage in held), *every]))
        other = next((passage for passage in held if passage.source != names[0]), held[1])
        passages = self._copies.side_by_side(held[0], other)
        side = "supporters" if claims[0].supports else "opponents"
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
        lines = "".join(f'\n    {name}: "{passage}"' for name, passage in zip(names, passages, strict=False))
        message = f"{len(claims):,} {side} rely on copies of one text and count as one: {listed}.{lines}"
        return Finding("copy", message, claims, names, message, passages)

    def _copy(self, group: Group, claim: Claim) -> Source:
        """The member of the group that this claim has."""
        if (group, claim) not in self._copied:
            held = (each for each in self._choice.taken.all_of(claim) if isinstance(each, Source))
            self._copied[group, claim] = next(each for each in held if each in group.members)
        return self._copied[group, claim]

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
        head = f"{len(claims):,} {side} share {shared} and count as one."
        return Finding("echo", f"{head} {advice}{lines}{more}", claims, tuple(names), head + lines + more)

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
        yield Finding("blind", message, tuple(blind), cause=message)
    if given:
        unseen = [name for name in given if not overlap.is_given(name)]
        note = f" None of them has seen {', '.join(unseen[:_NAMED])}; check the spelling." if unseen else ""
        listed = ", ".join(given[:_NAMED]) + (", ..." if given[_NAMED:] else "")
        cause = f"Taken as given, with no credit and no overlap: {listed}."
        yield Finding("given", cause + note, (), tuple(given), cause)


def _path(path: Path) -> str:
    return " > ".join(path) or "the operator"


def _one(claim: Claim) -> str:
    """Siblings often share a name, so add the id."""
    return _path(claim.author) + (f" (call {dotted(claim.call)})" if claim.call[1:] else "")


def _all(claims: Sequence[Claim]) -> str:
    more = f" and {len(claims) - _NAMED:,} more" if len(claims) > _NAMED else ""
    return ", ".join(map(_one, claims[:_NAMED])) + more
