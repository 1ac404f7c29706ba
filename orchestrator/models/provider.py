"""The `Model` that users hold. It loads an SDK only when the first request needs one."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from anyio import to_thread
from msgspec.structs import replace

from actors.definitions.mini_agent import may_reason
from actors.model.documents import PDF, is_image
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse, Price, TokenUsage
from actors.values.extras import missing_extra
from actors.values.file import File
from actors.values.keywords import checks_keywords
from actors.values.options import require_number, require_type
from orchestrator.models.endpoint import APIS, ModelEndpoint, parse_spec
from orchestrator.models.library import family

if TYPE_CHECKING:
    from pydantic_ai.models import Model as SDKModel

    from orchestrator.models.catalog import Listing
    from orchestrator.models.clients import Client
    from orchestrator.models.connection import ModelConnection

# Room for what a server wraps around the input: a chat template, and its own prompt about tools.
_TEMPLATE_TOKENS = 100
_TOOL_PROMPT_TOKENS = 900
# The most tokens of one image, for the models that count far more than others do.
_COSTLY_IMAGES = {"gpt-4o-mini": 50_000, "qwen": 16_384}


@dataclass
class _Lease:
    """One event loop's use of the model. Sockets cannot be shared between loops."""

    users: int = 0
    connection: "ModelConnection | None" = None
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)


