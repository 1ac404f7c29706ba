"""The timeline's span, and the waits in it that are drawn short."""

from itertools import pairwise
from typing import NamedTuple

from supervisors.journal import entries
from supervisors.journal.history import History

_SILENCE = 300  # seconds with no entry that count as a wait, whatever the cause


class Axis(NamedTuple):
    start: float
    end: float
    folds: list[tuple[float, float]]
    marks: list[tuple[str, float]]


def axis(history: History, now: float) -> Axis:
    marks = [
        (type(entry).__name__.lower(), entry.time)
        for entry in history.entries
        if isinstance(entry, entries.Suspended | entries.Resumed)
    ]
    wakings = {time for kind, time in marks if kind == "resumed"}
    wakings.update(decision.time for decision in history.decisions.values())
    times = wakings | {entry.started for entry in history.entries if isinstance(entry, entries.Spent)}
    times.update(entry.time for entry in history.entries if hasattr(entry, "time"))
    if not history.finished and (history.info.active or history.pending):
        times.add(now)
        if history.pending:
            wakings.add(now)
    ordered = sorted(times) or [history.info.created]
    waits: list[tuple[float, float]] = []
    for a, b in pairwise(ordered):
        if b in wakings or b - a >= _SILENCE:
            waits.append((waits.pop()[0] if waits and waits[-1][1] == a else a, b))
    busy = ordered[-1] - ordered[0] - sum(b - a for a, b in waits)
    return Axis(ordered[0], ordered[-1], [(a, b) for a, b in waits if b - a > max(1, busy / 4)], marks)
