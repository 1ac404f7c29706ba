"""The one way from a file, flags, the environment and orchestrator.toml to an app."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import Struct, json, to_builtins
from msgspec.structs import replace

from actors.agent.project_rules import rules_section
from actors.definitions.skill import Definition, Use
from actors.values.options import suggestion
from orchestrator import (
    BlockedRouteWarning,
    FileSkill,
    MCPServer,
    MiniAgent,
    Orchestrator,
    Sandbox,
    SkillFileWarning,
    SkillProblem,
    Workspace,
    conventional_folders,
    load_skills,
    main_agent,
)
from orchestrator.app.misspellings import near_miss
from orchestrator.app.orchestrator import engine_of, rebuild
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.keyboard import is_attended
from orchestrator.cli.output import note
from orchestrator.cli.project.entry import default_app, names_orchestrator, own_app
from orchestrator.cli.project.grants import Granting
from orchestrator.cli.project.ineffective import misspelt_variables, unenforced_settings
from orchestrator.cli.project.load_file import load
from orchestrator.cli.project.mcp_servers import Servers, enabling_flag
from orchestrator.cli.store import DEFAULT, asked_for, written_in
from orchestrator.cli.verification.judging import verify_documents
from orchestrator.config import FILE_NAME, Config, read_config
from orchestrator.config.loader import place_of
from orchestrator.config.models import chosen_model
from orchestrator.config.precedence import chosen_limits
from orchestrator.config.settings import WorkspaceSettings
from orchestrator.runs.origin import ATTENDED, MAIN_AGENT, SETUP, Origin
from orchestrator.runs.text import counted
from orchestrator.skillfiles.discovery import with_personal_folders
from orchestrator.skillfiles.grants import name_of
from orchestrator.skillfiles.header import READER
from orchestrator.storage.backends import files_of, store_at, url_of
from orchestrator.workspace import WorkspaceTool
from orchestrator.workspace.boundary import Boundary, matches_something
from orchestrator.workspace.project import project_folders, project_root
from orchestrator.workspace.project_rules import ProjectRules, read_project_rules
from supervisors.approval.middleware import ASK_USER
from supervisors.execution.abilities import ABILITIES
from supervisors.policy.authority import Authority
from supervisors.policy.routes import blocked_route_warning

MOST_BROKEN_SHOWN = 10
Repeated = list[str] | None  # a flag that may be given any number of times


class Setup(Struct, frozen=True, kw_only=True):
    """All that decides which app is made. Only `store` may hold a secret, so the rest can be stored."""

    file: str | None = None
    skills: tuple[str, ...] = ()
    model: str | None = None
    """Any more than one, with commas between them, are fallbacks."""
    settings: dict[str, Any] = {}
    config: str | None = None
    grants: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    """Those of `.mcp.json` that the operator has enabled."""
    allow_ignored: tuple[str, ...] = ()
    store: str | None = None
    local: bool = False
    """Whether the caller is the operator, who may read the working folder anyway."""
    verifies: bool = False
    """Whether the skill is that of `orchestrator verify`, in place of a file's."""
    folder: str = "."
    """The project. The paths above are relative to it."""

    @classmethod
    def of(cls, skills: Repeated, grants: Repeated, servers: Repeated, **rest: Any) -> "Setup":
        return cls(
            skills=tuple(skills or ()), grants=tuple(grants or ()), servers=tuple(servers or ()), **rest
        )

    def arguments(self) -> list[str]:
        """Those with which `run` or `chat` would have this setup again, but for the store."""
        settings = [f"{name}={json.encode(value).decode()}" for name, value in self.settings.items()]
        flags: dict[str, Iterable[str | None]] = {
            "--model": [self.model],
            "--setting": settings,
            "--skills": self.skills,
            "--grant": self.grants,
            "--allow-ignored": self.allow_ignored,
            "--enable-mcp": self.servers,
            "--config": [self.config if self.config != FILE_NAME else None],
        }
        given = (word for flag, values in flags.items() for each in values if each for word in (flag, each))
        return [*([self.file] if self.file else []), *given]


