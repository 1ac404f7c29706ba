"""How well a statement is supported, and why no better."""

from typing import Literal

from msgspec import Struct

from actors.calls.result import Halt
from actors.evidence.claims import Claim

FindingKind = Literal["echo", "circular", "presumed", "ungrounded", "blind", "given"]


class Finding(Struct, frozen=True):
    """Why some claims count for less, or were taken on trust.

    `message` says who shares what, by which path, and what would help. `claims` lists all that are affected.
    """

    kind: FindingKind
    message: str
    claims: tuple[Claim, ...] = ()
    sources: tuple[str, ...] = ()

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
    """If not, the search was cut short and the counts are lower bounds."""
    sources: tuple[str, ...]
    """The sources that the eligible supporters cite."""
    models: tuple[str, ...]
    findings: tuple[Finding, ...]
    grounds: tuple[Claim, ...]
    """One claim from each of the independent supporters."""

    def __str__(self) -> str:
        least = "" if self.exact else "at least "
        counts = f"{self.supporters} in favour, {least}{self.independent} independently"
        lines = [f"{self.statement!r}: {counts}; {least}{self.opposed} independently against."]
        lines += (f"- {finding}" for finding in self.findings[:_SHOWN])
        if len(self.findings) > _SHOWN:
            lines.append(f"- and {len(self.findings) - _SHOWN:,} more in .findings")
        return "\n".join(lines)


class InsufficientEvidence(Halt):
    """`ctx.decide` found too little. A skill that lets this through ends as `insufficient_evidence`."""

    def __init__(self, support: Support, help: str) -> None:
        super().__init__("insufficient_evidence", f"{support}\n{help}")
        self.support = support


_SHOWN = 10
