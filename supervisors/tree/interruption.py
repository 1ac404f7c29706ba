"""Putting a whole run away unfinished, or holding it still."""

from functools import partial

from actors.calls.result import Failure, Pending
from supervisors.tree import lifetime
from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState


def halt(run: RunState[Invocation], status: Failure, why: str, pending: tuple[Pending, ...] = ()) -> None:
    """Put the run away at once, to be resumed. From here on no call runs or is recorded."""
    if run.halted is None and run.recorder.durable:
        run.halted = pending
        run.recorder.halted(pending)
        lifetime.stop(run.root, status, why)


def drain(run: RunState[Invocation], seconds: float, status: Failure, why: str) -> None:
    """Start nothing new, and halt once the calls that must finish have ended, or after so many seconds."""
    run.draining = True
    timer = run.loop.call_later(seconds, halt, run, status, why)
    run.root.on_end(lambda _: timer.cancel())
    run.on_drained = run.on_drained or partial(halt, run, status, why)
    if not run.must_finish:
        run.on_drained()


def hold_deadlines(run: RunState[Invocation], held: bool) -> None:
    """No call can move while its recorder cannot write, so that time counts against no timeout."""
    for deadline in run.held_deadlines or ():
        deadline.resume("outage")
    run.held_deadlines = None
    if held:
        nodes = [run.root]
        for node in nodes:
            nodes += node.children
        found = (each for node in nodes for each in (node.task.own_deadline, node.task.group_deadline))
        run.held_deadlines = [deadline for deadline in found if deadline is not None]
        for deadline in run.held_deadlines:
            deadline.pause("outage")
