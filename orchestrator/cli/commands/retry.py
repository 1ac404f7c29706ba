"""`orchestrator retry`: reopens a run that failed or reached a limit, and resumes it."""

import sys
from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from actors.values.options import require_number
from orchestrator import Limits
from orchestrator.app.run_sync import run_blocking
from orchestrator.app.runner import LocalRunner
from orchestrator.cli import clustering, options, process
from orchestrator.cli.commands.resume import Changes, MovedFile, MovedFolder, runner_for
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.foreground import attend
from orchestrator.cli.pending import Commands
from orchestrator.cli.store import Shelf
from supervisors.journal.history import History


def _limit(flag: str, metavar: str, what: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"The run's new limit on {what}.")


def retry(
    run: options.RunId,
    max_calls: Annotated[int | None, _limit("--max-calls", "N", "calls, with those it has made")] = None,
    max_tokens: Annotated[int | None, _limit("--max-tokens", "N", "tokens, with those it has used")] = None,
    max_cost: Annotated[float | None, _limit("--max-cost", "USD", "cost, with what it has spent")] = None,
    max_depth: Annotated[int | None, _limit("--max-depth", "N", "nested calls")] = None,
    timeout: Annotated[float | None, _limit("--timeout", "SECONDS", "time, counted from now")] = None,
    max_concurrency: Annotated[int | None, _limit("--max-concurrency", "N", "work at one time")] = None,
    file: MovedFile = None,
    folder: MovedFolder = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry on a run that failed, timed out or reached a limit. Exits as `run` does."""
    asked = _limits(
        max_depth=max_depth,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_cost=max_cost,
        timeout=timeout,
        max_concurrency=max_concurrency,
    )
    out = process.reserve_stdout() if as_json else sys.stdout
    shelf = Shelf(store)
    history, commands = shelf.history(run), Commands(shelf.store, Path.cwd())
    changes = Changes(file, folder, model, options.read_settings(setting))
    runner, report_trace = runner_for(history, shelf, commands, changes, otlp, temporal)
    # A retry that was itself stopped has reopened the run already, and the same command should finish it.
    run_id, limits = history.info.run_id, asked if history.finished or asked != Limits() else None
    if not isinstance(runner, LocalRunner):
        attend(runner.app, partial(runner.reopen, run_id, retry=limits), commands, out, as_json, None, [])
    if limits is not None:
        run_blocking(
            shelf.runs.reopen_for_retry(run_id, _raised(history, runner.app.limits).overridden_by(limits))
        )
    attend(runner.app, partial(runner.reopen, run_id), commands, out, as_json, report_trace)


def _limits(**flags: Any) -> Limits:
    """Checked here first, so that an error names the flag."""
    try:
        for name, value in flags.items():
            if value is not None:
                whole, positive = isinstance(value, int), name in ("timeout", "max_concurrency")
                require_number(f"--{name.replace('_', '-')}", value, whole=whole, positive=positive)
        return Limits(**flags)
    except ValueError as error:
        raise WrongUsage(str(error)) from None


def _raised(history: History, allowed: Limits) -> Limits:
    """Those of the app's limits that are now above the run's, even above an earlier retry's flag."""
    packed = ChainMap(*(retry.limits for retry in reversed(history.retries)), history.began.limits)
    had = {name: history.unpacker.value(value) or 0 for name, value in packed.items()}
    return Limits(**{name: now for name, now in asdict(allowed).items() if (now or 0) > had.get(name, 0)})
