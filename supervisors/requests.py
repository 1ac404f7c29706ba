"""One model request: reserve, send, settle, and try again after a passing fault."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from actors.model import Model, ModelError, ModelRequest, ModelResponse, TokenUsage
from actors.result import Halt
from supervisors.authority import Objection
from supervisors.backoff import Backoff
from supervisors.budget import Slot
from supervisors.clocks import queueing
from supervisors.events import ModelEnded, ModelStarted, TextDelta
from supervisors.journal.entries import Replied, Spent
from supervisors.places import Reply
from supervisors.reservation import Reservation, over_budget, plan, worst_cost

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


async def request_model(node: Invocation, model: Model, request: ModelRequest, bound: int) -> Reply:
    response, cut_by = await _ask(node, model, request, bound)
    if (journal := node.run.journal) is not None:
        message = journal.packer.ref(response.message)
        journal.add(Replied(node.id, "", message, response.usage, response.finish, cut_by))
        await journal.written()
    return Reply(response, cut_by)


async def _ask(
    node: Invocation, model: Model, request: ModelRequest, bound: int
) -> tuple[ModelResponse, Objection | None]:
    """The reply, and the budget's objection if it was a budget that cut the reply off."""
    backoff = Backoff(node)
    while True:
        if node.time_left() <= 0 and not node.verdict:
            await anyio.sleep_forever()  # a timer is overdue, and will say whose time is up
        reservation = await _reserve(node, model, request, bound)
        try:
            response = await _Exchange(node, model, reservation).send(request)
        except ModelError as error:
            await backoff.wait_after(error)
            continue
        if response.finish == "length" and reservation.limited_by:
            why = over_budget(reservation, f"the answer was cut off at {reservation.cap:,} tokens by")
            return response, (reservation.limited_by[1], str(why))
        return response, None


async def _reserve(node: Invocation, model: Model, request: ModelRequest, bound: int) -> Reservation:
    counted = False
    while True:
        if node.verdict:
            raise Halt(*node.verdict)
        reservation = plan(node.budget, model, bound, request.max_output_tokens)
        # The bound is pessimistic. Ask for the truth when that might save the request or double its room.
        if reservation.limited_by and reservation.cap < bound and not counted:
            counted, bound = True, await model.count_tokens(request) or bound
            continue
        if reservation.cap < 1:
            raise over_budget(reservation, f"a request of up to {bound:,} input tokens could pass")
        size = reservation.tokens, reservation.cost
        crowded = next((budget for budget in node.budget.chain if budget.is_crowded(*size)), None)
        if crowded is None:
            node.budget.reserve(*size)
            return reservation
        with queueing(node.own_clock):
            await crowded.wait_for_room(*size)


class _Exchange:
    """Holds a reservation and a slot, and gives both back exactly once."""

    def __init__(self, node: Invocation, model: Model, reservation: Reservation) -> None:
        self._node = node
        self._model = model
        self._reservation = reservation
        self._slot = Slot(node.budget, node.own_clock)
        self._sent = 0.0
        self._settled = False

    async def send(self, request: ModelRequest) -> ModelResponse:
        node, model = self._node, self._model
        request = replace(request, max_output_tokens=self._reservation.cap)
        node.on_abandon = lambda: self._settle(None, "CancelledError", in_full=True)
        try:
            await self._slot.acquire()
            self._sent = time.time()
            if node.run.observers:
                path = node.envelope.path
                node.run.emit(
                    ModelStarted(
                        id=node.id, path=path, model=model.name, provider=model.provider, request=request
                    )
                )
            response = await model.request(request, self._on_text)
            if not isinstance(response, ModelResponse):
                raise TypeError(f"{type(model).__name__}.request must return a ModelResponse.")
        except BaseException as error:
            free = isinstance(error, ModelError) and not error.cut_short
            self._settle(None, type(error).__name__, in_full=not free)
            raise
        self._settle(response, None, in_full=response.usage is None)
        if node.verdict:  # the model swallowed its cancellation
            raise Halt(*node.verdict)
        return response

    def _on_text(self, text: str) -> None:
        node = self._node
        if text and node.run.observers and not self._settled:
            node.run.emit(TextDelta(id=node.id, path=node.envelope.path, text=text))

    def _settle(self, response: ModelResponse | None, error: str | None, in_full: bool) -> None:
        if self._settled:
            return
        node, held = self._node, self._reservation
        self._settled, node.on_abandon = True, None
        self._slot.release()
        usage, cost = TokenUsage(), None
        try:
            if in_full and self._sent:
                usage = TokenUsage(held.input, held.cap)
                cost = worst_cost(self._model, held.input, held.cap)
            elif response and response.usage:
                usage = response.usage
                cost = self._model.cost(usage)
            else:
                cost = 0.0
        finally:
            tokens = usage.input + usage.output
            node.budget.settle(held.tokens, held.cost, tokens, held.cost if cost is None else cost)
            node.charge(tokens, cost)
            if self._sent and node.run.journal is not None:
                node.run.journal.add(
                    Spent(node.id, self._model.name, usage, cost, self._sent, time.time(), error)
                )
            if self._sent and node.run.observers:
                path = node.envelope.path
                node.run.emit(
                    ModelEnded(id=node.id, path=path, response=response, usage=usage, cost=cost, error=error)
                )
