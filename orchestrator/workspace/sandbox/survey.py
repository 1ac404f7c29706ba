"""Finding what a command must not read, and what it must not change."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from orchestrator.workspace.boundary import BULK, SIDE_FILES, Boundary, real
from orchestrator.workspace.project_rules import RULE_NAMES
from orchestrator.workspace.sandbox import git
from orchestrator.workspace.secrets import folded, is_secret

OWN_FOLDER = ".orchestrator"
OWN_DEFINITIONS = ("skills", "agents")
# What a later run, another client or git obeys, in whichever folder it stands.
_OBEYED = {
    *RULE_NAMES,
    *("orchestrator.toml", ".mcp.json", ".claude", ".agents", ".codex", ".gitconfig", ".githooks", ".husky"),
}
_INSTALLED = BULK | {"site-packages"}
_LARGEST_BUNDLE = 2**22  # bytes of certificates
# A file system's clock is coarse, so a folder that changed this lately may change again at the same time.
_SETTLED_NS = 2 * 10**9


@dataclass
class Survey:
    hidden: set[Path] = field(default_factory=set)
    guarded: set[Path] = field(default_factory=set)
    """What may be read but not changed. Only what exists is listed."""
    controls: set[Path] = field(default_factory=set)
    """Those of the guarded paths that git obeys."""
    checkouts: set[Path] = field(default_factory=set)
    links: dict[Path, str] = field(default_factory=dict)
    """Where the guarded links point. A mount would follow a link, so it cannot hold one in place."""

    def guard(self, paths: Iterable[Path], *, for_git: bool = False) -> None:
        for path in filter(os.path.lexists, paths):
            path = real(path.parent) / path.name
            self.guarded.add(path)
            if for_git:
                self.controls.add(path)
            if path.is_symlink():
                self.links[path] = os.readlink(path)


class _Search(Enum):
    """What a folder is searched for. Git obeys a repository anywhere, so every search looks for those."""

    ALL = auto()
    SECRETS = auto()  # among installed packages, whose rules and skills no run loads
    GIT = auto()  # in hidden folders and git's own


class _Listing(NamedTuple):
    """What matters of one folder's entries. Paths are strings here, since a tree may have very many."""

    version: tuple[int, ...]
    folders: list[tuple[str, _Search]]
    hidden: list[str]
    guarded: list[str]
    is_checkout: bool = False
    is_git_folder: bool = False


class Surveyor:
    """It lists a folder again only once that has changed, so a large tree costs one `stat` for each."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._listings: dict[tuple[str, _Search], _Listing] = {}

    def survey(self, trees: Iterable[Path], flat: Iterable[Path] = ()) -> Survey:
        """Of `trees` at any depth, and of the `flat` folders' own entries."""
        found, boundary, seen = Survey(), self._boundary, set[tuple[str, _Search]]()
        for folder in flat:
            found.hidden.update(map(Path, self._listing(str(folder)).hidden))
        waiting = [(str(tree), _Search.ALL) for tree in trees]
        for each in waiting:
            if each in seen:
                continue
            seen.add(each)
            listing = self._listing(*each)
            waiting += listing.folders
            found.hidden.update(map(Path, listing.hidden))
            found.guard(map(Path, listing.guarded))
            if listing.is_git_folder:
                found.guard(git.controls(Path(each[0]), Path(each[0])), for_git=True)
            if listing.is_checkout:
                found.checkouts.add(checkout := Path(each[0]))
                if (history := git.git_folder(checkout)) != checkout / ".git":
                    found.guard([checkout / ".git"], for_git=True)
                if history is not None:
                    found.guard(git.controls(history, checkout), for_git=True)
                    waiting.append((str(history), _Search.GIT))
        private = (form for path in boundary.protected.paths for form in (path, real(path)))
        found.hidden.update(Path(f"{path}{end}") for path in private for end in SIDE_FILES)
        skills = (path for path in boundary.skill_paths if not boundary.root.is_relative_to(path))
        found.guard([*boundary.frozen.paths, *boundary.rule_files.paths, *skills])
        found.hidden = {real(path) for path in found.hidden if os.path.exists(path)}
        return found

    def _listing(self, folder: str, search: _Search = _Search.ALL) -> _Listing:
        rules = len(self._boundary.protected.paths), len(self._boundary.frozen.paths)
        try:
            status = os.stat(folder)
            version = (status.st_ino, status.st_ctime_ns, *rules)
            if (known := self._listings.get((folder, search))) and known.version == version:
                return known
            with os.scandir(folder) as entries:
                listing = self._sorted(folder, list(entries), version, search)
        except PermissionError:  # a command could open it with chmod, and nobody knows what is in it
            return _Listing((), [], [folder], [])
        except OSError:
            return _Listing((), [], [], [])
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
            self._listings[folder, search] = listing
        return listing

    def _sorted(
        self, folder: str, entries: list[os.DirEntry[str]], version: tuple[int, ...], search: _Search
    ) -> _Listing:
        boundary, here = self._boundary, os.path.basename(folder)
        names = {entry.name for entry in entries}
        listing = _Listing(version, [], [], [], ".git" in names, git.is_git_folder(names))
        for entry in entries:
            name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
            if search is _Search.GIT or name == ".git":
                listing.folders.extend([(entry.path, _Search.GIT)] if is_folder else [])
                continue
            if search is _Search.ALL:
                listing.guarded.extend(self._guarded(folder, entry, listing.is_checkout))
            is_hidden = is_secret(here, name) or (not is_folder and folded(name) == "credentials")
            if is_hidden and search is _Search.SECRETS and _is_part_of_package(entry):
                is_hidden = False
            if is_hidden := is_hidden or boundary.protected.pattern_begins_at(entry.path):
                listing.hidden.append(entry.path)
            if is_folder:
                below = _Search.GIT if is_hidden else _Search.SECRETS if name in _INSTALLED else search
                listing.folders.append((entry.path, below))
        return listing

    def _guarded(self, folder: str, entry: os.DirEntry[str], is_checkout: bool) -> Iterator[str]:
        if entry.name in _OBEYED or self._boundary.frozen.pattern_begins_at(entry.path):
            yield entry.path
        elif entry.name == OWN_FOLDER:
            yield from _own_definitions(entry)
        elif entry.name.lower() == "skill.md":
            # A whole project may be one skill, and its other files are still there to be worked on.
            is_project = is_checkout or self._boundary.root.is_relative_to(folder)
            yield entry.path if is_project else folder


def _is_part_of_package(entry: os.DirEntry[str]) -> bool:
    """Whether only its name is a secret's, as with the package kubeconfig or TLS's root certificates."""
    if entry.is_dir():
        return not entry.name.startswith(".")
    if entry.name.endswith(".pem") and entry.is_file():
        with suppress(OSError), open(entry.path, "rb") as stream:
            text = stream.read(_LARGEST_BUNDLE)
            return b"BEGIN CERTIFICATE" in text and b"PRIVATE KEY" not in text and not stream.read(1)
    return False


def _own_definitions(entry: os.DirEntry[str]) -> Iterator[str]:
    """The folder itself is not guarded, since another run may make it for its store at any time."""
    if entry.is_symlink():
        yield entry.path
    yield from (os.path.join(entry.path, name) for name in OWN_DEFINITIONS)
