"""`orchestrator mcp`: the entry points as an MCP server on standard input and output."""

import os
import signal
from typing import TYPE_CHECKING, TextIO

import anyio

from orchestrator import Err
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options, process
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.output import say
from orchestrator.cli.pending import Commands
from orchestrator.cli.project.assemble import Setup, assemble
from orchestrator.mcp.errors import MISSING_EXTRA

if TYPE_CHECKING:
    from orchestrator.mcp.server import Offer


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
) -> None:
    """Offer each entry point as a tool to an MCP client, over standard input and output."""
    incoming, outgoing = _reserve_stdin(), process.reserve_stdout()
    try:
        from orchestrator.mcp.server import Offer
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

    def advice(result: Err) -> str:
        if result.pending:
            return commands.to_see(result.run_id)
        return commands.to_go_on(result.run_id, result.error)

    offer = Offer(made.app, say, made.origin(), advice, commands.resumable)
    if not offer.tools:
        raise WrongUsage(
            "There is no entry point to offer. Name a Python file with a skill, or pass --skills DIR."
        )
    say(f"Serving {len(offer.tools)} of {len(made.app.entry_points)} entry points over MCP.")
    run_blocking(_until_stopped(offer, incoming, outgoing))
    # A thread may still be waiting for the client's next line, or running an abandoned tool.
    process.leave_despite_leftovers(0)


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
