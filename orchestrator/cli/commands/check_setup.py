"""What `check` finds beyond the registry: in SKILL.md files, grants and MCP servers."""

import asyncio
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from actors.definitions.skill import without_patterns
from actors.definitions.toolset import Toolset
from actors.values.options import suggestion
from orchestrator import FileSkill, MCPError, MCPServer, Tool
from orchestrator.app.misspellings import require_known_arguments
from orchestrator.app.orchestrator import engine_of
from orchestrator.app.run_sync import run_blocking
from orchestrator.check.influence import Tools, influence_on
from orchestrator.check.report import (
    CheckFinding,
    CheckReport,
    RulesEntry,
    ServerEntry,
    condition_entries,
    report_on,
    some,
)
from orchestrator.cli.project.assemble import Assembly
from orchestrator.cli.project.ineffective import unread_files
from orchestrator.cli.project.mcp_servers import enabling_flag
from orchestrator.mcp.config import UnusedKeys
from orchestrator.skillfiles.grants import command_pattern, disallows, name_of
from orchestrator.skillfiles.header import READER
from orchestrator.workspace import TOOL_NAMES, WorkspaceTool
from orchestrator.workspace.shell import TURN_OFF
from supervisors.execution.abilities import ABILITIES
from supervisors.policy.authority import Authority

_CORRECT = "Correct it or remove it."


def full_report(made: Assembly, start_servers: bool) -> CheckReport:
    authority = made.authority
    usable = {s.server_name: s for s in authority.directory.values() if isinstance(s, MCPServer)}
    unstarted: list[CheckFinding] = []
    offered = run_blocking(_offered(usable, authority, unstarted)) if start_servers else {}
    listed = {name: tool for tools in offered.values() for name, tool in tools.items()}
    report = report_on(authority, made.app.entry_points, listed)
    _add_main_agent(report, made, listed)
    files = {name: skill for name, skill in authority.directory.items() if isinstance(skill, FileSkill)}
    report.problems = [problem for problem in report.problems if not _is_precaution(problem, made)]
    for problem in report.problems:
        if problem.kind == "blocked" and problem.path[0] in files:
            if wanted := [name for name in problem.names if not disallows(files[problem.path[0]], name)]:
                problem.fix = _grant_line(problem.path[0], wanted, made)
            else:
                problem.severity, problem.fix = "note", "Its disallowed-tools asks for this."
    for entry in report.skills:
        if skill := files.get(entry.name):
            entry.file, entry.requests, entry.lacks = _shown(skill.path), skill.requests, skill.lacks
            report.problems += missing_grants(skill, made)
    for each in made.skill_problems:
        finding = CheckFinding("file", _text(each.cause), "", file=_shown(each.path), line=each.line)
        finding.severity = "error" if each.severity == "error" else "note"
        report.problems.append(finding)
    for line in made.servers.problems:
        severity: Literal["note", "error"] = "note" if isinstance(line, UnusedKeys) else "error"
        report.problems.append(CheckFinding("server", _text(line), "", severity=severity))
    report.problems += (
        CheckFinding("settings", _text(line), "", severity="note") for line in made.unenforced
    )
    report.rules = [RulesEntry(_text(r.name), len(r.text.encode()), r.applies_to) for r in made.rules.files]
    for file, cause in made.rules.problems:
        report.problems.append(CheckFinding("rules", _text(cause), "", severity="note", file=_shown(file)))
    for file, cause in unread_files(Path(made.setup.folder)):
        report.problems.append(CheckFinding("unread", cause, "", severity="note", file=_shown(file)))
    report.problems += unstarted
    _add_servers(report, made, usable, {name: sorted(tools) for name, tools in offered.items()})
    _add_sandbox(report, made)
    return report


def _add_sandbox(report: CheckReport, made: Assembly) -> None:
    """Only if somebody has the shell."""
    tools = (made.authority.directory.get(name) for name in ("bash", "run_script"))
    shells = [tool.workspace.shell for tool in tools if isinstance(tool, WorkspaceTool)]
    shells += [made.workspace.shell for name in made.granted if name in ("bash", "run_script", "*")]
    if not shells:
        return
    settings, why = shells[0].settings, shells[0].why_unconfined
    if why:
        report.sandbox = "unavailable"
        message = f"Each command that no pattern grants waits for approval. {_text(why)}"
        report.problems.append(
            CheckFinding("sandbox", message, f"To do without it: {TURN_OFF}", severity="note")
        )
    else:
        report.sandbox = (
            "off" if settings is None else "works, with the network" if settings.network else "works"
        )


