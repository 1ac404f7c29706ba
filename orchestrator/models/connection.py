"""One event loop's line to a provider: it sends requests, and passes on each reply as it arrives."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import cast

import msgspec
from pydantic_ai import exceptions as sdk
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import StreamedResponse
from pydantic_ai.settings import ModelSettings

from actors.model.protocol import ModelRequest, ModelResponse, ReplyStream
from actors.values.encoding import to_json
from orchestrator.models import faults, translation
from orchestrator.models.clients import Client
from orchestrator.models.offer import Offer, Refusals
from orchestrator.models.settings import provider_settings

_COUNT_TIMEOUT = 10
# Seconds that a reply may stop in the middle of its text. Elsewhere a model may think or queue for longer.
SILENCE = 180


class ModelConnection:
    def __init__(self, api: str, name: str, client: Client) -> None:
        self._api = api
        self._name = name
        self._spec = f"{api}:{name}"
        self._model, self._server, self._http = client
        self._refusals = Refusals(self._spec)
        self._exits = AsyncExitStack()
        self._never_retries = getattr(getattr(self._model, "client", None), "max_retries", None) == 0
        profile = self._model.profile
        self.max_output = cast(int | None, profile.get("anthropic_max_output_tokens"))
        self.takes_images = profile.get("supports_image_input", True)
        self.takes_documents = profile.get("supports_document_input", True)
        self.reasons = bool(
            profile.get("thinking_enabled_by_default") or profile.get("thinking_always_enabled")
        )
        """What the model's profile says, or its replies have shown: a local model's name tells nothing."""

    async def open(self) -> None:
        await self._exits.enter_async_context(self._http or self._model)

    async def close(self) -> None:
        await self._exits.aclose()

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        settings = self._settings(request)
        while True:
            offer = Offer(request, settings, self._model.profile, self._refusals)
            try:
                return await self._send(offer, on_text)
            except Exception as error:
                # A refusal is free, and each round asks for less, so this is still one attempt.
                if not faults.is_too_long(error) and offer.learn_from(error):
                    continue
                fault = faults.model_error(error, settings, self._api, self._name, self._server)
            # Raised out here so that the SDK's exception, which may quote a key, is not chained to it.
            raise fault

    def _settings(self, request: ModelRequest) -> ModelSettings:
        settings = provider_settings(request, self._model.settings or {})
        if self._never_retries and "max_retries" not in (self._model.settings or {}):
            del settings["max_retries"]  # given it, pydantic-ai builds a new client for each request
        return settings

    async def _send(self, offer: Offer, on_text: Callable[[str], None]) -> ModelResponse:
        async with model_request_stream(
            self._model,
            offer.messages(self._spec),
            model_settings=offer.settings,
            model_request_parameters=offer.parameters,
            instrument=False,
        ) as stream:
            await self._read(stream, ReplyStream.of(on_text), offer)
        reply = stream.get()
        self.reasons |= any(isinstance(part, parts.ThinkingPart) for part in reply.parts)
        if self._model.base_url is None:  # with no server there is no connection to break off
            reply.finish_reason = reply.finish_reason or "stop"
        if self._api == "openai" and self._server.imitation:
            self._check_imitation(reply, offer.settings["max_tokens"])
        return translation.response(offer.read(reply), self._spec)

    async def _read(self, stream: StreamedResponse, sink: ReplyStream, offer: Offer) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as timer:
                async for event in stream:
                    faults.reached.add(self._server.origin)
                    kind, piece = _piece(event)
                    if piece:
                        is_watched = kind == "text" and "timeout" not in offer.settings
                        timer.reschedule(loop.time() + SILENCE if is_watched else None)
                    elif isinstance(event, parts.PartStartEvent) and kind != "text":
                        timer.reschedule(None)
                    if piece and kind == "text" and not offer.is_json_mode:
                        sink(piece)
                    elif piece:
                        (sink.reasoning if kind == "reasoning" else sink.arguments)(piece)
        except TimeoutError:
            raise faults.FellSilent(f"Its reply fell silent for {SILENCE} s") from None
        finally:
            sink.usage = translation.usage(stream.usage)

    async def count_tokens(self, request: ModelRequest) -> int | None:
        settings = self._settings(request)
        offer = Offer(request, settings, self._model.profile, self._refusals)
        async with asyncio.timeout(_COUNT_TIMEOUT):
            usage = await self._model.count_tokens(
                self._model.prepare_messages(offer.messages(self._spec)), offer.settings, offer.parameters
            )
        if not usage.input_tokens:
            return None
        if not self._api.startswith("google"):
            return usage.input_tokens
        # Gemini counts the messages only. No token is shorter than a byte.
        tools = [
            (t.name, t.description, t.parameters_json_schema) for t in offer.parameters.tool_defs.values()
        ]
        answer = request.output.size if request.output and offer.is_json_mode else 0
        return usage.input_tokens + len(msgspec.json.encode((request.instructions, tools))) + answer

    def _check_imitation(self, reply: parts.ModelResponse, cap: int) -> None:
        """llama-server's Responses API calls a cut-off answer complete, and streams calls with no item id."""
        if reply.finish_reason == "stop" and reply.usage.output_tokens >= cap:
            reply.finish_reason = "length"
        elif any(call.id is None and not call.args for call in reply.tool_calls):
            raise sdk.UnexpectedModelBehavior(
                f"Its Responses API loses tool arguments. Use openai-chat:{self._model.model_name}"
            )


def _piece(event: parts.ModelResponseStreamEvent) -> tuple[str, str | None]:
    """What an event adds to the reply, and whether that is text, reasoning or a tool's arguments."""
    match getattr(event, "part" if isinstance(event, parts.PartStartEvent) else "delta", None):
        case parts.TextPart(content=text) | parts.TextPartDelta(content_delta=text):
            return "text", text
        case parts.ThinkingPart(content=thought) | parts.ThinkingPartDelta(content_delta=thought):
            return "reasoning", thought
        case parts.ToolCallPart(args=arguments) | parts.ToolCallPartDelta(args_delta=arguments) if arguments:
            return "arguments", arguments if isinstance(arguments, str) else to_json(arguments)
    return "other", None
