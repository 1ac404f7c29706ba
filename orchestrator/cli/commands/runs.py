"""`orchestrator runs`, `pending` and `prune`: what the store holds.

With `--json`, `runs` and `prune` print a list of `RunInfo` objects, and `pending` one of `PendingItem`s.
"""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options
from orchestrator.cli.continuing import prune_conversations
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report, table
from orchestrator.cli.pending import Commands
from orchestrator.cli.store import Shelf
from orchestrator.runs.inbox import PendingItem
from orchestrator.runs.text import brief_arguments, counted, dollars, moment, one_line
from supervisors.store import RunInfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_WHEN = "an age such as 7d, or a date or time such as 2026-05-04 or 2026-05-04T09:30."

Owners = Annotated[
    list[str] | None,
    typer.Option("--owner", metavar="NAME", help="Only this caller's served runs. Repeatable."),
]
Skill = Annotated[str | None, typer.Option("--skill", metavar="NAME", help="Only runs of this skill.")]
Limit = Annotated[
    int | None, typer.Option("--limit", metavar="N", min=1, max=10**9, help="List at most so many.")
]


def runs(
    status: Annotated[
        list[str] | None,
        typer.Option("--status", metavar="STATUS", help="Only with this status. Repeatable."),
    ] = None,
    owner: Owners = None,
    skill: Skill = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="WHEN", help=f"Started since then: {_WHEN}")
    ] = None,
    until: Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Started before then.")] = None,
    search: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="With this text in the goal, id or skill.")
    ] = None,
    limit: Limit = None,
    after: Annotated[
        str | None, typer.Option("--after", metavar="RUN", help="Only those that are listed after this run.")
    ] = None,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    shelf = Shelf(store)
    filters = {
        "status": status or None,
        "owner": owner or None,
        "skill": skill,
        "since": _moment("--since", since),
        "until": _moment("--until", until),
        "search": search,
        "after": None if after is None else shelf.find(after),
    }
    try:
        listed = shelf.listed(limit=limit, **filters)
    except ValueError as error:
        raise WrongUsage(str(error)) from None
    such = "such " * any(value is not None for value in filters.values())
    nothing = f"There are no {such}runs in {shelf.name}." if shelf.exists else shelf.absence
    print_report(as_json, listed, _table(listed) if listed else [nothing])


def pending(
    owner: Owners = None,
    skill: Skill = None,
    limit: Limit = None,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """List what waits for a person in any run, with the longest wait first."""
    shelf = Shelf(store)
    if not shelf.exists:
        return print_report(as_json, [], [shelf.absence])
    items = run_blocking(shelf.runs.pending(owner=owner or None, skill=skill, limit=limit))
    hint = f"To see one in full, and how to decide it: {Commands(shelf.store, Path()).line('show', 'RUN')}"
    lines = [*_inbox(items), "", hint] if items else [f"Nothing waits in {shelf.name}."]
    print_report(as_json, items, lines)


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
    seconds = _age(older_than)
    if seconds is None:
        raise WrongUsage("--older-than takes a number and one of s, m (minutes), h, d and w, as in 30d.")
    shelf = Shelf(store)
    gone = run_blocking(shelf.runs.prune(seconds, unfinished)) if shelf.exists else []
    summary = f"Deleted {counted(len(gone), 'run') or 'no run'}, and kept {len(shelf.listed()):,}."
    if shelf.exists and (chats := run_blocking(prune_conversations(shelf.store, seconds, unfinished))):
        summary += f" Deleted {counted(chats, 'conversation')}."
    print_report(as_json, gone, [summary if shelf.exists else shelf.absence])


def _age(text: str) -> float | None:
    age = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?([smhdw])", text.strip())
    return float(age[1]) * _UNITS[age[2]] if age else None


def _moment(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    if (age := _age(text)) is not None:
        return time.time() - age
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise WrongUsage(f"{option} takes {_WHEN}") from None


def _table(listed: Sequence[RunInfo]) -> Iterator[str]:
    rows = [("RUN", "STATUS", "STARTED", "OWNER", "COST", "SKILL", "GOAL")]
    for info in listed:
        status = info.status + " (live)" * (info.active and info.status != "running")
        cost = "unknown" if info.cost is None else dollars(info.cost) or "-"
        what = one_line(info.name, 30), one_line(info.goal, 60)
        rows.append((info.run_id, status, moment(info.created), one_line(info.owner or "-", 30), cost, *what))
    return table(rows)


def _inbox(items: Sequence[PendingItem]) -> Iterator[str]:
    rows = [("RUN", "ITEM", "KIND", "SINCE", "OWNER", "ASKS")]
    for each in items:
        item, owner = each.item, one_line(each.owner or "-", 30)
        asks = (
            item.question if item.kind == "question" else f"{item.path[-1]} {brief_arguments(item.arguments)}"
        )
        rows.append((each.run_id, item.id, item.kind, moment(each.since), owner, one_line(asks, 80)))
    return table(rows)
