"""Giving an Actor its state back after a resume, by handing it its recorded messages again.

Each goes through `submit` in a run of its own, which nobody observes, and whose recorder answers every call
that the handler makes.

A handler's `asyncio.sleep` is skipped, and one that was stopped is stopped at the same `await`. Only its
own `asyncio.timeout`, and tasks that it makes itself, take real time.
"""

import math
from asyncio import CancelledError
from functools import partial

from msgspec.structs import replace

from actors.calls.call import call_to
from actors.calls.limits import Limits
from actors.calls.result import Ok
from actors.values.copying import BadValue
from actors.values.fingerprint import fingerprint
from supervisors.budget.budget import Budget
from supervisors.execution.actor_cell import ActorCell
from supervisors.execution.services import services_of
from supervisors.journal.class_lookup import Unreadable
from supervisors.replay.call_record import Inbox, RecordedMessage
from supervisors.replay.memory_recorder import MARGIN
from supervisors.replay.progress import Replayer
from supervisors.replay.strict_recorder import StrictRecorder
from supervisors.tree import lifetime
from supervisors.tree.interruption import halt
from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState
from supervisors.tree.submission import operator, submit
from supervisors.tree.waiting import ended, when_quiet


async def rebuild(starter: Invocation, cell: ActorCell, inbox: Inbox) -> None:
    """Halts the run, which stays resumable, if the Actor does not do what it did the first time."""
    for number, message in enumerate(inbox.handled, 1):
        try:
            problem = await _handle_again(starter, cell, message)
        except (Unreadable, BadValue) as error:
            problem = f"it cannot be read: {error}"
        if problem:
            halt(
                starter.run,
                "failed",
                f"The Actor {cell.name!r} cannot be rebuilt from its message number {number}: {problem}.\n"
                "Resume with the code that the run began with. "
                "An Actor must take ids, times and chance from tools.",
            )
            raise CancelledError


async def _handle_again(starter: Invocation, cell: ActorCell, message: RecordedMessage) -> str | None:
    """What went differently, if anything."""
    recorder = StrictRecorder(message, message.envelope(), services_of(starter).recorder)
    node = _submitted(starter, cell, message, recorder)
    cut, progress = message.ended.cut_after, message.ended.progress
    # Time stops only a handler that never reaches its position, or whose journal is too old to have one.
    timeout = math.inf if cut is None else max(cut, 1e-9) + (MARGIN if progress else 0)
    node.own = Budget(Limits(timeout=timeout), cell.name, 0, None)
    if progress is not None:
        recorder.tracker = Replayer(progress, partial(_cut, node, cut or 0))
    lifetime.start(node)
    try:
        await ended(node)
    finally:
        lifetime.stop(node, "cancelled", "The rebuilding was given up.")
        await lifetime.unwind_apart(node, starter)
    failed = message.ended.result.error is not None
    if cut is not None:
        return None
    if recorder.unrecorded_calls:
        return f"it now calls {recorder.unrecorded_calls[0]!r}, which it did not the first time"
    if progress is not None and progress.altered:
        return None  # the journal has what middleware made of its reply
    if isinstance(node.result, Ok) == failed:
        return "it no longer fails" if failed else "it now fails"
    if isinstance(node.result, Ok) and fingerprint(node.result.value) != fingerprint(message.reply()):
        return "it now gives another reply"
    return None


def _submitted(
    starter: Invocation, cell: ActorCell, message: RecordedMessage, recorder: StrictRecorder
) -> Invocation:
    live, services, envelope = starter.run, services_of(starter), recorder.envelope
    run = RunState[Invocation](live.run_id, live.authority, recorder, (), live.transcripts, live.source_names)
    run.given, run.services = live.given, replace(services, recorder=recorder, inputs=None)
    run.bodies = {"message": services.handle_message}
    call, budget = call_to(cell, message.arguments(), {}), Budget(Limits(), cell.name, 0, None)
    call.submitted = True
    cell.signature.accept(call.args, {})  # one that no longer fits is raised here, not refused
    sender = operator(run, call, envelope, budget)
    for path, keys in message.circular.items():  # so that a claim which was circular is so again
        sender.envelope = replace(envelope, path=path)
        sender.provenance().knows().asserted.update(dict.fromkeys(keys, (message.started.id, 0)))
        above, sender = sender, operator(run, call, envelope, budget)
        sender.parent = above
    sender.record = recorder.top
    run.root = submit(sender, call)
    return run.root


def _cut(node: Invocation, seconds: float, awaits_tasks: bool) -> None:
    """Stop a handler at its recorded position, once its own tasks have asked for their recorded calls."""
    stop = partial(lifetime.stop, node, "timed_out", "It was stopped here the first time.")

    def now_or_in_time() -> None:
        if awaits_tasks and not node.children:  # nothing records how far those tasks got, except the time
            timer = node.run.loop.call_later(seconds, stop)
            node.on_end(lambda _: timer.cancel())
        else:
            stop()

    when_quiet(node.run, now_or_in_time)
