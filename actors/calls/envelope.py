"""What travels down with every call."""

from collections.abc import Iterable

from msgspec import Struct

from actors.calls.snapshot import SharedSnapshot
from actors.evidence.exposure import Exposure
from actors.values.ids import Path


class Constraint(Struct, frozen=True):
    text: str
    author: Path  # empty for the user


class Envelope(Struct, frozen=True, gc=False):
    root_goal: str
    caller_goal: str
    goal: str
    constraints: tuple[Constraint, ...]
    path: Path
    depth: int
    shared: SharedSnapshot
    exposure: Exposure | None
    presumed: tuple[tuple[str, Path], ...] = ()  # the statements that its goal argues for, and who said so
    blind: Path | None = None  # the nearest call on the path that was started blind


def constrained(old: tuple[Constraint, ...], texts: tuple[str, ...], author: Path) -> tuple[Constraint, ...]:
    return joined(old, (Constraint(text, author) for text in texts)) if texts else old


def joined(old: tuple[Constraint, ...], added: Iterable[Constraint]) -> tuple[Constraint, ...]:
    """Constraints only grow, and one that is stated again keeps its first author."""
    merged = {constraint.text: constraint for constraint in old}
    for constraint in added:
        merged.setdefault(constraint.text, constraint)
    return tuple(merged.values())
