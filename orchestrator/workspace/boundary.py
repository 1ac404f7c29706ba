"""Which paths the file tools may reach, and what each is called as a source."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.workspace.patterns import Pattern, is_pattern

SKILL_FOLDERS = (".orchestrator/skills", ".agents/skills", ".claude/skills")
_PRIVATE = frozenset({".git", ".orchestrator", "orchestrator.toml", ".envrc"})
_PRIVATE_STARTS = (".env.", ".env-", ".env_", ".env~", ".mcp.json", "mcp.json")
_SIDE_FILES = ("", "-wal", "-shm", "-journal")
# Searched only when named, since they are large and nobody's own work.
_BULK = frozenset({"node_modules", "__pycache__", ".venv"})


def real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def _folded(name: str) -> str:
    """Some file systems ignore letter case, and trailing dots and spaces."""
    return name.casefold().rstrip(". ")


def _is_private(name: str) -> bool:
    name = _folded(name)
    return name in _PRIVATE or name.startswith(_PRIVATE_STARTS) or name.endswith(".env")


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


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


class Boundary:
    def __init__(
        self, root: Path, label: str, protect: Iterable[Path] = (), freeze: Iterable[Path] = ()
    ) -> None:
        self.root, self._label = real(root), label
        self._protected: set[Path] = set()
        self._patterns: set[Pattern] = set()
        self.frozen = list(freeze)
        self.skill_paths: set[Path] = set()
        self.protect(protect)

    def protect(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._protected.add(path)
            if is_pattern(path) and not _is_named(path):
                self._patterns.add(Pattern(path.absolute()))

    def protect_like(self, other: "Boundary") -> None:
        self._protected |= other._protected
        self._patterns |= other._patterns

    def readable(self, path: str) -> Path:
        """Where a path really leads. Raises `PermissionError` if that is out of bounds."""
        spelt = self.root / path
        found = real(spelt)
        # A loop of links leaves the rest of a path unresolved.
        if not found.is_relative_to(self.root) or real(found) != found:
            raise PermissionError(f"{path!r} leads outside {self._label}. Use a path within it.")
        parts = found.relative_to(self.root).parts
        if spelt.is_relative_to(self.root):
            parts += spelt.relative_to(self.root).parts
        by_pattern = self._fits_pattern(found) or self._fits_pattern(Path(os.path.normpath(spelt)))
        if by_pattern or any(map(_is_private, parts)) or self._private_places(found).covers(found):
            raise PermissionError(
                f"{path!r} is protected: file tools never reach secrets, .git, the store or configuration."
            )
        return found

    def writable(self, path: str) -> Path:
        found = self.readable(path)
        if _Places(self.frozen).covers(found):
            raise PermissionError(
                f"{path!r} defines this run, so file tools never change it. Write elsewhere."
            )
        spelt = "/".join(map(_folded, (*found.parts, *Path(path).parts)))
        usual = [self.root / folder for folder in SKILL_FOLDERS]
        # A skill's file may be a link to a file with any name.
        linked = (file for folder in usual for file in folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))
        if (
            "skill.md" in (_folded(found.name), _folded(Path(path).name))
            or any(f"/{folder}/" in f"{spelt}/" for folder in SKILL_FOLDERS)
            or any("skill.md" in map(_folded, _names(folder)) for folder in self._above(found))
            or _Places([*usual, *linked, *self.skill_paths]).covers(found)
        ):
            raise PermissionError(
                f"{path!r} would change a skill, which file tools never do. Write elsewhere."
            )
        return found

    def files(self, start: Path) -> Iterator[str]:
        """The readable files at or below `start`, relative to the root. No link to a folder is followed."""
        if start.is_file():
            yield start.relative_to(self.root).as_posix()
        private = self._private_places(start)
        for top, folders, names in os.walk(start):
            here = Path(top)
            near = _Places(here / name for name in names if _is_private(name))
            folders[:] = sorted(
                name
                for name in folders
                if not (name in _BULK or _is_private(name) or private.has(here / name))
            )
            for name in sorted(names):
                file = here / name
                if _is_private(name) or not os.path.isfile(file) or private.has(file) or near.has(file):
                    continue
                if self._fits_pattern(file):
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

    def _fits_pattern(self, path: Path) -> bool:
        return any(pattern.covers(path) for pattern in self._patterns)

    def _above(self, path: Path) -> list[Path]:
        return [folder for folder in path.parents if folder.is_relative_to(self.root)]

    def _private_places(self, near: Path) -> _Places:
        folders = {self.root, *self._above(near)}
        named = (folder / name for folder in folders for name in _names(folder) if _is_private(name))
        given = (
            Path(f"{form}{end}") for p in self._protected for form in (p, real(p)) for end in _SIDE_FILES
        )
        # A skill's own folder may lie within a private one.
        return _Places(path for path in (*named, *given) if not self.root.is_relative_to(real(path)))
