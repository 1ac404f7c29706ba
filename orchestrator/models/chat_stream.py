"""Reads chat completions as compatible servers really stream them."""

from collections.abc import AsyncIterable, AsyncIterator
from copy import copy
from functools import cache
from typing import Any

from pydantic_ai.models import Model

_PROFILE = {
    # The last figures are the totals, whether a server sends them once or in every chunk.
    "openai_chat_streaming_repeats_usage_totals": True,
    "openai_chat_streaming_requires_finish_reason": True,
}


def tolerant(model: Model) -> Model:
    """A copy of a chat completions model, of whichever provider. Any other model is returned as it is."""
    stream_class = getattr(model, "streamed_response_cls", None)
    if stream_class is None or hasattr(model, "wrapped"):
        return model
    model_class: type = type(model)
    adapted = copy(model)
    adapted.__class__ = _tolerant_class(model_class, stream_class)
    vars(adapted)["_tolerant_profile"] = {**model.profile, **_PROFILE}
    return adapted


@cache
def _tolerant_class(model_class: type, stream_class: Any) -> type:
    """Each provider has its own two classes, so pydantic-ai's hooks are overridden on top of those."""

    def validate_chunks(stream: object) -> AsyncIterator[Any]:
        return _number_calls(stream_class.validate_chunks(stream))

    members = {
        "streamed_response_cls": type(
            stream_class.__name__, (stream_class,), {"validate_chunks": validate_chunks}
        ),
        "profile": property(lambda model: model._tolerant_profile),
    }
    return type(model_class.__name__, (model_class,), members)


async def _number_calls(chunks: AsyncIterable[Any]) -> AsyncIterator[Any]:
    """Some servers give every call the index 0, or none. A name with a new id starts a new call."""
    count = 0
    latest: dict[int | None, int] = {}
    by_id: dict[tuple[int | None, str], int] = {}
    async for chunk in chunks:
        delta = chunk.choices[0].delta if chunk.choices else None
        for call in (delta and delta.tool_calls) or ():
            index, is_named = call.index, bool(call.function and call.function.name)
            if (index, call.id) in by_id:
                latest[index] = by_id[index, call.id]
            elif index not in latest or (call.id and is_named):
                latest[index], count = count, count + 1
            if call.id:
                by_id[index, call.id] = latest[index]
            call.index = latest[index]
        yield chunk
