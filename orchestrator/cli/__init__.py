"""The `orchestrator` command. Each subcommand is one function, listed here."""

import gc
import io
import sys
from typing import Annotated

import typer

from orchestrator.cli.commands.backup import backup
from orchestrator.cli.commands.chat import chat
from orchestrator.cli.commands.check import check, show_blocked_routes_plainly
from orchestrator.cli.commands.console import console
from orchestrator.cli.commands.conversations import conversations
from orchestrator.cli.commands.decide import answer, approve, cancel, reject
from orchestrator.cli.commands.mcp import mcp
from orchestrator.cli.commands.replay import export, fork, replay
from orchestrator.cli.commands.resume import resume
from orchestrator.cli.commands.retry import retry
from orchestrator.cli.commands.run import run
from orchestrator.cli.commands.runs import pending as pending_command
from orchestrator.cli.commands.runs import prune, runs
from orchestrator.cli.commands.serve import serve
from orchestrator.cli.commands.show import show
from orchestrator.cli.commands.verify import verify
from orchestrator.cli.commands.why import why
from orchestrator.cli.commands.worker import worker
from orchestrator.cli.errors import FAILED, Problem
from orchestrator.cli.output import say
from orchestrator.cli.process import outliving_its_reader
from orchestrator.live.views import write
from supervisors.store import StoreError

__all__ = ["main"]

program = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's panels would echo an unknown option's escape sequences
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run,
    chat,
    verify,
    check,
    runs,
    pending_command,
    conversations,
    show,
    why,
    approve,
    reject,
    answer,
    resume,
    retry,
    replay,
    fork,
    export,
    cancel,
    prune,
    backup,
    mcp,
    console,
    serve,
    worker,
):
    program.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        write(sys.stdout, f"skill-orchestrator {version('skill-orchestrator')}\n")
        raise typer.Exit


@program.callback()
def _orchestrator(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run skills under a supervisor that governs every delegation."""


def main() -> None:
    # At Python's default, collecting while a provider's SDK loads takes a sixth of the start-up time.
    gc.set_threshold(10_000)
    sys.stdout, sys.stderr = outliving_its_reader(sys.stdout), outliving_its_reader(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    show_blocked_routes_plainly()
    try:
        program()
    except (Problem, StoreError) as problem:
        say(f"Error: {problem}")
        sys.exit(problem.exit_code if isinstance(problem, Problem) else FAILED)
