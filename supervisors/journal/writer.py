"""Writing a run down: the entry for each thing that happens to a call."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from actors.claims import Claim
from actors.result import Error, Result
from actors.support import Support
from supervisors.hosting import Host
from supervisors.journal import entries
from supervisors.journal.history import History
from supervisors.journal.packing import Packer, stored_error
from supervisors.journal.write_buffer import WriteBuffer
from supervisors.store import Store
from supervisors.transcripts import after

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class Journal(WriteBuffer):
    def __init__(self, store: Store, run_id: str, history: History | None = None) -> None:
        super().__init__(store, run_id)
        self.packer = (
            Packer(self.add, history.unpacker.objects, history.definitions) if history else Packer(self.add)
        )
        self._claimed = {entry.claim for _, entry in history.claimed} if history else set()

    def started(self, node: Invocation) -> None:
        assert node.parent is not None and node.started_at is not None
        envelope, place = node.envelope, node.place
        line = entries.Started(
            id=node.id,
            kind=node.kind,
            name=envelope.path[-1],
            depth=envelope.depth,
            time=node.started_at,
            goal=None if envelope.goal == envelope.caller_goal else envelope.goal,
            arguments={name: self.packer.value(value) for name, value in node.arguments.items()},
            admitted=node in node.parent.children,
        )
        if place is not None:
            line.place, line.key, line.suspect = place.number, place.key, place.suspect
            line.context = place.context
        if line.admitted and isinstance(node.target, Host) and node.target.address is not None:
            line.delivery = entries.Delivery(
                node.target.address[0].number,
                node.target.address[1],
                (envelope.root_goal, envelope.caller_goal, envelope.goal),
                [(constraint.text, constraint.author) for constraint in envelope.constraints],
                {key: self.packer.ref(entry) for key, entry in envelope.shared.items()},
                self.packer.optional(envelope.exposure),
                envelope.presumed,
                envelope.blind,
            )
        self.add(line)

    def restarted(self, node: Invocation, error: Error) -> None:
        seen = self.packer.optional(node.exposure), self.packer.optional(node.below)
        claims = tuple(map(self.packer.ref, node.claims or ()))
        missed = node.kind == "message" and node.handled_at is None
        line = entries.Restarted(node.id, time.time(), stored_error(error), *seen, claims, missed)
        line.in_doubt = bool(node.doubts)
        line.cut_after, line.progress = _how_far(node, stopped=node.stopped_at is not None)
        self.add(line)

    def claimed(self, claim: Claim, support: Support | None) -> None:
        if (number := self.packer.ref(claim)) not in self._claimed:
            self.add(entries.Claimed(number, time.time(), self.packer.value(support)))

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        if not self.sealed:
            line = self._ending(node, result)
            if len(node.id) == 1:
                self.seal(result.status, line)
            else:
                self.add(line)
        elif node in node.run.effects and len(node.id) > 1 and result.status == "ok" and self.failure is None:
            # It finished while the run was being put away, and a known outcome is never thrown away.
            self.sealed = False
            self.add(self._ending(node, result))
            self.sealed = True

    def _ending(self, node: Invocation, result: Result[Any]) -> entries.Ended:
        assert node.parent is not None
        stopped = node.verdict is not None and result.status != "ok"
        # Whoever stopped it will decide afresh on a resume, unless that is on record too.
        stands = (
            not stopped or len(node.id) == 1 or (result.status != "cancelled" and not node.parent.verdict)
        )
        if base := node.run.transcripts.base_of(result.messages):
            result = replace(result, messages=after(base, result.messages))
        line = entries.Ended(self.packer.result(result), time.time(), stands, node.doubts)
        line.continues = self.packer.ref(base.result.messages[-1]) if base else None
        line.handled = node.handled_at is not None
        line.cut_after, line.progress = _how_far(node, stopped)
        return line


def _how_far(node: Invocation, stopped: bool) -> tuple[float | None, entries.Progress | None]:
    """For a message that reached its Actor: after how long it was stopped, if it was, and where."""
    if node.handled_at is None or node.tracker is None:
        return None, None
    progress = node.tracker.progress(node.abandoned)
    if not stopped:
        return None, replace(progress, stopped=None)
    return (node.stopped_at or node.run.loop.time()) - node.handled_at, progress
