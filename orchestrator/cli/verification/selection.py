"""From the paths on the command line to the documents that a model may see."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator import Workspace
from orchestrator.cli.errors import WrongUsage
from orchestrator.workspace.boundary import Boundary, real
from orchestrator.workspace.secrets import has_secret

MAX_DOCUMENTS = 200
_PROTECTED = "It is a well-known secret or setting, or the project protects it."


class Selection:
    """A path that is named may be hidden, or ignored by git. It may never be secret or protected."""

    def __init__(self, project: Workspace, paths: Iterable[Path]) -> None:
        self._project = project
        self._documents: dict[Path, Path] = {}  # by where they really are, so that each is taken once
        self._skipped: dict[Path, str] = {}
        for path in paths:
            self._add_named(path)

    @property
    def documents(self) -> list[str]:
        return [str(path) for path in self._documents.values()]

    @property
    def skipped(self) -> dict[str, str]:
        """Why each file or folder is left out."""
        return {str(path): why for path, why in self._skipped.items() if real(path) not in self._documents}

    def _add_named(self, path: Path) -> None:
        if not os.path.exists(path):
            raise WrongUsage(f"There is no file or folder {str(path)!r}.")
        try:
            boundary = Workspace(real(path) if path.is_dir() else real(path).parent).boundary
        except ValueError as error:  # the settings there cannot be read, so what they deny is unknown
            raise WrongUsage(str(error)) from None
        boundary.protect_like(self._project.boundary)
        boundary.allowed_ignored.add(self._project.boundary.allowed_ignored.paths)
        if self._is_protected(path, boundary):
            self._skipped[path] = _PROTECTED
        else:
            self._add(path, boundary)

    def _add(self, start: Path, boundary: Boundary) -> None:
        waiting = [start]
        while waiting:
            path = waiting.pop()
            if path != start and (why := self._why_skipped(path, boundary)):
                self._skipped[path] = why
                continue
            try:
                waiting += sorted(path.iterdir(), reverse=True)
            except OSError:  # a file, or a folder that cannot be listed and will be reported as unreadable
                self._documents.setdefault(real(path), path)
            if len(self._documents) > MAX_DOCUMENTS:
                raise WrongUsage(f"These paths hold more than {MAX_DOCUMENTS} documents. Name fewer.")

    def _why_skipped(self, path: Path, boundary: Boundary) -> str | None:
        if path.name.startswith("."):
            return "It is hidden."
        if path.name.startswith("~$"):
            return "It is the lock file of a document that is open in Office."
        if not real(path).is_relative_to(boundary.root) or (path.is_symlink() and os.path.isdir(path)):
            return "It is a link to a folder, or to a file elsewhere. To include it, name it."
        if self._is_protected(path, boundary):
            return _PROTECTED
        if any(part.startswith(".") for part in real(path).relative_to(boundary.root).parts):
            return "It is a link to a hidden file."
        try:
            boundary.readable(str(real(path)))
        except PermissionError:
            return "Git ignores it. To include it, name it."
        return None

    def _is_protected(self, path: Path, boundary: Boundary) -> bool:
        """Both as it is spelt and where it leads. A boundary does not look above its root, so this does."""
        spelt, found = Path(os.path.abspath(path)), real(path)
        try:
            boundary.reachable(str(found))
        except PermissionError:
            return True
        ways = (Path(os.path.relpath(form, self._project.folder)).parts for form in (spelt, found))
        return any(has_secret(("", *parts)) for parts in ways) or boundary.protected.covers(spelt)
