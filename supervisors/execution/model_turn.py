"""One turn of a MiniAgent: its request goes through the middleware to a model."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from actors.agent.attachments import Attacher
from actors.agent.sizes import image_surcharge, request_bound
from actors.model.messages import AssistantMessage
from actors.model.protocol import Model, ModelRequest, ModelResponse
from actors.values.options import require_number
from supervisors.budget.reservation import Reservation, over_budget
from supervisors.events import ModelEnded, ModelStarted, ReasoningDelta, TextDelta
from supervisors.execution.model_fallback import Fallback
from supervisors.execution.model_request import attempt
from supervisors.middleware import Middleware, Send
from supervisors.replay.call_record import Reply
from supervisors.tree.invocation import Invocation


class ModelTurn:
    """`bound` gives an upper bound on the request's input tokens, for the model that gets it."""

    def __init__(
        self, node: Invocation, models: Fallback, request: ModelRequest, bound: Callable[[Model], int]
    ) -> None:
        self._node, self._models, self._request, self._bound = node, models, request, bound
        self.counted: int | None = None
        """The model's own count of the input, unless middleware changed the request."""
        self._reservation: Reservation | None = None  # of the latest attempt
        self._received: list[AssistantMessage] = []
        self._in_flight = self._over = self._holds_text = False
        self._held: ModelEnded | None = None  # the end of an attempt whose reply nobody may see yet

    async def through(self, layers: Sequence[Middleware]) -> Reply:
        send: Send = self._attempt
        for layer in reversed(layers):
            self._holds_text = self._holds_text or layer.holds_text
            send = partial(_through, layer, send)
        response = None
        try:
            response = self._without_original(await send(self._request))
        finally:
            self._over = True
            self._release(response)
        held = self._reservation
        if response.finish == "length" and held and held.limited_by:
            return Reply(response, over_budget(held, f"the answer was cut off at {held.cap:,} tokens by"))
        return Reply(response, None)

    async def _attempt(self, request: ModelRequest) -> ModelResponse:
        if self._in_flight or self._over:
            raise RuntimeError("A MiniAgent has one request at a time. Await each proceed(request) in turn.")
        if request is not self._request:
            if not isinstance(request, ModelRequest):
                raise TypeError(f"proceed takes a ModelRequest, not {type(request).__name__}.")
            require_number("max_output_tokens", request.max_output_tokens, whole=True, positive=True)
        model = self._models.current
        emit = self._hold if self._holds_text or request.purpose == "summary" else self._node.run.emit
        outcome, may_share = None, request.purpose != "last"
        self._in_flight = True
        try:
            request = await Attacher([model]).suited(request)
            is_own = request is self._request
            bound = self._bound(model) if is_own else request_bound(request) + model.hidden_tokens(request)
            bound += image_surcharge(request, model)
            while outcome is None:
                self._release(None)
                outcome = await attempt(self._node, model, request, bound, emit, may_share)
                may_share = False
        finally:
            self._in_flight = False
        response, self._reservation = outcome
        self.counted = response.usage.input if response.usage and is_own else None
        self._received.append(response.message)
        return response

    def _without_original(self, response: ModelResponse) -> ModelResponse:
        """`provider_data` holds the reply as it came, and so whatever middleware has taken out of it."""
        message = response.message
        if message.provider_data is None or message in self._received:
            return response
        return replace(response, message=replace(message, provider_data=None))

    def _hold(self, event: ModelStarted | TextDelta | ReasoningDelta | ModelEnded) -> None:
        if isinstance(event, ModelEnded) and event.response is not None:
            self._held = event
            self._node.task.on_abandon = partial(self._release, None)
        elif not isinstance(event, TextDelta | ReasoningDelta):
            self._node.run.emit(event)

    def _release(self, response: ModelResponse | None) -> None:
        """Show the reply that the middleware returned. One that it did not return is shown as empty."""
        node, held, self._held = self._node, self._held, None
        is_shown = self._holds_text and self._request.purpose != "summary"
        if is_shown and response is not None and response.message.text and node.result is None:
            node.run.emit(TextDelta(id=node.id, path=node.envelope.path, text=response.message.text))
        if held is not None and held.response is not None:
            node.task.on_abandon = None
            node.run.emit(
                replace(held, response=response or replace(held.response, message=AssistantMessage()))
            )


async def _through(layer: Middleware, send: Send, request: ModelRequest) -> ModelResponse:
    response = await layer.around_model(request, send)
    if not (isinstance(response, ModelResponse) and isinstance(response.message, AssistantMessage)):
        raise TypeError(f"{type(layer).__name__}.around_model must return a ModelResponse.")
    return response
