"""Finding a conversation in a store, and bringing what is known of it up to date."""

import json

from supervisors.conversation import entries
from supervisors.conversation.log import Log
from supervisors.journal.history import asks_to_cancel
from supervisors.journal.unpacking import Unpacker
from supervisors.store import GROUP_END, UNFINISHED, NotStored, RunStatus, Store


def group_for(owner: str | None) -> str:
    """JSON escapes the separator, so no owner and id can spell the key of another owner's conversation."""
    return f"{GROUP_END}{json.dumps(owner)}{GROUP_END}"


async def read(store: Store, key: str, known: Log | None = None) -> Log:
    """With `known`, only what is new is read, unless the conversation was deleted and begun again."""
    log = await _extended(store, key, known)
    await bind(store, log.unpacker, {key: log})
    return log


async def _extended(store: Store, key: str, log: Log | None) -> Log:
    stored = await store.read(key, *((log.chunks, len(log.left)) if log else ()))
    if log is not None and log.created != stored.info.created:
        return await _extended(store, key, None)
    log = log or Log(key, stored.info.created)
    log.extend(stored)
    return log


async def bind(store: Store, unpacker: Unpacker, logs: dict[str, Log | None]) -> None:
    """Give the exposures that conversations keep their sources again. `logs` are those that are read."""
    waiting = [unpacker]
    for each in waiting:
        while each.unbound:
            key, created, position = each.unbound[-1].kept
            if key not in logs:
                try:
                    logs[key] = found = await _extended(store, key, None)
                    waiting.append(found.unpacker)
                except NotStored:
                    logs[key] = None
                continue
            recalled, log = each.unbound.pop(), logs[key]
            if log is not None and log.created == created and position < len(log.exposures):
                recalled.bind(log.exposures[position])


async def unrecorded(store: Store, log: Log, live: str | None) -> list[entries.Entry]:
    """What only their runs know of unfinished turns: a process died, or a person cancelled or said no.

    `live` is the turn that has the conversation now.
    """
    found: list[entries.Entry] = []
    for turn in log.unsettled:
        name, run_id = turn.opened.turn, turn.opened.run_id
        if turn.status not in UNFINISHED or name == live:
            continue
        status: RunStatus = "interrupted" if turn.status == "running" else turn.status
        try:
            run, decisions = await store.info(run_id), await store.decisions(run_id)
        except NotStored:
            status = "cancelled"
        else:
            for decision in decisions:
                if decision.action == "reject" and decision.id in turn.waits:
                    found.append(entries.Decided(name, decision.id))
            if run.status not in UNFINISHED or await asks_to_cancel(store, run_id, decisions):
                status = run.status if run.status in ("failed", "timed_out") else "cancelled"
        if status != turn.status:
            found.append(entries.Stopped(name, status))
    return found


def never_begun(log: Log, live: str | None) -> list[entries.Entry]:
    """The turns that were stopped while they queued. `Turn.stop` leaves a note of each."""
    found: list[entries.Entry] = []
    for note in log.left:
        if note.id not in log.turns and note.id != live:
            asked, status = json.loads(note.text)
            found += entries.Opened(note.id, note.by, asked, note.time), entries.Stopped(note.id, status)
    return found


async def as_it_stands(store: Store, key: str) -> Log:
    """For a reader: the conversation with all that the next turn would add to it first."""
    log, info = await read(store, key), await store.info(key)
    running = (turn.opened.turn for turn in log.unsettled if turn.status == "running" and info.active)
    live = next(running, None)
    for entry in never_begun(log, live):
        log.follow(entry)
    for entry in await unrecorded(store, log, live):
        log.follow(entry)
    return log
