"""The parts of a repository that make git run programs, and keeping git right about hidden files."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.workspace.boundary import real

_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_TO_COMMON = "../..\n"
_NAMED_PATH = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n]+?)"?\s*$', re.IGNORECASE | re.MULTILINE)
# What `git init`, `git clone` and setting an author write. None of it names a program.
_PLAIN_LINE = re.compile(
    r'\s*(\[(core|user|extensions|(remote|branch) "[\w./-]+")\]'
    r"|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|objectformat|refstorage"
    r"|name|email|url|fetch|remote|merge) = (?!ext::)[^\\]*)?",
    re.IGNORECASE,
)
# With this filter, git reads a hidden file as what its index has, and so never commits the placeholder.
FILTER_VARIABLES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "filter.sandbox.clean",
    "GIT_CONFIG_VALUE_0": "cat >/dev/null; git cat-file blob :%f",
}


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        return ""


def git_folder(checkout: Path) -> Path | None:
    """Where its history is. A `.git` file is believed only if that repository points back at it."""
    entry = checkout / ".git"
    if entry.is_dir():
        return None if entry.is_symlink() else entry
    own = real(checkout / _text(entry).removeprefix("gitdir:").strip())
    is_worktree = own.parent.name == "worktrees" and (own.parents[1] / "HEAD").is_file()
    if is_worktree and real(own / _text(own / "gitdir").strip()) == entry:
        return own.parents[1]
    submodule = re.search(r"^\s*worktree = (.+)$", _text(own / "config"), re.MULTILINE)
    return own if submodule and real(own / submodule[1]) == checkout else None


def is_git_folder(names: set[str]) -> bool:
    """Whether git may take a folder with these entries for a repository, whatever the folder is called."""
    return "HEAD" in names and ("commondir" in names or {"objects", "refs"} <= names)


def controls(folder: Path, checkout: Path) -> Iterator[Path]:
    """The hooks and configuration of a git folder, its worktrees and its submodules, present or not."""
    common = folder / "../.." if _text(folder / "commondir") == _TO_COMMON else folder
    for each in {folder, real(common), *folder.glob("worktrees/*"), *_submodules(folder / "modules")}:
        yield from (each / name for name in _CONTROLS)
        for key, path in _NAMED_PATH.findall(_text(each / "config")):
            yield (each if key.lower() == "path" else checkout) / os.path.expanduser(path)


def _submodules(top: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(top):
        if "HEAD" in names:
            below[:] = {"modules"} & set(below)
            yield Path(folder)


def is_harmless(control: Path) -> bool:
    """Whether a new one is as git itself makes it for a new repository or worktree."""
    if control.is_symlink():
        return False
    match control.name:
        case "config":
            return all(map(_PLAIN_LINE.fullmatch, _text(control).split("\n")))
        case "hooks":
            return control.is_dir() and all(name.endswith(".sample") for name in os.listdir(control))
        case "commondir":
            return control.parents[1].name == "worktrees" and _text(control) == _TO_COMMON
        case ".git":
            return git_folder(control.parent) is not None
    return control.name == "gitdir"


def write_info(info: Path, copy: Path, hidden: Iterable[Path]) -> None:
    """Copy a repository's `info`, and add rules for `hidden`, which are relative to the checkout."""
    shutil.copytree(info, copy, symlinks=True)
    globs = ["/" + re.sub(r"[^\w./-]", "?", path.as_posix()) for path in hidden]
    for name, ending in (("exclude", ""), ("attributes", " filter=sandbox")):
        lines = ["" if (info / name).is_symlink() else _text(info / name), *(g + ending for g in globs), ""]
        (copy / name).unlink(missing_ok=True)  # it may be a link
        (copy / name).write_bytes(os.fsencode("\n".join(lines)))
