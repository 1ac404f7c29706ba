"""Which stored conversation a command means. An id ends in a mark of the folder in which it began."""

import hashlib
import os
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import Orchestrator
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.store import name_of
from orchestrator.runs.text import one_line
from orchestrator.storage.backends import path_of
from supervisors.store import ConversationInfo, RunActive, Store

_ID = "[0-9a-f]{10}-[0-9a-f]{10}"

Continue = Annotated[bool, typer.Option("--continue", help="Go on with this folder's last conversation.")]
ConversationId = Annotated[
    str | None,
    typer.Option("--conversation", metavar="ID", help="Go on with this conversation. Its start is enough."),
]


def folder_mark(store: Store | None) -> str:
    """Seen from a store's file, a folder stays the same when the project that holds both is moved."""
    here, file = Path.cwd().resolve(), path_of(store)
    if file is not None and file.anchor == here.anchor:
        place = os.path.relpath(here, file)
    else:
        place = f"{socket.gethostname()}:{here}"
    return "-" + hashlib.sha256(os.fsencode(place)).hexdigest()[:10]


def new_id(store: Store | None) -> str:
    return os.urandom(5).hex() + folder_mark(store)


async def prune_conversations(store: Store, older_than: float, unfinished: bool) -> int:
    """Delete the command line's idle ones, which hold what its runs held. A program's stay."""
    stored, deleted = Orchestrator(store=store).conversations, 0
    for each in await stored.list():
        is_old = each.updated <= time.time() - older_than and re.fullmatch(_ID, each.id)
        if is_old and (unfinished or not await stored.unfinished(each.id)):
            with suppress(RunActive):
                deleted += await stored.delete(each.id)
    return deleted


def continued(app: Orchestrator, last: bool, start: str | None) -> ConversationInfo | None:
    """What `--continue` or `--conversation` names, or None with neither. A served owner's is never found."""
    if last and start is not None:
        raise WrongUsage("--continue and --conversation each pick a conversation. Pass one of them.")
    if not last and start is None:
        return None
    listed, mark = run_blocking(app.conversations.list()), folder_mark(app.store)
    if start is not None:
        return find(listed, start, app.store)
    if found := next((each for each in listed if each.id.endswith(mark)), None):
        return found
    raise WrongUsage(
        f"No conversation in {name_of(app.store)} began in this folder. Leave out --continue to begin one.\n"
        "To list those of other folders: orchestrator conversations"
    )


def find(listed: Sequence[ConversationInfo], start: str, store: Store | None) -> ConversationInfo:
    found = [each for each in listed if each.id == start]
    found = found or [each for each in listed if start and each.id.startswith(start)]
    if not found:
        raise WrongUsage(
            f"There is no conversation {start!r} in {name_of(store)}.\n"
            "To list them: orchestrator conversations"
        )
    if len(found) > 1:
        some = "".join(f"\n  {each.id}  {one_line(each.title, 60)}" for each in found[:10])
        raise WrongUsage(f"{len(found):,} conversations start with {start!r}. Give more of the id:{some}")
    return found[0]
