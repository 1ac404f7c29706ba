"""For `why`: the calls of a run that were held for approval or refused, and the reason for each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from actors.calls.result import Pending
from actors.values.ids import CallId
from actors.values.masking import masked
from orchestrator.cli.advice import in_command_terms
from orchestrator.cli.output import json_text
from orchestrator.cli.pending import labelled, request
from orchestrator.runs.node import Node
from orchestrator.runs.text import counted, moment, past_tense, visible
from orchestrator.runs.view import RunView

MOST_SHOWN = 20


class HeldCall(NamedTuple):
    node: Node
    approvals: list[Pending]

    @property
    def refusal(self) -> str | None:
        error = self.node.error
        return in_command_terms(error).message if error and error.status == "refused" else None


def held_calls(view: RunView, wanted: str = "") -> list[HeldCall]:
    """`wanted` is an item's id or a tool's name, or else a part of the arguments or of the reason."""
    approvals: dict[CallId, list[Pending]] = defaultdict(list)
    for asked in view.asked.values():
        approvals[asked.id] += [asked.pending] if asked.pending.kind == "approval" else []
    calls = (HeldCall(node, approvals[call]) for call, node in sorted(view.nodes.items()))
    held = [call for call in calls if call.approvals or call.refusal]
    named = [
        call for call in held if wanted in (call.node.start.path[-1], *(each.id for each in call.approvals))
    ]
    return named or [call for call in held if wanted.casefold() in _text_of(call).casefold()]


def _text_of(call: HeldCall) -> str:
    questions = (each.question for each in call.approvals)
    return "\n".join([json_text(call.node.start.arguments), call.refusal or "", *questions])


def data_of(view: RunView, calls: Sequence[HeldCall]) -> list[dict[str, Any]]:
    return [
        {
            "id": node.start.id,
            "path": node.start.path,
            "status": node.status,
            "arguments": node.start.arguments,
            "approvals": [{"item": each, "decision": view.decisions.get(each.id)} for each in approvals],
            "error": node.error,
        }
        for node, approvals in calls
    ]


def lines_of(view: RunView, calls: Sequence[HeldCall]) -> Iterator[str]:
    for number, call in enumerate(calls[:MOST_SHOWN]):
        yield from [""] * bool(number)
        for item in call.approvals:
            yield from request(item, secrets=False)
            yield from labelled("Decision", masked(_decision_on(item, view)))
        if not call.approvals:
            yield f"Call {visible(' > '.join(call.node.start.path))}"
            yield from labelled("Arguments", json_text(masked(call.node.start.arguments), indent=True))
        decisions = filter(None, (view.decisions.get(item.id) for item in call.approvals))
        if call.refusal and not any(each.action == "reject" for each in decisions):
            yield from labelled("Refused", masked(call.refusal))
    if rest := len(calls[MOST_SHOWN:]):
        yield from ("", f"… and {counted(rest, 'more call')}, in --json")


def _decision_on(item: Pending, view: RunView) -> str:
    if (made := view.decisions.get(item.id)) is None:
        return "None yet. It waits." if item.id in view.waiting else "None was made."
    said = [made.text] if made.text else []
    said += [f"With these changes: {json_text(masked(made.arguments))}"] if made.arguments else []
    return "\n".join([f"{made.by} {past_tense(made)} it at {moment(made.time)}.", *said])