@dataclass(frozen=True)
class Assembly:
    app: Orchestrator
    setup: Setup
    """With the folder, the environment's choices and the prompt's answers filled in: the one to store."""
    config: Config
    config_path: Path | None
    module: ModuleType | None
    workspace: Workspace
    agent_tools: list[Use]
    granted: dict[str, str]
    """Every name that the operator granted, and where."""
    servers: Servers
    skill_problems: list[SkillProblem]
    unenforced: list[str]
    """The restrictions of `.claude/settings.json` that do not hold."""
    rules: ProjectRules

    @property
    def authority(self) -> Authority:
        return engine_of(self.app).registry.authority

    def origin(self, main_agent: bool = False) -> dict[str, Any]:
        """What a run keeps, so that `resume` can make this app again."""
        origin = {SETUP: to_builtins(replace(self.setup, store=None)), MAIN_AGENT: main_agent}
        if self.setup.local and is_attended():
            origin[ATTENDED] = True
        elif not (files_of(self.app.store) or url_of(self.app.store)):
            origin[ATTENDED] = False  # a question would be lost with the process
        elif ASK_USER.name in self.granted:
            origin[ATTENDED] = True
        return origin

    def began(self, origin: Origin) -> bool:
        """Whether a stored run with this origin was started with the same setup."""
        return bool(origin.get(SETUP) == json.decode(json.encode(self.origin()[SETUP])))

    def main_agent(self, goal: str, input: object = None, conversation: str | None = None) -> MiniAgent[str]:
        agent = self.config.agent
        return main_agent(
            self.app,
            goal,
            self.agent_tools,
            input=input,
            conversation=conversation,
            instructions=agent.instructions,
            max_turns=agent.max_turns,
        )


def assemble(setup: Setup, *, ask: bool = False, quiet: bool = False, again: bool = False) -> Assembly:
    """Raises `Problem`. It starts no server and contacts no model.

    With `ask`, a person at a terminal may enable servers. `quiet` is for a command that itself reports
    broken files, blocked routes and servers that were left out. `again` is for a stored setup, in which the
    environment has had its say.
    """
    variables = {} if again else dict(os.environ)
    for line in misspelt_variables(variables):
        note(line)
    setup = replace(
        setup,
        model=setup.model if setup.model is not None else variables.get("ORCHESTRATOR_MODEL") or None,
        config=setup.config if setup.config is not None else variables.get("ORCHESTRATOR_CONFIG") or None,
        store=asked_for(setup.store),
        folder=os.path.abspath(setup.folder),
    )
    try:
        with _held_warnings() as held:
            assembly = _assemble(setup, ask, quiet)
    except (ValueError, OSError) as error:
        raise WrongUsage(str(error)) from None
    # Only now is the policy whole. A file that keeps its own warning quiet is left in peace.
    matters = BlockedRouteWarning in held or _has_skill_files(assembly.app)
    if matters and not quiet and (warning := blocked_route_warning(assembly.authority)):
        warnings.warn(warning, stacklevel=1)
    return assembly


