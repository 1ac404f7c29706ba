"""Globs over paths."""

import os
import re
from fnmatch import fnmatchcase, translate
from itertools import islice
from pathlib import Path

MAX_ALTERNATIVES = 64
MAX_FOLDERS = 10_000


def alternatives(pattern: str) -> list[str]:
    """`*.{py,md}` stands for `*.py` and `*.md`."""
    found = [""]
    for index, piece in enumerate(re.split(r"\{([^{}]*,[^{}]*)\}", pattern)):
        found = [start + end for start in found for end in (piece.split(",") if index % 2 else [piece])]
        if len(found) > MAX_ALTERNATIVES:
            raise ValueError(f"The pattern has more than {MAX_ALTERNATIVES} alternatives. Use fewer.")
    return found


def fits(names: list[str], pattern: tuple[str, ...]) -> bool:
    reached = {0}  # how many names the pattern so far can have consumed
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached


class Pattern:
    """An absolute glob. It covers what fits at any depth below its fixed folder, in any letter case."""

    def __init__(self, glob: Path) -> None:
        # Brackets in the name of a folder that exists are just part of that name.
        fixed = next(up for up in glob.parents if not re.search(r"[*?]", str(up)) and _is_plain(up))
        self._base = Path(os.path.realpath(fixed))
        self._above = Path(str(self._base).casefold())
        rest = alternatives(str(glob.relative_to(fixed)).casefold())
        self._parts = [("**", *Path(each).parts, "**") for each in rest]
        ends = (next((part for part in reversed(each) if part != "**"), "*") for each in self._parts)
        self._end = re.compile("|".join(map(translate, ends)))

    def begins_at(self, path: str) -> bool:
        """As `covers`, for a path whose folder is not covered. It is quick, since most fail by name."""
        return bool(self._end.match(os.path.basename(path).casefold())) and self.covers(Path(path))

    def covers(self, path: Path) -> bool:
        folded = Path(str(path).casefold())
        if not folded.is_relative_to(self._above):
            return False
        return any(fits(list(folded.relative_to(self._above).parts), each) for each in self._parts)

    def may_match(self) -> bool:
        """In a tree too large to search, it may."""
        walk = os.walk(self._base)
        paths = (Path(top, n) for top, folders, files in islice(walk, MAX_FOLDERS) for n in folders + files)
        return any(map(self.covers, paths)) or next(walk, None) is not None


def is_pattern(path: Path) -> bool:
    return re.search(r"[*?[{]", str(path)) is not None


def _is_plain(folder: Path) -> bool:
    return not is_pattern(folder) or folder.is_dir()
