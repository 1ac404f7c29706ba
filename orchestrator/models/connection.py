"""One event loop's line to a provider: it sends requests, and says what each fault means."""

import asyncio
from collections.abc import Callable

import httpx2
import msgspec
from pydantic_ai import exceptions as sdk
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelResponse as SDKResponse
from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, ThinkingPart
from pydantic_ai.models import StreamedResponse

from actors.model.protocol import ModelError, ModelRequest, ModelResponse
from orchestrator.models import translation
from orchestrator.models.clients import http_client, sdk_model
from orchestrator.models.endpoint import ModelEndpoint
from orchestrator.models.settings import provider_settings

_COUNT_TIMEOUT = 10
_LONGEST_ERROR = 1000
# Seconds that a reply may stop in the middle of its text. Elsewhere a model may think or queue for longer.
SILENCE = 180

# The servers that have answered. Apps and connections come and go, so this is kept for the process.
_reached: set[str] = set()


class ModelConnection:
    def __init__(self, api: str, name: str, endpoint: ModelEndpoint) -> None:
        self._api = api
        self._spec = f"{api}:{name}"
        self._endpoint = endpoint
        self._http = http_client(endpoint)
        self._model, self._settings_type = sdk_model(api, name, endpoint, self._http)
        profile = self._model.profile
        self.reasons = bool(
            profile.get("thinking_enabled_by_default") or profile.get("thinking_always_enabled")
        )
        """What the model's profile says, or its replies have shown: a local model's name tells nothing."""

    async def close(self) -> None:
        await self._http.aclose()

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        settings = provider_settings(request, self._settings_type)
        messages = translation.messages(request, self._spec)
        parameters = translation.parameters(request)
        try:
            async with model_request_stream(
                self._model,
                messages,
                model_settings=settings,
                model_request_parameters=parameters,
                instrument=False,
            ) as stream:
                await self._read(stream, on_text, None if "timeout" in settings else SILENCE)
            reply = stream.get()
            self.reasons |= any(isinstance(part, ThinkingPart) for part in reply.parts)
            if self._api == "openai" and not self._endpoint.hosted:
                self._check_imitation(reply, settings["max_tokens"])
            return translation.response(reply, self._spec)
        except Exception as error:
            fault = self._fault(error, request)
        # Raised out here so that the SDK's exception, which may quote a key, is not chained to it.
        raise fault

    async def _read(
        self, stream: StreamedResponse, on_text: Callable[[str], None], silence: float | None
    ) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(None) as timer:
            async for event in stream:
                _reached.add(self._endpoint.origin)
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ) if text:
                        on_text(text)
                        timer.reschedule(loop.time() + silence if silence else None)
                    case PartStartEvent() | PartDeltaEvent():
                        timer.reschedule(None)

    async def count_tokens(self, request: ModelRequest) -> int | None:
        parameters = translation.parameters(request)
        async with asyncio.timeout(_COUNT_TIMEOUT):
            usage = await self._model.count_tokens(
                self._model.prepare_messages(translation.messages(request, self._spec)),
                provider_settings(request, self._settings_type),
                parameters,
            )
        if not usage.input_tokens:
            return None
        if self._api != "google":
            return usage.input_tokens
        # Gemini counts the messages only. No token is shorter than a byte.
        tools = [(t.name, t.description, t.parameters_json_schema) for t in parameters.tool_defs.values()]
        return usage.input_tokens + len(msgspec.json.encode((request.instructions, tools)))

    def _check_imitation(self, reply: SDKResponse, cap: int) -> None:
        """llama-server's Responses API calls a cut-off answer complete, and streams calls with no item id."""
        if reply.finish_reason == "stop" and reply.usage.output_tokens >= cap:
            reply.finish_reason = "length"
        elif any(call.id is None and not call.args for call in reply.tool_calls):
            raise sdk.UnexpectedModelBehavior(
                f"Its Responses API loses tool arguments. Use openai-chat:{self._model.model_name}"
            )

    def _fault(self, error: Exception, request: ModelRequest) -> ModelError:
        detail, advice = str(error) or type(error).__name__, ""
        match error:
            case _ if _never_sent(error):
                retry, cut_short = False, False
                detail = "The request is not valid HTTP, so it was not sent"
                advice = " Look for a line break or stray space in the variables that set its headers."
            case sdk.ModelHTTPError(status_code=status):
                detail = f"HTTP {status}: {error.body or 'no reason given'}"
                retry, cut_short = _is_passing(status, detail), error.in_stream
                _reached.add(self._endpoint.origin)
                if status == 401:
                    advice = f" Check the key in {self._endpoint.key_setting}."
                elif status == 404:
                    advice = " Check the model's name and the server's URL."
                    if self._api == "openai" and not self._endpoint.hosted:
                        advice += f" Many servers take only openai-chat:{self._model.model_name}."
            case sdk.ModelConnectionError(phase="pool" | "connect"):
                retry, cut_short = True, False
                advice = " Check that the server is running and can be reached."
            case TimeoutError():
                retry, cut_short = True, True
                detail = f"Its reply fell silent for {SILENCE} s"
                advice = " If the server is just slow, allow more with settings={'timeout': SECONDS}."
            case sdk.ModelTimeoutError():
                retry, cut_short = True, True
                _reached.add(self._endpoint.origin)
            case (
                sdk.ModelAPIError(provider_error_code="invalid_prompt")
                | sdk.ModelAPIError(provider_error_type="invalid_request_error")
            ):
                retry, cut_short = False, True
            case sdk.UserError():
                retry, cut_short = False, False
            case _ if getattr(getattr(error.__cause__, "response", None), "is_redirect", False):
                retry, cut_short = False, False
                detail, advice = (
                    "It answered with a redirect",
                    " Keys do not follow one, so use the final URL.",
                )
            case _:
                retry, cut_short = isinstance(error, sdk.ModelAPIError), True
        if isinstance(error, sdk.ModelQuotaExceededError | sdk.ModelRequestRejectedError):
            retry = False
        if isinstance(error, sdk.ModelContextWindowExceededError):
            advice = " Give the model's real size with ProviderModel(window=...), or send less."

        headers = request.settings.get("extra_headers") or {}
        detail = self._endpoint.redact(detail, (word for v in headers.values() for word in str(v).split()))
        return ModelError(
            f"{self._spec} at {self._endpoint.origin} failed. {detail[:_LONGEST_ERROR].rstrip('.')}.{advice}",
            retry=retry,
            retry_after=getattr(error, "retry_after", None) or 0,
            cut_short=cut_short,
            unreached=self._endpoint.origin not in _reached,
        )


def _is_passing(status: int, detail: str) -> bool:
    if status == 429:  # OpenAI also answers so to one request that is larger than a whole minute's allowance
        return "Request too large" not in detail
    return status == 408 or (status >= 500 and status not in (501, 505))


def _never_sent(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, httpx2.LocalProtocolError):
        error = error.__cause__
    return error is not None
