"""Starting, stopping and restarting calls. This is the only module that touches an actor's task.

It uses asyncio directly: a task group for each call costs twice as much, and anyio cancels at every
await, which would abort a clean-up in `finally`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextvars import Context
from typing import TYPE_CHECKING, Any

import anyio

from actors.result import Err, Error, Failure, Result
from supervisors.budget import Budget
from supervisors.clocks import Clock
from supervisors.events import CallRestarted
from supervisors.failures import explain, with_note
from supervisors.invocation import Invocation
from supervisors.progress import Unwinding
from supervisors.restart import restart_delay

if TYPE_CHECKING:
    from supervisors.supervisor import Supervisor

GRACE = 2.0


def start(node: Invocation, context: Context | None = None) -> None:
    if node.started_at is None:
        node.announce()
        node.task = node.run.loop.create_task(_live(node), context=context)
        if node.run.people is not None:
            node.run.people.stir(node)


def signal(waiter: Invocation) -> asyncio.Future[None]:
    """Something for a call's code to await. While it awaits nothing else, it only waits for its children."""
    future = waiter.run.loop.create_future()
    if (people := waiter.run.people) is not None:
        waiter.waits = waits = waiter.waits or set()
        waits.add(future)
        future.add_done_callback(waits.discard)
        future.add_done_callback(lambda _: people.stir(waiter))
        people.stir(waiter)
    return future


def give_way(waiter: Invocation) -> Awaitable[None]:
    """Yield in place of a wait, or a skill that spins on refused calls would starve its own timeout."""
    if waiter.run.people is not None:
        waiter.run.people.stir(waiter)
    if waiter.tracker is None:
        return asyncio.sleep(0)
    # A handler's position must be the same whether a result was waited for or came from the record.
    future = waiter.run.loop.create_future()
    waiter.run.loop.call_soon(_resolve, future)
    return future


def ended(node: Invocation, waiter: Invocation | None = None) -> Awaitable[None]:
    """It always yields to the loop."""
    if node.result is not None:
        return give_way(waiter) if waiter else asyncio.sleep(0)
    future = signal(waiter) if waiter else Unwinding(loop=node.run.loop)
    node.on_end(lambda _: _resolve(future))
    return future


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def stop(top: Invocation, status: Failure, why: str, final: bool = True) -> None:
    """Cancel a call and everything below it at once. They clean up from the leaves to the top."""
    waiting, leaves = [top], []
    verdict = status, why
    while waiting:
        node = waiting.pop()
        if node.result is None:
            node.final = node.final or final or node is not top
            if node.verdict is None:
                _interrupt(node, verdict)
                if node.children:
                    node.unwinding = set(node.children)
                    waiting += reversed(node.children)
                else:
                    leaves.append((node, node.attempt))
    if leaves:
        top.run.loop.call_soon(_begin_grace, leaves)


def _begin_grace(leaves: list[tuple[Invocation, int]]) -> None:
    """A turn of the loop later most have ended, and need no timer."""
    for node, attempt in leaves:
        if node.result is None and node.attempt == attempt and not node.unwinding:
            _set_timer(node, GRACE, _abandon)


async def unwind(children: Iterable[Invocation]) -> None:
    """Hold a cancellation back until these stopped calls have ended, so that clean-ups run inside out."""
    with anyio.CancelScope(shield=True):
        for child in children:
            if child.result is None:
                await ended(child)


async def unwind_offstage(node: Invocation, waiter: Invocation) -> None:
    """`unwind` for a call that is no child of its waiter, whose grace period must begin after it too."""
    if node.result is None and waiter.verdict is not None:
        if waiter.timer is not None:
            waiter.timer.cancel()
        waiter.unwinding = {node, *(waiter.unwinding or ())}
        node.on_end(lambda _: _unwound(waiter, node))
    await unwind([node])


def _unwound(parent: Invocation, child: Invocation) -> None:
    assert parent.unwinding is not None
    parent.unwinding.discard(child)
    if not parent.unwinding and parent.result is None:
        _set_timer(parent, GRACE, _abandon)


