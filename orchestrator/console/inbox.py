"""What waits for a person, in readable form. Nothing is cut, since they decide on all of it."""

import json
from collections.abc import Mapping
from typing import Any

from actors.values.encoding import to_json
from actors.values.masking import masked
from orchestrator.console.access import Viewer
from orchestrator.runs.stored import takes
from orchestrator.runs.text import visible
from orchestrator.workspace.changes import proposed_change
from supervisors.journal import entries
from supervisors.journal.history import History

_FOR_AN_APPROVER = "This waits for an approver. Share the task with one."


def item_for(viewer: Viewer, history: History, asked: entries.Asked, tool: object) -> dict[str, Any]:
    """A reason may quote an exception, and a diff shows a file. So they are only for those who decide."""
    item, decides = history.item(asked), viewer.may_decide(history, asked.kind)
    is_question = item.kind == "question"
    goals = item.goals if decides and (viewer.operator or not is_question) else [history.info.goal]
    actions = list(takes(item.kind)) if decides else []
    change = None
    if decides and item.kind == "approval":
        change = _change(tool, item.arguments)
        if item.arguments and history.calls[asked.call].started.kind != "message":
            actions.insert(1, "edit")
    return {
        "run": history.info.run_id,
        "id": item.id,
        "kind": item.kind,
        "owner": history.info.owner,
        "skill": visible(history.info.name),
        "name": visible(item.path[-1]),
        "path": list(map(visible, item.path)),
        "goals": [_readable(masked(goal)) for goal in dict.fromkeys(goals) if goal],
        "question": _readable(masked(item.question)) if decides or is_question else _FOR_AN_APPROVER,
        "since": asked.time,
        "arguments": [] if is_question else _arguments(item.arguments),
        "change": change,
        "actions": actions,
    }


def _arguments(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each value is JSON text, since a browser would round a long integer."""
    plain = {name: _plain(value) for name, value in arguments.items()}
    return [
        {
            "name": name,
            "json": json.dumps(value, ensure_ascii=False, indent=2),
            "masked": value != plain[name],
        }
        for name, value in masked(plain).items()
    ]


def _plain(value: Any) -> Any:
    try:
        return json.loads(to_json(value))
    except ValueError:
        return "<a number too long to show>"


def _change(tool: object, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    if (change := proposed_change(tool, arguments)) is None or not (lines := change.diff()):
        return None
    diff = _readable(masked("\n".join(lines))).split("\n")  # as one text, since a secret may span lines
    return {"path": visible(change.path), "new_file": change.old is None, "diff": diff}


def _readable(text: str) -> str:
    """Lines and tabs stay. Whatever else would not show is spelled out."""
    return "\n".join("\t".join(map(visible, line.split("\t"))) for line in text.split("\n"))