def _add_main_agent(report: CheckReport, made: Assembly, listed: Tools) -> None:
    """It joins what the entry points keep apart, so it is listed where that makes a new route."""
    skills = engine_of(made.app).registry.for_agents()
    paths = [route.path for route in report.routes if route.allowed and route.path[0] in skills]
    uses, _ = without_patterns(tuple(made.agent_tools))
    own = [use for use in uses if isinstance(use, Tool) and not isinstance(use, Toolset)]
    authority = Authority(
        {use.name: use for use in own} | {**made.authority.directory}, made.authority.policy
    )
    report.conditions = list(condition_entries(authority))  # they may extend to its own tools
    paths += [(name,) for name in authority.names(uses)]
    entry = influence_on("the main agent", [("main", *path) for path in paths], authority, listed)
    if entry and not any(each.covers(entry) for each in report.influence):
        report.influence = [*report.influence, entry]


def _text(text: str) -> str:
    """JSON cannot hold the lone surrogates of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _shown(path: os.PathLike[str]) -> str:
    return _text(os.fspath(path).removeprefix(os.path.join(os.getcwd(), "")))


def _is_precaution(problem: CheckFinding, made: Assembly) -> bool:
    """A policy may speak of a built-in tool that nobody is granted, or of a server that is not enabled."""
    if problem.kind != "unmatched" or problem.path:
        return False
    glob = problem.names[0]
    return glob.partition(".")[0] in made.servers.left_out or any(
        fnmatchcase(n, glob) for n in (*TOOL_NAMES, READER, *ABILITIES)
    )


def _grant_line(skill: str, names: Sequence[str], made: Assembly) -> str:
    """The whole line, since TOML takes a key only once."""
    key, value = (
        json.dumps(part, ensure_ascii=False)
        for part in (skill, list(dict.fromkeys([*made.config.grants.get(skill, ()), *names])))
    )
    return f"To grant it, under [grants] in {made.config_path or 'orchestrator.toml'}: {key} = {value}"


def missing_grants(skill: FileSkill, made: Assembly) -> Iterator[CheckFinding]:
    """What the skill asks for and does not get, with the way to give it."""
    authority = made.authority
    # A grant would not help with what the policy denies.
    lacks = [name for name in skill.lacks if not authority.policy.denial(name.partition("(")[0])]
    waiting = [name for name in lacks if name.partition(".")[0] in made.servers.left_out]
    grantable = [
        name for name in lacks if name in TOOL_NAMES or command_pattern(name) or authority.find(name)
    ]
    unknown = [name for name in lacks if name not in waiting and name not in grantable]
    flags = " ".join(dict.fromkeys(enabling_flag(name.partition(".")[0]) for name in waiting))
    for names, fix in (
        (grantable, _grant_line(skill.name, grantable, made)),
        (waiting, f"To enable the server: {flags}"),
        (unknown, "Nothing here goes by such a name, so no grant would help."),
    ):
        if names:
            message = f"{skill.name!r} runs without {some(names)}."
            yield CheckFinding("lacks", message, fix, (skill.name,), names, "note")


def _add_servers(
    report: CheckReport, made: Assembly, usable: dict[str, MCPServer], offered: dict[str, list[str]]
) -> None:
    report.servers = [
        ServerEntry(name, server.summary, name in usable, server.trusted, offered.get(name))
        for name, server in sorted((made.servers.left_out | usable).items())
    ]
    for name in made.servers.left_out:
        message = f"{name!r} is in {made.servers.file}, but not enabled."
        fix = f"To enable it: {enabling_flag(name)}, or a table [mcp.{name}] in orchestrator.toml"
        report.problems.append(CheckFinding("server", message, fix, names=[name], severity="note"))
    for where, name in dict.fromkeys(_written_names(made) if offered else ()):
        server, dot, _ = name.partition(".")
        if dot and server in offered and not any(fnmatchcase(tool, name) for tool in offered[server]):
            message = f"{where}: the server has no tool {name!r}.{suggestion(name, offered[server])}"
            report.problems.append(CheckFinding("unknown", message, _CORRECT, names=[name]))


def _written_names(made: Assembly) -> Iterator[tuple[str, str]]:
    authority = made.authority
    for name, definition in authority.directory.items():
        written = definition.requests if isinstance(definition, FileSkill) else map(name_of, definition.uses)
        yield from ((f"The uses of {name!r}", each) for each in written)
    yield from ((where, name) for name, where in made.granted.items())
    yield from (("The policy", name) for _, name in authority.policy.entries())


async def _offered(
    servers: Mapping[str, MCPServer], authority: Authority, problems: list[CheckFinding]
) -> dict[str, Tools]:
    offered: dict[str, Tools] = {}

    async def ask(name: str, server: MCPServer) -> CheckFinding | None:
        server.open()
        try:
            tools = await server.tools()
        except MCPError as error:
            return CheckFinding("server", _text(str(error)), "", names=[name])
        finally:
            await server.close()
        offered[name] = tools
        problems.extend(
            CheckFinding("unknown", _text(why), _CORRECT, names=[name]) for why in server.mistakes
        )
        try:
            require_known_arguments(authority.policy, {**authority.directory, **tools})
        except ValueError as error:
            return CheckFinding("unknown", _text(str(error)), _CORRECT, names=[name])
        return None

    problems += filter(None, await asyncio.gather(*(ask(*each) for each in servers.items())))
    return offered
