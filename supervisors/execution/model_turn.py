"""One turn of a MiniAgent: its request goes through the middleware, and what comes out is recorded."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from actors.agent.context_window import request_bound
from actors.model.messages import AssistantMessage
from actors.model.protocol import Model, ModelRequest, ModelResponse
from actors.values.options import require_number
from supervisors.events import ModelEnded, ModelStarted, TextDelta
from supervisors.execution.model_request import attempt
from supervisors.middleware import Middleware, Send
from supervisors.policy.refusal import Refusal
from supervisors.replay.call_record import Reply
from supervisors.tree.invocation import Invocation


class ModelTurn:
    def __init__(self, node: Invocation, model: Model, request: ModelRequest, bound: int) -> None:
        self._node, self._model, self._request, self._bound = node, model, request, bound
        self._cut_by: Refusal | None = None
        self._received: list[AssistantMessage] = []
        self._in_flight = self._over = self._holds_text = False
        self._held: ModelEnded | None = None  # the end of an attempt whose reply nobody may see yet

    async def through(self, layers: Sequence[Middleware]) -> Reply:
        node = self._node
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
        reply = Reply(response, self._cut_by if response.finish == "length" else None)
        if node.run.recorder.durable:
            node.run.recorder.record(node, reply)
            await node.run.recorder.flushed()
        return reply

    async def _attempt(self, request: ModelRequest) -> ModelResponse:
        if self._in_flight or self._over:
            raise RuntimeError("A MiniAgent has one request at a time. Await each proceed(request) in turn.")
        bound = self._bound
        if request is not self._request:
            if not isinstance(request, ModelRequest):
                raise TypeError(f"proceed takes a ModelRequest, not {type(request).__name__}.")
            require_number("max_output_tokens", request.max_output_tokens, whole=True, positive=True)
            bound = request_bound(request) + self._model.hidden_tokens(request)
        self._release(None)
        self._in_flight = True
        try:
            emit = self._hold if self._holds_text else self._node.run.emit
            reply = await attempt(self._node, self._model, request, bound, emit)
        finally:
            self._in_flight = False
        self._cut_by = reply.cut_by
        self._received.append(reply.response.message)
        return reply.response

    def _without_original(self, response: ModelResponse) -> ModelResponse:
        """`provider_data` holds the reply as it came, and so whatever middleware has taken out of it."""
        message = response.message
        if message.provider_data is None or message in self._received:
            return response
        return replace(response, message=replace(message, provider_data=None))

    def _hold(self, event: ModelStarted | TextDelta | ModelEnded) -> None:
        if isinstance(event, ModelEnded) and event.response is not None:
            self._held = event
            self._node.task.on_abandon = partial(self._release, None)
        elif not isinstance(event, TextDelta):
            self._node.run.emit(event)

    def _release(self, response: ModelResponse | None) -> None:
        """Show the reply that the middleware returned. One that it did not return is shown as empty."""
        node, held, self._held = self._node, self._held, None
        if self._holds_text and response is not None and response.message.text and node.result is None:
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
