"""`orchestrator check`: what each skill can reach, and what stands in its way."""

import os
import shlex
import warnings
from typing import Annotated, Any

import msgspec
import typer

from orchestrator.check.views import mermaid, tree
from orchestrator.cli import options, process
from orchestrator.cli.commands.check_setup import full_report
from orchestrator.cli.errors import FAILED, Problem, WrongUsage
from orchestrator.cli.output import note
from orchestrator.cli.project.assemble import Setup, assemble
from orchestrator.cli.project.load_file import split_target
from orchestrator.live.views import write
from orchestrator.runs.text import inert
from supervisors.policy.routes import BlockedRouteWarning


def check(
    file: Annotated[str | None, typer.Argument(metavar="FILE.py", help="The file with the skills.")] = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    start_mcp: Annotated[
        bool, typer.Option("--start-mcp", help="Start the enabled MCP servers, and check the tools' names.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print skills, routes and problems as JSON.")
    ] = False,
    as_mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
) -> None:
    """List the routes from skills to tools, and whether the policy allows them. No skill runs.

    Exits with 1 if it finds an error, 2 for wrong usage, and 0 otherwise.
    """
    if as_json and as_mermaid:
        raise WrongUsage("Give --json or --mermaid, not both.")
    out = process.reserve_stdout()
    setup = Setup.of(skills, grant, enable_mcp, file=_file(file), config=config, local=True)
    made = assemble(setup, quiet=True)
    report = full_report(made, start_mcp)
    if not (report.skills or report.problems or report.servers or report.rules or made.config_path):
        why = f"{file} registers no skill" if file else "Found no SKILL.md skill and no orchestrator.toml"
        raise WrongUsage(
            f"{why}, so there is nothing to check. Name a Python file with skills, or --skills DIR."
        )
    if as_json:
        text = inert(msgspec.json.encode(report).decode())
    else:
        text = mermaid(report) if as_mermaid else tree(report, colour=out.isatty())
    try:
        write(out, text + "\n")
    except OSError as error:
        raise Problem(f"The report could not be written: {error.strerror}.") from None
    raise typer.Exit(FAILED if report.errors else 0)


def _file(target: str | None) -> str | None:
    if target is None:
        return None
    if os.path.isdir(target):
        raise WrongUsage(f"For a folder of SKILL.md files: orchestrator check --skills {shlex.quote(target)}")
    if not (":" in target or "." in target or "/" in target):
        raise WrongUsage("Name the file to check, as in: orchestrator check flow.py")
    file, skill = split_target(target)
    if skill is not None:
        raise WrongUsage(f"check covers every skill in a file. Leave out ':{skill}'.")
    return str(file)


def show_blocked_routes_plainly() -> None:
    """For the other commands: Python's own form would quote a line of source, perhaps one of ours."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, BlockedRouteWarning):
            note(f"{message}\n")
        else:
            usual(message, category, *rest, **named)

    warnings.showwarning = show
