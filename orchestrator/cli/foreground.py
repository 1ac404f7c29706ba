"""Staying with a run, new or resumed, until it ends or only waits, and then leaving."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, NoReturn, TextIO

import typer

from orchestrator import Err, Ok, Orchestrator, Result
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import process
from orchestrator.cli.advice import in_command_terms
from orchestrator.cli.errors import FAILED, NEEDS_INPUT, Problem, described
from orchestrator.cli.output import json_text, print_value
from orchestrator.cli.pending import Commands
from orchestrator.cli.prompts import prompting
from orchestrator.cli.verification.judging import Verification
from orchestrator.cli.verification.summary import summary
from orchestrator.live.views import View
from orchestrator.live.watching import follow, view_on
from orchestrator.runs.text import inert
from orchestrator.runs.view import STOPPED
from supervisors.run import Run


@contextmanager
def preparing() -> Iterator[None]:
    for number in process.stop_signals():
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise Problem("Interrupted before the run began.") from None


def attend(
    app: Orchestrator,
    start: Callable[[], AbstractAsyncContextManager[Run[Any]]],
    commands: Commands,
    out: TextIO,
    as_json: bool,
    report_trace: Callable[[str], None] | None,
    cancelling: list[signal.Signals] | None = None,
    follow_up: str = "",
) -> NoReturn:
    """Ctrl-C cancels the run, and the other stop signals put it away to be resumed.

    `cancelling` is for a cluster's run: only those signals cancel it, and the others leave it to its workers.
    """
    stops = process.stop_signals()
    if cancelling is not None:
        cancels, interrupts = cancelling, []
    else:
        # A run that cannot be resumed is better cancelled, which lets its clean-ups call tools.
        interrupts = [number for number in stops if number != signal.SIGINT and commands.resumable]
        cancels = [number for number in stops if number not in interrupts]
    detaches = set(stops) - {*cancels, *interrupts}

    async def watched() -> int:
        view = View() if as_json else view_on(sys.stderr, in_command_terms)

        def leave(number: int, _: object) -> None:
            # A closing terminal sends several hangups, and the later ones must not cut the last write short.
            if not (view.stopping and number in interrupts):
                process.leave_at_once()

        for number in stops:  # for before `follow` takes them, and after it has given them back
            signal.signal(number, leave)
        async with start() as run, _detaching(detaches, run.run_id, commands):
            view.say(f"Run {inert(run.run_id)}", "dim")
            result = await accompany(app, run, view, cancels, interrupts, asks=not as_json)
            if report_trace:
                report_trace(result.run_id)
            if isinstance(result, Err):
                commands.conclude(result, view)
            elif follow_up:
                view.say(inert(follow_up), "dim")
            print_outcome(result, view, out, as_json)
        code = exit_code(result)
        if view.tree.abandoned:
            process.leave_despite_leftovers(code)
        if any(view.tree.statuses[status] for status in (*STOPPED, "timed_out")):
            process.wait_for_no_thread(code)
        return code

    try:
        raise typer.Exit(run_blocking(watched()))
    except KeyboardInterrupt as error:  # raised by the user's code, since signals have handlers by now
        raise Problem(f"The run was interrupted.\n{described(error)}") from None


async def accompany(
    app: Orchestrator,
    run: Run[Any],
    view: View,
    cancels: Collection[signal.Signals],
    interrupts: Collection[signal.Signals],
    asks: bool,
) -> Result[Any]:
    """Show the run to its end. If it `asks`, what waits is put to the person at the terminal."""
    with prompting(app, run, view, wanted=asks):
        return await follow(run, view, cancels, process.leave_at_once, interrupts)


@asynccontextmanager
async def _detaching(signals: set[signal.Signals], run_id: str, commands: Commands) -> AsyncIterator[None]:
    loop, task, left = asyncio.get_running_loop(), asyncio.current_task(), False
    assert task is not None

    def leave(number: int, _: object) -> None:
        nonlocal left
        left = True
        signal.signal(number, process.leave_at_once)
        loop.call_soon_threadsafe(task.cancel)

    for number in signals:
        signal.signal(number, leave)
    try:
        yield
    except asyncio.CancelledError:
        if not left:
            raise
        task.uncancel()
        raise Problem(
            f"No longer following the run {run_id}, which stays with the workers.\n"
            f"To follow it: {commands.line('resume', run_id)}\nTo end it: {commands.line('cancel', run_id)}"
        ) from None
    finally:
        for number in signals:
            signal.signal(number, process.leave_at_once)


def print_outcome(result: Result[Any], view: View, out: TextIO, as_json: bool) -> None:
    if as_json:
        process.print_result(out, json_text(result))
    elif isinstance(result, Ok) and result.value is not None:
        if out.isatty():
            view.say("")
        print_value(out, summary(result.value) if isinstance(result.value, Verification) else result.value)


def exit_code(result: Result[Any]) -> int:
    if isinstance(result, Ok) and isinstance(result.value, Verification) and result.value.failed:
        return FAILED
    return {"ok": 0, "needs_input": NEEDS_INPUT}.get(result.status, FAILED)
