"""Patterns that narrow a tool to some of its calls, as `bash(git:*)` does."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

_PATTERNED = re.compile(r"([\w.:/-]+)\s*\((.*\S.*)\)", re.DOTALL)


class Restriction(Struct, frozen=True):
    """What one skill or MiniAgent may do with a tool. It also binds the calls below that one."""

    tool: str
    patterns: tuple[str, ...]
    kind: Literal["granted", "favoured", "requested", "disallowed"]
    """A call must fit what is `granted` and what is `requested`, and may not fit what is `disallowed`.
    `favoured` patterns were granted beside the whole tool, so they only spare a call its approval."""
    is_firm: bool = False
    """Whether it also binds a skill below, though its holder may cause that skill's tools."""

    @property
    def words(self) -> list[str]:
        """As they are written in `uses`."""
        return [f"{self.tool}({pattern})" for pattern in self.patterns]


def split_pattern(word: str) -> tuple[str, str | None]:
    """The name and the pattern. `bash(*)` is the whole tool."""
    if (found := _PATTERNED.fullmatch(word)) is None:
        return word, None
    return found[1], None if found[2].strip() == "*" else found[2].strip()


def patterns_by_tool(words: Iterable[str]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for name, pattern in map(split_pattern, dict.fromkeys(words)):
        if pattern is not None:
            found[name] = (*found.get(name, ()), pattern)
    return found
