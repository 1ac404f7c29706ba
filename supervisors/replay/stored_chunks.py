"""What is added to the journal of a run that is not under way. Each function gives one chunk."""

import time

from msgspec.structs import asdict

from actors.calls.limits import Limits, Usage
from actors.calls.result import Error, Failure
from supervisors.journal import entries
from supervisors.journal.history import History
from supervisors.journal.packing import Packer, stored_error


def ending(history: History, status: Failure, why: str) -> bytes:
    root, path, now = history.calls.get((0,)), (history.info.name,), time.time()
    error = stored_error(Error.at(path, status, why))
    lines: list[entries.Entry] = []
    if root is None:
        lines.append(entries.Started(id=(0,), kind="skill", name=path[0], depth=0, time=now))
    result = entries.StoredResult((0,), path, root.usage if root else Usage(), error=error)
    return b"\n".join(map(entries.encode, [*lines, entries.Ended(result, now)]))


def held_up(why: str) -> bytes:
    return entries.encode(entries.HeldUp(time.time(), why))


def retried(limits: Limits) -> bytes:
    packer = Packer(lambda _: None)
    given = {name: packer.value(value) for name, value in asdict(limits).items() if value is not None}
    return entries.encode(entries.Retried(time.time(), given))
