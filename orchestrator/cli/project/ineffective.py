"""Notes on what the user wrote that will have no effect."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from orchestrator.skillfiles.grants import restricted_names
from orchestrator.workspace.claude_settings import ClaudeSettings

_VARIABLES = [f"ORCHESTRATOR_{name}" for name in ("CONFIG", "MODEL", "STORE", "TOKENS", "SECRET")]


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
            yield f"{file}: the denial {rule!r} is not enforced. {fix}"
