"""Loading folders of skill files into one flat collection."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from actors.definitions.skill import WithTools
from actors.values.keywords import checks_keywords
from orchestrator.skillfiles.discovery import skill_paths
from orchestrator.skillfiles.grants import Grant, SkillGrants
from orchestrator.skillfiles.header import Header, is_agent_file
from orchestrator.skillfiles.names import Naming
from orchestrator.skillfiles.problems import Broken, NoHeader, SkillFileWarning, SkillProblem
from orchestrator.skillfiles.skill import FileSkill
from orchestrator.workspace import WorkspaceTool

_MOST_WARNED = 10


class SkillFiles:
    """The skills that loaded, for `Orchestrator([...])` or `uses=`, and the `problems` that were met."""

    def __init__(
        self, skills: Mapping[str, FileSkill], problems: list[SkillProblem], clashes: list[SkillProblem]
    ) -> None:
        self._skills = skills
        self.problems = tuple(sorted(problems + clashes, key=lambda each: (each.path, each.line or 0)))
        lost = set(clashes)
        self.left_out = tuple(each for each in self.problems if each.severity == "error" or each in lost)
        """The problems that kept a file from loading."""
        self.unheeded = tuple(problem for skill in skills.values() for problem in skill.header.unheeded)
        """The warnings about fields that do not take effect as written, such as `hooks`."""

    @property
    def with_tools(self) -> tuple[WithTools, ...]:
        """For `uses=`: each of these skills, with permission to cause the tools that it reaches."""
        return tuple(skill.with_tools for skill in self)

    def __iter__(self) -> Iterator[FileSkill]:
        return iter(self._skills.values())

    def __len__(self) -> int:
        return len(self._skills)

    def __contains__(self, skill: object) -> bool:
        return skill in self._skills or skill in self._skills.values()

    def __getitem__(self, name: str) -> FileSkill:
        return self._skills[name]

    def __repr__(self) -> str:
        return f"<SkillFiles: {len(self)} skills, {len(self.problems)} problems>"


@checks_keywords("load_skills")
def load_skills(*folders: str | os.PathLike[str], grant: Grant = ()) -> SkillFiles:
    """Load each SKILL.md in or below these folders. Of two with one name, only one stays.

    In a `.claude/agents` folder, each Markdown file is a skill.

    `grant` is what the skills may have: tools, names and globs, or a mapping from skill-name globs to those.

    Pass the objects that those names stand for to `Orchestrator` too. Each skill has its `path`, the tools
    that it `requests`, and those of them that it `lacks`. Files that cannot be loaded give one
    `SkillFileWarning`.

    A name that two files claim goes to one that no other skill bundles, then to one whose folder has that
    name, then to the folder given first, and then to the shallower file. The search follows links, and
    skips `.git`, `node_modules`, `.venv` and `__pycache__`.
    """
    grants = SkillGrants(grant)
    headers: list[Header] = []
    broken: list[Path] = []
    problems: list[SkillProblem] = []
    seen: set[tuple[str, bool]] = set()
    roots = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]
    for folder, root in zip(folders, roots, strict=True):
        if not root.exists():
            raise FileNotFoundError(f"There is no skill folder {str(folder)!r}. Check the path.")
        for path in skill_paths(root, seen, problems):
            try:
                header = Header(path)
                if header.name in grants.taken:
                    raise Broken(f"{header.name!r} is the name of something granted. Rename the skill.")
            except Broken as error:
                if isinstance(error, NoHeader) and is_agent_file(path):  # such as a README.md
                    problems.append(
                        SkillProblem(path, None, "It has no header, so it is no agent.", "warning")
                    )
                    continue
                problems.append(SkillProblem(path, error.line, str(error), "error"))
                broken.append(path)
            else:
                headers.append(header)
    naming = Naming(headers, broken, roots, grants.addresses)
    skills = {name: FileSkill(header) for name, header in naming.chosen.items()}
    grants.apply(skills, naming.contested)
    for workspace in dict.fromkeys(use.workspace for use in grants.objects if isinstance(use, WorkspaceTool)):
        workspace.add_skills(skills.values())
    problems += (problem for skill in skills.values() for problem in skill.header.problems)
    loaded = SkillFiles(skills, problems, naming.left_out)
    if errors := [str(problem) for problem in loaded.problems if problem.severity == "error"]:
        more = [f"And {len(errors) - _MOST_WARNED} more, in .problems"] if errors[_MOST_WARNED:] else []
        text = "\n".join(["Some skill files were not loaded:", *errors[:_MOST_WARNED], *more])
        warnings.warn(SkillFileWarning(text), stacklevel=3)  # 2 is checks_keywords
    return loaded
