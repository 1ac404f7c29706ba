"""A working folder and the tools that act in it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Unpack

import anyio.to_thread

from actors.calls.result import OutcomeUnknown
from actors.definitions.tool import Excerpt, Tool, ToolOptions
from actors.values.file import File
from actors.values.keywords import checks_keywords
from actors.values.options import require_number, strings, suggestion
from actors.values.signature import Signature
from orchestrator.workspace import commands
from orchestrator.workspace.boundary import Boundary, real
from orchestrator.workspace.callers import Caller
from orchestrator.workspace.claude_settings import read_claude_settings
from orchestrator.workspace.files import edited, numbers_of, read_any, read_text, write_text
from orchestrator.workspace.ignoring import only_adds
from orchestrator.workspace.project_rules import changes_rules
from orchestrator.workspace.sandbox.settings import Sandbox
from orchestrator.workspace.search import excerpts_in, find, matching_lines
from orchestrator.workspace.secrets import folded, has_secret
from orchestrator.workspace.shell import TURN_OFF, Shell
from supervisors.execution.remote_call import Delegate, Delegation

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
    vouches = False

    def __init__(self, workspace: Workspace, fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        options["name"] = fn.__name__.lstrip("_")
        if not options.get("read_only"):
            options["targets"] = ()  # its effect stays within the working folder
        super().__init__(fn, **options)
        self.workspace, self.root = workspace, str(workspace.folder)
        self.reads_files, self.changes_files = True, not self.read_only

    def keep_away_from(self, paths: Iterable[Path]) -> None:
        self.workspace.boundary.protected.add(paths)

    def reason_to_hold(self, arguments: Mapping[str, Any]) -> str | None:
        if self.changes_files and self.source:
            with suppress(OSError, ValueError):  # the tool itself will say what is wrong with the path
                if changes_rules(self.workspace.boundary, arguments["path"]):
                    return "This changes the project's rules, which agents follow in later runs."
        return None

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        return self.workspace.boundary.absolute_source(arguments["path"]) if self.source else self.name


class _Program(WorkspaceTool):
    def reason_to_hold(self, arguments: Mapping[str, Any]) -> str | None:
        if (why := self.workspace.shell.why_unconfined) is None:
            return None
        return (
            f"It would run with no sandbox. {why}\nTo run it unasked, grant a pattern such as 'bash(git:*)'. "
            f"Or do without the sandbox: {TURN_OFF}"
        )


class _Bash(_Program):
    how_patterns_fit = (
        "Each command between &&, ||, | and ; must fit one, with no variable, substitution, redirection or &."
    )

    def fits(self, arguments: Mapping[str, Any], patterns: Sequence[str]) -> bool:
        return commands.fits(arguments["command"], patterns)

    def may_fit(self, arguments: Mapping[str, Any], pattern: str) -> bool:
        return commands.may_fit(arguments["command"], pattern)

    def pattern_for(self, arguments: Mapping[str, Any]) -> str:
        return commands.pattern_for(arguments["command"])


class _Grep(WorkspaceTool):
    """Its result as a whole is a listing, in which each file's lines are a fact from that file."""

    restricted_like = "read_file"

    async def excerpts(self, value: Any) -> list[Excerpt]:
        if not isinstance(value, str):
            return []
        return await anyio.to_thread.run_sync(
            excerpts_in, value, self.workspace.boundary, abandon_on_cancel=True
        )


