"""Calls that follow a record begin, end and are stopped in the order that it has.

Recorded results take no time, so a skill would otherwise be ahead of, or behind, where it first was.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from supervisors.journal.unpacking import Unpacker
from supervisors.replay.recording import Attempt, RecordedCall
from supervisors.replay.sequencer import Sequencer
from supervisors.tree import lifetime
from supervisors.tree.invocation import Body, Invocation


class Pacer:
    """It is given only calls and attempts whose end lies in the part of the record that is followed."""

    def __init__(self, sequencer: Sequencer, unpacker: Unpacker) -> None:
        self._sequencer, self._unpacker = sequencer, unpacker
        self._postponed: set[Invocation] = set()

    async def run(self, body: Body, node: Invocation, attempt: Attempt) -> Any:
        """The body of a skill, a MiniAgent or a message."""
        turn = self._recorded_stop(node, attempt)
        try:
            if attempt.taken_at is not None:
                await self._sequencer.turn(node, attempt.taken_at)
            elif node.kind == "message":  # it never reached its Actor
                await self._until_its_end(node, attempt)
            try:
                value = await body(node)
            except (Exception, asyncio.CancelledError):
                # The end of one that fails comes after those of the calls which its failure stops.
                if attempt.was_stopped or not node.children:
                    await self._until_its_end(node, attempt)
                raise
            await self._until_its_end(node, attempt)
            return value
        finally:
            if turn is not None and not node.children:
                turn.cancel()

    async def _until_its_end(self, node: Invocation, attempt: Attempt) -> None:
        if node.task.stop_reason is None:
            await self._sequencer.turn(node, attempt.ended_at)

    def _recorded_stop(self, node: Invocation, attempt: Attempt) -> asyncio.Future[None] | None:
        """A timeout, or a person's cancelling, comes at its place in the order and takes no time."""
        error, is_root = attempt.error, len(node.id) == 1
        if not (error and attempt.stands and error.path == node.envelope.path):
            return None
        if not (error.status == "timed_out" or (error.status == "cancelled" and is_root)):
            return None

        def stop(turn: asyncio.Future[None]) -> None:
            if not turn.cancelled():
                lifetime.stop(node, error.status, why, attempt.is_last, error.fix)

        why = self._unpacker.error(error).why.partition("\nThe tool ")[0]
        turn = self._sequencer.turn(node, attempt.stopped_at or attempt.ended_at)
        turn.add_done_callback(stop)
        return turn

    def postpone(self, node: Invocation, call: RecordedCall, stop: Callable[[], None]) -> bool:
        """A call that code cancels first gets as far as it did, which may be to its end."""
        position = call.last.stopped_at or (call.last.stands and call.last.ended_at + 0.5)
        if position <= self._sequencer.position:
            return False
        if node not in self._postponed:
            self._postponed.add(node)
            self._sequencer.turn(node, position).add_done_callback(lambda _: stop())
        return True
