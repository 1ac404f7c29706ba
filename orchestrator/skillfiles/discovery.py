"""Finding skill files, in an order that depends on their paths alone."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from actors.values.keywords import checks_keywords
from orchestrator.skillfiles.header import holds_agents
from orchestrator.skillfiles.problems import SkillProblem
from orchestrator.workspace.boundary import AGENT_FOLDER, SKILL_FOLDERS
from orchestrator.workspace.project import project_folders, project_root, repository_root

MAX_DEPTH = 8
MAX_FOLDERS = 50_000
_SKIPPED = frozenset({".git", "node_modules", "__pycache__", ".venv"})
_CODEX_OWN = os.path.join(".codex", "skills", ".system")  # the skills that come with that program


@checks_keywords("conventional_folders")
def conventional_folders(project: str | os.PathLike[str] = ".") -> list[Path]:
    """Those of a project's usual skill folders that exist, the one that wins a clash first.

    From a subfolder, those up to the repository's root and beside the project's orchestrator.toml count too.
    """
    here = Path(project)
    steps = len(project_folders(here)) if repository_root(Path(os.path.abspath(here))) else 1
    above = (Path(os.path.normpath(here.joinpath(*[".."] * up))) for up in range(1, steps))
    bases = dict.fromkeys([here, *above, project_root(here)])
    names = (*SKILL_FOLDERS, AGENT_FOLDER)
    return [base / name for base in bases for name in names if (base / name).is_dir()]


def with_personal_folders(folders: list[Path]) -> list[Path]:
    """A project's usual folders and the user's own, the one that wins a clash first.

    The project's win, but Claude Code puts a person's skills before those of .claude/skills.
    """
    home = Path.home()
    first = next((at for at, each in enumerate(folders) if each.parent.name == ".claude"), len(folders))
    last = (".orchestrator/skills", ".agents/skills", ".codex/skills", AGENT_FOLDER)
    ordered = [*folders[:first], home / ".claude/skills", *folders[first:], *(home / name for name in last)]
    return list(filter(os.path.isdir, ordered))


def skill_paths(root: Path, seen: set[tuple[str, bool]], problems: list[SkillProblem]) -> Iterator[Path]:
    """Shallowest first, then by name. Links are followed, and what is in `seen` is not visited again."""
    if root.is_file():
        yield root
        return
    agents = holds_agents(root)
    waiting, visited = deque([(str(root), os.path.realpath(root), 0)]), 0
    while waiting:
        folder, resolved, depth = waiting.popleft()
        if (resolved, agents) in seen:
            continue
        seen.add((resolved, agents))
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
            if entry.name.lower() == "skill.md" or (agents and entry.name.lower().endswith(".md")):
                yield Path(entry.path)
            elif entry.name in _SKIPPED or entry.path.endswith(_CODEX_OWN) or not os.path.isdir(entry):
                continue
            elif depth == MAX_DEPTH:
                cause = (
                    f"Not searched, being more than {MAX_DEPTH} folders deep. Name it, if it holds skills."
                )
                problems.append(SkillProblem(Path(entry.path), None, cause, "warning"))
            else:
                below = os.path.realpath(entry) if entry.is_symlink() else os.path.join(resolved, entry.name)
                waiting.append((entry.path, below, depth + 1))
