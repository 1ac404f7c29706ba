"""One call in a `RunView`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from actors.calls.limits import Usage
from actors.calls.result import Err, Error, Ok, Pending
from actors.model.messages import Message
from orchestrator.runs.text import brief, brief_arguments, one_line
from supervisors.events import (
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    InputGiven,
    ModelEnded,
    ModelWaiting,
)


class Request(NamedTuple):
    """One try at a model request."""

    model: str
    started: float
    end: ModelEnded
    fault: str = ""


class Activity:
    """What a call has done besides calling others."""

    def __init__(self) -> None:
        self.model = ""
        self.request_started = 0.0
        self.fault = ""  # of the latest request, from a journal
        self.instructions: Message | None = None  # the latest, from a journal
        self.requests: list[Request] = []
        self.replies: list[Message] = []  # from a journal, which has a whole conversation only at its end
        self.tail = ""  # of the text that is streaming
        self.is_reasoning = False  # whether that text is the model's reasoning
        self.wait: ModelWaiting | None = None  # until the request is sent again
        self.compactions: list[Compacted] = []
        self.restarts: list[CallRestarted] = []
        self.claims: list[ClaimMade] = []  # the latest few, and decisions before others
        self.claimed = 0
        self.began_effect = False


class Node:
    def __init__(self, start: CallStarted, parent: Node | None) -> None:
        self.start = start
        self.parent = parent
        self.number = 1  # among its siblings of the same name
        self.end: CallEnded | None = None
        self.status = "running"
        self.error: Error | None = None  # only where it began, not on its way up
        self.pending: Pending | None = None
        self.decided: InputGiven | None = None
        self.edit: Mapping[str, Any] = {}  # the arguments that a person changed
        self.activity = Activity()
        # Of the whole subtree, so far.
        self.descendants = 0
        self.calls = 0
        self.tokens = 0
        self.cost: float | None = 0.0
        self.children: list[Node] = []
        self.statuses: Counter[str] = Counter()
        self.names: dict[str, int] = {}  # how many children have each
        # The children worth a row, kept apart so that a frame never has to search for them.
        self.running: dict[Node, None] = {}
        self.troubled: dict[Node, None] = {}
        self.succeeded: list[Node] = []

    @property
    def usage(self) -> Usage:
        return Usage(self.calls, self.tokens, self.cost)

    @property
    def arguments(self) -> Mapping[str, Any]:
        """Those that it runs with. `start` has those that it was called with."""
        return {**self.start.arguments, **self.edit} if self.edit else self.start.arguments

    @property
    def edit_summary(self) -> str:
        """Both versions of the arguments that a person changed."""
        asked = {name: value for name, value in self.start.arguments.items() if name in self.edit}
        return f"edited from {brief_arguments(asked) or 'the defaults'} to {brief_arguments(self.edit)}"

    @property
    def failure(self) -> Error | None:
        """The error that it ended with, wherever that began."""
        return self.end.result.error if self.end and isinstance(self.end.result, Err) else None

    @cached_property
    def name(self) -> str:
        return one_line(self.start.path[-1], 60)

    @property
    def numbered_name(self) -> str:
        """`fetch` for the first of its parent's calls with that name, and then `fetch#2`, `fetch#3`."""
        return f"{self.name}#{self.number}" if self.number > 1 else self.name

    @cached_property
    def goal(self) -> str:
        """Its own goal, not one that it inherited."""
        inherited = self.parent.start.goal if self.parent else ""
        own = self.start.kind == "agent" or self.start.goal != inherited
        return one_line(self.start.goal) if own else ""

    @cached_property
    def subject(self) -> str:
        """What tells it from a sibling of the same name."""
        return "  ".join(filter(None, (self.goal, brief_arguments(self.arguments))))

    @cached_property
    def value(self) -> str:
        assert self.end is not None and isinstance(self.end.result, Ok)
        return brief(self.end.result.value)

    @property
    def model(self) -> str:
        return self.activity.model and one_line(self.activity.model, 60)

    @property
    def model_error(self) -> str:
        """Why its last request failed, if it did."""
        requests = self.activity.requests
        return one_line(requests[-1].end.error or "") if requests else ""

    @property
    def path(self) -> str:
        return " > ".join(node.name for node in reversed(list(self.lineage())))

    @property
    def numbered_path(self) -> str:
        """Unlike `path`, no other call of the run has the same."""
        return " > ".join(node.numbered_name for node in reversed(list(self.lineage())))

    def lineage(self) -> Iterator[Node]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent
