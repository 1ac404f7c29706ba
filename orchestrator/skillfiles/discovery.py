"""Finding skill files, in an order that depends on their paths alone."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from actors.values.keywords import checks_keywords
from orchestrator.skillfiles.problems import SkillProblem
from orchestrator.workspace.boundary import SKILL_FOLDERS
from orchestrator.workspace.project import project_root

MAX_DEPTH = 8
MAX_FOLDERS = 50_000
_SKIPPED = frozenset({".git", "node_modules", "__pycache__", ".venv"})


@checks_keywords("conventional_folders")
def conventional_folders(project: str | os.PathLike[str] = ".") -> list[Path]:
    """Those of a project's usual skill folders that exist, the one that wins a clash first.

    From a subfolder, those beside the project's orchestrator.toml count too.
    """
    bases = dict.fromkeys([Path(project), project_root(Path(project))])
    return [base / folder for base in bases for folder in SKILL_FOLDERS if (base / folder).is_dir()]


def skill_paths(root: Path, seen: set[str], problems: list[SkillProblem]) -> Iterator[Path]:
    """Shallowest first, then by name. Links are followed, and what is in `seen` is not visited again."""
    if root.is_file():
        yield root
        return
    waiting, visited = deque([(str(root), os.path.realpath(root), 0)]), 0
    while waiting:
        folder, resolved, depth = waiting.popleft()
        if resolved in seen:
            continue
        seen.add(resolved)
        if (visited := visited + 1) > MAX_FOLDERS:
            cause = f"The search stopped after {MAX_FOLDERS:,} folders. Name the skills' own folder."
            problems.append(SkillProblem(root, None, cause, "error"))
            return
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            problems.append(SkillProblem(Path(folder), None, f"Cannot be read: {error.strerror}.", "error"))
            continue
        for entry in entries:
            if entry.name.lower() == "skill.md":
                yield Path(entry.path)
            elif entry.name in _SKIPPED or not os.path.isdir(entry):
                continue
            elif depth == MAX_DEPTH:
                cause = (
                    f"Not searched, being more than {MAX_DEPTH} folders deep. Name it, if it holds skills."
                )
                problems.append(SkillProblem(Path(entry.path), None, cause, "warning"))
            else:
                below = os.path.realpath(entry) if entry.is_symlink() else os.path.join(resolved, entry.name)
                waiting.append((entry.path, below, depth + 1))
