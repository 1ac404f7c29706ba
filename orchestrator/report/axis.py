"""The timeline's span, and the waits in it that are drawn short."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from orchestrator.runs.view import RunView
from supervisors.store import RunInfo

_SILENCE = 300  # seconds with no entry that count as a wait, whatever the cause


class Axis(NamedTuple):
    start: float
    end: float
    folds: list[tuple[float, float]]
    marks: list[tuple[str, float]]


def axis(view: RunView, info: RunInfo, now: float) -> Axis:
    marks: list[tuple[str, float]] = [
        (m.kind, m.time) for m in view.marks if m.kind in ("suspended", "resumed")
    ]
    wakings = {time for kind, time in marks if kind == "resumed"}
    wakings.update(decision.time for decision in view.decisions.values())
    times = wakings.union(_times(view))
    if not view.is_over and (info.active or view.waiting):
        times.add(now)
        if view.waiting:
            wakings.add(now)
    ordered = sorted(times) or [info.created]
    waits: list[tuple[float, float]] = []
    for a, b in pairwise(ordered):
        if b in wakings or b - a >= _SILENCE:
            waits.append((waits.pop()[0] if waits and waits[-1][1] == a else a, b))
    busy = ordered[-1] - ordered[0] - sum(b - a for a, b in waits)
    return Axis(ordered[0], ordered[-1], [(a, b) for a, b in waits if b - a > max(1, busy / 4)], marks)


def _times(view: RunView) -> Iterator[float]:
    for happenings in view.marks, view.claims, view.asked.values():
        yield from (each.time for each in happenings)
    for node in view.nodes.values():
        yield from (each.time for each in (node.start, node.end, *node.activity.restarts) if each)
        for request in node.activity.requests:
            yield from (request.started, request.end.time)
