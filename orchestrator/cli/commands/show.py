"""`orchestrator show`: a stored run's tree, what waits in it, and who decided what.

`--json` has the fields of `RunInfo`, with `calls`, `pending`, `decisions` and `held_up`, which says why no
worker can continue the run.
"""

import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict
from rich.console import Console, Group

from actors.calls.result import Ok, Pending
from actors.values.masking import masked
from orchestrator.cli import options
from orchestrator.cli.advice import in_command_terms
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.output import json_text, print_report
from orchestrator.cli.pending import Commands, labelled
from orchestrator.cli.store import Shelf
from orchestrator.live.render import WIDEST, draw
from orchestrator.runs.journal_events import view_of
from orchestrator.runs.node import Node
from orchestrator.runs.stored import held_up_by
from orchestrator.runs.text import held_up, moment, past_tense, unfinished_answer, visible
from orchestrator.runs.view import RunView
from supervisors.influence.objection import has_objection
from supervisors.journal.history import History
from supervisors.store import Decision


def show(
    run: options.RunId,
    html: Annotated[
        str | None,
        typer.Option("--html", metavar="FILE", help="Write the run as one page that works offline."),
    ] = None,
    rows: Annotated[
        int,
        typer.Option("--rows", metavar="N", min=3, help="The most rows for the tree. The rest are counted."),
    ] = 1000,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's tree, what waits in it, and who decided what. The run may be live, or killed."""
    shelf = Shelf(store)
    history = shelf.history(run)
    info = history.info
    if html is not None:
        _write_page(history, html, shelf)
        return print_report(
            as_json, {"run_id": info.run_id, "html": os.path.abspath(html)}, [f"Wrote {html}"]
        )
    view = view_of(history)
    if as_json:
        return print_report(True, _data(history, view), ())
    heading = f"Run {info.run_id}  {info.status}{' (live)' * info.active}  started {moment(info.created)}"
    print_report(False, None, [heading, ""])
    if sys.stdout.isatty():
        console = Console(markup=False, emoji=False, highlight=False)
        console.print(Group(*draw(view, console.width, rows, wording=in_command_terms)))
    else:
        lines = draw(view, WIDEST, rows, wording=in_command_terms)
        print_report(False, None, (line.plain.rstrip() for line in lines))
    if rest := list(_below(history, view, Commands(shelf.store, Path.cwd()))):
        print_report(False, None, map(masked, rest))


def _below(history: History, view: RunView, commands: Commands) -> Iterator[str]:
    if view.root and view.root.failure:
        yield from ("", masked(in_command_terms(view.root.failure).message))
        yield from unfinished_answer(view.root.failure)
    if view.decisions:
        yield from ("", "Decisions")
    for decision in _decisions(view):
        asked = _item(view, decision)
        what = f"{decision.id} {' > '.join(asked.path)}" if asked else "the run"
        yield visible(f"  {moment(decision.time)}  {decision.by} {past_tense(decision)} {what}")
        if asked and (asked.kind != "approval" or has_objection(asked.question)):
            yield from labelled("  Question", asked.question)
        if asked and decision.arguments:
            yield from labelled("  Asked for", json_text(masked(asked.arguments)))
            yield from labelled("  Changes", json_text(masked(decision.arguments)))
        if decision.text:
            yield from labelled("  Answer" if decision.action == "answer" else "  Reason", decision.text)
    yield from commands.waiting(history.info.run_id, history.pending, secrets=False)
    for why in held_up_by(history):
        yield from ("", held_up(history.info.run_id, why))
    if step := commands.after_its_end(history) if history.finished else commands.next_step(history):
        yield from ("", step)


def _decisions(view: RunView) -> list[Decision]:
    return sorted(view.decisions.values(), key=lambda decision: decision.time)


def _item(view: RunView, decision: Decision) -> Pending | None:
    asked = view.asked.get(decision.id)
    return asked.pending if asked else None


def _data(history: History, view: RunView) -> dict[str, Any]:
    return asdict(history.info) | {
        "calls": [_call(node) for _, node in sorted(view.nodes.items())],
        "pending": history.pending,
        "held_up": held_up_by(history),
        "decisions": [asdict(each) | {"item": _item(view, each)} for each in _decisions(view)],
    }


def _call(node: Node) -> dict[str, Any]:
    start, result = node.start, node.end.result if node.end else None
    return {
        "id": start.id,
        "path": start.path,
        "kind": start.kind,
        "status": node.status,
        "goal": start.goal,
        "arguments": node.arguments,
        "edited_from": start.arguments if node.edit else None,
        "started": start.time,
        "ended": node.end.time if node.end else None,
        "usage": node.usage,
        "compactions": [
            {name: getattr(each, name) for name in ("time", "tokens_before", "tokens_after", "summary")}
            for each in node.activity.compactions
        ],
        "value": result.value if isinstance(result, Ok) else None,
        "error": node.failure,
    }


def _write_page(history: History, file: str, shelf: Shelf) -> None:
    from orchestrator.report import html_report

    if shelf.path and os.path.exists(file) and os.path.samefile(file, shelf.path):
        raise WrongUsage(f"{file} is the store itself. Name another file for --html.")
    page = html_report(history).encode(errors="replace")
    try:
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as written:
            if stat.S_ISREG(os.fstat(written.fileno()).st_mode):
                os.chmod(file, 0o600)  # it may have been there, and open to others
            written.write(page)
    except OSError as error:
        raise Problem(f"Cannot write {file!r}: {error.strerror}.") from None
