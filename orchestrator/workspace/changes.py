"""What a held write or edit would do to its file, for whoever is asked to approve it."""

import difflib
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from orchestrator.workspace.files import edited, read_text
from orchestrator.workspace.secrets import folded
from orchestrator.workspace.tools import WorkspaceTool

MAX_LINES = 10_000  # of either version, since a comparison can take time that grows with their square
CHANGING_TOOLS = "write_file", "edit_file"
NO_NEWLINE = "\\ No newline at end of file"


class Change(Struct, frozen=True):
    """`path` is where the call really leads, within the working folder. `old` is None for a new file."""

    path: str
    old: str | None
    new: str

    def diff(self) -> list[str]:
        """The hunks of a unified diff, without line ends. The text in them is the file's, unescaped."""
        versions = [self.old or "", self.new]
        if all(text.count("\n") == text.count("\r\n") for text in versions):  # no line end changes
            versions = [text.replace("\r\n", "\n") for text in versions]
        old, new = map(_lines, versions)
        shown: list[str] = []
        for line in list(difflib.unified_diff(old, new))[2:]:
            shown += [line[:-1]] if line.endswith("\n") else [line, NO_NEWLINE]
        return shown


def _lines(text: str) -> list[str]:
    """Not `splitlines`, which would take a lone carriage return for a line end, and so hide it."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def proposed_change(tool: object, arguments: Mapping[str, Any]) -> Change | None:
    """Against the file as it is now. None for another tool, a call that would fail, or a huge file."""
    if not (isinstance(tool, WorkspaceTool) and tool.name in CHANGING_TOOLS):
        return None
    path, boundary = arguments["path"], tool.workspace.boundary
    try:
        file = boundary.writable(path)
        old = read_text(file, path) if file.exists() else None
        if tool.name == "write_file":
            new = arguments["content"]
        else:
            replacement = arguments["old_string"], arguments["new_string"]
            new = edited(old or "", path, *replacement, arguments.get("replace_all", False))
    except (OSError, ValueError):
        return None
    if max((old or "").count("\n"), new.count("\n")) > MAX_LINES:
        return None
    return Change(file.relative_to(boundary.root).as_posix(), old, new)


def lifts_a_guard(tool: object, arguments: Mapping[str, Any]) -> bool:
    """Whether an approval would also open a file that git ignores, or let a .gitignore or rules change."""
    if not (isinstance(tool, WorkspaceTool) and tool.name in ("read_file", "write_file", "edit_file")):
        return False
    if tool.reason_to_hold(arguments):
        return True
    try:
        return folded(tool.workspace.boundary.readable(arguments["path"]).name) == ".gitignore"
    except (OSError, ValueError):
        return True
