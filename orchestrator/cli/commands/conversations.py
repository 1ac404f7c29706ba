"""`orchestrator conversations`: listing those of a store, and deleting one."""

from typing import Annotated

import typer

from orchestrator import Orchestrator
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options
from orchestrator.cli.continuing import find, folder_mark
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report, table
from orchestrator.cli.store import Shelf
from orchestrator.runs.text import moment, one_line


def conversations(
    delete: Annotated[
        str | None, typer.Option("--delete", metavar="ID", help="Delete this one. Its start is enough.")
    ] = None,
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """List the stored conversations, the most recently active first, or delete one."""
    shelf = Shelf(store)
    stored = Orchestrator(store=shelf.store).conversations
    listed = run_blocking(stored.list()) if shelf.exists else []
    if delete is not None:
        if not shelf.exists:
            raise WrongUsage(shelf.absence)
        gone = find(listed, delete, shelf.store)
        run_blocking(stored.delete(gone.id))
        print_report(as_json, gone, [f"Deleted {gone.id}. The runs of its turns stay until they are pruned."])
        return
    mark, rows = folder_mark(shelf.store), [("CONVERSATION", "FOLDER", "LAST TURN", "ACTIVE", "TITLE")]
    for each in listed:
        folder = "this" if each.id.endswith(mark) else "other"
        rows.append((each.id, folder, each.status, moment(each.updated), one_line(each.title, 60)))
    nothing = f"There are no conversations in {shelf.name}." if shelf.exists else shelf.absence
    print_report(as_json, listed, table(rows) if listed else [nothing])
