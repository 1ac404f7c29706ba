"""What a run's events add up to: the one view behind the terminal, `show`, the report and followers.

An event costs no more than the depth of its call, and the end of a read than the calls under way.
"""

from collections import Counter, defaultdict
from typing import Any

from actors.calls.result import Err
from actors.values.ids import CallId
from orchestrator.runs.details import (
    CallDetail,
    CallsAdjusted,
    Detail,
    EffectStarted,
    InputAsked,
    InputWithdrawn,
    JudgeStarted,
    Mark,
    ReplyRecorded,
    RequestSent,
    RunDescribed,
    SourceRead,
    StatusRead,
)
from orchestrator.runs.node import Node, Request
from supervisors.events import (
    CallEdited,
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
    ModelStarted,
    ModelWaiting,
    ReasoningDelta,
    TextDelta,
)
from supervisors.store import UNFINISHED, Decision, RunInfo

TAIL = 400
MOST_CLAIMS = 3
# A call that ends in one of these ways was stopped from above, and has no error of its own to show.
STOPPED = "cancelled", "interrupted", "needs_input"
# The status of the unfinished calls of a run that no process has, by that of the run.
_IDLE = {"needs_input": "suspended", "cancelled": "cancelled"}


class RunView:
    """Feed it `run.events()` of a live run, or `JournalEvents.read()` of a stored one."""

    def __init__(self) -> None:
        self.nodes: dict[CallId, Node] = {}
        self.unfinished: dict[CallId, Node] = {}
        self.statuses: Counter[str] = Counter()
        self.claims: list[ClaimMade] = []
        self.waiting: dict[str, InputNeeded] = {}
        self.abandoned = False
        # Only a journal tells these.
        self.info: RunInfo | None = None
        self.constraints: tuple[str, ...] = ()
        self.limits: dict[str, Any] = {}
        self.asked: dict[str, InputAsked] = {}
        self.decisions: dict[str, Decision] = {}
        self.judges: dict[CallId, str] = {}  # the statement of each
        self.marks: list[Mark] = []
        self.copies: dict[str | bytes, list[str | bytes]] = defaultdict(list)  # source to digest, and back

    @property
    def root(self) -> Node | None:
        return next(iter(self.nodes.values()), None)

    @property
    def is_over(self) -> bool:
        """Whether the store says that the run has ended for good."""
        return self.info is not None and self.info.status not in UNFINISHED

    @property
    def stopped_at(self) -> float | None:
        """For a stored run that no process has."""
        return self.info.updated if self.info and not self.info.active else None

    def finished(self) -> list[Node]:
        """The work that a stopped run got done: the calls that ended `ok` under one that did not."""
        return [done for node in self.nodes.values() if node.status != "ok" for done in node.succeeded]

    def apply(self, event: Event | Detail) -> None:
        match event:
            case CallStarted():
                self._begin(event)
            case RunDescribed():
                self.constraints, self.limits = event.constraints, event.limits
            case SourceRead(source, digest):
                self.copies[source].append(digest)
                self.copies[digest].append(source)
            case Mark():
                self.marks.append(event)
                if event.kind == "retried" and self.root:
                    self._reopen(self.root)
            case StatusRead(info, decisions):
                self.info = info
                self.decisions.update((decision.id, decision) for decision in decisions)
                status = "running" if info.active else _IDLE.get(info.status, "interrupted")
                for each in self.unfinished.values():
                    self._set_status(each, "waiting" if each.pending else status)
            case _:
                if node := self.nodes.get(event.id):
                    self._update(node, event)

    def _update(self, node: Node, event: Event | CallDetail) -> None:
        activity = node.activity
        match event:
            case TextDelta() | ReasoningDelta():
                if activity.is_reasoning != isinstance(event, ReasoningDelta):
                    activity.is_reasoning, activity.tail = not activity.is_reasoning, ""
                activity.tail = (activity.tail + event.text)[-TAIL:]
            case CallEnded():
                self._end(node, event)
            case ModelStarted() | RequestSent():
                activity.model, activity.request_started = event.model, event.time
                activity.tail = activity.tail and activity.tail + " "
                activity.wait = None
                if isinstance(event, RequestSent):
                    activity.fault = event.fault
                    activity.instructions = event.instructions or activity.instructions
            case JudgeStarted():
                self.judges[event.id] = event.statement
            case ModelWaiting():
                activity.wait = event
            case Compacted():
                activity.compactions.append(event)
            case ModelEnded():
                activity.requests.append(
                    Request(activity.model, activity.request_started, event, activity.fault)
                )
                for above in node.lineage():
                    above.tokens += event.usage.input + event.usage.output
                    above.cost = None if event.cost is None or above.cost is None else above.cost + event.cost
            case ReplyRecorded():
                activity.replies.append(event.message)
            case EffectStarted():
                activity.began_effect = True
            case CallsAdjusted():
                for above in node.lineage():
                    above.calls += event.calls
            case CallEdited():
                node.edit = event.arguments
                vars(node).pop("subject", None)
                _flag(node)
            case CallRestarted():
                activity.restarts.append(event)
                activity.tail, activity.wait = "", None
                _flag(node)
            case ClaimMade():
                self.claims.append(event)
                activity.claimed += 1
                activity.claims.append(event)
                if len(activity.claims) > MOST_CLAIMS:
                    activity.claims.remove(min(activity.claims, key=lambda made: made.support is not None))
            case InputAsked():
                self.asked[event.pending.id] = event
                self._reopen(node)
            case InputNeeded():
                self.waiting[event.pending.id], node.pending = event, event.pending
                self._set_status(node, "waiting")
                _flag(node)
            case InputGiven():
                node.decided = event
                self._stop_waiting(node, event.pending.id)
            case InputWithdrawn():
                self._stop_waiting(node, event.item)

    def _stop_waiting(self, node: Node, item: str) -> None:
        self.waiting.pop(item, None)
        if node.pending is None or node.pending.id == item:
            node.pending = None
            if node.end is None:
                self._set_status(node, "running")

    def _set_status(self, node: Node, status: str) -> None:
        for statuses in (self.statuses, *([node.parent.statuses] if node.parent else [])):
            statuses[node.status] -= 1
            statuses[status] += 1
        node.status = status

    def _begin(self, event: CallStarted) -> None:
        parent = self.nodes.get(event.id[:-1])
        node = self.nodes[event.id] = self.unfinished[event.id] = Node(event, parent)
        self.statuses["running"] += 1
        if parent is not None:
            parent.children.append(node)
            node.number = parent.names[event.path[-1]] = parent.names.get(event.path[-1], 0) + 1
            parent.running[node] = None
            parent.statuses["running"] += 1
            for above in parent.lineage():
                above.descendants += 1
                above.calls += 1

    def _end(self, node: Node, event: CallEnded) -> None:
        self._reopen(node)
        result, parent = event.result, node.parent
        node.end, node.activity.tail = event, ""
        del self.unfinished[event.id]
        if node.pending and result.status != "needs_input":
            self._stop_waiting(node, node.pending.id)
        self.abandoned |= event.abandoned
        self._set_status(node, result.status)
        if parent is not None:
            del parent.running[node]
            if node.status == "ok":
                parent.succeeded.append(node)
        if isinstance(result, Err) and (node.status not in STOPPED or event.abandoned):
            node.error = result.error if len(result.error.path) == len(event.path) else None
            _flag(node)

    def _reopen(self, node: Node) -> None:
        """A resume or a retry carries on a call that had ended."""
        if node.end is None:
            return
        if node.parent is not None:
            node.parent.running[node] = None
            if node.status == "ok":
                node.parent.succeeded.remove(node)
        node.end = node.error = None
        self.unfinished[node.start.id] = node
        self._set_status(node, "running")


def _flag(node: Node) -> None:
    for below in node.lineage():
        if below.parent is not None:
            below.parent.troubled[below] = None
