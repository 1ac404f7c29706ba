"""How well a statement is supported, and why no better."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from actors.evidence.claims import Claim, Verdict

FindingKind = Literal[
    "echo", "copy", "circular", "presumed", "ungrounded", "blind", "given", "left_out", "failed"
]


class Finding(Struct, frozen=True):
    """Why some claims count for less, or were taken on trust.

    `message` says who shares what, by which path, and what would help. `claims` lists all that are affected.
    """

    kind: FindingKind
    message: str
    claims: tuple[Claim, ...] = ()
    sources: tuple[str, ...] = ()
    cause: str = ""
    """The message without its advice for Python code. This is what a model is shown."""
    passages: tuple[str, ...] = ()
    """For a `copy`: the copied passage as each of the first two `sources` has it."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Support(Struct, frozen=True):
    """How well a statement is supported, as `ctx.support` counts it. Print it for a summary.

    `findings` says why `independent` is lower than `supporters`, and what would raise it.
    """

    statement: str
    independent: int
    """The most eligible supporters that have no source in common."""
    supporters: int
    """Every call that claimed the statement, eligible or not."""
    opposed: int
    """Like `independent`, for those against."""
    exact: bool
    """False if a source was not judged, or the search was cut short. The counts are then lower bounds."""
    sources: tuple[str, ...]
    """The sources that the eligible supporters cite."""
    models: tuple[str, ...]
    """The models of the judges."""
    findings: tuple[Finding, ...]
    grounds: tuple[Claim, ...]
    """One claim from each of the independent supporters."""
    verdicts: Mapping[str, Verdict] = {}
    """From `ctx.verify`: each judge's verdict, by the name of its source."""

    def __str__(self) -> str:
        least = "" if self.exact else "at least "
        counts = f"{self.supporters} in favour, {least}{self.independent} independently"
        lines = [f"{self.statement!r}: {counts}; {least}{self.opposed} independently against."]
        lines += (f"- {finding}" for finding in self.findings[:_SHOWN])
        if len(self.findings) > _SHOWN:
            lines.append(f"- and {len(self.findings) - _SHOWN:,} more in .findings")
        return "\n".join(lines)


_SHOWN = 10