@checks_keywords("model")
class ProviderModel(Model):
    """A provider's model: "PROVIDER:NAME" with any of pydantic-ai's prefixes, or a pydantic-ai model object.

        ProviderModel("openrouter:google/gemini-3-flash-preview")
        ProviderModel("openai-chat:local", base_url="http://localhost:8080/v1", window=8192)

    Args:
        base_url: The server, in place of the provider's variable. A query in either, such as
            `?api-version=1`, goes with every request.
        api_key: Its key. Keys in the environment are not sent to another server named by `base_url`.
        window: The most tokens that input and output may take together, in place of the listed value.
            A listed model from GPT-5 on keeps 128,000 tokens of its window for output.
        max_output: The highest output cap that the model accepts.
        price: Replaces the listed price. A local server has none without it.
        settings: As a MiniAgent's. They hold for each agent that does not set the same name itself.
    """

    def __init__(
        self,
        spec: "str | SDKModel",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        window: int | None = None,
        max_output: int | None = None,
        price: Price | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        for setting, tokens in (("window", window), ("max_output", max_output)):
            if tokens is not None and (type(tokens) is not int or tokens < 1):
                raise ValueError(f"{setting} must be a whole number of tokens, 1 or more, not {tokens!r}.")
        if not isinstance(price, Price | None):
            raise TypeError(f"price must be Price(input, output), in USD per million tokens, not {price!r}.")
        self._object = None if isinstance(spec, str) else _checked_object(spec, base_url, api_key)
        self._api, self.name = parse_spec(spec) if isinstance(spec, str) else (spec.system, spec.model_name)
        self.provider = APIS[self._api].span_name if self._api in APIS else self._api
        self._max_output = max_output
        self._profile_max_output: int | None = None
        for family_name, most in _COSTLY_IMAGES.items():
            if family_name in self.name.lower():
                self.image_tokens = most
        self._takes_images = self._takes_documents = True  # until its profile is known
        self._base_url = base_url
        self._api_key = api_key
        self._max_input: int | None = None
        self._window = window
        self._price = price
        require_type("ProviderModel(settings=)", settings, Mapping)
        self.settings = settings or {}
        self._leases: dict[asyncio.AbstractEventLoop, _Lease] = {}
        self._connected_listing: Listing | None = None

    def __repr__(self) -> str:
        return f"ProviderModel('{self._api}:{self.name}')"

    @property
    def window(self) -> int | None:
        """The context window in tokens: as given, or from the catalogue, or None if unknown."""
        return self._window or self._listing().window

    @window.setter
    def window(self, tokens: int | None) -> None:
        self._window = tokens

    @property
    def max_input(self) -> int | None:
        """The most input tokens, for a listed model that takes fewer than its window."""
        return self._max_input or (None if self._window else self._listing().max_input)

    @max_input.setter
    def max_input(self, tokens: int | None) -> None:
        self._max_input = tokens

    @property
    def max_output(self) -> int | None:
        """The highest output cap that the model accepts: as given, or as listed, or None if unknown."""
        return self._max_output or self._listing().max_output(self._profile_max_output)

    @max_output.setter
    def max_output(self, tokens: int | None) -> None:
        self._max_output = tokens

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings of every request. A MiniAgent's own replace those of the same name."""
        return self._settings

    @settings.setter
    def settings(self, settings: Mapping[str, Any]) -> None:
        if "max_tokens" in settings:
            require_number("The setting max_tokens", settings["max_tokens"], whole=True, positive=True)
        self._settings, self.output_cap = dict(settings), settings.get("max_tokens")
        self.reasons = may_reason(self, settings)

    def cost(self, usage: TokenUsage) -> float | None:
        return (self._price or self._listing()).cost(usage)

    def check(self) -> None:
        """Raise ModelError for a bad URL, a missing or malformed key, or a missing SDK. Nothing is sent.

        Raise ValueError for a mistake in `settings`.
        """
        self._listing()
        if self._settings:
            with self._needing_sdk():
                from orchestrator.models.settings import check_settings
            check_settings(self._settings)
        if endpoint := self._endpoint():
            endpoint.check_key()
        else:
            self._client()  # only the provider's own class knows which variables it needs

    def accepts(self, file: File) -> bool:
        """Images, and PDFs on the APIs that are known to take them, unless its profile says otherwise."""
        if file.media_type != PDF:
            return self._takes_images and is_image(file)
        if not self._takes_documents:
            return False
        if self._api == "openai-chat":  # many servers imitate this API, and few of them take PDFs
            return bool((endpoint := self._endpoint()) and endpoint.hosted)
        return self._api.startswith(("anthropic", "bedrock", "google", "openai"))

    def hidden_tokens(self, request: ModelRequest) -> int:
        return _TEMPLATE_TOKENS + (_TOOL_PROMPT_TOKENS if request.tools or request.output else 0)

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        async with self._connected() as connection:
            return await connection.request(self._with_settings(request), on_text)

    async def count_tokens(self, request: ModelRequest) -> int | None:
        try:
            async with self._connected() as connection:
                return await connection.count_tokens(self._with_settings(request))
        except Exception:
            return None  # The runtime keeps its own bound, and a real fault shows in the request.

    def open(self) -> None:
        self._leases.setdefault(asyncio.get_running_loop(), _Lease()).users += 1

    async def prepare(self) -> None:
        async with self._connected() as connection:
            self.reasons |= connection.reasons
            self._takes_images, self._takes_documents = connection.takes_images, connection.takes_documents
            self._profile_max_output = connection.max_output

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        lease = self._leases[loop]
        lease.users -= 1
        if not lease.users:
            del self._leases[loop]
            self._connected_listing = None
            if lease.connection is not None:
                await lease.connection.close()

    def _with_settings(self, request: ModelRequest) -> ModelRequest:
        return (
            replace(request, settings={**self._settings, **request.settings}) if self._settings else request
        )

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator["ModelConnection"]:
        self.open()
        try:
            lease = self._leases[asyncio.get_running_loop()]
            async with lease.connecting:
                if lease.connection is None:
                    # Importing an SDK takes seconds. An abandoned connection has no socket to close yet.
                    lease.connection = await to_thread.run_sync(self._connect, abandon_on_cancel=True)
                    await lease.connection.open()
                    self._connected_listing = self._listing()
            yield lease.connection
        finally:
            await self.close()

    def _connect(self) -> "ModelConnection":
        client = self._client()
        self._listing()  # reads the price list here, not on the event loop
        with self._needing_sdk():
            from orchestrator.models.connection import ModelConnection
        return ModelConnection(self._api, self.name, client)

    def _client(self) -> "Client":
        if endpoint := self._endpoint():
            endpoint.check_key()
        with self._needing_sdk():
            from orchestrator.models import clients

            if self._object is not None:
                return clients.for_object(self._object)
            if endpoint:
                return clients.for_endpoint(self._api, self.name, endpoint)
            return clients.for_prefix(self._api, self.name, self._base_url, self._api_key)

    def _endpoint(self) -> ModelEndpoint | None:
        """None where pydantic-ai chooses the server and the key."""
        if self._object is not None or self._api not in APIS:
            return None
        return ModelEndpoint.find(APIS[self._api], self._base_url, self._api_key)

    def _listing(self) -> "Listing":
        """It depends on the environment, which an open connection does not read again."""
        if self._connected_listing is not None:
            return self._connected_listing
        with self._needing_sdk():
            from orchestrator.models.catalog import find
        if endpoint := self._endpoint():
            # A server that is handed the provider's own key is taken for a gateway to that provider.
            return find(self.name, endpoint.url, endpoint.provider.id if endpoint.has_provider_key else None)
        if self._object is not None:
            return find(self.name, self._object.base_url, None)
        seller = family(self._api.removeprefix("gateway/"))
        return find(self.name, self._base_url, None if self._base_url else seller)

    @contextmanager
    def _needing_sdk(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            model = f"The model '{self._api}:{self.name}'"
            if "pip install" in str(error) and self._api not in APIS:  # pydantic-ai names its own extra
                raise ModelError(f"{model} needs its provider's SDK. {error}") from error
            raise ModelError(missing_extra(model, "models")) from error


def _checked_object(model: Any, base_url: str | None, api_key: str | None) -> "SDKModel":
    # Nobody has one of its objects unless pydantic-ai is loaded already.
    library = sys.modules.get("pydantic_ai.models")
    if library is None or not isinstance(model, library.Model):
        raise TypeError(f'ProviderModel takes "PROVIDER:NAME" or a pydantic-ai model, not {type(model)}.')
    if base_url is not None or api_key is not None:
        raise ValueError(
            "A model object has its own server and key. Give base_url and api_key to its provider."
        )
    if type(model).__name__ == "FallbackModel":
        raise ValueError(
            "A FallbackModel hides which model is paid for. Give model= a list of models instead."
        )
    return cast("SDKModel", model)
