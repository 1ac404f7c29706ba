"""`orchestrator replay`, `fork` and `export`: today's code against a recorded run."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec.structs import replace

from actors.values.ids import dotted
from orchestrator.app.orchestrator import engine_of
from orchestrator.app.replaying import forked, stored_archive
from orchestrator.app.run_sync import run_blocking
from orchestrator.app.runner import LocalRunner
from orchestrator.cli import options, process
from orchestrator.cli.commands.resume import MovedFile, MovedFolder, enter
from orchestrator.cli.errors import FAILED, WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.foreground import attend, preparing
from orchestrator.cli.output import json_text, print_report, table
from orchestrator.cli.pending import Commands
from orchestrator.cli.project.assemble import Setup, assemble
from orchestrator.cli.store import MEMORY, Shelf
from orchestrator.runs.exports import read_export, write_export
from orchestrator.runs.journal_events import view_of
from orchestrator.runs.origin import SETUP
from orchestrator.runs.text import inert, one_line
from orchestrator.storage.backends import url_of
from supervisors.event_log import EventLog
from supervisors.journal.history import History
from supervisors.replay.archive import NOTICE
from supervisors.run import Run


def replay(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id or its start, or an exported file.")],
    file: MovedFile = None,
    folder: MovedFolder = None,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Run today's code against a recorded run, with no model and no tool. Exits with 1 if it diverges."""
    out = process.reserve_stdout()
    source: str | Path
    if os.path.isfile(run) or run.endswith(".json"):
        source = Path(os.path.abspath(run))
        history = run_blocking(read_export(source))[1]
        setup = _setup_for_export(history, file, folder)
    else:
        shelf = Shelf(store)
        history = shelf.history(run)
        source, setup = history.info.run_id, _setup_for_stored(history, shelf, file, folder)
    enter(setup)
    with preparing():
        made = assemble(setup, again=True)
    outcome = run_blocking(
        made.app.replay(source, call=LocalRunner(made.app, made.main_agent).call_of(history))
    )
    lines = [str(outcome.divergence or f"Same: today's code does what the run {history.info.run_id} did.")]
    lines += (f"Not compared: {each}" for each in outcome.not_compared)
    process.print_result(out, json_text(outcome) if as_json else inert("\n".join(lines)))
    raise typer.Exit(0 if outcome.same else FAILED)


def fork(
    run: options.RunId,
    at: Annotated[
        str | None,
        typer.Option(
            "--at", metavar="CALL", help="The first call to be live. Leave it out to list the calls."
        ),
    ] = None,
    file: MovedFile = None,
    folder: MovedFolder = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    as_json: options.AsJson = False,
) -> None:
    """Start a new run from a stored one's record, live from one call. Exits as `run` does."""
    shelf = Shelf(store)
    history, commands = shelf.history(run), Commands(shelf.store, Path.cwd())
    if at is None:
        return _list_calls(history, commands, as_json)
    out = process.reserve_stdout() if as_json else sys.stdout
    setup = _setup_for_stored(history, shelf, file, folder)
    setup = replace(
        setup, model=model or setup.model, settings=setup.settings | options.read_settings(setting)
    )
    enter(setup)
    with preparing():
        made = assemble(setup, again=True)
        options.check_model(made.app)
        report_trace = start_export(otlp, made.config.tracing)

    @asynccontextmanager
    async def start() -> AsyncIterator[Run[Any]]:
        call, changes = LocalRunner(made.app, made.main_agent).call_of(history), {SETUP: made.origin()[SETUP]}
        engine, run_id = engine_of(made.app), history.info.run_id
        async with forked(engine, run_id, EventLog(), at, call=call, changes=changes) as running:
            yield running

    attend(made.app, start, commands, out, as_json, report_trace)


def export(
    run: options.RunId,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The export, which must not exist yet.")],
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a run, with all its data, to one file that `replay` and tests can read."""
    shelf, target = Shelf(store), Path(os.path.abspath(os.path.expanduser(file)))
    run_id = shelf.find(run)
    write_export(run_blocking(stored_archive(shelf.runs, run_id)), target)
    report = {"run_id": run_id, "file": str(target), "notice": NOTICE}
    print_report(as_json, report, [f"Exported {run_id} to {target}", NOTICE])


def _list_calls(history: History, commands: Commands, as_json: bool) -> None:
    calls = [
        {"id": dotted(id), "path": call.path, "arguments": history.arguments(call)}
        for id, call in history.calls.items()
    ]
    nodes = view_of(history).nodes
    rows = [(dotted(id), one_line(nodes[id].path, 100), one_line(nodes[id].subject, 80)) for id in nodes]
    step = f"To fork at one: {commands.line('fork', history.info.run_id)} --at CALL"
    print_report(as_json, calls, [*table([("CALL", "PATH", "GOAL AND ARGUMENTS"), *rows]), step])


def _recorded_setup(history: History, file: str | None) -> Setup:
    try:
        return msgspec.convert(history.began.origin.get(SETUP), Setup)
    except msgspec.ValidationError:
        if file is None:
            raise WrongUsage(
                "This run was started from Python. Name the file that has its app: --file FILE.py"
            ) from None
        return Setup()


def _setup_for_stored(history: History, shelf: Shelf, file: str | None, folder: str | None) -> Setup:
    setup = _recorded_setup(history, file)
    return replace(
        setup,
        file=os.path.abspath(file) if file else setup.file,
        folder=os.path.abspath(folder or setup.folder),
        store=url_of(shelf.store) or str(shelf.path),
    )


def _setup_for_export(history: History, file: str | None, folder: str | None) -> Setup:
    """The export may be from anyone, so it chooses neither the code that runs nor the configuration."""
    setup = _recorded_setup(history, file)
    if setup.file and not file:
        raise WrongUsage(
            f"The run was of the file {setup.file!r}, and an export does not choose what code is loaded.\n"
            "Name the file: --file FILE.py"
        )
    here = os.path.abspath(folder or ".")
    return replace(setup, file=file and os.path.abspath(file), folder=here, config=None, store=MEMORY)
