"""All that the runtime knows about a language model."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import asdict

from actors.model.file_tokens import IMAGE_TOKENS
from actors.model.messages import AssistantMessage, Message
from actors.values.encoding import to_json
from actors.values.file import File
from actors.values.keywords import ChecksKeywords, checks_keywords
from actors.values.options import require_number


class ToolSpec(Struct, frozen=True, dict=True, metaclass=ChecksKeywords):
    """A skill or tool as a model is offered it. `parameters` is the JSON Schema of its arguments."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # the JSON Schema of an object

    @cached_property
    def size(self) -> int:
        """Its bytes in a request."""
        return len((self.name + self.description + to_json(self.parameters)).encode(errors="replace"))


class ModelRequest(Struct, frozen=True, kw_only=True, metaclass=ChecksKeywords):
    """One turn. With `output` set, the model answers by calling that tool, or with JSON text."""

    agent: str
    goal: str
    conversation: str = ""  # the same for every turn of one MiniAgent, and for no other
    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    output: ToolSpec | None = None
    # Budgets rest on this cap, so a model must enforce it, reasoning tokens included.
    max_output_tokens: int
    settings: Mapping[str, Any] = {}
    # Besides turns, the runtime asks for a summary of old turns, and for what an agent at its limit found.
    purpose: Literal["turn", "summary", "last"] = "turn"


class TokenUsage(Struct, frozen=True, metaclass=ChecksKeywords):
    """`input` includes the cached tokens; `cache_read` and `cache_write` are parts of it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Price(Struct, frozen=True, metaclass=ChecksKeywords):
    """US dollars per million tokens. Cached tokens cost as much as other input unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for name, rate in asdict(self).items():
            if rate is not None:
                require_number(f"Price({name}=)", rate)

    def cost(self, usage: TokenUsage) -> float:
        """What `usage` costs at this price, in US dollars."""
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        plain = usage.input - usage.cache_read - usage.cache_write
        total = plain * self.input + usage.cache_read * read + usage.cache_write * write
        return (total + usage.output * self.output) / 1e6


class ModelResponse(Struct, frozen=True, metaclass=ChecksKeywords):
    """A model's reply to one request. Without `usage` it is charged all that was reserved for it.

    `finish` is "length" if the output cap cut it off, and "filtered" if the provider withheld it.
    """

    message: AssistantMessage
    usage: TokenUsage | None = None
    finish: Literal["stop", "length", "filtered"] = "stop"


@checks_keywords("error")
class ModelError(Exception):
    """A request that brought no reply.

    `retry` marks a passing fault, and `retry_after` is the wait that the server asked for.
    `cut_short` says that the provider may have done, and billed, some of the work.
    `unreached` says that the server has never answered, so that retrying stops after a few seconds.
    `too_long` says that the input does not fit the model's window, and `window` is its size, if stated.
    """

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        retry_after: float = 0,
        cut_short: bool = False,
        unreached: bool = False,
        too_long: bool = False,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after
        self.cut_short = cut_short
        self.unreached = unreached
        self.too_long = too_long
        self.window = window


class ReplyStream:
    """What the runtime gives a model as `on_text`. Call it with text, and tell it what else arrives.

    A request that is stopped part-way is charged for what was reported here.
    """

    def __init__(
        self, on_text: Callable[[str], None], on_reasoning: Callable[[str], None] | None = None
    ) -> None:
        self._on_text, self._on_reasoning = on_text, on_reasoning
        self.usage: TokenUsage | None = None
        """Set it to what the server has counted so far."""
        self.arrived = 0
        """An estimate of the output tokens so far."""

    @classmethod
    def of(cls, on_text: Callable[[str], None]) -> "ReplyStream":
        """`on_text` as a stream. A model that wraps another may have passed a plain function."""
        return on_text if isinstance(on_text, cls) else cls(on_text)

    def __call__(self, text: str) -> None:
        self._count(text)
        self._on_text(text)

    def reasoning(self, text: str) -> None:
        """The next piece of the model's reasoning."""
        self._count(text)
        if self._on_reasoning is not None:
            self._on_reasoning(text)

    def arguments(self, text: str) -> None:
        """The next piece of a tool call's arguments."""
        self._count(text)

    def _count(self, text: str) -> None:
        self.arrived += -(-len(text.encode(errors="replace")) // 4)


class Model(Protocol):
    """The base of your own model. Subclass it, set `name` and write `request`. The rest is optional.

    class Echo(Model):
        name = "echo"

        async def request(self, request, on_text):
            return ModelResponse(AssistantMessage(request.messages[-1].text), TokenUsage(10, 10))
    """

    name: str
    provider: str = "custom"
    window: int | None = None
    """The most tokens that input and output may take together."""
    max_input: int | None = None
    """The most tokens of input, if that is less than the window leaves."""
    max_output: int | None = None
    """The highest output cap that the model accepts."""
    image_tokens: int = IMAGE_TOKENS
    """The most tokens that it counts for one image. Set it if that is more, or a budget may not hold."""
    output_cap: int | None = None
    """The output cap of MiniAgents that set none, in place of the runtime's default."""
    reasons: bool = False
    """Whether it reasons before it answers without being asked to, so that a judge needs room for that."""

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        """Make one attempt, passing text to `on_text` as it arrives. The runtime does the retrying.

        `ReplyStream.of(on_text)` also takes reasoning and usage.
        Raise `ModelError` if there is no reply, with `retry=True` if another attempt may succeed.
        """

    async def count_tokens(self, request: ModelRequest) -> int | None:
        """The provider's own count of the input, or None if it cannot say."""
        return None

    def accepts(self, file: File) -> bool:
        """Whether it takes this file as it is, in a message's `files`. If not, it gets the file's text."""
        return False

    def hidden_tokens(self, request: ModelRequest) -> int:
        """An upper bound on what the provider adds to the input, such as its own tool prompt."""
        return 0

    def cost(self, usage: TokenUsage) -> float | None:
        """US dollars, or None if the price is unknown."""
        return None

    def open(self) -> None:
        """Called on an event loop before its first request. Calls nest, and each gets a `close`."""
        return None

    async def prepare(self) -> None:
        """Awaited by each MiniAgent before anything is reserved, so that slow loading is never charged."""
        return None

    async def close(self) -> None:
        """Undo one `open`; the last one on this event loop releases its connections."""
        return None
