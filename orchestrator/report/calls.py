"""Each call of a run as a row for the page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from actors.calls.result import Ok
from actors.definitions.judge import JUDGE_BY
from actors.model.messages import AssistantMessage, Message, ToolMessage
from actors.values.ids import CallId, dotted
from orchestrator.report.attention import decision_commands
from orchestrator.report.evidence import distinct_claims
from orchestrator.report.values import readable, shown, text
from orchestrator.runs.details import InputAsked
from orchestrator.runs.node import Node, Request
from orchestrator.runs.text import brief_arguments, past_tense, shrinkage
from orchestrator.runs.view import RunView
from supervisors.events import CallEnded, ClaimMade
from supervisors.influence.objection import has_objection

Row = dict[str, Any]


class CallTable:
    """Rows name messages by their place in `messages`, which only grows."""

    def __init__(self, view: RunView) -> None:
        self._view = view
        self.messages: list[Row] = []
        # By a message's id, since equal messages of two agents are two. The history keeps them all alive.
        self._numbers: dict[int, int] = {}

    def rows(self, calls: Iterable[CallId]) -> Iterator[tuple[CallId, Row]]:
        view = self._view
        claims: dict[CallId, list[ClaimMade]] = defaultdict(list)
        asked: dict[CallId, list[InputAsked]] = defaultdict(list)
        for made in distinct_claims(view):
            claims[made.id].append(made)
        for each in view.asked.values():
            asked[each.id].append(each)
        waiting = {each.id[:n] for each in view.waiting.values() for n in range(len(each.id) + 1)}
        for call in calls:
            node = view.nodes[call]
            row = self._row(node)
            row |= _outcome(node.end) if node.end else self._unfinished(node, call in waiting)
            row["claims"] = list(map(_claim, claims[call]))
            row["asked"] = [self._question(each, row["status"]) for each in asked[call]]
            yield call, {name: value for name, value in row.items() if value is not None and value != []}

    def _row(self, node: Node) -> Row:
        start, activity = node.start, node.activity
        instructions = activity.instructions and self._message(activity.instructions, "instructions")
        # A conversation is stored with its result, up to its last whole turn. Replies are stored at once.
        whole = node.end.result.messages if node.end else ()
        kept = set(map(id, whole))
        later = list(takewhile(lambda reply: id(reply) not in kept, reversed(activity.replies)))[::-1]
        messages = list(map(self._message, whole if node.status == "ok" else [*whole, *later]))
        label, brief = _names(node)
        return {
            "id": dotted(start.id),
            "name": text(start.path[-1], 200),
            "label": label,
            "kind": start.kind,
            "start": start.time,
            "goal": None if node.parent and start.goal == node.parent.start.goal else text(start.goal),
            "brief": brief,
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
            "instructions": instructions,
            "messages": messages,
            "repliesOnly": True if messages and not whole else None,
        }

    def _unfinished(self, node: Node, waits: bool) -> Row:
        """With no `end`, its bar reaches to the end of the axis."""
        info = self._view.info
        assert info is not None
        if ended := next((above.end for above in node.lineage() if above.end), None):
            status = "cancelled" if ended.result.status == "cancelled" else "interrupted"
        elif node.pending:
            status = "needs_input"
        elif info.active:
            status = "running"
        elif info.status == "needs_input":
            status = "needs_input" if waits else "suspended"
        else:
            status = "interrupted"
        doubt = True if node.activity.began_effect and status != "running" else None
        return {"status": status, "end": ended and ended.time, "doubt": doubt}

    def _message(self, message: Message, role: str = "user") -> int:
        if id(message) not in self._numbers:
            row: Row = {"role": role, "text": readable(message.text)}
            if isinstance(message, AssistantMessage):
                calls = [
                    {"name": text(call.name, 200), "id": text(call.id, 200), "text": readable(call.arguments)}
                    for call in message.tool_calls
                ]
                row |= {"role": "model", "calls": calls}
            elif isinstance(message, ToolMessage):
                row |= {"role": "tool", "name": text(message.name, 200), "failed": message.is_error}
            self._numbers[id(message)] = len(self.messages)
            self.messages.append(row)
        return self._numbers[id(message)]

    def _question(self, asked: InputAsked, status: str) -> Row:
        item, view = asked.pending, self._view
        arguments = {} if item.kind == "question" else item.arguments
        row: Row = {
            "id": item.id,
            "kind": item.kind,
            "question": text(item.question),
            # These include the defaults. Each is cut by itself, so that a long one cannot hide the next.
            "arguments": "\n".join(shown({name: value}) for name, value in arguments.items()),
            "time": asked.time,
            "steered": item.kind == "approval" and has_objection(item.question),
            "state": "cancelled" if status == "cancelled" else "withdrawn",
        }
        if made := view.decisions.get(item.id):
            row |= {"state": past_tense(made), "by": text(made.by), "text": text(made.text)}
            row |= {"decided": made.time, "changes": shown(made.arguments) if made.arguments else ""}
        elif item.id in view.waiting and view.info:
            row |= {"state": "waiting", "commands": decision_commands(view.info.run_id, item.id, item.kind)}
        return row


def _names(node: Node) -> tuple[str | None, str]:
    """What to call it, if not by its name, and what else tells it from its siblings."""
    start, arguments = node.start, brief_arguments(node.arguments)
    if start.kind != "agent":
        return None, arguments
    if start.path[-1] == "judge" and start.goal.startswith(JUDGE_BY):  # its input is only the source's text
        return None, text(start.goal.removeprefix(JUDGE_BY), 200)
    return (node.goal, arguments) if start.path[-1] == "agent" else (None, node.subject)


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
        "error": text(request.fault or end.error or ""),
    }
