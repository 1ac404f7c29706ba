"""The restrictions in a project's `.claude/settings.json`. What that file allows grants nothing here."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.workspace.files import read_text
from orchestrator.workspace.project import project_folders

MAX_BYTES = 2**20
_FILES = (".claude/settings.json", ".claude/settings.local.json")
_RULE = re.compile(r"([^(]*)\((.*)\)", re.DOTALL)
_READING = ("read", "grep", "glob")
_WRITING = ("edit", "write", "multiedit")


class _Permissions(msgspec.Struct):
    deny: list[str] = []
    ask: list[str] = []


class _Settings(msgspec.Struct):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)
    hooks: Any = None
    sandbox: Any = None


@dataclass
class ClaudeSettings:
    """Tools are named as the file names them, such as `Bash`."""

    unreadable: list[Path] = field(default_factory=list)
    unwritable: list[Path] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)
    denied_commands: list[tuple[str, Path]] = field(default_factory=list)
    """Each pattern of `Bash(...)`, with its file."""
    held: list[str] = field(default_factory=list)
    unenforced: list[tuple[Path, str, str | None]] = field(default_factory=list)
    """The file, what it says, and the tool that this concerns, if only one."""

    def _add(self, file: Path, settings: _Settings) -> None:
        for rule in map(str.strip, settings.permissions.deny):
            tool, detail = _split(rule)
            if detail is None:
                self.denied.append(tool)
            elif tool.lower() == "bash":
                self.denied_commands.append((detail, file))
            elif tool.lower() in (*_READING, *_WRITING) and not detail.startswith("!"):
                paths = self.unreadable if tool.lower() in _READING else self.unwritable
                paths.append(_path(detail, file.parents[1]))
            else:
                self.unenforced.append((file, rule, tool))
        # A call cannot be held by its arguments, so every call of the tool is.
        self.held += (_split(rule.strip())[0] for rule in settings.permissions.ask)
        self.unenforced += ((file, key, None) for key in ("hooks", "sandbox") if getattr(settings, key))


def read_claude_settings(folder: Path) -> ClaudeSettings:
    """Those of this folder and the ones above it. Raises ValueError rather than go on without a rule."""
    found = ClaudeSettings()
    for file in (up / name for up in project_folders(folder) for name in _FILES):
        if os.path.exists(file):
            text = read_text(file, str(file), MAX_BYTES).removeprefix("\ufeff").strip()
            try:
                found._add(file, msgspec.json.decode(text or "{}", type=_Settings))
            except (msgspec.DecodeError, RecursionError) as error:
                raise ValueError(
                    f"{file}: {error}. Correct it, so that what it denies can be read."
                ) from None
    return found


def _split(rule: str) -> tuple[str, str | None]:
    if (found := _RULE.fullmatch(rule)) is None:
        return rule, None
    return found[1].strip(), None if found[2].strip() in ("", "*") else found[2].strip()


def _path(pattern: str, project: Path) -> Path:
    """`//` starts at the file system's root and `/` at the project. A bare name holds at any depth."""
    if pattern.startswith("//"):
        return Path(pattern[1:])
    if pattern.startswith("~/"):
        return Path(pattern).expanduser()
    return project / pattern.lstrip("/") if "/" in pattern.rstrip("/") else project / "**" / pattern
