"""Where a project begins, seen from one of its folders."""

import os
import stat
from itertools import takewhile
from pathlib import Path

CONFIG_NAME = "orchestrator.toml"


def repository_root(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if os.path.lexists(up / ".git")), None)


def project_folders(folder: Path) -> list[Path]:
    """This folder and those above it, up to the repository's root. Nearest first, and absolute.

    Outside a repository the search ends below the home folder, and below any that another user could write.
    """
    folder = Path(os.path.abspath(folder))
    if (top := repository_root(folder)) is not None:
        return [up for up in (folder, *folder.parents) if up.is_relative_to(top)]
    return [folder, *takewhile(_is_own, folder.parents)]


def project_root(folder: Path) -> Path:
    """The nearest folder that has an orchestrator.toml, or else `folder`. It is relative if `folder` is."""
    for steps, up in enumerate(project_folders(folder)):
        if os.path.lexists(up / CONFIG_NAME):
            return Path(os.path.normpath(folder.joinpath(*[".."] * steps)))
    return folder


def _is_own(folder: Path) -> bool:
    if not (hasattr(os, "getuid") and folder.is_dir()) or folder in (folder.parent, Path.home()):
        return False
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
