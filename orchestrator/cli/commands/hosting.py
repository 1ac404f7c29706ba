"""What the commands share that run skills for others: `serve` and `worker`."""

import logging
import warnings
from pathlib import Path

from actors.values.masking import masked
from orchestrator import FileSkill, conventional_folders, load_skills
from orchestrator.app.orchestrator import engine_of
from orchestrator.cli.output import note
from orchestrator.cli.project.assemble import Assembly
from orchestrator.runs.text import inert


def keep_unnamed_folders_private(made: Assembly) -> None:
    """Skills in .claude/skills and the like were put there for the operator's own use."""
    home = made.config_path.parent if made.config_path else Path()
    named = [*(Path(each).expanduser() for each in made.setup.skills)]
    named += [home / Path(each).expanduser() for each in made.config.skills]
    with warnings.catch_warnings(action="ignore"):  # the assembly has reported what is broken
        found = {skill.path for skill in load_skills(*conventional_folders())}
        found -= {skill.path for skill in load_skills(*named)}
    resolved = {path.resolve() for path in found}
    registry, points = engine_of(made.app).registry, made.app.entry_points
    private = {
        name for name, s in points.items() if isinstance(s, FileSkill) and s.path.resolve() in resolved
    }
    if private:
        note(f"{len(private)} SKILL.md skills are not served. To serve their folder, name it: --skills DIR")
        registry.entry_points = {name: skill for name, skill in points.items() if name not in private}


class _Inert(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that no text in an error can pass for a record of its own.
        return inert(masked(super().format(record))).replace("\n", "\n    ")


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Inert("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # it logs callers' mistakes, with what they sent
