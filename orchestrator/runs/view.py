"""What a run's events add up to. An event costs no more than the depth of its call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from actors.calls.result import Err, Error, Ok, Pending
from actors.values.ids import CallId
from orchestrator.runs.text import brief, brief_arguments, one_line
from supervisors.events import (
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
    ModelStarted,
    TextDelta,
)

TAIL = 400
MOST_CLAIMS = 3
# A call that ends in one of these ways was stopped from above, and has no error of its own to show.
STOPPED = "cancelled", "interrupted", "needs_input"


class Node:
    def __init__(self, start: CallStarted, parent: Node | None) -> None:
        self.start = start
        self.parent = parent
        self.name = one_line(start.path[-1], 60)
        self.end: CallEnded | None = None
        self.status = "running"
        self.error: Error | None = None  # only where it began, not on its way up
        self.restart: CallRestarted | None = None
        self.pending: Pending | None = None
        self.decided: InputGiven | None = None
        self.model = ""
        self.model_error = ""
        self.tail = ""
        self.claims: list[ClaimMade] = []  # the latest, and decisions before others
        self.claimed = 0
        self.calls = 0
        self.tokens = 0
        self.cost: float | None = 0.0
        self.children: list[Node] = []
        self.statuses: Counter[str] = Counter()
        # The children worth a row, kept apart so that a frame never has to search for them.
        self.running: dict[Node, None] = {}
        self.troubled: dict[Node, None] = {}
        self.succeeded: list[Node] = []

    @cached_property
    def goal(self) -> str:
        """Its own goal, not one that it inherited."""
        inherited = self.parent.start.goal if self.parent else ""
        own = self.start.kind == "agent" or self.start.goal != inherited
        return one_line(self.start.goal) if own else ""

    @cached_property
    def subject(self) -> str:
        """What tells it from a sibling of the same name."""
        return "  ".join(filter(None, (self.goal, brief_arguments(self.start.arguments))))

    @cached_property
    def value(self) -> str:
        assert self.end is not None and isinstance(self.end.result, Ok)
        return brief(self.end.result.value)

    @property
    def path(self) -> str:
        return " > ".join(node.name for node in reversed(list(self.lineage())))

    def lineage(self) -> Iterator[Node]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent


class Tree:
    def __init__(self) -> None:
        self.nodes: dict[CallId, Node] = {}
        self.statuses: Counter[str] = Counter()
        self.abandoned = False
        self.cancelling = False
        self.interrupting = False
        self.stopped_at: float | None = None  # for a stored run that no process has

    @property
    def stopping(self) -> bool:
        return self.cancelling or self.interrupting

    @property
    def root(self) -> Node | None:
        return next(iter(self.nodes.values()), None)

    def apply(self, event: Event) -> Node:
        if isinstance(event, CallStarted):
            return self._begin(event)
        node = self.nodes[event.id]
        if isinstance(event, TextDelta):
            node.tail = (node.tail + event.text)[-TAIL:]
        elif isinstance(event, ModelStarted):
            node.model, node.tail = one_line(event.model, 60), node.tail and node.tail + " "
        elif isinstance(event, ModelEnded):
            node.model_error = one_line(event.error or "")
            for above in node.lineage():
                above.tokens += event.usage.input + event.usage.output
                above.cost = None if event.cost is None or above.cost is None else above.cost + event.cost
        elif isinstance(event, CallRestarted):
            node.restart, node.tail = event, ""
            _flag(node)
        elif isinstance(event, ClaimMade):
            node.claimed += 1
            node.claims.append(event)
            if len(node.claims) > MOST_CLAIMS:
                node.claims.remove(min(node.claims, key=lambda made: made.support is not None))
        elif isinstance(event, InputNeeded):
            node.pending = event.pending
            self.set_status(node, "waiting")
            _flag(node)
        elif isinstance(event, InputGiven):
            node.pending, node.decided = None, event
            self.set_status(node, "running")
        elif isinstance(event, CallEnded):
            self._end(node, event)
        return node

    def set_status(self, node: Node, status: str) -> None:
        for statuses in (self.statuses, *([node.parent.statuses] if node.parent else [])):
            statuses[node.status] -= 1
            statuses[status] += 1
        node.status = status

    def finished(self) -> list[Node]:
        """The work that a stopped run got done: the calls that ended `ok` under one that did not."""
        return [done for node in self.nodes.values() if node.status != "ok" for done in node.succeeded]

    def _begin(self, event: CallStarted) -> Node:
        parent = self.nodes.get(event.id[:-1])
        node = self.nodes[event.id] = Node(event, parent)
        self.statuses["running"] += 1
        if parent is not None:
            parent.children.append(node)
            parent.running[node] = None
            parent.statuses["running"] += 1
            for above in parent.lineage():
                above.calls += 1
        return node

    def _end(self, node: Node, event: CallEnded) -> None:
        result, parent = event.result, node.parent
        node.end, node.tail = event, ""
        if result.status != "needs_input":
            node.pending = None
        self.abandoned |= event.abandoned
        self.set_status(node, result.status)
        if parent is not None:
            del parent.running[node]
            if node.status == "ok":
                parent.succeeded.append(node)
        if isinstance(result, Err) and (node.status not in STOPPED or event.abandoned):
            node.error = result.error if len(result.error.path) == len(event.path) else None
            _flag(node)


def explanation(error: Error) -> list[str]:
    """An error's message without its heading, which repeats the status and the path."""
    why = error.why
    return [one_line(line, 400) for line in why.split("\n", 6)[:6] if line.strip()]


def _flag(node: Node) -> None:
    for below in node.lineage():
        if below.parent is not None:
            below.parent.troubled[below] = None
