"""One command in the sandbox, from the survey before it to the check after it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import anyio
import anyio.to_thread

from orchestrator.workspace.boundary import Boundary, real
from orchestrator.workspace.processes import run_process
from orchestrator.workspace.project import repository_root
from orchestrator.workspace.sandbox import git, system
from orchestrator.workspace.sandbox.mounts import Mounts
from orchestrator.workspace.sandbox.settings import Sandbox
from orchestrator.workspace.sandbox.survey import Survey, Surveyor

# Process 1 ignores most signals, so the command is its child.
_AS_CHILD = ("/bin/sh", "-c", '"$@"; exit $?', "sh")
_RESOLVER = Path("/etc/resolv.conf")


class Confinement:
    def __init__(self, boundary: Boundary, settings: Sandbox) -> None:
        self._boundary, self._settings, self._surveyor = boundary, settings, Surveyor(boundary)
        self._folder = folder = boundary.root
        # Resolved once, so that a command cannot turn one of them into a link to elsewhere.
        self._read, self._write = (
            {real(folder / os.path.expanduser(path)) for path in paths}
            for paths in (settings.read, settings.write)
        )
        if missing := sorted(path for path in self._read | self._write if not path.exists()):
            raise ValueError(f"The sandbox is to have {missing[0]}, which does not exist. Make it first.")
        self._writable = {folder, *self._write}
        self._trees = {folder, *self._read, *self._write}
        # Git needs the whole checkout, or it takes the rest for deleted. A home folder is never shown.
        top = repository_root(folder)
        if top is not None and not real(Path.home()).is_relative_to(top):
            self._trees.add(top)
            self._writable.update(filter(None, [git.git_folder(top)]))

    async def run(self, command: Sequence[str], timeout: float) -> tuple[int | None, str]:
        """As `run_process`. The output also says what was set aside."""
        with tempfile.TemporaryDirectory(prefix="sandbox-") as scratch:
            before, start = await anyio.to_thread.run_sync(self._prepare, Path(scratch))
            try:
                code, output = await run_process(
                    [*start, *_AS_CHILD, *command], self._folder, timeout, inherited=self._settings.env
                )
            finally:
                with anyio.CancelScope(shield=True):
                    notes = await anyio.to_thread.run_sync(lambda: list(self._undo(before)))
        if code and any(word in output for word in _SYMPTOMS):
            notes.append(_HINT if self._settings.network else f"{_HINT} It has no network.")
        return code, output + "".join(f"\n[{note}]" for note in notes)

    def _all_trees(self) -> set[Path]:
        return self._trees | set(filter(os.path.isdir, self._boundary.skill_paths))

    def _prepare(self, scratch: Path) -> tuple[Survey, list[str]]:
        trees, programs = self._all_trees(), system.installations(self._folder)
        survey = self._surveyor.survey(trees, programs)
        survey.hidden.update(filter(os.path.exists, system.SYSTEM_SECRETS), Path("/etc/ssh").glob("*_key"))
        survey.hidden -= self._read | self._write
        network = self._settings.network
        readable = trees | programs | set(filter(os.path.exists, [real(_RESOLVER)] if network else []))
        writable = {path for path in self._writable if path.exists() and real(path) == path}
        mounts = Mounts(readable, writable, survey, scratch).arguments()
        options = [*system.ISOLATION, *["--share-net"] * network, *mounts, "--chdir", str(self._folder)]
        for name, value in {"TMPDIR": "/tmp", **git.FILTER_VARIABLES}.items():
            options += "--setenv", name, value
        return survey, [str(system.bubblewrap()), *options, "--"]

    def _undo(self, before: Survey) -> Iterator[str]:
        """A mount needs something to cover, so a path that did not exist can only be checked afterwards."""
        after = self._surveyor.survey(self._all_trees())
        while locked := [p for p in after.hidden - before.hidden if p.is_dir() and not os.access(p, os.R_OK)]:
            for folder in locked:  # what it holds could be opened by name, but not found
                folder.chmod(folder.stat().st_mode | 0o700)
            after = self._surveyor.survey(self._all_trees())
        new_checkouts = after.checkouts - before.checkouts
        for path in sorted(after.guarded):
            is_control = path in after.controls
            was_guarded = path in (before.controls if is_control else before.guarded)
            is_same = was_guarded and after.links.get(path) == before.links.get(path)
            if is_same or not os.path.lexists(path) or not any(map(path.is_relative_to, self._writable)):
                continue
            if is_control and not git.is_harmless(path):
                yield self._set_aside(path)
            elif not is_control and not _is_checked_out(path, new_checkouts, before):
                yield from map(self._set_aside, _skill_files(path) or [path])
        for link, target in before.links.items():
            with suppress(FileExistsError, FileNotFoundError):
                link.symlink_to(target)
                yield f"{self._name(link)} was put back, since the shell may not change it."

    def _set_aside(self, path: Path) -> str:
        """Renamed and not deleted, since a person may have made it while the command ran."""
        names = (Path(f"{path}.blocked{number or ''}") for number in count())
        aside = next(name for name in names if not os.path.lexists(name))
        path.parent.chmod(path.parent.stat().st_mode | 0o700)
        path.rename(aside)
        return f"{self._name(path)} is now {aside.name}: the shell may not make rules, skills or settings."

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)


_SYMPTOMS = ("Read-only file system", "resource busy", "Network is unreachable", "resolve host", "resolution")
_HINT = (
    "This ran in a sandbox, which the user can widen with workspace.sandbox in orchestrator.toml. It writes "
    "only in the working folder and /tmp, and not to git's settings, rules, skills or secrets."
)


def _is_checked_out(path: Path, new_checkouts: set[Path], before: Survey) -> bool:
    """Whether it is a new clone's or worktree's copy of something that the command could not change."""
    places = (path.relative_to(top) for top in new_checkouts.intersection(path.parents))
    originals = (top / place for place in places for top in before.checkouts)
    return any(each in before.guarded and _adds_nothing(path, each) for each in originals)


def _adds_nothing(copy: Path, original: Path) -> bool:
    """A folder may lack some of the original's files, since git does not track them all."""
    try:
        if copy.is_symlink() and os.readlink(copy) != os.readlink(original):
            return False
        if copy.is_dir() and original.is_dir():
            return all(_adds_nothing(each, original / each.name) for each in copy.iterdir())
        is_alike = copy.is_file() and original.is_file() and copy.stat().st_size == original.stat().st_size
        return is_alike and copy.read_bytes() == original.read_bytes()
    except OSError:
        return False


def _skill_files(path: Path) -> list[Path]:
    """A folder that has become a skill keeps its other files."""
    is_plain = path.is_dir() and not path.is_symlink() and not path.name.startswith(".")
    return list(path.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")) if is_plain else []
