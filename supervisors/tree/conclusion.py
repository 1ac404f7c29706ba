"""A call's two ends: its start is announced, and its result is made, recorded and handed to its caller."""

import time
from typing import Any

from actors.calls.result import Err, Error, Ok, Result
from actors.evidence.claims import place_of
from actors.evidence.exposure import union
from supervisors.events import CallEnded, CallStarted
from supervisors.tree.failures import is_passing, with_note
from supervisors.tree.invocation import Invocation


def announce(node: Invocation) -> None:
    run, envelope = node.run, node.envelope
    node.task.started_at = now = time.time()
    if run.recorder.durable:
        run.recorder.started(node)
    if run.observers:
        run.emit(
            CallStarted(
                id=node.id,
                path=envelope.path,
                time=now,
                run_id=run.run_id,
                kind=node.target.kind,
                depth=envelope.depth,
                goal=envelope.goal,
                arguments=node.arguments,
                tool_call_id=node.tool_call_id,
            )
        )


def refuse(node: Invocation, error: Error) -> None:
    announce(node)
    finish(node, conclude(node, None, error))


def answer(node: Invocation, result: Result[Any]) -> None:
    """End a call with what an earlier attempt recorded. It had its events then."""
    node.task.started_at, node.result = 0.0, result
    _pass_up(node, result)


def conclude(node: Invocation, value: Any, error: Error | None) -> Result[Any]:
    """Make its result and record it. Nobody sees it before `finish`."""
    run, seen, path = node.run, node.seen, node.envelope.path
    exposure = node.exposure
    if seen is not None and seen.below is not None:
        exposure = union(seen.below, exposure)
    claims = tuple(sorted(seen.claims, key=place_of)) if seen is not None and seen.claims else ()
    messages = () if seen is None else seen.messages
    result: Result[Any]
    # The fields are spelt out twice, since passing them as a dict would cost a tenth of a whole call.
    if error is None:
        result = Ok(
            value=value,
            usage=node.usage(),
            call=node.call,
            path=path,
            id=node.id,
            order=node.order,
            run_id=run.run_id,
            claims=claims,
            messages=messages,
            exposure=exposure,
        )
    else:
        is_root = len(node.id) == 1
        if is_root and run.retry_advice and run.halted is None and is_passing(error):
            error = with_note(error, run.retry_advice)
        result = Err(
            status=error.status,
            error=error,
            pending=(run.halted or ()) if is_root else (),
            usage=node.usage(),
            call=node.call,
            path=path,
            id=node.id,
            order=node.order,
            run_id=run.run_id,
            claims=claims,
            messages=messages,
            exposure=exposure,
        )
    if node.record is not None or run.recorder.durable:
        run.recorder.ended(node, result)
    return result


def finish(node: Invocation, result: Result[Any]) -> None:
    """Take it out of the tree, and tell whoever waits for it."""
    parent, task = node.parent, node.task
    assert parent is not None
    node.result = result
    if node.run.observers:
        node.run.emit(CallEnded(id=node.id, path=result.path, result=result, abandoned=task.abandoned))
    parent.children.pop(node, None)
    if result.exposure is not None or result.claims or result.messages:
        _pass_up(node, result)
    if task.unknown_outcomes:
        parent.task.unknown_outcomes += task.unknown_outcomes
    if parent.task.unawaited and result.status == "ok":
        parent.task.unawaited.pop(node, None)
    listeners, task.listeners = task.listeners, ()
    for listener in listeners:
        listener(node)


def take(caller: Invocation, child: Invocation) -> Result[Any]:
    """Hand over an ended child's result, and with it everything that the child had seen."""
    result = child.result
    assert result is not None
    if result.exposure is not None and result.exposure is not child.envelope.exposure:
        caller.provenance().receive(result.exposure, ("the result of", result.path))
    if result.claims:
        caller.provenance().knows().unread.append(result.claims)
    return result


def _pass_up(node: Invocation, result: Result[Any]) -> None:
    """The parent's result will carry these claims whether or not the parent looks at this one."""
    assert node.parent is not None
    above = node.parent.provenance()
    above.carry(result.claims)
    if result.exposure is not node.envelope.exposure:
        above.below = union(above.below, result.exposure, ("the result of", result.path))
    if result.messages:
        node.run.transcripts.add(result)