def _assemble(setup: Setup, ask: bool, quiet: bool) -> Assembly:
    project = Path() if setup.folder == os.getcwd() else Path(setup.folder)
    root = project_root(project)
    path = root / FILE_NAME if setup.config is None else project / setup.config
    config_path = path if setup.config is not None or os.path.lexists(path) else None
    config, home = read_config(path) if config_path else Config(), path.parent
    for above in project_folders(root)[1:] if config_path == root / FILE_NAME else ():
        if os.path.lexists(above / FILE_NAME):
            note(f"{above / FILE_NAME} does not apply, since {path} is nearer. To use it: --config FILE")
    built_in = [verify_documents] if setup.verifies else []
    module, app = (
        _from_file(project / setup.file, config_path) if setup.file else (None, Orchestrator(built_in))
    )
    own, defined = engine_of(app).spec, engine_of(app).registry.authority.directory
    given, usual = (
        [*_within(project, setup.skills), *_within(home, config.skills)],
        conventional_folders(project),
    )
    folders = [*given, *(with_personal_folders(usual) if setup.local else usual)]

    servers = Servers(project if (project / ".mcp.json").exists() else root, config.mcp, home)
    servers.left_out = {name: each for name, each in servers.left_out.items() if each.name not in defined}
    servers.enable(setup.servers)
    named = {use.partition(".")[0] for d in defined.values() for use in d.uses if isinstance(use, str)}
    # A lone Python skill that names no server has no use for another program's .mcp.json.
    if given or usual or len(app.entry_points) != 1 or not named.isdisjoint(servers.left_out):
        if ask:
            servers.ask()
        if not quiet:
            _mention(servers)

    configured = written_in(config, home)
    stores = [store_at(each) for each in (setup.store, configured, app.store, root / DEFAULT) if each]

    workspace = _workspace(config.workspace, project, path, setup.allow_ignored)
    granting = Granting(workspace, servers, defined)
    everyone: list[Use] = [*granting.reading] if setup.local else []
    everyone += granting.uses([*setup.grants, *(each.name for each in servers.enabled.values())], "--grant")
    grants = {glob: granting.uses(words, f"{path}: grants.{glob}") for glob, words in config.grants.items()}
    agent_tools = [*everyone, *granting.uses(config.agent.tools, f"{path}: agent.tools")]

    files = load_skills(*folders, grant=grants | {"*": [*everyone, *grants.get("*", ())]})
    workspace.add_skills(files)  # `protect` binds read_skill_file, which needs no grant
    clash = "Left out, since the Python file defines this name too. Rename one."
    shadowed = [SkillProblem(s.path, None, clash, "error") for s in files if s.name in defined]
    problems = [*files.problems, *shadowed]
    names = [skill.name for skill in files]
    policy = granting.policy(config.policy, path, names)
    loaded = [skill for skill in files if skill.name not in defined]
    private = list(chain.from_iterable(map(files_of, stores)))
    rules = _rules(project, workspace, defined.values(), private) if setup.local else ProjectRules()
    spec = dataclasses.replace(
        own,
        definitions=(*own.definitions, *loaded, *servers.usable.values()),
        configured_policy=policy,
        limits=chosen_limits(own.limits, config.limits, note),
        ceiling=own.ceiling.tightened_by(config.limits),
        model=chosen_model(setup.model, setup.settings, own.model, config.model, note),
        project_rules=rules_section([(each.name, each.applies_to, each.text) for each in rules.files]),
        store=stores[0],
        private_files=tuple(chain.from_iterable(map(files_of, stores[1:]))),
    )
    registry = rebuild(app, spec).registry
    _share_rules(workspace, defined.values())
    for other in {each.workspace for each in defined.values() if isinstance(each, WorkspaceTool)}:
        _configure(other, config.workspace, path)
    if setup.file:
        _freeze(project / setup.file, [*workspace, *defined.values()])
    for name, where in granting.names.items():
        if why := granting.unknown(name, registry.authority.directory):
            raise WrongUsage(f"{where}: {why}")
    known = [*registry.authority.directory, *(tool.name for tool in workspace), READER]
    for key, name in () if quiet else policy.entries():
        if key != "indirect" and (why := granting.unknown(name, known)):
            if near_miss(name, known):
                escape = f"If another app has that name, write it as the glob '[{name[0]}]{name[1:]}'."
                raise WrongUsage(f"{place_of(('policy', key, name), path)}: {why}\n{escape}")
            note(f"{path}: policy.{key}: {why}")
        elif key == "approve" and name in ABILITIES and name not in defined:
            note(f"{path}: policy.approve cannot hold {name}. To take it away, list it in policy.deny.")

    for glob in config.grants:
        if not any(fnmatchcase(name, glob) for name in names):
            note(f"{path}: grants.{glob} matches no SKILL.md skill.{suggestion(glob, names)}")
    for name in servers.configured.keys() - named - {each.partition(".")[0] for each in granting.names}:
        if not any(fnmatchcase(f"{name}.*", glob) for glob in granting.names):
            note(f'{path}: nobody is granted the server {name!r}. Add "{name}.*" to [grants] or agent.tools.')
    granted = [*granting.names, *(name_of(use) for use in everyone), *defined, *ABILITIES]
    unenforced = list(unenforced_settings(workspace.claude_settings, granted))
    if not quiet:
        _mention_skills([*files.left_out, *shadowed], files.unheeded, set(folders) - {*given, *usual})
        left_out = [SkillProblem(file, None, cause, "warning") for file, cause in rules.problems]
        _mention_files("", left_out, "files of rules are left out")
        for line in unenforced:
            note(line)
        for glob in config.policy.indirect:
            if not any(fnmatchcase(name, glob) for name in registry.authority.directory):
                note(f"{path}: policy.indirect.{glob} matches no skill.")
        _expect_tools(registry.authority, granting.names)
    # Named, so that a resume misses the file and does not go on without its policy.
    named_config = (setup.config or os.path.relpath(path, project)) if config_path else None
    setup = replace(setup, servers=tuple(servers.enabled), config=named_config)
    return Assembly(
        app,
        setup,
        config,
        config_path,
        module,
        workspace,
        agent_tools,
        granting.names,
        servers,
        problems,
        unenforced,
        rules,
    )


