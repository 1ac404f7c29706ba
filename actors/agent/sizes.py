"""Upper bounds on tokens. No tokenizer makes more than one token of a byte."""

from collections.abc import Iterable

from actors.model.file_tokens import IMAGE_TOKENS, file_bound, pictures_in
from actors.model.messages import AssistantMessage, Message, ToolMessage
from actors.model.protocol import Model, ModelRequest

# Role markers and the like, which a chat template puts around each message, call and tool.
FRAME_TOKENS = 12
# Some APIs take no file in a tool's result, and then tags around it say where it came from.
FILE_FRAME_TOKENS = 200


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def start_of(text: str, size: int) -> str:
    return text.encode(errors="replace")[: max(size, 0)].decode(errors="ignore")


def as_many_as_fit(lines: Iterable[str], size: int) -> list[str]:
    kept = []
    for line in lines:
        if (size := size - size_of(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def message_bound(message: Message) -> int:
    size = FRAME_TOKENS + size_of(message.text)
    if isinstance(message, AssistantMessage):
        size += sum(FRAME_TOKENS + size_of(c.id + c.name + c.arguments) for c in message.tool_calls)
        return size + size_of(message.provider_data or "")
    size += sum(FILE_FRAME_TOKENS + file_bound(file) for file in message.files)
    return size + size_of(message.call_id + message.name) if isinstance(message, ToolMessage) else size


def frame_bound(request: ModelRequest) -> int:
    """All of a request's input but its messages."""
    specs = (*request.tools, request.output) if request.output else request.tools
    return FRAME_TOKENS + size_of(request.instructions) + sum(FRAME_TOKENS + spec.size for spec in specs)


def request_bound(request: ModelRequest) -> int:
    return frame_bound(request) + sum(map(message_bound, request.messages))


def image_surcharge(request: ModelRequest, model: Model) -> int:
    """What the bounds above leave out, for a model that counts more for an image than most do."""
    if model.image_tokens <= IMAGE_TOKENS:
        return 0
    pictures = sum(pictures_in(m.files) for m in request.messages if not isinstance(m, AssistantMessage))
    return pictures * (model.image_tokens - IMAGE_TOKENS)
