"""Finds the Orchestrator in a loaded file, and the entry point to run."""

import ast
import re
import shlex
from pathlib import Path
from types import ModuleType
from typing import Any

from actors.definitions.skill import ActorDefinition, Definition
from actors.values.options import suggestion
from orchestrator import Orchestrator, Skill, Tool
from orchestrator.cli.errors import Problem, WrongUsage, described
from orchestrator.cli.project.load_file import split_target


def file_and_name(target: str) -> tuple[Path | None, str | None]:
    """A bare word is a SKILL.md skill's name, even if some file or folder is called that too."""
    if re.fullmatch(r"\w[\w.-]*", target) and not target.lower().endswith(".py"):
        return None, target
    return split_target(target)


def own_app(module: ModuleType, file: Path) -> Orchestrator | None:
    apps = {name: value for name, value in vars(module).items() if isinstance(value, Orchestrator)}
    # They may differ in policy, so a guess will not do.
    if len(set(apps.values())) > 1 and "app" not in apps:
        raise WrongUsage(f"{file} has several Orchestrators: {', '.join(apps)}. Call the one to use `app`.")
    return apps.get("app") or next(iter(apps.values()), None)


def names_orchestrator(file: Path) -> bool:
    """The source is asked, since `import *` puts the name in a module that never uses it."""
    nodes = ast.walk(ast.parse(file.read_bytes()))
    return any(getattr(node, key, None) == "Orchestrator" for node in nodes for key in ("id", "attr", "name"))


def default_app(module: ModuleType, file: Path) -> Orchestrator:
    """Tools and Actors are registered too, since `uses` may list them by name."""
    try:
        return Orchestrator(_definitions(module).values())
    except Exception as error:
        raise Problem(f"{file} could not be loaded.\n{described(error)}") from None


def entry_point(app: Orchestrator, module: ModuleType, file: Path, name: str | None) -> Skill[..., Any]:
    entries = app.entry_points
    if name is not None and name in entries:
        return entries[name]
    if name is None and len(entries) == 1:
        return next(iter(entries.values()))
    defined = _definitions(module)
    listing = "".join(f"\n  {_summary(skill)}" for skill in entries.values())
    if name is not None:
        why = _why_not(name, defined.get(name)) or f"{file} has no skill {name!r}.{suggestion(name, entries)}"
    elif entries:
        example = shlex.quote(f"{file}:{next(iter(entries))}")
        why = f"Name the skill to run, as in: orchestrator run {example}"
    elif any(isinstance(definition, Skill) for definition in defined.values()):
        why = f"The Orchestrator in {file} has no entry point. Pass it the skills to run: Orchestrator([...])"
    else:
        why = f"{file} has no skill. Write one: @skill above async def NAME(ctx: Context, ...)"
    raise WrongUsage(f"{why}\nEntry points:{listing}" if entries else why)


def _why_not(name: str, found: Definition | None) -> str | None:
    if isinstance(found, Tool):
        return f"{name!r} is a tool, and only a skill can be run. Write a skill that calls it."
    if isinstance(found, ActorDefinition):
        return f"{name!r} is an Actor, which takes messages. Write a skill that starts it."
    if found is None:
        return None
    if found.name != name:
        return f"That skill is named {found.name!r}."
    return f"{name!r} is not an entry point. To make it one, pass it to the file's Orchestrator([...])."


def _definitions(module: ModuleType) -> dict[str, Definition]:
    """By the variables that hold them."""
    found = {
        name: vars(value).get("_definition") if isinstance(value, type) else value
        for name, value in vars(module).items()
    }
    return {name: value for name, value in found.items() if isinstance(value, Definition)}


def _summary(skill: Skill[..., Any]) -> str:
    first_line = skill.description.partition("\n")[0]
    return f"{skill.name}({', '.join(skill.signature.names)})  {first_line}".rstrip()
