"""What can be wrong with a skill file."""

from pathlib import Path
from typing import Literal

from msgspec import Struct


class SkillProblem(Struct, frozen=True):
    """After an `error` the file is not loaded. A `warning` is an oddity, or a clash that was settled."""

    path: Path
    line: int | None
    cause: str
    severity: Literal["error", "warning"]

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else str(self.path)
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{place}: {self.cause}")


class SkillFileWarning(UserWarning):
    """Some skill files could not be loaded."""


class Broken(ValueError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class NoHeader(Broken):
    """The file is plain Markdown."""