async def _live(node: Invocation) -> None:
    for observer in node.run.observers:
        observer.enter(node.id)
    value, error = await _attempt(node)
    restarts = [node.run.loop.time()] * node.attempt if node.attempt else []
    while error is not None and node.restart is not None and node.result is None and not node.final:
        now = node.run.loop.time()
        delay = restart_delay(node.restart, error, restarts, now)
        if delay is None or delay >= node.time_left():
            break
        if node.run.people is None and any(has_effect for _, has_effect in node.doubts):
            error = with_note(error, "It was not restarted, because an effect might happen twice.")
            break
        restarts.append(now)
        _reset(node, error)
        await _pause(node, delay)
        value, error = await _attempt(node)
    if node.result is not None:
        return  # it was abandoned
    node.concluded = node.conclude(value, error)
    try:
        if node.run.journal is not None:  # nobody acts on a result that a crash could still take back
            await node.run.journal.written()
    finally:
        if node.result is None:
            _end(node, node.concluded)


async def _attempt(node: Invocation) -> tuple[Any, Error | None]:
    value, error, returned = None, None, False
    if node.verdict is None:
        _start_clock(node)
        if node.time_left() <= 0 or node.run.leaving:
            await _pause(node)  # a verdict is on its way, from an overdue timer or the interruption
    if node.verdict is None:
        node.running = True
        try:
            value, returned = await node.body(node), True
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as exception:
            if node.verdict is None:
                error = explain(exception, node.envelope.path)
            elif isinstance(exception, Exception):
                _note_clean_up_failure(node, exception)
        node.running = False
    if node.children:
        for child in () if returned else list(node.children):
            stop(child, "cancelled", f"Its caller {node.call.name!r} had ended without a result.")
        while node.children:
            await _pause(node)
    if node.run.leaving and node not in node.run.effects:
        # This ending may be due to a call that the interruption held back, so it must not be recorded.
        error = None
        while node.verdict is None:
            await _pause(node)
    _stop_actors(node)
    _stop_clock(node)
    if error is not None:
        return None, error
    # A thread that was left to finish has had its effect, so its result stands.
    if node.verdict is not None and not (returned and node.in_thread):
        return None, _verdict_error(node)
    if node.unawaited:
        failure = node.take(next(iter(node.unawaited)))
        assert isinstance(failure, Err)
        return None, failure.error
    return value, None


def _end(node: Invocation, result: Result[Any]) -> None:
    if node.timer is not None:
        node.timer.cancel()
        node.timer = None
    node.task = None
    if node.group_clock is not None:
        node.group_clock.leave(node)
    node.finish(result)
    if node.run.people is not None:
        node.run.people.stir(node)
    parent = node.parent
    assert parent is not None
    if parent.unwinding:
        _unwound(parent, node)
    if parent.wake is not None and not parent.children:
        _wake(parent)


def _reset(node: Invocation, error: Error) -> None:
    assert node.task is not None and node.place is not None
    while node.task.cancelling():
        node.task.uncancel()
    node.attempt += 1
    node.note_doubt()
    node.verdict, node.unawaited, node.hosts = None, None, ()
    node.shared, node.doubts = node.envelope.shared, node.doubts if node.place.in_doubt else ()
    node.place.restart()
    node.place.match_exactly()
    if node.run.journal is not None:
        node.run.journal.restarted(node, error)
    node.handled_at = node.stopped_at = node.tracker = None
    node.run.emit(CallRestarted(id=node.id, path=node.envelope.path, attempt=node.attempt, error=error))


async def _pause(node: Invocation, seconds: float | None = None) -> None:
    """Wait until the last child ends, a verdict comes, or `seconds` have passed."""
    node.wake = signal(node)
    if seconds is not None:
        _set_timer(node, seconds, _wake)
    try:
        await node.wake
    except asyncio.CancelledError:
        stop(node, "cancelled", "Its task was cancelled.")


