"""Starting, stopping and restarting calls. This is the only module that touches a call's task.

It uses asyncio directly: a task group for each call costs twice as much, and anyio cancels at every
await, which would abort a clean-up in `finally`.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any

from actors.calls.result import Err, Error, Failure, Fix, Result
from supervisors.budget.budget import Budget
from supervisors.budget.deadline import Deadline, time_left
from supervisors.events import CallRestarted
from supervisors.policy.refusal import explained
from supervisors.tree import waiting
from supervisors.tree.conclusion import announce, conclude, finish, take
from supervisors.tree.failures import explain, with_note
from supervisors.tree.invocation import Invocation, StopReason
from supervisors.tree.restart import restart_delay
from supervisors.tree.run_state import RunState

GRACE = 2.0


def start(node: Invocation, context: Context | None = None) -> None:
    if node.task.started_at is None:
        announce(node)
        node.task.handle = node.run.loop.create_task(_live(node), context=context)
        if node.run.watcher is not None:
            node.run.moved(node)


def stop(top: Invocation, status: Failure, why: str, final: bool = True, fix: Fix | None = None) -> None:
    """Cancel a call and everything below it at once. They clean up from the leaves to the top."""
    may_wait = status != "timed_out" and top.record is not None
    if may_wait and top.run.recorder.postpones_stop(top, lambda: stop(top, status, why, final, fix)):
        return
    remaining, leaves, reason = [top], [], StopReason(status, why, fix)
    while remaining:
        node = remaining.pop()
        task = node.task
        if node.result is None:
            task.is_final = task.is_final or final or node is not top
            if task.stop_reason is None:
                _cancel(node, reason)
                if node.children:
                    task.unwinding = set(node.children)
                    remaining += reversed(node.children)
                else:
                    leaves.append((node, task.attempt))
    if leaves:
        top.run.loop.call_soon(_begin_grace, leaves)


def time_group(budget: Budget, parent: Invocation) -> None:
    """Start the one timeout that a gather's calls share, or the run's."""
    if budget.limits.timeout is not None:
        budget.deadline = _deadline(parent.run, budget, _callers_deadline(parent), final=True)


async def unwind_apart(node: Invocation, waiter: Invocation) -> None:
    """`unwind` for a call that is no child of its waiter, whose grace period must begin after it too."""
    if node.result is None and waiter.task.stop_reason is not None:
        if waiter.task.timer is not None:
            waiter.task.timer.cancel()
        waiter.task.unwinding = {node, *(waiter.task.unwinding or ())}
        node.on_end(lambda _: _unwound(waiter, node))
    await waiting.unwind([node])


async def _live(node: Invocation) -> None:
    run, task = node.run, node.task
    for observer in run.observers:
        observer.enter(node.id)
    value, error = await _attempt(node)
    if error is not None and task.restart is not None:
        value, error = await _restarts(node, error)
    if node.result is not None:
        return  # it was abandoned
    task.concluded = conclude(node, value, error)
    try:
        if run.recorder.durable:  # nobody acts on a result that a crash could still take back
            await run.recorder.flushed()
    finally:
        if node.result is None:
            _end(node, task.concluded)


async def _attempt(node: Invocation) -> tuple[Any, Error | None]:
    run, task, value, error, returned = node.run, node.task, None, None, False
    assert task.body is not None and node.parent is not None
    if task.stop_reason is None:
        task.deadline = task.group_deadline or _callers_deadline(node.parent)
        if node.own is not None:
            _start_own_deadline(node, node.own)
        if run.draining or time_left(task.deadline, run.loop.time()) <= 0:
            await _pause(node)  # it is about to be stopped, by the interruption or an overdue timer
    if task.stop_reason is None:
        task.running = True
        try:
            value, returned = await task.body(node), True
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as exception:
            if task.stop_reason is None:
                error = explain(exception, node.envelope.path)
            elif isinstance(exception, Exception):
                _note_clean_up_failure(node, exception)
        task.running = False
    if returned:
        while node.children:
            await _pause(node)
    while node.children and run.draining and task.stop_reason is None:
        await _pause(node)  # they may be effects, which an interruption lets finish
    if node.children:
        for child in list(node.children):
            stop(child, "cancelled", f"Its caller {node.call.name!r} had ended without a result.")
        while node.children:
            await _pause(node)
    if (run.draining or run.halted is not None) and node not in run.must_finish:
        # This ending may be due to a call that the interruption held back, so it must not be recorded.
        error = None
        while task.stop_reason is None:
            await _pause(node)
    if task.owned or task.own_deadline is not None:
        _release(node)
    if error is not None:
        return None, error
    # A thread that was left to finish has had its effect, so its result stands.
    if task.stop_reason is not None and not (returned and task.in_thread):
        return None, _stop_error(node)
    if task.unawaited:
        failure = take(node, next(iter(task.unawaited)))
        assert isinstance(failure, Err)
        return None, failure.error
    return value, None


async def _restarts(node: Invocation, error: Error | None) -> tuple[Any, Error | None]:
    run, task, value = node.run, node.task, None
    earlier = [run.loop.time()] * task.attempt
    while error is not None and task.restart is not None and node.result is None and not task.is_final:
        now = run.loop.time()
        delay = restart_delay(task.restart, error, earlier, now)
        if delay is None or delay >= node.time_left():
            break
        if task.effect_in_doubt and not run.recorder.durable:  # there is nobody to ask about it
            return None, with_note(error, "It was not restarted, because an effect might happen twice.")
        earlier.append(now)
        _reset(node, error)
        if task.stop_reason is None:
            await _pause(node, delay)
        value, error = await _attempt(node)
    return value, error


def _reset(node: Invocation, error: Error) -> None:
    task = node.task
    assert task.handle is not None
    while task.handle.cancelling():
        task.handle.uncancel()
    task.attempt += 1
    node.run.recorder.restarted(node, error)
    task.stop_reason, task.unawaited, task.owned = None, None, ()
    node.shared, node.state = node.envelope.shared, None
    if node.kind != "tool" or not task.effect_in_doubt:  # otherwise the doubt is its own, until it is settled
        task.unknown_outcomes = ()
    node.run.emit(CallRestarted(id=node.id, path=node.envelope.path, attempt=task.attempt, error=error))
    node.run.release(node)


def _end(node: Invocation, result: Result[Any]) -> None:
    task, parent = node.task, node.parent
    assert parent is not None
    if task.timer is not None:
        task.timer.cancel()
        task.timer = None
    task.handle = None
    if task.group_deadline is not None:
        task.group_deadline.leave(node)
    finish(node, result)
    if node.run.watcher is not None:
        node.run.moved(node)
    if parent.task.unwinding:
        _unwound(parent, node)
    if parent.task.wake is not None and not parent.children:
        _wake(parent)


async def _pause(node: Invocation, seconds: float | None = None) -> None:
    """Wait until the last child ends, the call is stopped, or `seconds` have passed."""
    node.task.wake = waiting.signal(node)
    if seconds is not None:
        _set_timer(node, seconds, _wake)
    try:
        await node.task.wake
    except asyncio.CancelledError:
        stop(node, "cancelled", "Its task was cancelled.")


def _wake(node: Invocation) -> None:
    if node.task.wake is not None:
        waiting.resolve(node.task.wake)


def _set_timer(node: Invocation, seconds: float, callback: Callable[[Invocation], None]) -> None:
    if node.task.timer is not None:
        node.task.timer.cancel()
    node.task.timer = node.run.loop.call_later(seconds, callback, node)


def _deadline(
    run: RunState[Invocation], budget: Budget, outer: Deadline[Invocation] | None, final: bool
) -> Deadline[Invocation]:
    assert budget.limits.timeout is not None

    def expire(node: Invocation) -> None:
        if not run.draining or node in run.must_finish:  # the others get their time anew on a resume
            reason, fix = budget.exceeded("timeout", "It ran past")
            stop(node, "timed_out", explained(reason, fix), final, fix)

    deadline = Deadline(budget.limits.timeout, outer, expire)
    if run.held_deadlines is not None:
        run.held_deadlines.append(deadline)
        deadline.pause("outage")
    return deadline


def _callers_deadline(parent: Invocation) -> Deadline[Invocation] | None:
    # A clean-up call may start after its caller's deadline. The grace period bounds it instead.
    return None if parent.task.stop_reason else parent.task.deadline


def _start_own_deadline(node: Invocation, own: Budget) -> None:
    if own.limits.timeout is not None:
        task = node.task
        task.deadline = task.own_deadline = _deadline(node.run, own, task.deadline, final=False)
        task.deadline.join(node)


def _release(node: Invocation) -> None:
    """End what lasts only as long as one attempt."""
    task = node.task
    assert node.parent is not None
    for stop_owned in task.owned:
        stop_owned()
    if task.own_deadline is not None:
        task.own_deadline.leave(node)
        task.own_deadline, task.deadline = None, task.group_deadline or _callers_deadline(node.parent)


def _cancel(node: Invocation, reason: StopReason) -> None:
    task = node.task
    task.stop_reason = reason
    node.run.recorder.stopping(node)
    node.run.moved(node)
    start(node)  # a call that still waits for its turn goes straight to its end
    _wake(node)
    # A thread cannot be cancelled. One with an effect gets the grace period, unless its time is up.
    patient = task.in_thread and reason.status != "timed_out" and task.effect_in_doubt
    if task.running and not patient and task.handle is not None:
        task.handle.cancel()


def _begin_grace(leaves: list[tuple[Invocation, int]]) -> None:
    """A turn of the loop later most have ended, and need no timer."""
    for node, attempt in leaves:
        if node.result is None and node.task.attempt == attempt and not node.task.unwinding:
            _set_timer(node, GRACE, _end_grace)


def _unwound(parent: Invocation, child: Invocation) -> None:
    assert parent.task.unwinding is not None
    parent.task.unwinding.discard(child)
    if not parent.task.unwinding and parent.result is None:
        _set_timer(parent, GRACE, _end_grace)


def _end_grace(node: Invocation) -> None:
    """A call that only waits for the store goes on waiting, as long as the run may act on its result."""
    run = node.run
    root_stop = run.root.task.stop_reason
    is_over = run.halted is not None or (root_stop is not None and root_stop.status == "cancelled")
    if is_over or not _waits_for_store(node):
        _abandon(node)
    else:
        _set_timer(node, GRACE, _end_grace)


def _waits_for_store(node: Invocation) -> bool:
    if node.children and not node.task.running:
        return all(map(_waits_for_store, node.children))
    return node.task.concluded is not None


def _abandon(top: Invocation) -> None:
    subtree = [top]
    for node in subtree:
        node.task.stop_reason = node.task.stop_reason or top.task.stop_reason
        if node.task.started_at is None:
            announce(node)
        subtree += node.children
    for node in reversed(subtree):
        task = node.task
        task.abandoned, task.running = task.running, False
        if task.handle is not None:
            task.handle.cancel()
        if task.on_abandon is not None:
            task.on_abandon()
        _release(node)
        error = _stop_error(node)
        if task.abandoned:
            note = f"It was still running {GRACE:g} s after it was told to stop, and was abandoned."
            error = with_note(error, note)
        _end(node, task.concluded or conclude(node, None, error))


def _note_clean_up_failure(node: Invocation, exception: Exception) -> None:
    reason, error = node.task.stop_reason, explain(exception, node.envelope.path)
    if reason is not None and error.status == "failed" and error.exception is not None:
        node.task.stop_reason = reason._replace(why=f"{reason.why}\nIts clean-up failed too. {error.message}")


def _stop_error(node: Invocation) -> Error:
    reason = node.task.stop_reason
    assert reason is not None
    error = Error.at(node.envelope.path, reason.status, reason.why, None, reason.fix)
    for path, _ in node.task.unknown_outcomes[:5]:
        error = with_note(error, f"The tool {' > '.join(path)} had started; its outcome is unknown.")
    return error
