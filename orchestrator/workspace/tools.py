"""A working folder and the tools that act in it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, Unpack

import anyio.to_thread

from actors.limits import require_number
from actors.result import OutcomeUnknown
from actors.signature import suggestion
from actors.tools import Tool, ToolOptions
from orchestrator.workspace.boundary import Boundary, real
from orchestrator.workspace.files import edited, read_lines, read_text, write_text
from orchestrator.workspace.processes import run_process
from orchestrator.workspace.search import find, matching_lines

StrPath = str | os.PathLike[str]

TOOL_NAMES = ("read_file", "glob", "grep", "write_file", "edit_file", "bash", "run_script")
MAX_LISTED = 1_000
SEARCH_TIMEOUT = 20
_INTERPRETERS = {".py": sys.executable, ".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}


class Bundle(Protocol):
    """What a workspace needs to know of a skill."""

    name: str
    path: Path
    boundary: Boundary
    workspace: Boundary | None


class WorkspaceTool(Tool[..., Any]):
    def __init__(self, workspace: Workspace, fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        options["name"] = fn.__name__.lstrip("_")
        super().__init__(fn, **options)
        self.workspace = workspace

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        return self.workspace.boundary.source(arguments["path"]) if self.source else self.name


class Workspace:
    """The built-in tools for one folder. Iterating gives them all, the shell included.

    `protect` lists more files, folders and globs to keep out of reach, and `freeze` files and folders that
    may only be read. `timeout` bounds each subprocess, in seconds.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        protect: StrPath | Iterable[StrPath] = (),
        freeze: StrPath | Iterable[StrPath] = (),
        timeout: float = 120,
    ) -> None:
        require_number("Workspace(timeout=)", timeout, positive=True)
        self.folder, self.timeout = real(Path(folder).expanduser()), timeout
        if not self.folder.is_dir():
            raise ValueError(f"The working folder {str(folder)!r} does not exist. Make it first.")
        self.boundary = Boundary(self.folder, "the working folder", self._meant(protect), self._meant(freeze))
        self._skills: dict[str, Boundary] = {}
        self._changing = threading.Lock()
        file = "file:{path}"
        self.read_file = WorkspaceTool(self, self._read_file, read_only=True, source=file)
        self.glob = WorkspaceTool(self, self._glob, read_only=True, evidence=False)
        self.grep = WorkspaceTool(self, self._grep, read_only=True, evidence=False)
        self.write_file = WorkspaceTool(self, self._write_file, idempotent=True, source=file, evidence=False)
        self.edit_file = WorkspaceTool(self, self._edit_file, source=file, evidence=False)
        # A command can print any file or any guess, so its output is no fact.
        self.bash = WorkspaceTool(self, self._bash, evidence=False)
        self.run_script = WorkspaceTool(self, self._run_script, evidence=False)
        self.read_only = (self.read_file, self.glob, self.grep)

    def _meant(self, given: StrPath | Iterable[StrPath]) -> list[Path]:
        """A relative path may be meant from either place, and guarding both is harmless."""
        paths = [given] if isinstance(given, str | os.PathLike) else given
        return [base / Path(path).expanduser() for path in paths for base in (self.folder, Path.cwd())]

    def __iter__(self) -> Iterator[Tool[..., Any]]:
        return (getattr(self, name) for name in TOOL_NAMES)

    def __repr__(self) -> str:
        return f"Workspace({str(self.folder)!r})"

    def add_skills(self, skills: Iterable[Bundle]) -> None:
        """Make skills known to `run_script`. `load_skills` does so when it is granted one of these tools."""
        for skill in skills:
            self._skills[skill.name] = skill.boundary
            self.boundary.skill_paths |= {skill.boundary.root, skill.path}
            skill.boundary.protect_like(self.boundary)
            if skill.boundary.root.is_relative_to(self.folder) or skill.workspace is None:
                skill.workspace = self.boundary

    def _read_file(self, path: str, offset: int = 1, limit: int | None = None) -> str:
        """Read a text file in the working folder: all of it, or `limit` lines from line `offset`."""
        return read_lines(self.boundary.readable(path), path, offset, limit)

    def _glob(self, pattern: str, path: str = ".") -> list[str]:
        """List the files below the folder `path` that fit a pattern, such as *.md or src/**/*.{py,js}."""
        found = find(self.boundary, path, pattern)
        more = [f"[{len(found) - MAX_LISTED:,} more. Narrow the pattern.]"] if found[MAX_LISTED:] else []
        return found[:MAX_LISTED] + more

    async def _grep(self, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
        """Find a regular expression in the files at or below `path` that fit `glob`.

        Gives file names and line numbers. Use read_file to see the text.
        """
        names = glob if "/" in glob else f"**/{glob}"
        files = await anyio.to_thread.run_sync(find, self.boundary, path, names, abandon_on_cancel=True)
        pattern = f"(?i){pattern}" if ignore_case else pattern
        return await matching_lines(self.folder, files, pattern, min(self.timeout, SEARCH_TIMEOUT))

    def _write_file(self, path: str, content: str) -> str:
        """Make or replace a text file in the working folder."""
        with self._changing:
            write_text(self.boundary.writable(path), path, content)
        return f"Wrote {path}"

    def _edit_file(self, path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace text in a file. `old_string` must occur exactly once, unless `replace_all` is set."""
        with self._changing:  # a model often sends several edits of one file at once
            file = self.boundary.writable(path)
            write_text(file, path, edited(read_text(file, path), path, old_string, new_string, replace_all))
        return f"Edited {path}"

    async def _bash(self, command: str) -> str:
        """Run a shell command in the working folder. Nothing that it starts outlives it."""
        return await self._run(["bash", "-c", command])

    async def _run_script(self, skill: str, path: str, arguments: list[str] | None = None) -> str:
        """Run a script that the named skill bundles, such as scripts/fill.py, in the working folder."""
        if skill not in self._skills:
            raise ValueError(f"This workspace knows no skill {skill!r}.{suggestion(skill, self._skills)}")
        script = self._skills[skill].readable(path)
        if not script.is_file():
            raise FileNotFoundError(f"The skill {skill!r} has no file {path!r}.")
        interpreter = [] if os.access(script, os.X_OK) and _has_shebang(script) else [_interpreter(script)]
        return await self._run([*interpreter, str(script), *(arguments or ())])

    async def _run(self, command: list[str]) -> str:
        code, output = await run_process(command, self.folder, self.timeout)
        if code is None:
            raise OutcomeUnknown(f"It was stopped after {self.timeout:g} s. Its output so far:\n{output}")
        return f"{output}\n[Exit code {code}]" if code else output


def _has_shebang(script: Path) -> bool:
    with script.open("rb") as stream:
        return stream.read(2) == b"#!"


def _interpreter(script: Path) -> str:
    if (found := _INTERPRETERS.get(script.suffix.lower())) is None:
        raise ValueError(
            f"{script.name!r} cannot be run. It must be executable with a #! line, or end in one of: "
            + " ".join(_INTERPRETERS)
        )
    return found
