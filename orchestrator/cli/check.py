"""`orchestrator check`: what each skill can reach, and what stands in its way."""

import sys
import warnings
from typing import Annotated, Any

import msgspec
import typer

from orchestrator import Orchestrator
from orchestrator.cli import process
from orchestrator.cli.check_report import report_on
from orchestrator.cli.check_views import mermaid, tree
from orchestrator.cli.entry import default_app, own_app
from orchestrator.cli.loading import load, split_target
from orchestrator.cli.problems import FAILED, Problem, WrongUsage
from orchestrator.live.text import inert
from orchestrator.live.views import write
from supervisors.routes import BlockedRouteWarning


def check(
    file: Annotated[str | None, typer.Argument(metavar="FILE.py", help="The file with the skills.")] = None,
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BlockedRouteWarning)  # the report has them all
        app = _app(file)
    report = report_on(app._authority, app.entry_points)
    if not report.skills:
        raise WrongUsage(f"{file} registers no skill, so there is nothing to check.")
    if as_json:
        text = inert(msgspec.json.encode(report).decode())
    else:
        text = mermaid(report) if as_mermaid else tree(report, colour=out.isatty())
    try:
        write(out, text + "\n")
    except OSError as error:
        raise Problem(f"The report could not be written: {error.strerror}.") from None
    raise typer.Exit(FAILED if report.errors else 0)


def _app(target: str | None) -> Orchestrator:
    if target is None or not (":" in target or "." in target or "/" in target):
        raise WrongUsage("Name the file to check, as in: orchestrator check flow.py")
    file, skill = split_target(target)
    if skill is not None:
        raise WrongUsage(f"check covers every skill in a file. Leave out ':{skill}'.")
    module = load(file)
    own = own_app(module, file)
    if own is None and "Orchestrator" in vars(module):
        note = f"Note: {file} makes no Orchestrator at its top level, so it is checked with no policy."
        write(sys.stderr, inert(note) + "\n")
    return own or default_app(module, file)


def show_blocked_routes_plainly() -> None:
    """For the other commands: Python's own form would quote a line of source, perhaps one of ours."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, BlockedRouteWarning):
            write(sys.stderr, f"Note: {inert(str(message))}\n\n")
        else:
            usual(message, category, *rest, **named)

    warnings.showwarning = show
