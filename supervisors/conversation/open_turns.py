"""The turns that are under way in one run, and what they must hear of the calls below them."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Coroutine
from contextlib import suppress
from typing import Any

from actors.agent.sizes import start_of
from actors.calls.result import Halt, Pending
from actors.model.messages import Message
from actors.values.encoding import as_text, to_json
from actors.values.ids import dotted
from actors.values.masking import masked
from supervisors.approval.pending_inputs import PendingInputs
from supervisors.conversation import entries
from supervisors.conversation.archived import ArchivedTurn
from supervisors.conversation.keeper import Keeper
from supervisors.conversation.reading import group_for
from supervisors.conversation.turn import Turn
from supervisors.conversation.twins import ask_about_twins, find_twins, likeness_of
from supervisors.evidence.writes import Writes
from supervisors.journal.entries import Joined
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.replay.following_recorder import FollowingRecorder
from supervisors.store import RunStatus, StoreError
from supervisors.tree.invocation import Invocation

_SHOWN = 1_000  # bytes of an effect's arguments, and of its result


class OpenTurns(Middleware):
    """As middleware, it writes each effect to the conversations above it, before it starts and after."""

    def __init__(self, keeper: Keeper, owner: str | None, writes: Writes) -> None:
        self._keeper, self._group, self._writes = keeper, group_for(owner), writes
        self.inputs: PendingInputs | None = None  # it is made next, since it needs this as its listener
        self._turns: dict[Invocation, Turn] = {}
        self._resting: set[Turn] = set()
        self._stopping: set[asyncio.Task[None]] = set()

    async def take(self, node: Invocation, name: str, body: Callable[[Turn], Awaitable[Any]]) -> Any:
        """Run a MiniAgent's body as a turn of this conversation."""
        key = self._group + name
        if any(turn.key == key for turn, _ in self._above(node)):
            why = f"The conversation {name!r} is waiting for this very call.\nGive it another id, or none."
            raise Halt("refused", why, "cycle")
        recorder, given = node.run.recorder, (node, self._keeper, key, self._writes)
        recorder.record(node, Joined(node.id, key))
        turn = ArchivedTurn(*given, recorder) if isinstance(recorder, FollowingRecorder) else Turn(*given)
        self._turns[node] = turn
        try:
            await turn.begin()
            value = await body(turn)
        except BaseException as error:
            del self._turns[node]
            with suppress(Halt, StoreError):  # the first error says more
                await self._stop(turn.stop(_status_after(node, error), getattr(error, "partial", None) or ""))
            raise
        del self._turns[node]
        await self._stop(turn.stop("ok", as_text(value) if turn.is_holding and turn.state.told else ""))
        return value

    def _stop(self, stopping: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        """In a task of its own, so that a call that is abandoned still gives its conversation back."""
        task = asyncio.create_task(stopping)
        self._stopping.add(task)
        task.add_done_callback(self._stopped)
        return asyncio.shield(task)

    def _stopped(self, task: asyncio.Task[None]) -> None:
        self._stopping.discard(task)
        if not task.cancelled():
            task.exception()  # whoever still waits for it gets the error

    async def close(self) -> None:
        for node, turn in self._turns.items():  # abandoned, and still running
            self._stop(turn.stop(_status_after(node, asyncio.CancelledError()))).cancel()
        if self._stopping:
            await asyncio.wait(self._stopping)

    def history_of(self, agent: Invocation) -> tuple[Message, ...]:
        """The messages of the turns before this MiniAgent's, if it takes a turn of a conversation."""
        return self._turns[agent].history if agent in self._turns else ()

    def _above(self, node: Invocation) -> list[tuple[Turn, str | None]]:
        """Outermost first, each with the id of its model's tool call that led here."""
        found = []
        while self._turns and (parent := node.parent) is not None:
            if parent in self._turns:
                found.append((self._turns[parent], node.tool_call_id))
            node = parent
        return found[::-1]

    async def asks_about_twin(self, node: Invocation) -> bool:
        """Whether another turn has the same effect, or had. A person is then sure to be asked about it."""
        if not (turns := [turn for turn, _ in self._above(node)]) or likeness_of(node) is None:
            return False
        await find_twins(node, turns)
        return bool(node.record.effect.twin_items)

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        if not (turns := self._above(node)):
            return await proceed()
        step = _step(node)  # now, before the tool can change its arguments

        def acted(turn: Turn, under: str | None, state: Any, result: str = "") -> entries.Acted:
            return entries.Acted(turn=turn.name, under=under, state=state, result=result, **step)

        def ended(state: Any, result: str = "") -> None:
            for turn, under in turns:
                turn.note_at_once(acted(turn, under, state, result), node.exposure)

        # A remote agent that has its task already is only waited for.
        if step["likeness"] and not (node.state.is_known or node.record.effect.remote_task):
            await ask_about_twins(node, [turn for turn, _ in turns], self.inputs)
        try:
            for turn, under in () if node.state and node.state.is_known else turns:
                await turn.note([acted(turn, under, "started")], node.envelope.exposure, sync=True)
            value = await proceed()
        except BaseException:
            if not node.task.effect_in_doubt:
                ended("failed")
            raise
        ended("done", _shown(node, value))
        return value

    async def waiting(self, node: Invocation, pending: Pending) -> None:
        question = start_of(pending.question, _SHOWN) if pending.kind == "question" else ""
        for turn, under in self._above(node):
            line = entries.Waits(
                turn=turn.name, under=under, item=pending.id, question=question, **_step(node)
            )
            await turn.note([line], node.envelope.exposure, sync=True)

    async def decided(self, node: Invocation, pending: Pending) -> None:
        """The call goes on only once its turns have their conversations again."""
        for turn, _ in self._above(node):
            await turn.note([entries.Decided(turn.name, pending.id)])

    def rest(self, blocked: Container[Invocation]) -> None:
        """A turn that only waits for people lets the next one go ahead."""
        resting = {turn for node, turn in self._turns.items() if node in blocked}
        for turn in resting - self._resting:
            self._stop(turn.stop("needs_input", is_last=False)).cancel()  # nobody waits for it
        self._resting = resting


def _status_after(node: Invocation, error: BaseException) -> RunStatus:
    if node.run.halted is not None:
        return "needs_input" if node.run.halted else "interrupted"
    if node.task.stop_reason is not None:
        return node.task.stop_reason.status
    return error.status if isinstance(error, Halt) else "failed"


def _step(node: Invocation) -> dict[str, Any]:
    arguments = _shown(node, node.arguments)
    return {
        "call": dotted(node.id),
        "name": node.call.name,
        "arguments": arguments,
        "likeness": likeness_of(node),
    }


def _shown(node: Invocation, value: Any) -> str:
    """What passes between a Python skill and its tools is not for a model to see."""
    is_a_models = node.parent is not None and node.parent.kind == "agent"
    return start_of(masked(to_json(value)), _SHOWN) if is_a_models else ""
