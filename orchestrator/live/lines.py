"""Progress as plain lines, for a pipe or a log."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO

from orchestrator.live.render import Wording, as_raised, outcome
from orchestrator.live.views import View, write
from orchestrator.runs.node import Node
from orchestrator.runs.text import (
    counted,
    dollars,
    duration,
    explanation,
    one_line,
    past_tense,
    shrinkage,
    stand,
)
from supervisors.events import (
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    Event,
    InputGiven,
    InputNeeded,
    ModelWaiting,
)

BATCH_SECONDS = 1.0
MOST_LISTED = 3


class _Step(NamedTuple):
    """What routine steps must have in common to be counted in one line."""

    what: str
    path: str
    detail: str


class Lines(View):
    """These end up in logs, so they hold no arguments, values, reasoning or claims' statements.

    Starts, claims and successes below the root are routine, and are written once a second. A call that
    has ended by then needs no line for its start, and many calls that did the same share one line.
    Anything else is written at once.
    """

    def __init__(self, stream: TextIO, wording: Wording = as_raised) -> None:
        super().__init__(wording)
        self._stream = stream
        self._routine: dict[_Step, dict[Node, None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def showing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._flush()

    def notify(self, event: Event) -> None:
        super().notify(event)
        node = self.tree.nodes[event.id]
        match event:
            case CallStarted():
                self._hold("started", node)
            case ClaimMade(support=None):
                self._hold("claimed", node, stand(event))
            case CallEnded() if node.status == "ok" and not event.abandoned:
                self._hold("ok", node, node.model)
            case CallEnded():
                notes = explanation(self.wording(node.error)) if node.error and node.parent else []
                self.say(_line(outcome(node), node, *_spent(node), node.model, notes=notes))
            case ClaimMade():
                self.say(_line("decided", node, stand(event)))
            case CallRestarted():
                self.say(
                    _line(f"restart {event.attempt}", node, notes=explanation(self.wording(event.error)))
                )
            case Compacted():
                self.say(_line("compacted", node, f"from {shrinkage(event)}"))
            case ModelWaiting():
                self.say(_line("retrying", node, f"in {duration(event.seconds)}"))  # the log has the reason
            case InputNeeded():
                self.say(_line("waiting", node, f"{event.pending.kind} {event.pending.id}"))
            case InputGiven():
                self.say(_line(past_tense(event.decision), node, f"by {one_line(event.decision.by, 60)}"))

    def say(self, line: str, style: str = "none") -> None:
        self._flush()
        write(self._stream, line + "\n")

    def _hold(self, what: str, node: Node, detail: str = "") -> None:
        # A shared line stands where the last of its steps would, so that a parent ends after its children.
        step = _Step(what, node.path, detail)
        nodes = self._routine.get(step, {}) if what == "started" else self._routine.pop(step, {})
        nodes[node] = None
        self._routine[step] = nodes
        if node.parent is None:
            self._flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._flush)

    def _flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        routine, self._routine, self._timer = self._routine, {}, None
        for step, held in routine.items():
            nodes = [node for node in held if step.what != "started" or not node.end]
            for line in _lines_for(step, nodes):
                write(self._stream, line + "\n")


def _lines_for(step: _Step, nodes: list[Node]) -> list[str]:
    ended = step.what == "ok"
    if len(nodes) <= MOST_LISTED:
        return [_line(step.what, node, *(_spent(node) if ended else ()), step.detail) for node in nodes]
    figures = [counted(len(nodes), "call")]
    if ended:
        costs = [node.cost for node in nodes if node.cost is not None]
        figures.append(counted(sum(node.tokens for node in nodes), "token"))
        figures.append(dollars(sum(costs)) if len(costs) == len(nodes) else "")
    return [_joined(step.what, step.path, *figures, step.detail)]


def _spent(node: Node) -> tuple[str, str, str]:
    assert node.end is not None
    return duration(node.end.time - node.start.time), counted(node.tokens, "token"), dollars(node.cost)


def _line(what: str, node: Node, *figures: str, notes: list[str] | None = None) -> str:
    first = _joined(what, node.numbered_path, node.goal and f'"{node.goal}"', *figures)
    return "\n          ".join([first, *(notes or ())])


def _joined(what: str, path: str, *parts: str) -> str:
    return "  ".join(filter(None, (f"{what:<9} {path}", *parts)))
