"""Every call of a run as a row for the page, parents first."""

from collections import defaultdict
from typing import Any

from actors.calls.result import Ok
from actors.definitions.judge import JUDGE_BY
from actors.model.messages import AssistantMessage, Message, ToolMessage
from actors.values.ids import CallId
from orchestrator.report.evidence import distinct_claims
from orchestrator.report.values import shown, text
from orchestrator.runs.details import InputAsked
from orchestrator.runs.node import Node, Request
from orchestrator.runs.text import brief_arguments, shrinkage
from orchestrator.runs.view import RunView
from supervisors.events import CallEnded, ClaimMade
from supervisors.influence.objection import has_objection
from supervisors.store import RunInfo

Row = dict[str, Any]


class CallTable:
    def __init__(self, view: RunView, info: RunInfo, end: float) -> None:
        self._view, self._info, self._end = view, info, end
        self.messages: list[Row] = []
        self._numbers: dict[int, int] = {}  # by a message's id, since equal messages of two agents are two
        self._claims: dict[CallId, list[Row]] = defaultdict(list)
        self._asked: dict[CallId, list[Row]] = defaultdict(list)
        self._waiting = {needed.id for needed in view.waiting.values()}
        self._above_waiting = {call[:n] for call in self._waiting for n in range(len(call))}
        for made in distinct_claims(view):
            self._claims[made.id].append(_claim(made))
        for asked in view.asked.values():
            self._asked[asked.id].append(self._question(asked))
        self.index = {call: number for number, call in enumerate(sorted(view.nodes))}
        self.rows: list[Row] = []
        for call in self.index:
            self.rows.append(self._row(view.nodes[call]))

    def _row(self, node: Node) -> Row:
        start, activity, parent = node.start, node.activity, self.index.get(node.start.id[:-1])
        row: Row = {
            "parent": parent,
            "name": text(start.path[-1], 200),
            "kind": start.kind,
            "start": start.time,
            "goal": None if node.parent and start.goal == node.parent.start.goal else text(start.goal),
            "brief": _brief(node),
            "arguments": shown(node.arguments) if node.arguments else None,
            "editedFrom": shown(start.arguments) if node.edit else None,
            "calls": node.calls,
            "tokens": node.tokens,
            "cost": node.cost,
            "unpriced": True if node.cost is None else None,
            "requests": list(map(_request, activity.requests)),
            "restarts": [
                {"time": each.time, "error": text(each.error.message)} for each in activity.restarts
            ],
            "compactions": [
                {"time": each.time, "what": shrinkage(each), "summary": text(each.summary or "")}
                for each in activity.compactions
            ],
            "claims": self._claims.get(start.id),
            "asked": self._asked.get(start.id),
        }
        row |= _outcome(node.end) if node.end else self._unfinished(node, parent)
        # A conversation is stored with its result. Until then there are only the model's replies.
        whole = node.end.result.messages if node.end else ()
        row["messages"] = list(map(self._message, whole or activity.replies))
        row["repliesOnly"] = True if row["messages"] and not whole else None
        return {name: value for name, value in row.items() if value is not None and value != []}

    def _unfinished(self, node: Node, parent: int | None) -> Row:
        info, call = self._info, node.start.id
        above = self.rows[parent] if parent is not None else {"open": True, "end": self._end}
        if self._view.is_over or not above.get("open"):
            status = "interrupted"
        elif call in self._waiting:
            status = "needs_input"
        elif info.active:
            status = "running"
        elif info.status == "needs_input":
            status = "needs_input" if call in self._above_waiting else "suspended"
        else:
            status = "interrupted"
        doubt = True if node.activity.began_effect and status != "running" else None
        return {"status": status, "end": above["end"], "open": above.get("open"), "doubt": doubt}

    def _message(self, message: Message) -> int:
        if id(message) not in self._numbers:
            row: Row = {"role": "user", "text": text(message.text)}
            if isinstance(message, AssistantMessage):
                calls = [f"{text(call.name, 200)} {text(call.arguments)}" for call in message.tool_calls]
                row |= {"role": "model", "calls": calls}
            elif isinstance(message, ToolMessage):
                row |= {"role": "tool", "name": text(message.name, 200), "failed": message.is_error}
            self._numbers[id(message)] = len(self.messages)
            self.messages.append(row)
        return self._numbers[id(message)]

    def _question(self, asked: InputAsked) -> Row:
        item = asked.pending
        row: Row = {
            "id": item.id,
            "kind": item.kind,
            "question": text(item.question),
            "time": asked.time,
            "steered": item.kind == "approval" and has_objection(item.question),
            "pending": item.id in self._view.waiting,
        }
        if made := self._view.decisions.get(item.id):
            row |= {"action": made.action, "by": text(made.by), "text": text(made.text), "decided": made.time}
            row |= {"changes": shown(made.arguments)} if made.arguments else {}
        return row


def _brief(node: Node) -> str:
    """The judges of one statement differ in their source, of which their input is only the text."""
    start = node.start
    if start.path[-1] == "judge" and start.goal.startswith(JUDGE_BY):
        return text(start.goal.removeprefix(JUDGE_BY), 200)
    return brief_arguments(node.arguments)


def _outcome(end: CallEnded) -> Row:
    if isinstance(end.result, Ok):
        return {"status": "ok", "end": end.time, "value": shown(end.result.value)}
    error = end.result.error
    return {
        "status": error.status,
        "end": end.time,
        "rule": error.rule,
        "error": text(error.message),
        "partial": text(error.partial) if error.partial else None,
        "passedOn": True if error.path != end.result.path else None,
        "traceback": text(error.traceback) if error.traceback else None,
    }


def _claim(made: ClaimMade) -> Row:
    claim = made.claim
    row: Row = {
        "kind": claim.kind,
        "statement": text(claim.statement),
        "supports": claim.supports,
        "quote": text(claim.quote or ""),
        "time": made.time,
    }
    if made.support is not None:
        names = "independent", "supporters", "opposed", "exact"
        row["counts"] = {name: getattr(made.support, name) for name in names}
    return row


def _request(request: Request) -> Row:
    end = request.end
    return {
        "model": text(request.model, 200),
        "input": end.usage.input,
        "output": end.usage.output,
        "cached": end.usage.cache_read,
        "cost": end.cost,
        "start": request.started,
        "end": end.time,
        "error": text(end.error or ""),
    }
