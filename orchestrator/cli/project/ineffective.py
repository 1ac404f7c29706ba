"""Notes on what the user wrote that will have no effect."""

import os
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.skillfiles.grants import restricted_names
from orchestrator.workspace.claude_settings import ClaudeSettings
from orchestrator.workspace.project import project_folders
from supervisors.execution.abilities import ABILITIES

_VARIABLES = [f"ORCHESTRATOR_{name}" for name in ("CONFIG", "MODEL", "STORE", "TOKENS", "SECRET")]
_AS_SKILL = "To use one, save it as .agents/skills/NAME/SKILL.md, with a description."
_UNREAD = {
    ".claude/commands": f"Commands are not loaded. {_AS_SKILL}",
    ".codex/prompts": f"Custom prompts are not loaded. {_AS_SKILL}",
    ".codex/agents": f"Codex's agents are not loaded. {_AS_SKILL}",
    ".codex/config.toml": "Its settings and MCP servers do not apply. Write them in orchestrator.toml.",
    ".codex/rules": "These are not enforced. To hold commands, list bash in policy.approve.",
}
_PERSONAL = dict.fromkeys(
    (".claude/CLAUDE.md", ".claude/rules", ".codex/AGENTS.md"),
    "Only the project's rules are read. Copy what applies here to CLAUDE.local.md.",
) | {".claude/settings.json": "Only the project's settings apply. Copy its denials to settings.local.json."}


def unread_files(project: Path) -> Iterator[tuple[Path, str]]:
    """Other clients' files that are there and have no effect, each with what to do instead."""
    places = {Path.home(): _UNREAD | _PERSONAL} | dict.fromkeys(project_folders(project), _UNREAD)
    for folder, causes in places.items():
        yield from ((folder / name, cause) for name, cause in causes.items() if os.path.exists(folder / name))


def misspelt_variables(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name not in _VARIABLES:
            for near in get_close_matches(name.upper(), _VARIABLES, n=1, cutoff=0.92):
                yield f"The variable {name} is not read. Did you mean {near}?"


def unenforced_settings(settings: ClaudeSettings, granted: list[str]) -> Iterator[str]:
    """A rule about a tool that nobody holds needs no enforcing."""
    for file, rule, tool in settings.unenforced:
        if tool is None:
            yield f"{file}: {rule!r} is not enforced. To hold a tool's calls, list it in policy.approve."
        elif any(fnmatchcase(name, glob) for name in restricted_names(tool) for glob in granted):
            fix = f'To hold each call for a person: policy.approve = ["{tool}"]'
            if restricted_names(tool)[0] in ABILITIES:
                fix = f'To deny it as a whole: policy.deny = ["{tool}"]'
            yield f"{file}: the denial {rule!r} is not enforced. {fix}"
