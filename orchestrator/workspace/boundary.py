"""Which paths the file tools may reach, and what each is called as a source."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.workspace.ignoring import GitIgnores
from orchestrator.workspace.patterns import Pattern, is_pattern
from orchestrator.workspace.secrets import folded, has_secret, is_secret, is_secret_entry

SKILL_FOLDERS = (".orchestrator/skills", ".agents/skills", ".claude/skills")
AGENT_FOLDER = ".claude/agents"
SIDE_FILES = ("", "-wal", "-shm", "-journal")
# Searched only when named, since they are large and nobody's own work.
BULK = frozenset({"node_modules", "__pycache__", ".venv"})


def real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _secrets_in(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder) if is_secret_entry(folder / name)]


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_named(path: Path) -> bool:
    """Whether its brackets are part of the name of something that exists."""
    return not {"*", "?"} & set(str(path)) and os.path.lexists(path)


def matches_something(path: Path) -> bool:
    """For an absolute entry of `protect`."""
    return os.path.lexists(path) or (is_pattern(path) and Pattern(path).may_match())


class _Places:
    """Paths and all below them, known by identity too, so that a link is no second way in."""

    def __init__(self, paths: Iterable[Path]) -> None:
        resolved = [real(path) for path in paths]
        self._names = {str(path).casefold() for path in resolved}
        self._identities = set(map(_identity, resolved)) - {None}

    def has(self, path: Path) -> bool:
        return str(path).casefold() in self._names or _identity(path) in self._identities

    def covers(self, path: Path) -> bool:
        return any(map(self.has, (path, *path.parents)))


class _Entries:
    """Paths and globs as an operator lists them."""

    def __init__(self, entries: Iterable[Path] = ()) -> None:
        self.paths: set[Path] = set()
        self._patterns: set[Pattern] = set()
        self.add(entries)

    def add(self, entries: Iterable[Path]) -> None:
        for path in set(entries) - self.paths:
            self.paths.add(path)
            if is_pattern(path) and not _is_named(path):
                self._patterns.add(Pattern(path.absolute()))

    def pattern_begins_at(self, path: str) -> bool:
        return bool(self._patterns) and any(pattern.begins_at(path) for pattern in self._patterns)

    def fits_pattern(self, path: Path) -> bool:
        return any(pattern.covers(path) for pattern in self._patterns)

    def covers(self, path: Path) -> bool:
        return self.fits_pattern(path) or _Places(self.paths).covers(path)


class Boundary:
    """With `nested`, the root is a skill's folder, which may lie within a protected one."""

    def __init__(self, root: Path, label: str, protect: Iterable[Path] = (), *, nested: bool = False) -> None:
        self.root, self._label, self._nested = real(root), label, nested
        self.protected = _Entries(protect)
        self.frozen = _Entries()
        self.allowed_ignored = _Entries()
        self.rule_files = _Entries()
        self.skill_paths: set[Path] = set()

    def protect_like(self, other: "Boundary") -> None:
        self.protected.add(other.protected.paths)

    def reachable(self, path: str) -> Path:
        """Where a path really leads. Raises `PermissionError` if that is out of bounds."""
        spelt = self.root / path
        found = real(spelt)
        # A loop of links leaves the rest of a path unresolved.
        if not found.is_relative_to(self.root) or real(found) != found:
            raise PermissionError(f"{path!r} leads outside {self._label}. Use a path within it.")
        forms = [
            form for form in (found, spelt, Path(os.path.normpath(spelt))) if form.is_relative_to(self.root)
        ]
        if (
            any(has_secret((self.root.name, *form.relative_to(self.root).parts)) for form in forms)
            or any(is_secret_entry(form) for form in forms if form != self.root)
            or any(map(self.protected.fits_pattern, forms))
            or self._private_places(found).covers(found)
        ):
            raise PermissionError(
                f"{path!r} is protected: file tools never reach secrets, .git, the store, configuration, "
                "or what the project protects or denies."
            )
        return found

    def readable(self, path: str) -> Path:
        """As `reachable`, but what git ignores needs a grant."""
        found = self.reachable(path)
        if self._is_withheld(found, GitIgnores(self.root)):
            entry = found.relative_to(self.root).as_posix()
            raise PermissionError(
                f"{path!r} is ignored by git, so it may be private.\nTo allow it: --allow-ignored "
                f"{shlex.quote(entry)}, workspace.allow_ignored in orchestrator.toml, "
                "or Workspace(allow_ignored=) in Python"
            )
        return found

    def writable(self, path: str) -> Path:
        found = self.reachable(path)
        if self.frozen.covers(found):
            raise PermissionError(
                f"{path!r} defines this run or is frozen, so file tools never change it. Write elsewhere."
            )
        spelt = "/".join(map(folded, (*found.parts, *Path(path).parts)))
        usual = [self.root / folder for folder in (*SKILL_FOLDERS, AGENT_FOLDER)]
        # A skill's file may be a link to a file with any name.
        linked = (file for folder in usual for file in folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))
        # A whole project may be one skill, and its other files are still there to be worked on.
        folders = (up for up in self._above(found) if up != self.root and not os.path.lexists(up / ".git"))
        loaded = (each for each in self.skill_paths if not self.root.is_relative_to(each))
        if (
            "skill.md" in (folded(found.name), folded(Path(path).name))
            or any(f"/{folder}/" in f"{spelt}/" for folder in (*SKILL_FOLDERS, AGENT_FOLDER))
            or any("skill.md" in map(folded, _names(folder)) for folder in folders)
            or _Places([*usual, *linked, *loaded]).covers(found)
        ):
            raise PermissionError(
                f"{path!r} would change a skill, which file tools never do. Write elsewhere."
            )
        return found

    def files(self, start: Path) -> Iterator[str]:
        """The readable files at or below `start`, relative to the root. No link to a folder is followed."""
        if start.is_file():
            yield start.relative_to(self.root).as_posix()
        private, ignores = self._private_places(start), GitIgnores(self.root)
        for top, folders, names in os.walk(start):
            here = Path(top)
            near = _Places(_secrets_in(here))
            folders[:] = sorted(
                name
                for name in folders
                if not (name in BULK or is_secret(here.name, name) or private.has(here / name))
                # A grant may name a file within an ignored folder.
                and (self.allowed_ignored.paths or not ignores.covers(here / name))
            )
            for name in sorted(names):
                file = here / name
                if is_secret_entry(file) or not os.path.isfile(file) or private.has(file) or near.has(file):
                    continue
                if self.protected.fits_pattern(file) or self._is_withheld(file, ignores):
                    continue
                with suppress(PermissionError):
                    if file.is_symlink():
                        self.readable(str(file))
                    yield file.relative_to(self.root).as_posix()

    def source(self, path: str) -> str:
        """One name for a file, however its path is spelt."""
        try:
            found = real(self.root / path)
        except ValueError:  # no path at all, as the tool itself will say
            return f"file:{path}"
        if not found.is_relative_to(self.root):
            return f"file:{found}"
        stored = self.root
        for part in found.relative_to(self.root).parts:
            names = _names(stored)
            if part not in names and (identity := _identity(stored / part)):  # case is ignored here
                part = next((name for name in names if _identity(stored / name) == identity), part)
            stored /= part
        return f"file:{stored.relative_to(self.root).as_posix()}"

    def absolute_source(self, path: str) -> str:
        return f"file:{self.root / self.source(path).removeprefix('file:')}"

    def _is_withheld(self, path: Path, ignores: GitIgnores) -> bool:
        return ignores.covers(path) and not self.allowed_ignored.covers(path)

    def _above(self, path: Path) -> list[Path]:
        return [folder for folder in path.parents if folder.is_relative_to(self.root)]

    def _private_places(self, near: Path) -> _Places:
        folders = {self.root, *self._above(near)}
        named = (path for folder in folders for path in _secrets_in(folder))
        given = (
            Path(f"{form}{end}") for p in self.protected.paths for form in (p, real(p)) for end in SIDE_FILES
        )
        places = (*named, *given)
        return _Places(p for p in places if not (self._nested and self.root.is_relative_to(real(p))))
