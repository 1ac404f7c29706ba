"""One name for each page and file of a run, however tools, models and people spell it."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from actors.evidence.urls import PageNames, url_in, without_login

_PLAIN = re.compile(r"(?!www\.)[\w.-]+", re.IGNORECASE)  # such as a tool's name


class Source(NamedTuple):
    name: str
    file: str | None = None  # its absolute path, if it is a local file


def path_in(name: str) -> str | None:
    """The path in "file:PATH", in a local file:// URI, or in a name that is itself an absolute path."""
    if name[:5].lower() != "file:":
        return name if name.startswith("/") else None
    if name.lower().startswith(("file:///", "file://localhost/")):
        return unquote(urlsplit(name).path, errors="surrogateescape")
    return path_in(name[5:]) if name.lower().startswith("file://", 5) else name[5:]


class SourceNames:
    """A source keeps the first name under which the run met it, so a program sees the name that it gave.

    `folder` is where the run began. `earlier` has the names from before a resume, each with its file if
    that does not follow from the name.
    """

    def __init__(self, folder: str, earlier: Mapping[str, str | None]) -> None:
        self._folder = folder
        self._pages = PageNames()
        self._files: dict[str, str] = {}  # names, by absolute path
        self._inodes: dict[tuple[int, int], str] = {}  # the first path of each
        self._known: set[str] = set()
        # Only names given in this process. After a resume, the same name in another place is a moved file.
        self._taken: set[str] = set()
        self.unrecorded: list[Source] = []
        """Files whose path does not follow from their name. A resume needs these in `earlier`."""
        if earlier:
            self._folder = os.path.realpath(folder if os.path.isdir(folder) else ".")
            self.learn(earlier)

    def learn(self, earlier: Mapping[str, str | None]) -> None:
        """Take over names that were given before this process had the run."""
        root = os.path.realpath(self._folder)
        for name in [name for name in earlier if name not in self._known]:
            self._known.add(name)
            self._pages.add(name)
            if path := earlier[name] or path_in(name):
                self._files.setdefault(os.path.normpath(os.path.join(root, path)), name)

    def add(self, name: str, root: str | None = None, is_path: bool = False) -> list[Source]:
        """Every source that a tool's name for one may stand for, the likeliest first.

        A new file is named relative to `root`, the tool's own folder, or else to where the run began.
        With `is_path`, the name is a path although "file:" does not say so.
        """
        if not is_path and _PLAIN.fullmatch(name):
            return [Source(name)]
        path = path_in(name)
        is_bare = path is None or name.startswith("/")
        if path is None and is_path and "://" not in name and not url_in(name):
            path = name
        if path is None or not (files := self._readings(path)):
            return [Source(self._pages.add(name))]
        home = os.path.realpath(self._folder)
        for file in files:
            # A tool that has a folder of its own may mean a file that is in none of these places.
            is_certain = os.path.isabs(path) or os.path.exists(file)
            if file not in self._files:
                usual = _file_name(file, home)
                wanted = name if is_bare and file == files[0] else _file_name(file, root or home)
                free = (each for each in (wanted, usual) if not is_certain or each not in self._taken)
                twin = self._twin(file) if file == files[0] else None
                self._files[file] = chosen = self._files[twin] if twin else next(free, f"file:{file}")
                self._known.add(chosen)
                if chosen != usual:
                    self.unrecorded.append(Source(chosen, file))
            if is_certain:
                self._taken.add(self._files[file])
        return [Source(self._files[file], file) for file in files]

    def meant(self, text: str) -> list[str]:
        """The names that a person or a model may mean by this, the likeliest first. There is at least one."""
        # Models drop the "file:" or "https://" of a name, and that misleads nobody.
        names = [text if text in self._known else None, self._pages.find(text)]
        names += map(self._files.get, self._readings(path) if (path := path_in(text)) else ())
        names.append(without_login(text))
        if not path:
            names += [f"file:{text}", self._pages.find(f"web:{text}")]
            names += map(self._files.get, self._readings(text))
        else:  # as a tool with a folder of its own would have it
            names.append(f"file:{os.path.normpath(path)}")
        found = [name for name in dict.fromkeys(names) if name is not None]
        return sorted(found, key=lambda name: bool(path) and name not in self._known)

    def _twin(self, file: str) -> str | None:
        """An earlier path of this very file: a hard link, or another letter case where that is ignored."""
        try:
            status = os.stat(file)
            first = self._inodes.setdefault((status.st_dev, status.st_ino), file)
            return first if first != file and os.path.samefile(first, file) else None
        except OSError:
            return None

    def _readings(self, path: str) -> list[str]:
        """Once the process is in another folder, a relative path has two readings.

        Most tools open it from there, but one that has a root of its own means by it what it meant before.
        """
        try:
            path = os.path.expanduser(path) if path.startswith("~/") else path
            spelt = os.path.join(os.path.realpath(self._folder), path)
            readings = [os.path.realpath(spelt), os.path.realpath(path)]
        except (OSError, ValueError):  # no path at all, as the tool itself will say
            return []
        if readings[0] != readings[1]:
            readings.sort(key=lambda reading: not os.path.exists(reading))
        # A link may have led elsewhere when the file was written.
        return list(dict.fromkeys([*readings, os.path.normpath(spelt)]))


def _file_name(file: str, root: str) -> str:
    return "file:" + file.removeprefix(os.path.join(root, ""))