def _wake(node: Invocation) -> None:
    if node.wake is not None:
        _resolve(node.wake)


def time_group(budget: Budget, parent: Invocation) -> None:
    """Start the one timeout that a gather's calls share, or the run's."""
    if budget.limits.timeout is not None:
        budget.clock = _clock(parent.run, budget, _callers_clock(parent), final=True)


def _clock(run: Supervisor, budget: Budget, outer: Clock | None, final: bool) -> Clock:
    assert budget.limits.timeout is not None
    why = budget.exceeded("timeout", "It ran past")

    def expire(node: Invocation) -> None:
        if not node.run.leaving or node in node.run.effects:  # the others get their time anew on a resume
            stop(node, "timed_out", why, final)

    clock = Clock(budget.limits.timeout, outer, expire)
    if run.held_clocks is not None:
        run.held_clocks.append(clock)
        clock.pause("outage")
    return clock


def _callers_clock(parent: Invocation) -> Clock | None:
    # A clean-up call may start after its caller's deadline. The grace period bounds it instead.
    return None if parent.verdict else parent.clock


def _start_clock(node: Invocation) -> None:
    assert node.parent is not None
    node.clock = node.group_clock or _callers_clock(node.parent)
    if node.own is not None and node.own.limits.timeout is not None:
        node.clock = node.own_clock = _clock(node.run, node.own, node.clock, final=False)
        node.clock.join(node)


def _stop_clock(node: Invocation) -> None:
    assert node.parent is not None
    if node.own_clock is not None:
        node.own_clock.leave(node)
        node.own_clock, node.clock = None, node.group_clock or _callers_clock(node.parent)


def _set_timer(node: Invocation, seconds: float, callback: Callable[[Invocation], None]) -> None:
    if node.timer is not None:
        node.timer.cancel()
    node.timer = node.run.loop.call_later(seconds, callback, node)


def _interrupt(node: Invocation, verdict: tuple[Failure, str]) -> None:
    node.verdict = verdict
    if node.handled_at is not None:
        node.stopped_at = node.run.loop.time()
    if node.tracker is not None:
        node.tracker.stopped = node.tracker.position
    if node.run.people is not None:
        node.run.people.stir(node)
    start(node)  # a call that still waits for its turn goes straight to its end
    _wake(node)
    # A thread cannot be cancelled. One with an effect gets the grace period, unless its time is up.
    patient = node.in_thread and verdict[0] != "timed_out" and any(effect for _, effect in node.doubts)
    if node.running and not patient and node.task is not None:
        node.task.cancel()


def _abandon(top: Invocation) -> None:
    subtree = [top]
    for node in subtree:
        node.verdict = node.verdict or top.verdict
        if node.started_at is None:
            node.announce()
        subtree += node.children
    for node in reversed(subtree):
        node.abandoned, node.running = node.running, False
        if node.task is not None:
            node.task.cancel()
        if node.on_abandon is not None:
            node.on_abandon()
        _stop_actors(node)
        error = _verdict_error(node)
        note = f"It was still running {GRACE:g} s after it was told to stop, and was abandoned."
        _stop_clock(node)
        _end(node, node.concluded or node.conclude(None, with_note(error, note) if node.abandoned else error))


def _stop_actors(node: Invocation) -> None:
    for host in node.hosts:
        host.stop(f"its starter {node.call.name!r} has ended")


def _note_clean_up_failure(node: Invocation, exception: Exception) -> None:
    assert node.verdict is not None
    status, why = node.verdict
    error = explain(exception, node.envelope.path)
    if error.status == "failed" and error.exception is not None:
        node.verdict = status, f"{why}\nIts clean-up failed too. {error.message}"


def _verdict_error(node: Invocation) -> Error:
    assert node.verdict is not None
    error = Error.at(node.envelope.path, *node.verdict)
    for path, _ in node.doubts[:5]:
        error = with_note(error, f"The tool {' > '.join(path)} had started; its outcome is unknown.")
    return error
