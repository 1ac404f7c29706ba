"""A MiniAgent's `settings`, passed on as far as the budget can still be kept."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, cast, get_type_hints

import msgspec
from pydantic_ai.settings import ModelSettings

from actors.model.protocol import ModelError, ModelRequest
from actors.values.copying import BadValue
from actors.values.validation import checker
from orchestrator.models.library import provider_setting_names

# These make the provider read tokens that are not in the request, so none were reserved for them.
_UNRESERVED = {
    "openai_previous_response_id",
    "openai_conversation_id",
    "openai_native_tools",
    "google_cached_content",
    "openrouter_models",
}
# Fields of a request body that move the output cap, multiply it, or change what was reserved and priced.
_RESERVED_FIELDS = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"),
    *("n", "n_cmpl", "best_of", "generationConfig", "generation_config"),
    *("model", "models", "messages", "input", "contents", "system", "instructions", "tools", "stream"),
    *("previous_response_id", "conversation"),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([\t -~]*[!-~])?)?")


def provider_settings(request: ModelRequest, own: Mapping[str, Any]) -> ModelSettings:
    """The request's settings, over those that a pydantic-ai model object was made with."""
    asked: dict[str, Any] = msgspec.to_builtins(request.settings, enc_hook=dict)
    settings = {"cache": _cache(request), **own, **asked}
    for name in sorted(asked.keys() - ModelSettings.__annotations__.keys() - own.keys()):
        # pydantic-ai ignores what it does not know. That suits only settings meant for another API.
        if name not in provider_setting_names():
            known = [*ModelSettings.__annotations__, *provider_setting_names()]
            fix = "".join(f" Did you mean {guess!r}?" for guess in get_close_matches(name, known, n=1))
            raise ModelError(
                f"Unknown model setting {name!r}.{fix} A server's own fields go in 'extra_body'."
            )
    for name in ("extra_body", "extra_headers"):
        if not isinstance(settings.get(name, {}), Mapping):
            raise ModelError(f"The model setting {name!r} must be a mapping.")
    for name, value in settings.get("extra_headers", {}).items():
        # A malformed name may be a whole header, so neither it nor any value is quoted.
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise ModelError("A name in 'extra_headers' cannot be sent. Write it like X-Team, with no colon.")
        if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
            raise ModelError(
                f"The value of {name!r} in 'extra_headers' cannot be sent. "
                "Give a string of printable ASCII, with no space or line break at either end."
            )
    unreserved = _UNRESERVED & settings.keys()
    if refused := unreserved | _RESERVED_FIELDS & settings.get("extra_body", {}).keys():
        raise ModelError(
            f"{min(refused)!r} would let a request pass its budget, so remove it from the model settings. "
            'To set the output cap, use settings={"max_tokens": N}.'
        )
    if not request.tools and settings.get("tool_choice") != "auto":
        settings.pop("tool_choice", None)  # it is about tools that this request does not offer
    cap = min(settings.get("max_tokens") or request.max_output_tokens, request.max_output_tokens)
    # To llama-server, a negative cap means none.
    return cast(ModelSettings, settings | {"max_tokens": max(cap, 1), "max_retries": 0})


def check_settings(settings: Mapping[str, Any]) -> None:
    """Raise ValueError for what a request would refuse, and for a value of the wrong type."""
    hints = get_type_hints(ModelSettings)
    try:
        provider_settings(
            ModelRequest(
                agent="", goal="", instructions="", messages=(), max_output_tokens=1, settings=settings
            ),
            {},
        )
    except ModelError as error:
        raise ValueError(str(error)) from None
    for name in sorted(settings.keys() & hints.keys()):
        try:
            checker(hints[name])(settings[name])
        except BadValue:
            wanted = (
                hints[name].__name__
                if isinstance(hints[name], type)
                else str(hints[name]).replace("typing.", "")
            )
            raise ValueError(f"The model setting {name!r} must be of the type {wanted}.") from None


def _cache(request: ModelRequest) -> bool | dict[str, bool]:
    """Writing to the cache costs extra, so messages that no later request will repeat are kept out of it."""
    continues = request.purpose == "turn" and (request.tools or len(request.messages) > 1)
    return True if continues else {"messages": False}