def _from_file(file: Path, config_path: Path | None) -> tuple[ModuleType, Orchestrator]:
    module = load(file)
    own = own_app(module, file)
    if own is None and names_orchestrator(file):
        what = f"only {config_path} applies" if config_path else "default limits and no policy apply"
        note(f"{file} makes no Orchestrator at its top level, so {what}.")
    return module, own or default_app(module, file)


def workspace_of(setup: Setup) -> Workspace:
    """The working folder of a stored setup, found without running any of its code."""
    project = Path(setup.folder)
    path = project / setup.config if setup.config else project_root(project) / FILE_NAME
    config = read_config(path) if setup.config else Config()
    return _workspace(config.workspace, project, path, setup.allow_ignored)


def _workspace(
    place: WorkspaceSettings, project: Path, config_path: Path, allowed: tuple[str, ...]
) -> Workspace:
    home = config_path.parent
    folder = project if place.folder is None else _within(home, [place.folder])[0]
    protect = [config_path.absolute()]
    for entry in place.protect:
        # A configuration kept elsewhere means the working folder's *.pem too.
        meant = {Path(os.path.abspath(_within(base, [entry])[0])) for base in (home, folder)}
        if not any(map(matches_something, meant)):
            note(f"{config_path}: workspace.protect: {entry!r} matches nothing yet.")
        protect += meant
    ignored = [
        Path(os.path.abspath(path))
        for path in (*_within(project, allowed), *_within(home, place.allow_ignored))
    ]
    for path in ignored:
        if not matches_something(path):
            note(f"{path} is allowed though git ignores it, but matches nothing yet.")
    workspace = Workspace(folder, protect=protect, allow_ignored=ignored, timeout=place.timeout)
    _configure(workspace, place, config_path)
    return workspace


def _configure(workspace: Workspace, place: WorkspaceSettings, config_path: Path) -> None:
    """What the configuration says of the shell and of trust goes before what the Python file says."""
    given = place.sandbox
    try:
        workspace.declare_trust(place.untrusted, place.trusted)
        if given is False:
            workspace.set_sandbox(False)
        elif given is not True:
            home = config_path.parent.absolute()
            read, write = (list(map(str, _within(home, paths))) for paths in (given.read, given.write))
            workspace.set_sandbox(Sandbox(read=read, write=write, env=given.env, network=given.network))
    except ValueError as error:
        raise ValueError(f"{config_path}: workspace: {error}") from None


