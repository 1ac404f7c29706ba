"""`approve`, `reject`, `answer` and `cancel`: a person's word on a run, which may be live elsewhere.

`--json` has the `run_id`, its `status`, the `decision`, what is still `pending`, and the `next` step.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator import Orchestrator
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import clustering, options
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report
from orchestrator.cli.pending import Commands, request
from orchestrator.cli.store import Shelf
from orchestrator.runs.edits import BadEdit, read_edit
from orchestrator.runs.text import past_tense, visible
from supervisors.store import Decision

Item = Annotated[str, typer.Argument(metavar="ID", help="The pending item, as `show` lists it.")]
MOST_LISTED = 20


def approve(
    run: options.RunId,
    item: Item,
    arguments: Annotated[
        str | None, typer.Option("--arguments", metavar="JSON", help="Change some of its arguments, by name.")
    ] = None,
    store: options.StorePath = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Let a call that waits run, once and with these arguments."""
    try:
        changes = None if arguments is None else read_edit(arguments)
        _decide(_shelf(store, temporal), run, item, "approve", "", as_json, changes)
    except BadEdit as error:
        raise WrongUsage(str(error)) from None


def reject(
    run: options.RunId,
    item: Item,
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="The caller is told this.")] = "",
    store: options.StorePath = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Refuse a call that waits, or decline a question."""
    _decide(_shelf(store, temporal), run, item, "reject", reason, as_json)


def answer(
    run: options.RunId,
    item: Item,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Put -- before one that starts with a dash.")],
    store: options.StorePath = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Answer a question, or give the result of an effect that did happen."""
    _decide(_shelf(store, temporal), run, item, "answer", text, as_json)


def cancel(
    run: options.RunId,
    store: options.StorePath = None,
    temporal: clustering.TemporalAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """End a run for good, whether it is live, waiting or interrupted."""
    shelf = _shelf(store, temporal)
    run_id = shelf.find(run)
    _report(shelf, run_id, run_blocking(shelf.runs.cancel(run_id)), as_json)


def _shelf(store: str | None, temporal: str | None) -> Shelf:
    shelf = Shelf(store)
    if temporal is not None:
        shelf.runs = clustering.cluster_at(Orchestrator(store=shelf.store), temporal, None, None).app.runs
    return shelf


def _decide(
    shelf: Shelf,
    run: str,
    item: str,
    action: str,
    text: str,
    as_json: bool,
    changes: dict[str, Any] | None = None,
) -> None:
    run_id = shelf.find(run)
    decision = run_blocking(shelf.runs.decide(run_id, item, action, text, arguments=changes))
    _report(shelf, run_id, decision, as_json)


def _report(shelf: Shelf, run_id: str, decision: Decision, as_json: bool) -> None:
    history, commands = shelf.history(run_id), Commands(shelf.store, Path.cwd())
    pending, step = history.pending, commands.next_step(history)
    if decision.action == "cancel":
        lines, pending = [f"Cancelled {run_id}."], []
        step = step if history.finished else "The process that has the run stops it within a second."
    else:
        path = " > ".join(history.calls[history.asked[decision.id].call].path)
        lines = [f"{past_tense(decision).capitalize()} {decision.id}: {visible(path)}"]
        if decision.arguments:
            lines.append("The run checks your changes before the call, and asks again if they do not fit.")
    if pending:
        lines.append("Still waiting:")
        lines += (f"  {next(request(item))}" for item in pending[:MOST_LISTED])
        lines.append(commands.to_see(run_id))
    data = {"run_id": run_id, "status": history.info.status, "decision": decision, "pending": pending}
    print_report(as_json, data | {"next": step}, [*lines, step])
