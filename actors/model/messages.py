"""The messages of a conversation with a model."""

from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from actors.values.copying import Portable
from actors.values.file import File
from actors.values.keywords import ChecksKeywords


class ToolCall(Struct, frozen=True, metaclass=ChecksKeywords):
    """A model's request to call a tool. `arguments` is its JSON text, which may be malformed."""

    id: str
    name: str
    arguments: str


class BaseMessage(Struct, Portable, frozen=True, dict=True, tag_field="role", metaclass=ChecksKeywords):
    """The base of all messages. They are never copied, as the runtime tracks their origin by identity."""

    _from_data = True

    def _plain(self) -> Any:
        # A message without files or influence has no such key, and so keeps its stored fingerprint.
        plain = to_builtins(self, enc_hook=lambda _: None)
        if plain.get("influenced") is False:
            del plain["influenced"]
        return plain | {"files": list(asdict(self)["files"])} if plain.pop("files", None) else plain

    def __deepcopy__(self, _: object) -> "BaseMessage":
        return self


class UserMessage(BaseMessage, frozen=True, tag="user"):
    """What a model is told as the user: its goal and input, or a correction. `files` follow the text."""

    text: str
    files: tuple[File, ...] = ()


class AssistantMessage(BaseMessage, frozen=True, tag="assistant"):
    """A model's reply: `text`, `tool_calls`, or both."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # What only the provider understands and wants back, such as signed reasoning.
    provider_data: str | None = None
    influenced: bool = False
    """Whether the model had read untrusted text. An agent with this in its `history` is influenced."""


class ToolMessage(BaseMessage, frozen=True, tag="tool"):
    """The result of the `ToolCall` whose id is `call_id`, as the model reads it. `files` follow the text."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    files: tuple[File, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage
