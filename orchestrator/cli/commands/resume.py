"""`orchestrator resume`: makes a stored run's app again, and carries the run on."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
import typer
from msgspec.structs import replace

from orchestrator import Err, Orchestrator
from orchestrator.app.runner import LocalRunner
from orchestrator.cli import clustering, options, process
from orchestrator.cli.advice import in_command_terms
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.foreground import attend, exit_code, preparing, print_outcome
from orchestrator.cli.pending import Commands
from orchestrator.cli.project.assemble import Assembly, Setup, assemble
from orchestrator.cli.store import Shelf
from orchestrator.live.views import View
from orchestrator.live.watching import view_on
from orchestrator.runs.origin import OWNER, SETUP, is_submitted
from orchestrator.runs.stored import final_result
from orchestrator.runs.text import inert
from orchestrator.storage.backends import url_of
from supervisors.journal.history import History

if TYPE_CHECKING:
    from orchestrator.cluster import Cluster


MovedFile = Annotated[
    str | None, typer.Option("--file", metavar="FILE.py", help="The run's file, if it has moved.")
]
MovedFolder = Annotated[
    str | None, typer.Option("--folder", metavar="DIR", help="The run's folder, if it has moved.")
]


class Changes(NamedTuple):
    """What flags change in a run's stored setup."""

    file: str | None
    folder: str | None
    model: str | None
    settings: dict[str, Any]


def resume(
    run: options.RunId,
    file: MovedFile = None,
    folder: MovedFolder = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry a run on in its own folder, or print its result if it has ended. Exits as `run` does."""
    out = process.reserve_stdout() if as_json else sys.stdout
    shelf = Shelf(store)
    history, commands = shelf.history(run), Commands(shelf.store, Path.cwd())
    if history.finished:
        result, view = final_result(history), View() if as_json else view_on(sys.stderr, in_command_terms)
        if isinstance(result, Err):
            view.conclude(result.error)
            if step := commands.after_its_end(history):
                view.say(inert(f"\n{step}"))
        print_outcome(result, view, out, as_json)
        raise typer.Exit(exit_code(result))
    changes = Changes(file, folder, model, options.read_settings(setting))
    runner, report_trace = runner_for(history, shelf, commands, changes, otlp, temporal)
    run_id = history.info.run_id
    cancelling: list[signal.Signals] | None = None if isinstance(runner, LocalRunner) else []
    attend(runner.app, lambda: runner.reopen(run_id), commands, out, as_json, report_trace, cancelling)


def runner_for(
    history: History,
    shelf: Shelf,
    commands: Commands,
    changes: Changes,
    otlp: str | None,
    temporal: str | None,
) -> "tuple[Cluster | LocalRunner, Callable[[str], None] | None]":
    """What can carry the run on, and what reports its trace. Nothing is written to the store yet."""
    if temporal is not None or is_submitted(history):
        return _its_cluster(history, shelf, temporal, any(changes)), None
    made = _its_app(history, shelf, commands, changes)
    with preparing():
        return LocalRunner(made.app, made.main_agent), start_export(otlp, made.config.tracing)


def _its_cluster(history: History, shelf: Shelf, temporal: str | None, local_flag: bool) -> "Cluster":
    from orchestrator.temporal.client import Placement, address_for

    place = Placement.of(history)
    if local_flag:
        raise WrongUsage(
            "Workers carry this run on, so --file, --folder, --model and --setting do not apply."
        )
    try:
        address = temporal or address_for(place)
    except ValueError as error:
        raise WrongUsage(str(error)) from None
    return clustering.cluster_at(Orchestrator(store=shelf.store), address, place.namespace, place.task_queue)


def _its_app(
    history: History,
    shelf: Shelf,
    commands: Commands,
    changes: Changes,
) -> Assembly:
    run_id = history.info.run_id
    if history.info.active:
        raise Problem(
            f"The run {run_id} is already active in another process.\n"
            f"To see it: {commands.line('show', run_id)}\nTo end it: {commands.line('cancel', run_id)}"
        )
    setup, (file, folder, model, settings) = _stored_setup(history), changes
    setup = replace(
        setup,
        file=os.path.abspath(file) if file else setup.file,
        folder=os.path.abspath(folder) if folder else setup.folder,
        model=model or setup.model,
        settings=setup.settings | settings,
        store=url_of(shelf.store) or str(shelf.path),
    )
    enter(setup)
    with preparing():
        made = assemble(setup, again=True)
        options.check_model(made.app)
    return made


def _stored_setup(history: History) -> Setup:
    if OWNER in history.began.origin and (history.finished or history.retries):
        verb = "retry" if history.finished else "resume"
        raise Problem(
            "This run was a task of `orchestrator serve`. Carry it on from Python, with its deps: "
            f"await app.{verb}({history.info.run_id!r}, deps=...)"
        )
    if OWNER in history.began.origin:
        raise Problem(
            "This run is a task of `orchestrator serve`. A running server carries it on by itself, "
            "once all that waits in it is decided or answered."
        )
    try:
        return msgspec.convert(history.began.origin.get(SETUP), Setup)
    except msgspec.ValidationError:
        verb = "retry" if history.finished else "resume"
        raise Problem(
            "This run was started from Python, so only its own program has its skills, policy and deps.\n"
            f"{verb.capitalize()} it there: await app.{verb}({history.info.run_id!r})"
        ) from None


def enter(setup: Setup) -> None:
    """Skills use relative paths too."""
    try:
        os.chdir(setup.folder)
    except OSError as error:
        raise Problem(
            f"The run's folder {setup.folder} cannot be entered: {error.strerror}.\n"
            "If it has moved, pass --folder DIR."
        ) from None
    if setup.file and not os.path.isfile(setup.file):
        raise Problem(
            f"The run's file {os.path.abspath(setup.file)} is gone.\nPut it back, or pass --file FILE.py."
        )
