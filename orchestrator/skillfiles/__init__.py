"""SKILL.md files as skills."""

from orchestrator.skillfiles.discovery import conventional_folders
from orchestrator.skillfiles.loader import SkillFiles, load_skills
from orchestrator.skillfiles.problems import SkillFileWarning, SkillProblem
from orchestrator.skillfiles.skill import FileSkill

__all__ = [
    "FileSkill",
    "SkillFileWarning",
    "SkillFiles",
    "SkillProblem",
    "conventional_folders",
    "load_skills",
]
