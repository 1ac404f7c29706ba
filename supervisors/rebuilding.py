"""Giving an Actor its state back after a resume, by handing it its recorded messages again.

That is done offstage: every call that a handler makes is answered from the record, and nothing is emitted.
"""

from __future__ import annotations

import copy
import math
from asyncio import CancelledError
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from actors.call import call_to
from actors.envelope import Constraint, Envelope
from actors.fingerprint import fingerprint
from actors.limits import Limits
from actors.result import Ok
from actors.values import BadValue, Portable
from supervisors import lifetime
from supervisors.budget import Budget
from supervisors.hosting import PATIENCE
from supervisors.invocation import Invocation
from supervisors.journal.classes import Unreadable
from supervisors.places import Inbox, Letter
from supervisors.progress import Replayer

if TYPE_CHECKING:
    from supervisors.hosting import Host
    from supervisors.supervisor import Supervisor


async def rebuild(starter: Invocation, host: Host, inbox: Inbox) -> None:
    """Halts the run, which stays resumable, if the Actor does not do what it did the first time."""
    run = starter.run
    for number, letter in enumerate(inbox.handled, 1):
        offstage = copy.copy(run)
        offstage.observers, offstage.journal, offstage.people, offstage.strayed = (), None, None, []
        try:
            problem = await _deliver(offstage, starter, host, letter)
        except (Unreadable, BadValue) as error:
            problem = f"it cannot be read: {error}"
        if problem:
            run.halt(
                "failed",
                f"The Actor {host.name!r} cannot be rebuilt from its message number {number}: {problem}.\n"
                "Resume with the code that the run began with. "
                "An Actor must take ids, times and chance from tools.",
            )
            raise CancelledError
    host.expect(inbox.waiting)


async def _deliver(run: Supervisor, starter: Invocation, host: Host, letter: Letter) -> str | None:
    unpacker, started, stored = run.unpacker, letter.started, letter.ended.result
    to = started.delivery
    assert unpacker is not None and to is not None
    envelope = Envelope(
        *to.goals,
        tuple(Constraint(*each) for each in to.constraints),
        stored.path,
        started.depth,
        {key: unpacker.entry(number) for key, number in to.shared.items()},
        unpacker.get(to.exposure),
        to.presumed,
        to.blind,
    )
    call = call_to(host, tuple(map(unpacker.value, started.arguments.values())), {})
    call.submitted = True
    cut, progress = letter.ended.cut_after, letter.ended.progress
    # Time stops only a handler that never reaches its position, or whose journal is too old to have one.
    timeout = math.inf if cut is None else max(cut, 1e-9) + (PATIENCE if progress else 0)
    budget = Budget(Limits(timeout=timeout), host.name, 0, None)
    above = None
    for path, keys in letter.circular.items():  # so that a claim which was circular is so again
        above = Invocation(run, above, (), call, "skill", replace(envelope, path=path), budget)
        above.knows().asserted.update(dict.fromkeys(keys, (started.id, 0)))
    sender = Invocation(run, above, started.id[:-1], call, "skill", envelope, budget)
    node = Invocation(run, sender, started.id, call, "message", envelope, budget)
    handed: list[Portable] = []
    node.arguments, node.place = host.signature.accept(call.args, {}, handed), letter.place
    letter.place.rewind()
    run.equip(node, host, handed)
    node.own, node.restart = budget, None
    if progress is not None:
        node.tracker = Replayer(progress, partial(_cut, node, cut or 0))
    lifetime.start(node)
    try:
        await lifetime.ended(node)
    finally:
        lifetime.stop(node, "cancelled", "The rebuilding was given up.")
        await lifetime.unwind_offstage(node, starter)
    if cut is not None:
        return None
    if run.strayed:
        return f"it now calls {run.strayed[0]!r}, which it did not the first time"
    if isinstance(node.result, Ok) != (stored.error is None):
        return "it now fails" if stored.error is None else "it no longer fails"
    if isinstance(node.result, Ok) and fingerprint(node.result.value) != fingerprint(
        unpacker.value(stored.value)
    ):
        return "it now gives another reply"
    return None


def _cut(node: Invocation, seconds: float, awaits_tasks: bool, submitted: int = -1, turns: int = 0) -> None:
    """Stop a handler at its recorded position, once its own tasks have asked for their recorded calls."""
    loop = node.run.loop
    if node.result is not None:
        return
    if submitted != node.submitted or turns:
        turns = 5 if submitted != node.submitted else turns - 1
        loop.call_soon(_cut, node, seconds, awaits_tasks, node.submitted, turns)
    elif awaits_tasks and not node.children:  # nothing records how far those tasks got, except the time
        timer = loop.call_later(seconds, _cut, node, seconds, False, submitted)
        node.on_end(lambda _: timer.cancel())
    else:
        lifetime.stop(node, "timed_out", "It was stopped here the first time.")
