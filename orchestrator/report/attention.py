"""What the reader of a report should see first: the call that matters, and what to do next."""

import shlex
from collections.abc import Iterable
from typing import Any

from actors.calls.result import PendingKind
from orchestrator.report.values import text
from orchestrator.runs.node import Node
from orchestrator.runs.origin import OWNER, SETUP, is_submitted
from orchestrator.runs.stored import held_up_by, takes
from orchestrator.runs.text import counted, held_up
from orchestrator.runs.view import STOPPED, RunView
from supervisors.journal.history import History
from supervisors.tree.failures import can_be_retried

_SHARED_LIMITS = "max_calls", "max_tokens", "max_cost"


def opening_call(view: RunView) -> Node | None:
    """A wait for a person, the cause of the run's failure, or an effect whose outcome is unknown."""
    if view.waiting:
        return view.nodes[min(needed.id for needed in view.waiting.values())]
    if view.root and view.root.failure:
        return _cause(view, view.root)
    stopped = view.unfinished.values() if view.stopped_at else ()
    return next((node for node in stopped if node.activity.began_effect), view.root)


def _cause(view: RunView, failed: Node) -> Node:
    error = failed.failure
    assert error is not None
    errors = {node: node.failure for node in view.nodes.values() if node.failure}
    origins = [node for node, each in errors.items() if each.path == node.start.path]
    if error.rule in _SHARED_LIMITS:  # once it is reached, every later call is refused too
        same = [node for node in origins if (errors[node].rule, errors[node].fix) == (error.rule, error.fix)]
        return min(same, key=_ended, default=failed)
    there = [node for node in origins if (node.start.path, node.status) == (error.path, error.status)]
    origin = _last([node for node in there if errors[node].message == error.message] or there) or failed
    if origin.status == "cancelled":  # a gather with fail_fast cancels the siblings of the call that failed
        for node in origin.lineage():
            siblings = node.parent.children if node.parent and node.status == "cancelled" else ()
            if culprit := _last(
                each
                for each in siblings
                if each in errors and each.status not in STOPPED and _ended(each) <= _ended(node)
            ):
                return _cause(view, culprit)
    return origin


def _ended(node: Node) -> float:
    assert node.end is not None
    return node.end.time


def _last(nodes: Iterable[Node]) -> Node | None:
    return max(nodes, key=_ended, default=None)


def decision_commands(run_id: str, item: str, kind: PendingKind) -> list[str]:
    """The commands that decide a waiting item."""
    return [_command(verb, run_id, item, *["TEXT"] * (verb == "answer")) for verb in takes(kind)]


def next_steps(history: History, view: RunView) -> dict[str, Any] | None:
    """Why the run stands still, and how it goes on. None if it needs nothing, or nothing can be done."""
    info, origin = history.info, history.began.origin
    error = view.root.failure if view.root else None
    if history.finished:
        if not error or OWNER in origin or not can_be_retried(error.status, error.rule, error.path):
            return None
        lead = "go on, raise the limit and retry" if error.rule else "try the unfinished calls again"
        return _steps("", f"To {lead}", history, "retry")
    if info.active and not view.waiting:
        return None
    label = ""
    if view.waiting:
        why = f"A person must decide {counted(len(view.waiting), 'request')}."
    elif info.status == "needs_input":
        label, why = "ready to resume", "Everything is decided, but the run has not gone on yet."
    else:
        why = "The run's process stopped before its end. Finished calls will not run again."
        if any(node.activity.began_effect for node in view.unfinished.values()):
            why += " An effect was under way, and a person will be asked whether it happened."
    then = "Then it goes on" if view.waiting else "It goes on"
    if info.active:
        why += f" {then} by itself."
    elif OWNER in origin and not history.retries:
        why += f" {then} by itself while `orchestrator serve` runs."
    elif is_submitted(history):
        reasons = (held_up(info.run_id, each) for each in held_up_by(history))
        why = " ".join([f"{why} {then} when a worker takes it.", *reasons])
    else:
        return _steps(label, f"{why} {'Then, to' if view.waiting else 'To'} go on", history, "resume")
    return {"label": label, "text": text(why)}


def _steps(label: str, lead: str, history: History, verb: str) -> dict[str, Any]:
    run_id = history.info.run_id
    if SETUP in history.began.origin or is_submitted(history):
        return {"label": label, "text": f"{lead}:", "command": _command(verb, run_id)}
    command = text(f"await app.{verb}({run_id!r})")
    return {"label": label, "text": f"{lead}, in the program that started it:", "command": command}


def _command(*words: str) -> str:
    return text(shlex.join(["orchestrator", *words]))
