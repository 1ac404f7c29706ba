"""`orchestrator run`: one entry point of one file, watched to its end."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from actors.values import BadValue
from orchestrator import Ok, Orchestrator, Result, Skill
from orchestrator.blocking import run_blocking
from orchestrator.cli import options, process
from orchestrator.cli.entry import default_app, entry_point, names_orchestrator, own_app
from orchestrator.cli.loading import load, split_target
from orchestrator.cli.output import json_text, print_value
from orchestrator.cli.problems import FAILED, NEEDS_INPUT, Problem, WrongUsage, described
from orchestrator.live.following import follow
from orchestrator.live.text import inert
from orchestrator.live.views import View, view_on, write
from orchestrator.telemetry import export_requested

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
Target = Annotated[
    str,
    typer.Argument(metavar="FILE.py[:SKILL]", help="SKILL may be left out if the file has one entry point."),
]


def run(
    target: Target,
    input: options.Input = "{}",
    goal: options.Goal = None,
    model: options.ModelName = None,
    otlp: options.Otlp = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a skill and show its calls as they happen.

    Exits with 0 if it ends ok, 2 for wrong usage, 3 if it needs input, and 1 otherwise.
    """
    file, name = split_target(target)
    arguments = options.read_input(input)
    out = process.reserve_stdout() if as_json else sys.stdout
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        app, skill = _prepare(file, name, arguments)
        options.use_model(app, model)
        report_trace = _start_export(otlp)
    except KeyboardInterrupt:
        raise Problem("Interrupted before the run began.") from None

    async def watched() -> int:
        for number in STOP_SIGNALS:  # for when `follow` has given them back
            signal.signal(number, process.leave_at_once)
        view = View() if as_json else view_on(sys.stderr)
        async with app.start(skill(**arguments), goal=goal) as started:
            result = await follow(started, view, STOP_SIGNALS, process.leave_at_once)
            report_trace(result.run_id)
            if as_json:
                process.print_result(out, json_text(result))
            elif isinstance(result, Ok) and result.value is not None:
                if out.isatty():
                    view.say("")
                print_value(out, result.value)
        code = exit_code(result)
        if view.tree.abandoned:
            process.leave_despite_leftovers(code)
        if view.tree.statuses["cancelled"] or view.tree.statuses["timed_out"]:
            process.wait_for_no_thread(code)
        return code

    try:
        raise typer.Exit(run_blocking(watched()))
    except KeyboardInterrupt as error:  # raised by the user's code, since signals have handlers by now
        raise Problem(f"The run was interrupted.\n{described(error)}") from None


def exit_code(result: Result[Any]) -> int:
    return {"ok": 0, "needs_input": NEEDS_INPUT}.get(result.status, FAILED)


def _prepare(file: Path, name: str | None, arguments: dict[str, Any]) -> tuple[Orchestrator, Skill[..., Any]]:
    module = load(file)
    own = own_app(module, file)
    app = own or default_app(module, file)
    skill = entry_point(app, module, file, name)
    try:
        skill.signature.accept((), arguments)
    except BadValue as error:
        shape = ", ".join(f'"{parameter}": ...' for parameter in skill.signature.names)
        cause = str(error).partition("\nCall it as ")[0]
        raise WrongUsage(f"{cause}\nIts arguments go in --input '{{{shape}}}'") from None
    if own is None and names_orchestrator(file):
        note = f"Note: {file} makes no Orchestrator at its top level, so default limits and no policy apply."
        write(sys.stderr, inert(note) + "\n")
    return app, skill


def _start_export(url: str | None) -> Callable[[str], None]:
    """This comes after the file is loaded, which may have set a provider of its own."""
    if url is None and not export_requested():
        return lambda run_id: None
    try:
        from orchestrator.cli.tracing import Export  # the SDK reads some variables as it is imported

        export = Export(url)
    except ValueError as error:
        raise WrongUsage(str(error)) from None

    def report(run_id: str) -> None:
        if run_id in export.trace_ids:
            write(sys.stderr, f"Trace {export.trace_ids[run_id]}\n")
        elif url is not None:
            write(sys.stderr, f"{_NO_TRACE}\n")

    return report


_NO_TRACE = (
    "No trace went to --otlp. Look for Orchestrator(tracer_provider=), OTEL_TRACES_SAMPLER "
    "or OTEL_SDK_DISABLED."
)
