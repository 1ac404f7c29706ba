"""Large messages are converted in a thread, so that one owner's do not hold up the event loop.

Protobuf converts to and from JSON in Python, value by value, which takes seconds for a megabyte. The SDK's
routes would do that on the loop, so they are given placeholders: see `Visit.sent` and `Visit.rendered`.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from a2a import types
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message as Proto

from orchestrator.a2a.request_state import Visit

T = TypeVar("T")
P = TypeVar("P", bound=Proto)
LARGE = 4096  # bytes

_threads = ThreadPoolExecutor(32, "orchestrator-convert")  # skills may fill the loop's own pool
_turns = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock]()


async def convert(owner: str, size: int | None, work: Callable[..., T], *arguments: Any) -> T:
    """Do `work` here if `size` is known to be small. Otherwise an owner gets one thread at a time."""
    if size is not None and size <= LARGE:
        return work(*arguments)
    loop = asyncio.get_running_loop()
    async with _turns.setdefault((loop, owner), asyncio.Lock()):
        return await loop.run_in_executor(_threads, work, *arguments)


async def with_placeholders(visit: Visit, reply: P) -> P:
    """Changes a large reply in place. `filled_in` undoes that in the JSON which the SDK makes of it."""
    if reply.ByteSize() > LARGE:
        visit.rendered |= await convert(visit.owner, None, _set_aside, reply)
    return reply


def filled_in(visit: Visit, body: bytes) -> bytes:
    pieces, done = list[bytes](), 0
    for at, mark in sorted((at, mark) for mark in visit.rendered if (at := body.find(mark)) >= 0):
        # A placeholder is an object with no other inside it, so the nearest braces are its own.
        pieces += body[done : body.rindex(b"{", 0, at)], visit.rendered.pop(mark)
        done = body.index(b"}", at) + 1
    return b"".join([*pieces, body[done:]])


def _set_aside(reply: Proto) -> dict[bytes, bytes]:
    rendered = {}
    for content in _contents(reply):
        mark = secrets.token_hex(16)
        rendered[mark.encode()] = msgspec.json.encode(MessageToDict(content))
        content.Clear()
        setattr(content, "message_id" if isinstance(content, types.Message) else "artifact_id", mark)
    return rendered


def _contents(reply: Proto) -> Iterator[types.Message | types.Artifact]:
    if isinstance(reply, types.ListTasksResponse):
        for task in reply.tasks:
            yield from _contents(task)
    if isinstance(reply, types.Task):
        yield from reply.history
        yield from reply.artifacts
    if isinstance(reply, types.Task | types.TaskStatusUpdateEvent) and reply.status.HasField("message"):
        yield reply.status.message
    if isinstance(reply, types.TaskArtifactUpdateEvent):
        yield reply.artifact
