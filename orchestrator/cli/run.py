"""`orchestrator run`: an entry point or the main agent, watched to its end."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from actors.signature import suggestion
from actors.values import BadValue
from orchestrator import Call, FileSkill, Ok, Result, Skill
from orchestrator.blocking import run_blocking
from orchestrator.cli import options, process
from orchestrator.cli.assembly import Assembly, Setup, assemble
from orchestrator.cli.entry import entry_point, file_and_name
from orchestrator.cli.output import json_text, print_value
from orchestrator.cli.problems import FAILED, NEEDS_INPUT, Problem, WrongUsage, described
from orchestrator.config.settings import TracingSettings
from orchestrator.live.following import follow
from orchestrator.live.views import View, view_on, write
from orchestrator.telemetry import export_requested

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
Target = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE.py[:SKILL] | NAME]",
        help="SKILL may be left out if the file has one entry point. NAME is a SKILL.md skill.",
    ),
]


def run(
    target: Target = None,
    input: options.Input = "{}",
    goal: options.Goal = None,
    model: options.ModelName = None,
    skills: options.Skills = None,
    grant: options.Grants = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    otlp: options.Otlp = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a skill, or the main agent on a --goal, and show the calls as they happen.

    Exits with 0 if it ends ok, 2 for wrong usage, 3 if it needs input, and 1 otherwise.
    """
    if target is None and not (goal or "").strip():
        raise WrongUsage('Name a skill to run, or give the main agent a task: orchestrator run --goal "..."')
    file, name = (None, None) if target is None else file_and_name(target)
    setup = Setup(
        file=str(file) if file else None,
        skills=tuple(skills or ()),
        model=model,
        config=config,
        grants=tuple(grant or ()),
        servers=tuple(enable_mcp or ()),
        local=True,
    )
    arguments = options.read_input(input)
    out = process.reserve_stdout() if as_json else sys.stdout
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        made = assemble(setup, ask=True)
        root = _root(made, name, arguments, goal)
        options.use_model(made.app)
        report_trace = _start_export(otlp, made.config.tracing)
    except KeyboardInterrupt:
        raise Problem("Interrupted before the run began.") from None

    async def watched() -> int:
        for number in STOP_SIGNALS:  # for when `follow` has given them back
            signal.signal(number, process.leave_at_once)
        view = View() if as_json else view_on(sys.stderr)
        async with made.app.start(root(), goal=goal) as started:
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


def _root(
    made: Assembly, name: str | None, arguments: dict[str, Any], goal: str | None
) -> Callable[[], Call[Any]]:
    """The call is made late, since one that is never submitted warns."""
    file = made.setup.file
    # The skill folders that happen to be there do not change what `run FILE.py` means.
    own = [key for key, skill in made.app.entry_points.items() if not isinstance(skill, FileSkill)]
    name = own[0] if name is None and len(own) == 1 else name
    skill: Skill[..., Any]
    if name is None and goal and goal.strip():
        if arguments:
            raise WrongUsage("--input is for a named skill. Tell the main agent everything in --goal.")
        _require_model(made)
        return lambda: made.main_agent(goal)
    if made.module and file:
        skill = entry_point(made.app, made.module, Path(file), name)
    elif name and name in made.app.entry_points:
        skill = made.app.entry_points[name]
    else:
        raise WrongUsage(
            f"No SKILL.md skill is named {name!r}.{suggestion(name or '', made.app.entry_points)}\n"
            f"Add its folder with --skills DIR, or name its Python file: orchestrator run FILE.py:{name}"
        )
    if isinstance(skill, FileSkill):
        _require_model(made)
        arguments = {"task": goal} | arguments if goal else arguments
    try:
        skill.signature.accept((), arguments)
    except BadValue as error:
        shape = ", ".join(f'"{parameter}": ...' for parameter in skill.signature.names)
        cause = str(error).partition("\nCall it as ")[0]
        raise WrongUsage(f"{cause}\nIts arguments go in --input '{{{shape}}}'") from None
    return lambda: skill(**arguments)


def _require_model(made: Assembly) -> None:
    if made.app.model is None:
        raise WrongUsage("This needs a model. Pass --model PROVIDER:NAME, or set model in orchestrator.toml.")


def _start_export(url: str | None, configured: TracingSettings | None = None) -> Callable[[str], None]:
    """This comes after the file is loaded, which may have set a provider of its own."""
    configured = configured or TracingSettings()
    if url is None and not _variable(
        "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "TRACES_EXPORTER"
    ):
        url = configured.otlp
    protocol = (
        None if _variable("EXPORTER_OTLP_PROTOCOL", "EXPORTER_OTLP_TRACES_PROTOCOL") else configured.protocol
    )
    if url is None and not export_requested():
        return lambda run_id: None
    try:
        from orchestrator.cli.tracing import Export  # the SDK reads some variables as it is imported

        export = Export(url, protocol, None if _variable("SERVICE_NAME") else configured.service_name)
    except ValueError as error:
        raise WrongUsage(str(error)) from None

    def report(run_id: str) -> None:
        if run_id in export.trace_ids:
            write(sys.stderr, f"Trace {export.trace_ids[run_id]}\n")
        elif url is not None:
            write(sys.stderr, f"{_NO_TRACE}\n")

    return report


def _variable(*names: str) -> bool:
    return any(os.environ.get(f"OTEL_{name}", "").strip() for name in names)


_NO_TRACE = (
    "No trace went to --otlp. Look for Orchestrator(tracer_provider=), OTEL_TRACES_SAMPLER "
    "or OTEL_SDK_DISABLED."
)
