"""A stored run as the tree that a live one has, so that both are drawn alike."""

from collections.abc import Iterator
from typing import Any

from orchestrator.runs.text import one_line
from orchestrator.runs.view import Tree
from supervisors.events import (
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
)
from supervisors.journal.history import History


def stored_tree(history: History) -> Tree:
    tree = Tree()
    for event in stored_events(history):
        tree.apply(event)
    for call in history.calls.values():
        if call.requests:
            tree.nodes[call.started.id].model = one_line(call.requests[-1].model, 60)
    if not history.info.active:
        tree.stopped_at = history.info.updated
        status = {"needs_input": "suspended", "cancelled": "cancelled"}.get(
            history.info.status, "interrupted"
        )
        for node in tree.nodes.values():
            if node.status == "running":
                tree.set_status(node, status)
    return tree


def claims_made(history: History) -> list[ClaimMade]:
    """Each once, though a resumed skill makes its claims again."""
    made = {
        (claim.call, claim.number, claim.key): ClaimMade(
            id=claim.call,
            path=claim.author,
            time=line.time,
            claim=claim,
            support=history.unpacker.value(line.support),
        )
        for claim, line in history.claimed
    }
    return list(made.values())


def stored_events(history: History) -> Iterator[Event]:
    unpacker, calls = history.unpacker, history.calls
    for id, call in calls.items():
        at: dict[str, Any] = {"id": id, "path": call.path}
        yield CallStarted(
            **at,
            time=call.started.time,
            run_id=history.info.run_id,
            kind=call.started.kind,
            depth=call.started.depth,
            goal=call.goal,
            arguments=history.arguments(call),
        )
        for spent in call.requests:
            yield ModelEnded(**at, response=None, usage=spent.usage, cost=spent.cost, error=spent.error)
        for attempt, restart in enumerate(call.restarts, 1):
            yield CallRestarted(**at, attempt=attempt, error=unpacker.error(restart.error))
    yield from claims_made(history)
    for item, asked in history.asked.items():
        if decision := history.decisions.get(item):
            yield InputGiven(
                id=asked.call, path=calls[asked.call].path, pending=history.item(asked), decision=decision
            )
    for pending in history.pending:
        yield InputNeeded(id=history.asked[pending.id].call, path=pending.path, pending=pending)
    for id, call in calls.items():
        if call.ended:
            result = unpacker.result(call.ended.result, unpacker.plain(call.ended.result.value))
            yield CallEnded(id=id, path=call.path, time=call.ended.time, result=result)
