"""pydantic-ai's model for a spec, with the SDK's own retries and spans turned off.

Imports are local, so that one provider needs, and pays the start-up time of, only its own SDK.
"""

import inspect
import os
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from actors.model.protocol import ModelError
from orchestrator.models.chat_stream import tolerant
from orchestrator.models.endpoint import ModelEndpoint, Server, check_key_text, origin_of, unknown_provider

# A model may think for minutes between two chunks. The run's own deadline is the real limit.
_TIMEOUT = httpx2.Timeout(600, connect=10)
# Given no key at all, an SDK would look for credentials by itself.
_NO_KEY = "no-key"
_OWN_KEY = "ProviderModel(api_key=...)"


class Client(NamedTuple):
    model: Model
    server: Server
    http: httpx2.AsyncClient | None
    """None if the model's provider made its own."""


def for_object(model: Model) -> Client:
    """A model that the user set up, used as it is."""
    return Client(tolerant(model), Server.at(model.base_url, _key_of(model), "the model's provider"), None)


def for_prefix(api: str, name: str, base_url: str | None, api_key: str | None) -> Client:
    """Any provider of pydantic-ai's, which finds its server and key in its own variables."""
    try:
        provider_class = infer_provider_class(api)
    except ValueError:
        raise ModelError(str(unknown_provider(api, name))) from None
    is_gateway = api.startswith("gateway/")
    takes = () if is_gateway else inspect.signature(provider_class).parameters
    options: dict[str, Any] = {}
    if base_url is not None:
        origin_of(base_url.strip(), "base_url")
        url_option = next((each for each in ("azure_endpoint", "api_base") if each in takes), "base_url")
        options = {url_option: _without_query(base_url.strip()), "api_key": _NO_KEY}
    if api_key is not None:
        options["api_key"] = api_key.strip() or _NO_KEY
    if refused := [option for option in options if option not in takes]:
        raise ModelError(
            f"{api}: takes no {refused[0]}. Give ProviderModel a pydantic-ai model object instead."
        )
    if "openai_client" in takes and "http_client" in takes:
        options["http_client"] = _http_client(base_url or "", drop_headers_of="openai")
    try:
        provider = infer_provider(api) if is_gateway else provider_class(**options)
        model = infer_model(f"{api}:{name}", lambda _: provider)
    except UserError as error:
        # Its first sentence names the variable to set. The rest is advice for pydantic-ai's own agents.
        reason = re.split(r"(?<=\.)(?<!e\.g\.) | or pass it via", str(error))[0].rstrip(".")
        raise ModelError(f"The model '{api}:{name}' is not set up. {reason}.") from None
    variables = " or ".join(provider.credential_env_vars) or "the provider's variable"
    key, key_setting = _key_of(model), _OWN_KEY if "api_key" in options else variables
    check_key_text(key, key_setting)
    server = Server.at(base_url or model.base_url, key, key_setting)
    return Client(tolerant(model), server, options.get("http_client"))


def for_endpoint(api: str, name: str, endpoint: ModelEndpoint) -> Client:
    """One of the APIs that many servers speak, at the server that `endpoint` names."""
    http = _http_client(endpoint.url, None if endpoint.from_environment else endpoint.provider.id)
    options = {
        "api_key": endpoint.key or _NO_KEY,
        "base_url": _without_query(endpoint.url),
        "http_client": http,
    }
    server = Server.at(endpoint.url, endpoint.key, endpoint.key_setting, imitation=not endpoint.hosted)
    return Client(tolerant(_model(api, name, endpoint, options)), server, http)


def _model(api: str, name: str, endpoint: ModelEndpoint, options: dict[str, Any]) -> Model:
    if api == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**options))

    if api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(**options, max_retries=0, open_telemetry=False)
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))

    from pydantic_ai.models import openai
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from orchestrator.models.openai_client import openai_client

    sdk = openai_client(api, **options, max_retries=0)
    if api == "openai":
        return openai.OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=sdk))
    if urlsplit(endpoint.url).hostname == "openrouter.ai":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=sdk))

    # OpenAI's reasoning models reject `max_tokens`, and some other servers ignore its successor.
    openai_behind = (
        endpoint.hosted or endpoint.origin.endswith(".azure.com") or re.match(r"o\d|gpt-[5-9]", name)
    )
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=bool(openai_behind),
        # Local servers hold a reply to its schema without showing the schema to the model.
        native_output_requires_schema_in_instructions=not openai_behind,
    )
    return openai.OpenAIChatModel(name, provider=OpenAIProvider(openai_client=sdk), profile=profile)


def _key_of(model: Model) -> str:
    provider: Provider[Any] | None = model.provider
    if provider is None:
        return ""
    key = getattr(provider.client, "api_key", None)
    return key if isinstance(key, str) else provider.credential_from_env() or ""


def _without_query(url: str) -> str:
    """The SDKs append their path to the whole URL, so `_http_client` adds the query afterwards."""
    return urlsplit(url)._replace(query="", fragment="").geturl()


def _http_client(url: str, drop_headers_of: str | None) -> httpx2.AsyncClient:
    async def drop_account_headers(request: httpx2.Request) -> None:
        """The SDKs add these from the environment, whichever server they talk to."""
        custom = os.environ.get(f"{drop_headers_of}_CUSTOM_HEADERS".upper(), "")
        names = [line.partition(":")[0].strip() for line in custom.splitlines()]
        for name in ("openai-organization", "openai-project", *names):
            request.headers.pop(name, None)

    async def add_query(request: httpx2.Request) -> None:
        if query := urlsplit(url).query:
            request.url = request.url.copy_merge_params(query)

    return httpx2.AsyncClient(
        timeout=_TIMEOUT,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        event_hooks={"request": [add_query, drop_account_headers] if drop_headers_of else [add_query]},
    )
