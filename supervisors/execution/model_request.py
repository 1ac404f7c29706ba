"""One attempt at a model request: reserve its worst case, send it, and settle what it used."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import anyio
from msgspec.structs import replace

from actors.calls.result import Halt
from actors.definitions.mini_agent import may_reason
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse, ReplyStream, TokenUsage
from supervisors.budget.budget import Slot
from supervisors.budget.deadline import queueing
from supervisors.budget.reservation import (
    SMALLEST_CAP,
    Reservation,
    is_large,
    over_budget,
    plan,
    shared,
    worst_cost,
)
from supervisors.events import ModelEnded, ModelStarted, ReasoningDelta, TextDelta
from supervisors.replay.journal_recorder import Charge
from supervisors.tree.invocation import Invocation

Emit = Callable[[ModelStarted | TextDelta | ReasoningDelta | ModelEnded], None]


# No model is known to reason faster, so this bounds what a stopped request may have spent unseen.
REASONING_TOKENS_PER_SECOND = 500


async def attempt(
    node: Invocation, model: Model, request: ModelRequest, bound: int, emit: Emit, may_share: bool
) -> tuple[ModelResponse, Reservation] | None:
    """`bound` is an upper bound on the request's input tokens. None if a shared cap cut the reply off."""
    if node.time_left() <= 0 and not node.task.stop_reason:
        await anyio.sleep_forever()  # a timer is overdue, and will say whose time is up
    reservation = await _reserve(node, model, request, bound, may_share)
    response = await _Exchange(node, model, request, reservation, emit).send()
    if response.finish == "length" and reservation.is_shared:
        return None
    return response, reservation


def _require_wanted(node: Invocation) -> None:
    """A model or middleware may have swallowed the call's cancellation."""
    if reason := node.task.stop_reason:
        raise Halt(reason.status, reason.why)


async def _reserve(
    node: Invocation, model: Model, request: ModelRequest, bound: int, may_share: bool
) -> Reservation:
    counted = yielded = False
    wanted = min(request.max_output_tokens, model.max_output or request.max_output_tokens)
    if model.window is not None:
        # The bound overstates the input several times, so one that only seems too long is still sent.
        wanted = min(wanted, max(model.window - bound, model.window // 4))

    def size_now() -> tuple[int, float]:
        now = plan(node.budget, model, bound, wanted)
        if may_share and now.cap > 0 and is_large(node.budget, now):
            now = shared(node.budget, model, now)
        return now.tokens, now.cost

    while True:
        _require_wanted(node)
        reservation = plan(node.budget, model, bound, wanted)
        # The bound is pessimistic. Ask for the truth when that might save the request or double its room.
        if reservation.limited_by and reservation.cap < bound and not counted:
            counted, bound = True, await model.count_tokens(request) or bound
            continue
        if reservation.cap < min(SMALLEST_CAP, wanted):
            raise over_budget(reservation, f"a request of up to {bound:,} input tokens could pass").halt()
        if may_share and is_large(node.budget, reservation):
            if not yielded:  # so that agents which were started together with this one are counted
                yielded = True
                await asyncio.sleep(0)
                continue
            reservation = shared(node.budget, model, reservation)
        size = reservation.tokens, reservation.cost
        crowded = next((budget for budget in node.budget.chain if budget.is_crowded(*size)), None)
        if crowded is None:
            node.budget.reserve(*size)
            return reservation
        with queueing(node.task.own_deadline):
            await crowded.wait_for_room(size_now)


class _Exchange:
    """Holds a reservation and a slot, and gives both back exactly once."""

    def __init__(
        self, node: Invocation, model: Model, request: ModelRequest, reservation: Reservation, emit: Emit
    ) -> None:
        self._request = replace(request, max_output_tokens=reservation.cap)
        self._node, self._model, self._reservation, self._emit = node, model, reservation, emit
        self._slot = Slot(node.budget, node.task.own_deadline)
        self._stream = ReplyStream(partial(self._show, TextDelta), partial(self._show, ReasoningDelta))
        self._sent = self._sent_on_loop = 0.0
        self._settled = False

    async def send(self) -> ModelResponse:
        node, model, request = self._node, self._model, self._request
        node.task.on_abandon = lambda: self._settle(None, "CancelledError")
        try:
            await self._slot.acquire()
            self._sent, self._sent_on_loop = time.time(), node.run.loop.time()
            if node.run.observers:
                path = node.envelope.path
                self._emit(
                    ModelStarted(
                        id=node.id, path=path, model=model.name, provider=model.provider, request=request
                    )
                )
            response = await model.request(request, self._stream)
            if not isinstance(response, ModelResponse):
                raise TypeError(f"{type(model).__name__}.request must return a ModelResponse.")
        except BaseException as error:
            free = isinstance(error, ModelError) and not error.cut_short
            self._settle(
                None, type(error).__name__, free, str(error) if isinstance(error, ModelError) else ""
            )
            raise
        self._settle(response, None)
        _require_wanted(node)
        return response

    def _show(self, delta: type[TextDelta | ReasoningDelta], text: str) -> None:
        node = self._node
        if text and node.run.observers and not self._settled:
            self._emit(delta(id=node.id, path=node.envelope.path, text=text))

    def _used_so_far(self) -> TokenUsage:
        """Of a request that was stopped, or broke off."""
        held, stream = self._reservation, self._stream
        reported = stream.usage
        if reported is None or not reported.input:
            # Writing to a prompt cache can cost more than plain input.
            options = TokenUsage(held.input), TokenUsage(held.input, cache_write=held.input)
            reported = max(options, key=lambda usage: self._model.cost(usage) or 0.0)
        output = max(reported.output, stream.arrived)
        if may_reason(self._model, self._request.settings):
            output += int((self._node.run.loop.time() - self._sent_on_loop) * REASONING_TOKENS_PER_SECOND)
        return replace(reported, output=min(output, held.cap))

    def _settle(
        self, response: ModelResponse | None, error: str | None, free: bool = False, fault: str = ""
    ) -> None:
        if self._settled:
            return
        node, held = self._node, self._reservation
        self._settled, node.task.on_abandon = True, None
        self._slot.release()
        usage, cost = TokenUsage(), None
        try:
            if free or not self._sent:
                cost = 0.0
            elif node.task.abandoned or (response is not None and response.usage is None):
                # A request that could not be stopped may still run to its cap.
                usage = TokenUsage(held.input, held.cap)
                cost = worst_cost(self._model, held.input, held.cap)
            else:
                usage = (response.usage if response else None) or self._used_so_far()
                cost = self._model.cost(usage)
        finally:
            tokens = usage.input + usage.output
            node.budget.note_reply(usage.output if response else 0)
            node.budget.settle(held.tokens, held.cost, tokens, held.cost if cost is None else cost)
            node.charge(tokens, cost)
            if self._sent:
                charge = Charge(self._model.name, usage, cost, self._sent, error, fault=fault)
                if self._request.purpose == "turn":
                    charge.instructions = self._request.instructions
                node.run.recorder.record(node, charge)
            if self._sent and node.run.observers:
                path = node.envelope.path
                self._emit(
                    ModelEnded(id=node.id, path=path, response=response, usage=usage, cost=cost, error=error)
                )
