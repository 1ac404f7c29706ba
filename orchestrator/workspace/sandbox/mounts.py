"""Bubblewrap's arguments for one command."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from orchestrator.workspace.boundary import real
from orchestrator.workspace.sandbox import git
from orchestrator.workspace.sandbox.survey import OWN_DEFINITIONS, OWN_FOLDER, Survey
from orchestrator.workspace.sandbox.system import DEVICES, SYSTEM

MAX_MOUNTS = 2_000
_PLACEHOLDER = b"# Hidden by the sandbox.\n"
_MOST_PADDED = 2**20


def _within(path: Path, places: Collection[Path]) -> bool:
    return path in places or any(above in places for above in path.parents)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    given = set(paths)
    return sorted(path for path in given if given.isdisjoint(path.parents))


class Mounts:
    """`scratch` is an empty folder that lasts as long as the command, which never sees it."""

    def __init__(self, readable: set[Path], writable: set[Path], survey: Survey, scratch: Path) -> None:
        self._writable, self._survey, self._scratch = writable, survey, scratch
        self._readable = {path for path in readable if not _within(real(path), writable)}
        self._places = {*map(real, self._readable), *writable}
        self._hidden = _outermost(p for p in survey.hidden if _within(p, {*self._places, *SYSTEM}))
        guarded = (real(path) for path in survey.guarded if os.path.exists(path))
        self._guarded = _outermost(path for path in guarded if _within(path, writable))

    def arguments(self) -> list[str]:
        """A later mount covers an earlier one, so their order is from the widest to the narrowest."""
        mounts = [*self._machine(), *self._shown(), *self._kept(), *self._git_rules(), *self._covered()]
        if len(mounts) > MAX_MOUNTS:
            raise ValueError(
                f"The sandbox would have to hide or guard more than {MAX_MOUNTS:,} paths, so nothing ran. "
                "Protect their folders rather than single files, or use a smaller working folder."
            )
        return [*(str(word) for mount in mounts for word in mount), "--remount-ro", "/"]

    def _machine(self) -> Iterator[tuple[object, ...]]:
        yield from (("--tmpfs", path) for path in sorted({Path("/tmp"), Path.home()} - {Path("/")}))
        for path in SYSTEM:
            is_link = path.is_symlink()
            yield ("--symlink", os.readlink(path), path) if is_link else ("--ro-bind-try", path, path)
        yield DEVICES

    def _shown(self) -> Iterator[tuple[object, ...]]:
        yield from (("--ro-bind", path, path) for path in _outermost(map(real, self._readable)))
        for path in _outermost(self._readable):
            if not _within(path, {*self._places, *SYSTEM}):
                yield "--symlink", real(path), path
        writable = [("--bind", path, path) for path in _outermost(self._writable)]
        yield from writable
        # Renaming a folder would take what is protected in it to another path. A mount point cannot be
        # renamed, even once it is covered. Covering it lets files still be moved in and out of the folder.
        above = {up for path in (*self._hidden, *self._guarded, *self._survey.links) for up in path.parents}
        yield from (("--bind", up, up) for up in sorted(above) if _within(up.parent, self._writable))
        yield from writable

    def _kept(self) -> Iterator[tuple[object, ...]]:
        return (("--ro-bind", path, path) for path in self._guarded)

    def _git_rules(self) -> Iterator[tuple[object, ...]]:
        by_info: dict[Path, list[Path]] = {}
        for checkout in self._survey.checkouts:
            if (folder := git.git_folder(checkout)) and _within(folder, self._places):
                below = (path.relative_to(checkout) for path in self._hidden if checkout in path.parents)
                by_info.setdefault(folder / "info", []).extend(below)
        for number, (info, hidden) in enumerate(by_info.items()):
            if hidden and not info.is_symlink():
                info.mkdir(exist_ok=True)
                git.write_info(info, copy := self._scratch / f"info-{number}", hidden)
                yield "--ro-bind", copy, info

    def _covered(self) -> Iterator[tuple[object, ...]]:
        for number, path in enumerate(self._hidden):
            if not path.is_dir():
                yield "--ro-bind", _placeholder(path, self._scratch / str(number)), path
                continue
            yield "--tmpfs", path
            definitions = [path / name for name in OWN_DEFINITIONS if path.name == OWN_FOLDER]
            granted = [place for place in self._places if path in place.parents]
            for place in _outermost(p for p in (*definitions, *granted) if p.exists() and not p.is_symlink()):
                yield "--bind" if place in self._writable else "--ro-bind", place, place
                inner = _outermost(each for each in self._survey.hidden if place in each.parents)
                for each in inner:
                    yield ("--tmpfs", each) if each.is_dir() else ("--ro-bind", os.devnull, each)
                if place in self._writable:
                    below = (real(p) for p in self._survey.guarded if place in real(p).parents)
                    yield from (("--ro-bind-try", p, p) for p in _outermost(below) if p not in inner)
            yield "--remount-ro", path


def _placeholder(hidden: Path, file: Path) -> Path:
    """It has the hidden file's size and mode, or git would call that file changed without comparing."""
    status = hidden.stat()
    with file.open("wb") as stream:
        stream.write(_PLACEHOLDER.ljust(min(status.st_size, _MOST_PADDED), b"\n"))
        stream.truncate(status.st_size)
    file.chmod(0o444 | (status.st_mode & 0o111))
    return file
