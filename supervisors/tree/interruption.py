"""Putting a whole run away unfinished, or holding it still."""

from functools import partial

from actors.calls.result import Failure, Pending
from supervisors.tree import lifetime
from supervisors.tree.invocation import Invocation, StopReason
from supervisors.tree.run_state import RunState


def halt(run: RunState[Invocation], status: Failure, why: str, pending: tuple[Pending, ...] = ()) -> None:
    """Put the run away at once, to be resumed. From here on no call runs or is recorded."""
    if run.halted is None and run.recorder.durable:
        run.halted = pending
        run.recorder.halted(pending)
        if run.root.task.stop_reason is not None:  # that ending will not be recorded now
            run.root.task.stop_reason = StopReason(status, why)
        # Stopping the root does not reach the calls of a clean-up that is already under way.
        for node in _live_calls(run):
            lifetime.stop(node, status, why)


def cancel(run: RunState[Invocation], why: str) -> None:
    """End the run for good, even if it was about to be put away."""
    if run.halted is None:
        run.draining, run.on_drained = False, None
    lifetime.stop(run.root, "cancelled", why)


def drain(run: RunState[Invocation], seconds: float, status: Failure, why: str) -> None:
    """Start nothing new, and halt once the calls that must finish have ended, or after so many seconds."""

    def time_is_up() -> None:
        if run.draining:  # unless it has been cancelled since
            halt(run, status, why)

    run.draining = True
    run.on_drained = run.on_drained or partial(halt, run, status, why)
    timer = run.loop.call_later(seconds, time_is_up)
    run.root.on_end(lambda _: timer.cancel())
    if not run.must_finish:
        run.on_drained()


def hold_deadlines(run: RunState[Invocation], held: bool) -> None:
    """No call can move while its recorder cannot write, so that time counts against no timeout."""
    for deadline in run.held_deadlines or ():
        deadline.resume("outage")
    run.held_deadlines = None
    if held:
        nodes = _live_calls(run)
        found = (each for node in nodes for each in (node.task.own_deadline, node.task.group_deadline))
        run.held_deadlines = [deadline for deadline in found if deadline is not None]
        for deadline in run.held_deadlines:
            deadline.pause("outage")


def _live_calls(run: RunState[Invocation]) -> list[Invocation]:
    nodes = [run.root]
    for node in nodes:
        nodes += node.children
    return nodes
