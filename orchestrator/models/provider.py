"""The `Model` that users hold. It loads an SDK only when the first request needs one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from anyio import to_thread

from actors.model.documents import IMAGES, PDF
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse, Price, TokenUsage
from actors.values.file import File
from actors.values.keywords import checks_keywords
from orchestrator.models.endpoint import APIS, ModelEndpoint, parse_spec

if TYPE_CHECKING:
    from orchestrator.models.connection import ModelConnection

# Room for what a server wraps around the input: a chat template, and its own prompt about tools.
_TEMPLATE_TOKENS = 100
_TOOL_PROMPT_TOKENS = 900


@dataclass
class _Lease:
    """One event loop's use of the model. Sockets cannot be shared between loops."""

    users: int = 0
    connection: "ModelConnection | None" = None
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)


@checks_keywords("model")
class ProviderModel(Model):
    """A model behind an HTTP API: "openai:NAME", "openai-chat:NAME", "anthropic:NAME" or "google:NAME".

    Keys in the environment are not sent to another server named by `base_url`; give that one `api_key`.
    `window` and `price` replace the listed values, and are the only ones that a local server has.
    """

    def __init__(
        self,
        spec: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        window: int | None = None,
        max_output: int | None = None,
        price: Price | None = None,
    ) -> None:
        for setting, tokens in (("window", window), ("max_output", max_output)):
            if tokens is not None and (type(tokens) is not int or tokens < 1):
                raise ValueError(f"{setting} must be a whole number of tokens, 1 or more, not {tokens!r}.")
        if not isinstance(price, Price | None):
            raise TypeError(f"price must be Price(input, output), in USD per million tokens, not {price!r}.")
        self._api, self.name = parse_spec(spec)
        self.provider = APIS[self._api].span_name
        self.max_output = max_output
        self._base_url = base_url
        self._api_key = api_key
        self._window = window
        self._price = price
        self._leases: dict[asyncio.AbstractEventLoop, _Lease] = {}

    def __repr__(self) -> str:
        return f"ProviderModel('{self._api}:{self.name}')"

    @property
    def window(self) -> int | None:
        """The context window in tokens: as given, or from the catalogue, or None if unknown."""
        if self._window is not None:
            return self._window
        with self._needing_extra():
            from orchestrator.models import catalog
        return catalog.window(self._endpoint(), self.name)

    @window.setter
    def window(self, tokens: int | None) -> None:
        self._window = tokens

    def cost(self, usage: TokenUsage) -> float | None:
        if self._price is not None:
            return self._price.cost(usage)
        with self._needing_extra():
            from orchestrator.models import catalog
        return catalog.cost(self._endpoint(), self.name, usage)

    def check(self) -> None:
        """Raise ModelError for a bad URL, a missing or malformed key, or a missing extra. Nothing is sent."""
        with self._needing_extra():
            from orchestrator.models import catalog  # noqa: F401
        self._endpoint().check_key()

    def accepts(self, file: File) -> bool:
        """Images, and PDFs on the APIs that are known to take them."""
        if file.media_type != PDF:
            return file.media_type in IMAGES
        if self._api == "openai-chat":  # many servers imitate this API, and few of them take PDFs
            return bool((endpoint := self._endpoint()) and endpoint.hosted)
        return self._api.startswith(("anthropic", "bedrock", "google", "openai"))

    def hidden_tokens(self, request: ModelRequest) -> int:
        return _TEMPLATE_TOKENS + (_TOOL_PROMPT_TOKENS if request.tools or request.output else 0)

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        async with self._connected() as connection:
            return await connection.request(request, on_text)

    async def count_tokens(self, request: ModelRequest) -> int | None:
        try:
            async with self._connected() as connection:
                return await connection.count_tokens(request)
        except Exception:
            return None  # The runtime keeps its own bound, and a real fault shows in the request.

    def open(self) -> None:
        self._leases.setdefault(asyncio.get_running_loop(), _Lease()).users += 1

    async def prepare(self) -> None:
        async with self._connected() as connection:
            self.reasons |= connection.reasons

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        lease = self._leases[loop]
        lease.users -= 1
        if not lease.users:
            del self._leases[loop]
            if lease.connection is not None:
                await lease.connection.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator["ModelConnection"]:
        self.open()
        try:
            lease = self._leases[asyncio.get_running_loop()]
            async with lease.connecting:
                if lease.connection is None:
                    # Importing an SDK takes seconds. An abandoned connection has no socket to close yet.
                    lease.connection = await to_thread.run_sync(self._connect, abandon_on_cancel=True)
            yield lease.connection
        finally:
            await self.close()

    def _connect(self) -> "ModelConnection":
        endpoint = self._endpoint()
        endpoint.check_key()
        with self._needing_extra():
            from orchestrator.models.connection import ModelConnection

            self.cost(TokenUsage())  # reads the price list here, not on the event loop
            return ModelConnection(self._api, self.name, endpoint)

    def _endpoint(self) -> ModelEndpoint:
        return ModelEndpoint.find(APIS[self._api], self._base_url, self._api_key)

    @contextmanager
    def _needing_extra(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise ModelError(
                f"The model '{self._api}:{self.name}' needs the 'models' extra. In a clone of the project, "
                'run: pip install ".[models]"\n'
                f'Anywhere else: pip install genai-prices "pydantic-ai-slim[{APIS[self._api].id}]"'
            ) from error
