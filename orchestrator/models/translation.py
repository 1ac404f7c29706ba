"""Between the runtime's messages and pydantic-ai's."""

from dataclasses import replace
from functools import cache
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import messages as sdk
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.usage import RequestUsage

from actors.model.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from actors.model.protocol import ModelRequest, ModelResponse, TokenUsage

_FINISH: dict[object, Literal["stop", "length", "filtered"]] = {
    "stop": "stop",
    "tool_call": "stop",
    "eos": "stop",
    "length": "length",
    "content_filter": "filtered",
}


def messages(request: ModelRequest, spec: str) -> list[sdk.ModelMessage]:
    history: list[sdk.ModelMessage] = []
    for message in request.messages:
        turn = _translated(message, spec)
        if isinstance(turn, sdk.ModelRequest) and history and isinstance(history[-1], sdk.ModelRequest):
            # The answers to parallel calls must arrive as one turn.
            history[-1] = sdk.ModelRequest([*history[-1].parts, *turn.parts])
        elif turn.parts:  # Providers reject a turn with nothing in it.
            history.append(turn)
    return history


def _translated(message: Message, spec: str) -> sdk.ModelMessage:
    """Every later request repeats a message, so its translation is kept with it, and must not be changed."""
    known: dict[str, sdk.ModelMessage] = vars(message).setdefault("translations", {})
    if spec not in known:
        if isinstance(message, AssistantMessage):
            known[spec] = _original(message, spec) or _plain(message)
        else:
            known[spec] = sdk.ModelRequest([_part(message)])
    return known[spec]


def _part(message: UserMessage | ToolMessage) -> sdk.ModelRequestPart:
    text = utf8(message.text)
    files = [
        sdk.BinaryContent(f.data, media_type=f.media_type, identifier=f.sha256[:16]) for f in message.files
    ]
    content: str | list[sdk.UserContent] = [text, *files] if files else text
    if isinstance(message, UserMessage):
        return sdk.UserPromptPart(content)
    return sdk.ToolReturnPart(
        message.name,
        content,
        message.call_id,
        outcome="failed" if message.is_error else "success",
    )


def utf8(text: str) -> str:
    """A file name that is not UTF-8 holds lone surrogates, which no request can carry."""
    escaped = text.encode(errors="backslashreplace").decode()
    return text if escaped == text else escaped  # so that a kept translation holds no second copy


def _plain(message: AssistantMessage) -> sdk.ModelResponse:
    text = [sdk.TextPart(message.text)] if message.text.strip() else []
    return sdk.ModelResponse(
        [*text, *(sdk.ToolCallPart(c.name, c.arguments, c.id) for c in message.tool_calls)]
    )


def _original(message: AssistantMessage, spec: str) -> sdk.ModelResponse | None:
    """The reply with its signatures, which hold only for the same model and the same content."""
    author, _, data = (message.provider_data or "").partition("\n")
    if author != spec or not (message.text.strip() or message.tool_calls):
        return None
    try:
        reply = _reply_codec().validate_json(data)
    except ValidationError:
        return None
    return reply if _content(reply) == (message.text, message.tool_calls) else None


@cache
def _reply_codec() -> TypeAdapter[sdk.ModelResponse]:
    """It is slow to build, and only a model that signs its replies needs it."""
    return TypeAdapter(sdk.ModelResponse)


def _content(reply: sdk.ModelResponse) -> tuple[str, tuple[ToolCall, ...]]:
    text = "".join(part.content for part in reply.parts if isinstance(part, sdk.TextPart))
    calls = (
        ToolCall(
            c.tool_call_id,
            c.tool_name,
            c.args if c.args and isinstance(c.args, str) else c.args_as_json_str(),
        )
        for c in reply.tool_calls
    )
    return text, tuple(calls)


def response(reply: sdk.ModelResponse, spec: str) -> ModelResponse:
    stated = (reply.provider_details or {}).get("finish_reason")
    finish = _FINISH.get(reply.finish_reason or stated)
    if finish is None:
        raise ModelAPIError(spec, f"The reply broke off{f' ({stated})' if stated else ''} before its end")

    data = None
    if any(isinstance(part, sdk.ThinkingPart) or part.provider_details for part in reply.parts):
        # This is stored with the run, and a URL may hold a password.
        kept = _reply_codec().dump_json(
            replace(reply, provider_url=None), exclude={"usage"}, exclude_none=True
        )
        data = f"{spec}\n{kept.decode()}"

    return ModelResponse(AssistantMessage(*_content(reply), data), usage(reply.usage), finish)


def usage(counts: RequestUsage) -> TokenUsage | None:
    total, cached = counts.input_tokens, counts.cache_read_tokens + counts.cache_write_tokens
    if cached > total:  # this server leaves cached tokens out of its input count
        total += cached
    if not total:  # no request is free of input, so the server did not count
        return None
    return TokenUsage(total, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens)
