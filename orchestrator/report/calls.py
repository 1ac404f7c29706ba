"""Every call of a run as a row for the page, parents first."""

from collections import defaultdict
from typing import Any

from actors.evidence.claims import Claim
from actors.model.messages import AssistantMessage, ToolMessage
from actors.values.ids import CallId
from orchestrator.report.evidence import claims_made
from orchestrator.report.values import shown, text
from orchestrator.runs.text import brief_arguments
from supervisors.journal import entries
from supervisors.journal.history import History, StoredCall

Row = dict[str, Any]


class CallTable:
    def __init__(self, history: History, end: float) -> None:
        self._history, self._end = history, end
        self.messages: list[Row] = []
        self._numbers: dict[entries.ObjectId, int] = {}
        self._replies: dict[CallId, list[entries.ObjectId]] = defaultdict(list)
        self._claims: dict[CallId, list[Row]] = defaultdict(list)
        self._asked: dict[CallId, list[Row]] = defaultdict(list)
        self._pending = {item.id for item in history.pending}
        self._waiting = {history.asked[item].call for item in self._pending}
        self._above_waiting = {call[:n] for call in self._waiting for n in range(len(call))}
        self._effects = {entry.id for entry in history.entries if isinstance(entry, entries.Effect)}
        for entry in history.entries:
            if isinstance(entry, entries.Replied):
                self._replies[entry.id].append(entry.message)
        for claim, made in claims_made(history):
            self._claims[claim.call].append(self._claim(claim, made))
        for asked in history.asked.values():
            self._asked[asked.call].append(self._question(asked))
        self.index = {call: number for number, call in enumerate(sorted(history.calls))}
        self.rows: list[Row] = []
        for call in self.index:
            self.rows.append(self._row(history.calls[call]))

    def _row(self, call: StoredCall) -> Row:
        started, parent = call.started, self.index.get(call.started.id[:-1])
        arguments = self._history.arguments(call)
        row: Row = {
            "parent": parent,
            "name": text(started.name, 200),
            "kind": started.kind,
            "start": started.time,
            "goal": None if call.parent and call.goal == call.parent.goal else text(call.goal),
            "brief": brief_arguments(arguments),
            "arguments": shown(arguments) if arguments else None,
            "calls": call.calls,
            "tokens": call.tokens,
            "cost": call.cost,
            "unpriced": True if call.cost is None else None,
            "requests": list(map(_request, call.requests)),
            "restarts": [{"time": each.time, "error": text(each.error.message)} for each in call.restarts],
            "claims": self._claims.get(started.id),
            "asked": self._asked.get(started.id),
        }
        row |= self._outcome(call.ended) if call.ended else self._unfinished(call, parent)
        # A conversation is stored with its result. Until then there are only the model's replies.
        whole = call.ended.result.messages if call.ended else ()
        row["messages"] = list(map(self._message, whole or self._replies.get(started.id, ())))
        row["repliesOnly"] = True if row["messages"] and not whole else None
        return {name: value for name, value in row.items() if value is not None and value != []}

    def _outcome(self, ended: entries.Ended) -> Row:
        error = ended.result.error
        if error is None:
            value = shown(self._history.unpacker.plain(ended.result.value))
            return {"status": "ok", "end": ended.time, "value": value}
        return {
            "status": error.status,
            "end": ended.time,
            "rule": error.rule,
            "error": text(error.message),
            "passedOn": True if error.path != ended.result.path else None,
            "traceback": text(error.traceback) if error.traceback else None,
        }

    def _unfinished(self, call: StoredCall, parent: int | None) -> Row:
        info, place = self._history.info, call.started.id
        above = self.rows[parent] if parent is not None else {"open": True, "end": self._end}
        if self._history.finished or not above.get("open"):
            status = "interrupted"
        elif place in self._waiting:
            status = "needs_input"
        elif info.active:
            status = "running"
        elif info.status == "needs_input":
            status = "needs_input" if place in self._above_waiting else "suspended"
        else:
            status = "interrupted"
        doubt = True if place in self._effects and status != "running" else None
        return {"status": status, "end": above["end"], "open": above.get("open"), "doubt": doubt}

    def _message(self, number: entries.ObjectId) -> int:
        if number not in self._numbers:
            message = self._history.unpacker.get(number)
            row: Row = {"role": "user", "text": text(message.text)}
            if isinstance(message, AssistantMessage):
                wishes = [f"{text(call.name, 200)} {text(call.arguments)}" for call in message.tool_calls]
                row |= {"role": "model", "calls": wishes}
            elif isinstance(message, ToolMessage):
                row |= {"role": "tool", "name": text(message.name, 200), "failed": message.is_error}
            self._numbers[number] = len(self.messages)
            self.messages.append(row)
        return self._numbers[number]

    def _claim(self, claim: Claim, made: entries.Claimed) -> Row:
        row: Row = {
            "kind": claim.kind,
            "statement": text(claim.statement),
            "supports": claim.supports,
            "quote": text(claim.quote or ""),
            "time": made.time,
        }
        if made.support is not None:
            support = self._history.unpacker.value(made.support)
            names = "independent", "supporters", "opposed", "exact"
            row["counts"] = {name: getattr(support, name) for name in names}
        return row

    def _question(self, asked: entries.Asked) -> Row:
        row: Row = {
            "id": asked.id,
            "kind": asked.kind,
            "question": text(asked.question),
            "time": asked.time,
            "pending": asked.id in self._pending,
        }
        if word := self._history.decisions.get(asked.id):
            row |= {"action": word.action, "by": text(word.by), "text": text(word.text), "decided": word.time}
        return row


def _request(spent: entries.Spent) -> Row:
    return {
        "model": text(spent.model, 200),
        "input": spent.usage.input,
        "output": spent.usage.output,
        "cached": spent.usage.cache_read,
        "cost": spent.cost,
        "start": spent.started,
        "end": spent.time,
        "error": text(spent.error or ""),
    }