def _rules(
    project: Path, workspace: Workspace, definitions: Iterable[Definition], private: list[Path]
) -> ProjectRules:
    """An import reaches no file that any workspace protects, and each holds a write to what was read."""
    own = {each.workspace.boundary for each in definitions if isinstance(each, WorkspaceTool)}
    strictest = Boundary(project, "the project", private)
    strictest.allowed_ignored.add(workspace.boundary.allowed_ignored.paths)
    for boundary in workspace.boundary, *own:
        strictest.protect_like(boundary)
    rules = read_project_rules(project, strictest)
    for boundary in workspace.boundary, *own:
        boundary.rule_files.add(rules.paths)
    return rules


def _share_rules(workspace: Workspace, definitions: Iterable[Definition]) -> None:
    """The flags and the configuration hold for the Python file's own `Workspace` too."""
    for boundary in {each.workspace.boundary for each in definitions if isinstance(each, WorkspaceTool)}:
        boundary.protect_like(workspace.boundary)
        boundary.allowed_ignored.add(workspace.boundary.allowed_ignored.paths)


def _freeze(file: Path, definitions: list[Definition]) -> None:
    """The policy is in the file or in a module that it imports, so no file tool may change those."""
    loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    # Installed packages are left out, since each write would be compared with thousands of files.
    own = [Path(name).resolve() for name in loaded if isinstance(name, str) and "site-packages" not in name]
    for boundary in {each.workspace.boundary for each in definitions if isinstance(each, WorkspaceTool)}:
        boundary.frozen.add([file.absolute(), *(path for path in own if path.is_relative_to(boundary.root))])


def _expect_tools(authority: Authority, granted: dict[str, str]) -> None:
    """Only a server that has started can tell whether the name of a tool is misspelt."""
    for name, where in (*granted.items(), *((name, "The policy") for _, name in authority.policy.entries())):
        if isinstance(server := authority.toolset_of(name), MCPServer) and name != server.name:
            server.expect(name, where)


def _within(folder: Path, paths: list[str] | tuple[str, ...]) -> list[Path]:
    return [folder / os.path.expanduser(path) for path in paths]


def _has_skill_files(app: Orchestrator) -> bool:
    return any(isinstance(skill, FileSkill) for skill in app.entry_points.values())


def _mention(servers: Servers) -> None:
    for problem in servers.problems:
        note(problem)
    for name in servers.left_out:
        note(f"The MCP server {name!r} of {servers.file} is left out. To use it: {enabling_flag(name)}")


def _mention_skills(
    left_out: list[SkillProblem], unheeded: Sequence[SkillProblem], personal: set[Path]
) -> None:
    """The user's own folders are there in every project, so their fields get one line in all."""
    _mention_files("Not loaded: ", left_out, "were not loaded")
    own = {each.path for each in unheeded if not personal.isdisjoint(each.path.parents)}
    _mention_files(
        "", [each for each in unheeded if each.path not in own], "fields do not take effect as written"
    )
    if own:
        note(f"Some fields of {counted(len(own), 'personal skill')} have no effect. See: orchestrator check")


def _mention_files(label: str, problems: list[SkillProblem], what: str) -> None:
    for problem in problems[:MOST_BROKEN_SHOWN]:
        note(f"{label}{problem}")
    if rest := problems[MOST_BROKEN_SHOWN:]:
        note(f"{len(rest):,} more {what}. To list them: orchestrator check")


@contextmanager
def _held_warnings() -> Iterator[set[type[Warning]]]:
    """`catch_warnings` would also undo the filters that the user's file sets."""
    usual, held = warnings.showwarning, set[type[Warning]]()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if category in (BlockedRouteWarning, SkillFileWarning):
            held.add(category)
        else:
            usual(message, category, *rest, **named)

    warnings.showwarning = show
    try:
        yield held
    finally:
        if warnings.showwarning is show:
            warnings.showwarning = usual
