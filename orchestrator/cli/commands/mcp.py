"""`orchestrator mcp`: the entry points as an MCP server on standard input and output."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import anyio
import typer

from actors.values.fingerprint import key_from
from actors.values.masking import masked
from orchestrator import Err, Pending
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options, process
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.output import say
from orchestrator.cli.pending import Commands, request
from orchestrator.cli.project.assemble import Assembly, Setup, assemble
from orchestrator.config import FILE_NAME
from orchestrator.mcp.errors import MISSING_EXTRA
from orchestrator.workspace.project import project_root

if TYPE_CHECKING:
    from orchestrator.mcp.server.offer import Offer

ClientApprovals = Annotated[
    bool, typer.Option("--client-approvals", help="Let the client's user approve calls, in its forms.")
]


def mcp(
    file: options.File = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    client_approvals: ClientApprovals = False,
) -> None:
    """Offer each entry point as a tool to an MCP client, over standard input and output."""
    incoming, outgoing = _reserve_stdin(), process.reserve_stdout()
    try:
        from orchestrator.mcp.server.offer import Offer
        from orchestrator.mcp.server.runs import ServedRuns
        from orchestrator.mcp.server.tool_call import Operator
    except ImportError as error:
        raise Problem(f"{MISSING_EXTRA}\n({error})") from None
    settings = options.read_settings(setting)
    made = assemble(
        Setup.of(
            skills, grant, enable_mcp, file=file, model=model, settings=settings, config=config, store=store
        )
    )
    options.check_model(made.app)
    start_export(otlp, made.config.tracing)
    commands = Commands(made.app.store, None)

    def advise(result: Err) -> None:
        run_id = result.run_id
        say(f"Run {run_id}: {masked(result.error.message)}")
        if advice := commands.to_see(run_id) if result.pending else commands.to_go_on(run_id, result.error):
            say(advice)

    runs = ServedRuns(made.app, _identity(made), made.origin(), advise, commands.resumable)
    operator = Operator(say, _describe, client_approvals or made.config.mcp_server.client_approvals)
    offer = Offer(made.app, runs, operator)
    if not offer.tools:
        raise WrongUsage(
            "There is no entry point to offer. Name a Python file with a skill, or pass --skills DIR."
        )
    say(f"Serving {len(offer.tools)} of {len(made.app.entry_points)} entry points over MCP.")
    run_blocking(_until_stopped(offer, incoming, outgoing))
    # A thread may still be waiting for the client's next line, or running an abandoned tool.
    process.leave_despite_leftovers(0)


def _identity(made: Assembly) -> str:
    """Tells servers that share a store apart by what they load. A restart may change the model or grants."""
    config = made.config_path or project_root(Path()) / FILE_NAME
    paths = made.setup.folder, made.setup.file, config, *sorted(made.setup.skills)
    return key_from(*(path and os.path.abspath(path) for path in paths))


def _describe(item: Pending) -> str:
    return "\n".join(request(item, secrets=False))


def _reserve_stdin() -> TextIO:
    """Otherwise a skill's `input()` or a child process would swallow the client's requests."""
    reserved = open(os.dup(0), encoding="utf-8", errors="replace")  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return reserved


async def _until_stopped(offer: "Offer", incoming: TextIO, outgoing: TextIO) -> None:
    """Ctrl-C cancels the runs. Any other stop signal puts them away to be resumed."""

    async def serve() -> None:
        await offer.serve(incoming, outgoing)
        group.cancel_scope.cancel()

    with anyio.open_signal_receiver(*process.stop_signals()) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(serve)
            while await anext(signals) != signal.SIGINT:
                offer.stop()
            group.cancel_scope.cancel()
