"""`orchestrator backup`: a copy of the store, which may be in use."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report
from orchestrator.cli.store import Shelf
from orchestrator.runs.text import counted
from orchestrator.storage.backends import url_of
from orchestrator.storage.sqlite.backup import back_up


def backup(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The copy, which must not exist yet.")],
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Copy a SQLite store, with its runs and served tasks, to one file. The store may be in use."""
    shelf, target = Shelf(store), Path(os.path.abspath(os.path.expanduser(file)))
    if url := url_of(shelf.store):
        raise WrongUsage(_for_redis(url, shelf.name, file))
    if shelf.path is None or not shelf.exists:
        raise WrongUsage(shelf.absence)
    shelf.listed()  # which refuses a file that is no store
    back_up(shelf.path, target)
    runs = len(Shelf(str(target)).listed())
    lines = [
        f"Backed up {counted(runs, 'run') or 'no run'} and any served tasks to {target}",
        "To restore: stop whatever uses the store, copy this file to a new path, and name that as the store.",
    ]
    if (secret := Path(f"{shelf.path}-secret")).exists():
        lines.append(f"Push configurations are encrypted with the key in {secret}. Keep a copy of that too.")
    print_report(as_json, {"file": str(target), "runs": runs}, lines)


def _for_redis(url: str, name: str, file: str) -> str:
    """A URL that differs from the store's name may hold a password, which is never printed."""
    address = shlex.quote(url) if url == name else '"$ORCHESTRATOR_STORE"'
    return (
        f"{name} is a Redis store, which its own server backs up while it is in use. Run this, "
        f"or the same with redis-cli:\n  valkey-cli -u {address} --rdb {shlex.quote(file)}\n"
        "To restore: put the file as dump.rdb in an empty folder, start a server there with "
        "--appendonly no, and send it CONFIG SET appendonly yes."
    )
