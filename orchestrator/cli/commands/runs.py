"""`orchestrator runs` and `prune`: what the store holds."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options
from orchestrator.cli.continuing import prune_conversations
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report, table
from orchestrator.cli.store import Shelf
from orchestrator.runs.text import counted, moment, one_line
from supervisors.store import RunInfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def runs(store: options.StorePath = None, as_json: options.AsJson = False) -> None:
    """List the stored runs, newest first."""
    shelf = Shelf(store)
    listed = shelf.listed()
    nothing = f"There are no runs in {shelf.name}." if shelf.exists else shelf.absence
    print_report(as_json, listed, _table(listed) if listed else [nothing])


def prune(
    older_than: Annotated[
        str,
        typer.Option("--older-than", metavar="AGE", help="Since a run last changed: 30d, 12h, 2w, 5m, 0s."),
    ],
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also delete runs that wait or were interrupted.")
    ] = False,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete old runs, and old conversations of `run` and `chat`. A live one always stays."""
    age = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", older_than.strip())
    if age is None:
        raise WrongUsage("--older-than takes a number and one of s, m (minutes), h, d and w, as in 30d.")
    shelf, seconds = Shelf(store), float(age[1]) * _UNITS[age[2]]
    gone = run_blocking(shelf.runs.prune(seconds, unfinished)) if shelf.exists else []
    summary = f"Deleted {counted(len(gone), 'run') or 'no run'}, and kept {len(shelf.listed()):,}."
    if shelf.exists and (chats := run_blocking(prune_conversations(shelf.store, seconds, unfinished))):
        summary += f" Deleted {counted(chats, 'conversation')}."
    print_report(as_json, gone, [summary if shelf.exists else shelf.absence])


def _table(listed: Sequence[RunInfo]) -> Iterator[str]:
    rows = [("RUN", "STATUS", "STARTED", "SKILL", "GOAL")]
    for info in listed:
        status = info.status + " (live)" * (info.active and info.status != "running")
        rows.append(
            (info.run_id, status, moment(info.created), one_line(info.name, 30), one_line(info.goal, 60))
        )
    return table(rows)
