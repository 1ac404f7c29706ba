"""A MiniAgent's messages, and an upper bound on their tokens."""

from collections.abc import Iterable

from msgspec.structs import replace

from actors.model.messages import AssistantMessage, Message, ToolMessage
from actors.model.protocol import ModelRequest

# Role markers and the like, which a chat template puts around each message, call and tool.
FRAME_TOKENS = 12
SHORTENED = "\n[This result was shortened to fit the model's window. It had {:,} characters.]"


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _start(text: str, size: int) -> str:
    return text.encode(errors="replace")[: max(size, 0)].decode(errors="ignore")


def message_bound(message: Message) -> int:
    """An upper bound on a message's tokens: no tokenizer makes more than one token per byte."""
    size = FRAME_TOKENS + _bytes(message.text)
    if isinstance(message, ToolMessage):
        return size + _bytes(message.call_id + message.name)
    if isinstance(message, AssistantMessage):
        size += sum(FRAME_TOKENS + _bytes(c.id + c.name + c.arguments) for c in message.tool_calls)
        return size + _bytes(message.provider_data or "")
    return size


def request_bound(request: ModelRequest, skipped: int = 0) -> int:
    """An upper bound on a request's input, apart from its first `skipped` messages."""
    specs = (*request.tools, request.output) if request.output else request.tools
    return (
        FRAME_TOKENS
        + _bytes(request.instructions)
        + sum(FRAME_TOKENS + spec.size for spec in specs)
        + sum(map(message_bound, request.messages[skipped:]))
    )


class Conversation:
    def __init__(self, first: ModelRequest, known: int) -> None:
        """`known` bounds what the provider adds, and every message but the last."""
        self.request = first
        self.bound = known + request_bound(first, len(first.messages) - 1)

    def add(self, messages: Iterable[Message]) -> None:
        added = tuple(messages)
        self.request = replace(self.request, messages=self.request.messages + added)
        self.bound += sum(map(message_bound, added))

    def shorten_results(self, room: int) -> None:
        """Cut the newest tool results, largest first and evenly, until the bound is within `room`."""
        messages = list(self.request.messages)
        start = len(messages)
        while start and isinstance(messages[start - 1], ToolMessage):
            start -= 1
        newest = sorted(range(start, len(messages)), key=lambda i: _bytes(messages[i].text))
        spare = room - self.bound + sum(_bytes(messages[i].text) for i in newest)
        for done, index in enumerate(newest):
            text = messages[index].text
            share, notice = spare // (len(newest) - done), SHORTENED.format(len(text))
            if _bytes(text) > max(share, len(notice)):
                # The lines after the first hold the claims behind a result, dissent first.
                value, line_break, claims = text.partition("\n")
                claims = _start(line_break + claims, share // 2)
                short = _start(value, share - len(notice) - _bytes(claims)) + notice + claims
                messages[index] = replace(messages[index], text=short)
                self.bound += _bytes(short) - _bytes(text)
            spare -= _bytes(messages[index].text)
        self.request = replace(self.request, messages=tuple(messages))
