"""Each provider's SDK client, with its own retries and spans turned off.

Imports are local, so that one provider needs, and pays the start-up time of, only its own SDK.
"""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model

from orchestrator.models.endpoint import ModelEndpoint

# A model may think for minutes between two chunks. The run's own deadline is the real limit.
_TIMEOUT = httpx2.Timeout(600, connect=10)
# Given no key at all, an SDK would look for credentials by itself.
_NO_KEY = "no-key"


def http_client(endpoint: ModelEndpoint) -> httpx2.AsyncClient:
    async def drop_account_headers(request: httpx2.Request) -> None:
        """The SDKs add these from the environment, whichever server they talk to."""
        custom = os.environ.get(f"{endpoint.provider.id.upper()}_CUSTOM_HEADERS", "")
        names = [line.partition(":")[0].strip() for line in custom.splitlines()]
        for name in ("openai-organization", "openai-project", *names):
            request.headers.pop(name, None)

    async def add_query(request: httpx2.Request) -> None:
        if query := urlsplit(endpoint.url).query:
            request.url = request.url.copy_merge_params(query)

    return httpx2.AsyncClient(
        timeout=_TIMEOUT,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        event_hooks={
            "request": [add_query] if endpoint.from_environment else [add_query, drop_account_headers]
        },
    )


def sdk_model(api: str, name: str, endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> tuple[Model, type]:
    """pydantic-ai's model for this API, and the type that lists its settings."""
    key = endpoint.key or _NO_KEY
    # The SDKs append their path to the whole URL, so `http_client` adds the query afterwards.
    url = urlsplit(endpoint.url)._replace(query="", fragment="").geturl()
    options: dict[str, Any] = {"api_key": key, "base_url": url, "http_client": http}

    if api == "google":
        from pydantic_ai.models.google import GoogleModel, GoogleModelSettings
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**options)), GoogleModelSettings

    if api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(**options, max_retries=0, open_telemetry=False)
        model = AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))
        return model, AnthropicModelSettings

    from openai import AsyncOpenAI
    from pydantic_ai.models import openai
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=AsyncOpenAI(**options, max_retries=0))
    if api == "openai":
        return openai.OpenAIResponsesModel(name, provider=provider), openai.OpenAIResponsesModelSettings

    # OpenAI's reasoning models reject `max_tokens`, and some other servers ignore its successor.
    openai_behind = (
        endpoint.hosted or endpoint.origin.endswith(".azure.com") or re.match(r"o\d|gpt-[5-9]", name)
    )
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=bool(openai_behind),
        openai_chat_streaming_requires_finish_reason=True,
    )
    return openai.OpenAIChatModel(name, provider=provider, profile=profile), openai.OpenAIChatModelSettings