class _FileTool(WorkspaceTool, Delegate):
    """Its first parameter is filled in by the runtime, and tells who is calling."""

    def __init__(self, workspace: Workspace, fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        options["source"] = "file:{path}"
        super().__init__(workspace, fn, **options)
        self.signature = Signature(self.name, fn, hidden=1)


class _ReadFile(_FileTool):
    def line_numbers(self, arguments: Mapping[str, Any], text: str) -> range:
        return numbers_of(arguments, text)


@checks_keywords("workspace")
class Workspace:
    """The built-in tools for one folder. Iterating gives them all, the shell included.

    `protect` lists more files, folders and globs to keep out of reach, and `freeze` those that may only
    be read. What git ignores is read only if `allow_ignored` lists it. Well-known secret files, and paths
    that `.claude/settings.json` denies, never are. `timeout` bounds each subprocess, in seconds.

    Commands run in a sandbox, which `sandbox=Sandbox(...)` widens and `sandbox=False` turns off. Where
    there is none, each waits for approval unless a pattern grants it. `untrusted` and `trusted` take
    `"files"` and `"shell"`, and say that outsiders write that text, or that it vouches for targets.

    A glob in `protect` applies at any depth, so `*.pem` covers `keys/old/a.PEM`. `allow_ignored="."` allows
    all ignored files. Ignore rules come from each `.gitignore` up to the repository's root,
    `.git/info/exclude` and `~/.config/git/ignore`, and also cover files that git tracks in spite of them.

    If you grant these tools by name only, call `add_skills`, so that `run_script` knows the skills'
    folders.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        protect: StrPath | Iterable[StrPath] = (),
        freeze: StrPath | Iterable[StrPath] = (),
        allow_ignored: StrPath | Iterable[StrPath] = (),
        timeout: float = 120,
        sandbox: Sandbox | bool = True,
        untrusted: str | Iterable[str] = (),
        trusted: str | Iterable[str] = (),
    ) -> None:
        require_number("Workspace(timeout=)", timeout, positive=True)
        self.folder, self.timeout = real(Path(folder).expanduser()), timeout
        if not self.folder.is_dir():
            raise ValueError(f"The working folder {str(folder)!r} does not exist. Make it first.")
        self.claude_settings = read_claude_settings(self.folder)
        self.boundary = Boundary(self.folder, "the working folder", self._meant(protect))
        self.boundary.protected.add(self.claude_settings.unreadable)
        self.boundary.frozen.add([*self._meant(freeze), *self.claude_settings.unwritable])
        self.boundary.allowed_ignored.add(self.folder / path for path in _paths(allow_ignored))
        if has_secret(self.folder.parts[-2:]):  # as when a command is run from within .ssh
            self.boundary.protected.add([self.folder])
        self._skills: dict[str, Boundary] = {}
        self._changing = threading.Lock()
        self.read_file = _ReadFile(self, self._read_file, read_only=True)
        self.glob = WorkspaceTool(self, self._glob, read_only=True, evidence=False)
        self.grep = _Grep(self, self._grep, read_only=True, evidence=False)
        self.write_file = _FileTool(self, self._write_file, idempotent=True, evidence=False)
        self.edit_file = _FileTool(self, self._edit_file, evidence=False)
        # A command can print any file or any guess, so its output is no fact.
        self.bash = _Bash(self, self._bash, evidence=False)
        self.bash.denied_patterns = self.claude_settings.denied_commands
        self.run_script = _Program(self, self._run_script, evidence=False)
        self.read_only = (self.read_file, self.glob, self.grep)
        self.set_sandbox(sandbox)
        self.declare_trust(
            strings("Workspace(untrusted=)", untrusted), strings("Workspace(trusted=)", trusted)
        )

    def set_sandbox(self, sandbox: Sandbox | bool) -> None:
        """As the option `sandbox`, for a workspace that exists already."""
        self.shell = Shell(self.boundary, sandbox)
        for tool in self.bash, self.run_script:
            tool.targets = () if self.shell.is_isolated else tuple(tool.signature.names)

    def declare_trust(self, untrusted: Sequence[str], trusted: Sequence[str]) -> None:
        """As the options of these names, for a workspace that exists already."""
        tools = {"files": self.read_only, "shell": (self.bash, self.run_script)}
        for word in (*untrusted, *trusted):
            if word not in tools:
                raise ValueError(f'untrusted and trusted take "files" and "shell", not {word!r}.')
            if word in untrusted and word in trusted:
                raise ValueError(f"{word!r} is listed as both untrusted and trusted. Keep one.")
            for tool in tools[word]:
                tool.untrusted, tool.vouches = word in untrusted, word in trusted
        if "files" in untrusted and "shell" not in trusted:  # a command can print any of them
            self.bash.untrusted = self.run_script.untrusted = True

    def _meant(self, given: StrPath | Iterable[StrPath]) -> list[Path]:
        """A relative path may be meant from either place, and guarding both is harmless."""
        paths = _paths(given)
        # Unless the guess would take in the whole working folder.
        guesses = (path.absolute() for path in paths if not self.folder.is_relative_to(real(path)))
        return [*(self.folder / path for path in paths), *guesses]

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
            skill.boundary.allowed_ignored.add(self.boundary.allowed_ignored.paths)
            if skill.boundary.root.is_relative_to(self.folder) or skill.workspace is None:
                skill.workspace = self.boundary

    def _read_file(
        self, call: Delegation, path: str, offset: int = 1, limit: int | None = None, as_text: bool = False
    ) -> str | File:
        """Read a text, image, PDF or Office file in the working folder.

        Args:
            path: The file, relative to the working folder.
            offset: The first line to read, counted from 1.
            limit: How many lines to read. Default: all.
            as_text: Give only the text of a PDF or HTML file.
        """
        return read_any(self._readable(Caller(call), path), path, offset, limit, as_text)

    def _glob(self, pattern: str, path: str = ".") -> list[str]:
        """List files by name. Secrets and files that git ignores are left out, here and by grep.

        Args:
            pattern: Such as *.md for one folder, or src/**/*.{py,js} for any depth.
            path: The folder to start from. Default: the working folder.
        """
        found = find(self.boundary, path, pattern)
        more = [f"[{len(found) - MAX_LISTED:,} more. Narrow the pattern.]"] if found[MAX_LISTED:] else []
        return found[:MAX_LISTED] + more

    async def _grep(self, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
        """Search the text of files. Gives each file's name and its matching lines, numbered.

        Use read_file to see what is around them.

        Args:
            pattern: A Python regular expression, matched against each line.
            path: The file or folder to search. Default: the working folder.
            glob: Search only files with such names, such as *.py.
            ignore_case: Match in any letter case.
        """
        names = glob if "/" in glob else f"**/{glob}"
        files = await anyio.to_thread.run_sync(find, self.boundary, path, names, abandon_on_cancel=True)
        pattern = f"(?i){pattern}" if ignore_case else pattern
        return await matching_lines(self.folder, files, pattern, min(self.timeout, SEARCH_TIMEOUT))

    def _write_file(self, call: Delegation, path: str, content: str) -> str:
        """Make a text file in the working folder, or replace one that you have read in full.

        Args:
            path: The file, relative to the working folder. Missing folders are made.
            content: All of its text, without line numbers.
        """
        caller, source = Caller(call), self.boundary.source(path)
        with self._changing:
            file = self.boundary.writable(path)
            if caller.is_model and file.is_file():
                # The content is there already if a crash came between the write and its record.
                old = read_text(file, path)
                if old not in ("", content) and not caller.knows(source, old):
                    raise PermissionError(
                        f"{path!r} was not replaced: you have not read all of it since the user's last "
                        "message, or it has changed since. Read it, and write again once you have seen it. "
                        "Or change part of it with edit_file."
                    )
            _write(caller, file, path, content)
        return f"Wrote {path}{caller.receipt(source, content)}"

    def _edit_file(
        self, call: Delegation, path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> str:
        """Replace text in a file. Several edits in one turn are made in order.

        Args:
            path: The file, relative to the working folder.
            old_string: The exact text to replace, with its indentation and without line numbers. It must
                occur only once, so include enough of what is around it.
            new_string: The text to put in its place.
            replace_all: Replace every occurrence.
        """
        caller, source = Caller(call), self.boundary.source(path)
        with self._changing:  # several agents may edit one file at once
            file = self.boundary.writable(path)
            old = read_text(self._readable(caller, path), path)  # whether an edit fits tells of the content
            new = edited(old, path, old_string, new_string, replace_all)
            _write(caller, file, path, new)
        return f"Edited {path}{caller.receipt(source, new) if caller.knows(source, old) else ''}"

    def _readable(self, caller: Caller, path: str) -> Path:
        """A file that git ignores is also open to a call that was approved, and to a model that wrote it."""
        file = self.boundary.reachable(path)
        try:
            return file if caller.is_approved else self.boundary.readable(path)
        except PermissionError:
            with suppress(OSError, ValueError):
                source, text = self.boundary.source(path), read_text(file, path)
                if caller.knows(source, text) or caller.wrote_earlier(source, text):
                    return file
            raise

    async def _bash(self, command: str) -> str:
        """Run a shell command, and get its output and errors, with the exit code unless that is 0.

        Each starts anew in the working folder and gets no input. Nothing that it starts outlives it,
        and files in /tmp may not either.

        Args:
            command: A command or a script for bash.
        """
        return await self._run(["bash", "-c", command])

    async def _run_script(self, skill: str, path: str, arguments: list[str] | None = None) -> str:
        """Run a script that comes with a skill, in the working folder.

        Args:
            skill: The skill's name.
            path: The script, relative to the skill's folder, such as scripts/fill.py.
            arguments: Its command-line arguments. No shell expands them.
        """
        if skill not in self._skills:
            raise ValueError(f"This workspace knows no skill {skill!r}.{suggestion(skill, self._skills)}")
        script = self._skills[skill].reachable(path)
        if not script.is_file():
            raise FileNotFoundError(f"The skill {skill!r} has no file {path!r}.")
        interpreter = [] if os.access(script, os.X_OK) and _has_shebang(script) else [_interpreter(script)]
        return await self._run([*interpreter, str(script), *(arguments or ())])

    async def _run(self, command: list[str]) -> str:
        code, output = await self.shell.run(command, self.timeout)
        if code is None:
            raise OutcomeUnknown(f"It was stopped after {self.timeout:g} s. Its output so far:\n{output}")
        return f"{output}\n[Exit code {code}]" if code else output


def _paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def _write(caller: Caller, file: Path, label: str, text: str) -> None:
    if caller.is_model and not caller.is_approved and folded(file.name) == ".gitignore":
        old = read_text(file, label) if file.exists() else ""
        if not only_adds(old, text):
            raise PermissionError(
                f"{label!r} keeps files private. You may only add lines at its end, with no !."
            )
    write_text(file, label, text)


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
