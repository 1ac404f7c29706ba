"""What git ignores, read from its files so that no git program is needed."""

import os
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from orchestrator.workspace.files import MAX_FILE
from orchestrator.workspace.project import repository_root

_Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that it counts from, the strongest first


class GitIgnores:
    """The rules as they stand now, for paths below `root`. Make one for each call, as it caches them.

    Letter case is ignored, since a file system may ignore it too.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        top = repository_root(root) or root
        rules = [each for file in _excludes(top) for each in _read(file, top)]
        for folder in reversed([up for up in (root, *root.parents) if up.is_relative_to(top)]):
            # Whoever chose an ignored folder to work in means the files in it.
            outer = [] if folder != top and _matches(rules, folder, is_folder=True) else rules
            rules = _read(folder / ".gitignore", folder) + outer
        self._rules: dict[Path, _Rules | None] = {root: rules}

    def covers(self, path: Path) -> bool:
        if path == self._root:
            return False
        rules = self._within(path.parent)
        return rules is None or _matches(rules, path, is_folder=os.path.isdir(path))

    def _within(self, folder: Path) -> _Rules | None:
        """None for an ignored folder, from which git lets no rule bring a file back."""
        unknown = []
        while folder not in self._rules:
            unknown.append(folder)
            folder = folder.parent
        rules = self._rules[folder]
        for folder in reversed(unknown):
            if rules is not None and not _matches(rules, folder, is_folder=True):
                rules = _read(folder / ".gitignore", folder) + rules
            else:
                rules = None
            self._rules[folder] = rules
        return rules


def only_adds(old: str, new: str) -> bool:
    """Whether a .gitignore with the new text still ignores all that it did."""
    before, after = old.rstrip().splitlines(), new.splitlines()
    return after[: len(before)] == before and not any("!" in line for line in after[len(before) :])


def _matches(rules: _Rules, path: Path, is_folder: bool) -> bool:
    for base, spec in rules:
        name = path.relative_to(base).as_posix().lower() + "/" * is_folder
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False


def _excludes(top: Path) -> list[Path]:
    git = top / ".git"
    if not git.exists():
        return []
    if git.is_file():  # a worktree or a submodule
        git = top / _text(git).removeprefix("gitdir:").strip()
        git /= _text(git / "commondir").strip()
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [git / "info/exclude", Path(settings, "git/ignore")]


def _text(file: Path) -> str:
    if not os.path.isfile(file):
        return ""
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        return stream.read(MAX_FILE)


def _read(file: Path, base: Path) -> _Rules:
    lines = _text(file).lower().split("\n")
    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except ValueError:  # git skips a line that it cannot read, and keeps the others
        spec = GitIgnoreSpec.from_lines(filter(_is_valid, lines))
    return [(base, spec)] if any(lines) else []


def _is_valid(line: str) -> bool:
    with suppress(ValueError):
        GitIgnoreSpec.from_lines([line])
        return True
    return False
