"""What each provider fault means: whether to try again, what it may have cost, and how to fix it."""

import re

import httpx2
from pydantic_ai import exceptions as sdk
from pydantic_ai.settings import ModelSettings

from actors.model.protocol import ModelError
from orchestrator.models.endpoint import Server

_LONGEST_ERROR = 1000
_REWORD = " The same request would fail again, so reword the goal or the input."
# pydantic-ai recognises the hosted providers' errors. Compatible servers have only their wording.
_TOO_LONG = re.compile(
    r"maximum (context|model) length|context length is only|prompt is too long"
    r"|exceeds? (the )?(available |model's )?context|input token count .*exceeds|input tokens exceed",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context length is(?: only)?|configured limit of"  # OpenAI and vLLM
    r"|maximum model length of"  # vLLM
    r"|tokens >|\+ \d+ >"  # Anthropic
    r"|number of tokens allowed"  # Gemini
    r"|available context size|n_ctx\W+?)"  # llama.cpp
    r" ?\(?(\d+(?:,\d{3})*)"
)

# The servers that have answered. Apps and connections come and go, so this is kept for the process.
reached: set[str] = set()


class FellSilent(Exception):
    """A reply stopped in the middle of its text."""


def model_error(error: Exception, settings: ModelSettings, api: str, name: str, server: Server) -> ModelError:
    detail, advice = str(error) or type(error).__name__, ""
    match error:
        case _ if _never_sent(error):
            retry, cut_short = False, False
            detail = "The request is not valid HTTP, so it was not sent"
            advice = " Look for a line break or stray space in the variables that set its headers."
        case sdk.ModelHTTPError(status_code=status):
            detail = f"HTTP {status}: {error.body or 'no reason given'}"
            retry, cut_short = _is_passing(status, detail), error.in_stream
            reached.add(server.origin)
            if error.provider_error_code == "invalid_prompt":
                retry, advice = False, _REWORD
            elif status == 401:
                advice = f" Check the key in {server.key_setting}."
            elif status == 404:
                advice = " Check the model's name and the server's URL."
                if api == "openai" and server.imitation:
                    advice += f" Many servers take only openai-chat:{name}."
        case sdk.ModelConnectionError(phase="pool" | "connect"):
            retry, cut_short = True, False
            advice = " Check that the server is running and can be reached."
        case FellSilent():
            retry, cut_short = True, True
            advice = " If the server is just slow, allow more with settings={'timeout': SECONDS}."
        case sdk.ModelTimeoutError():
            retry, cut_short = True, True
            reached.add(server.origin)
        case (
            sdk.ModelAPIError(provider_error_code="invalid_prompt")
            | sdk.ModelAPIError(provider_error_type="invalid_request_error")
        ):
            retry, cut_short = False, True
            advice = _REWORD
        case _ if is_refused_before_sending(error):
            retry, cut_short = False, False
            advice = " Nothing was sent. Change the MiniAgent's settings or output, or use another model."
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
    too_long = is_too_long(error)
    if too_long:
        retry, cut_short = False, False
        advice = " Give the model's real size with ProviderModel(window=...), or send less."

    headers = settings.get("extra_headers") or {}
    detail = server.redact(detail, (word for v in headers.values() for word in str(v).split()))
    return ModelError(
        f"{api}:{name} at {server.origin} failed. {detail[:_LONGEST_ERROR].rstrip('.')}.{advice}",
        retry=retry,
        retry_after=getattr(error, "retry_after", None) or 0,
        cut_short=cut_short,
        unreached=server.origin not in reached,
        too_long=too_long,
        window=_stated_window(error) if too_long else None,
    )


def is_refused_before_sending(error: Exception) -> bool:
    """pydantic-ai raises some of the errors that it knows the provider would answer with."""
    if isinstance(error, sdk.ModelHTTPError) or getattr(error, "in_stream", False):
        return False
    return isinstance(error, sdk.UserError | sdk.ModelRequestRejectedError)


def is_too_long(error: Exception) -> bool:
    if isinstance(error, sdk.ModelRateLimitError) or not isinstance(error, sdk.ModelAPIError):
        return False
    return isinstance(error, sdk.ModelContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def _stated_window(error: Exception) -> int | None:
    stated = _WINDOW.search(f"{error} {getattr(error, 'body', '')}")
    return int(stated[1].replace(",", "")) or None if stated else None


def _is_passing(status: int, detail: str) -> bool:
    if status == 429:  # OpenAI also answers so to one request that is larger than a whole minute's allowance
        return "Request too large" not in detail
    return status == 408 or (status >= 500 and status not in (501, 505))


def _never_sent(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, httpx2.LocalProtocolError):
        error = error.__cause__
    return error is not None
