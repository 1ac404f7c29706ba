"""Real skills for the A2A test kit's scenarios, and what lets the kit's requests reach them."""

import asyncio
import json
import uuid
from contextlib import suppress

from orchestrator import Context, File, Orchestrator, skill

TOKEN = "token-for-the-kit"


@skill
async def greet(ctx: Context, files: tuple[File, ...] = ()) -> str:
    return "Hello from TCK"


@skill
async def text(ctx: Context) -> str:
    return "Generated text content"


@skill
async def file(ctx: Context) -> File:
    return File(b"Generated file content", "text/plain", "output.txt")


@skill
async def data(ctx: Context) -> dict:
    return {"key": "value", "count": 42}


@skill
async def ask(ctx: Context) -> str:
    while "history message" in await ctx.ask_user("What next?"):
        pass
    return "Hello from TCK"


@skill
async def refused(ctx: Context) -> str:
    return await ctx.call(greet())  # which it does not declare


@skill
async def slow(ctx: Context) -> str:
    await asyncio.sleep(4)
    return "Hello from TCK"


app = Orchestrator([greet, text, file, data, ask, refused, slow])
SCENARIOS = {
    "artifact-text": text,
    "artifact-file": file,
    "artifact-data": data,
    "input-required": ask,
    "reject-task": refused,
    "resubscribe": slow,
}


def _adapted(body):
    """The kit names its scenario in the message's id, and uses one id for many messages."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # some are malformed on purpose
        request = json.loads(body)
        message = request.get("params", request)["message"]
        if message["parts"] and not message.get("taskId"):
            chosen = next((each for mark, each in SCENARIOS.items() if mark in message["messageId"]), greet)
            message["parts"].append({"data": {"skill": chosen.name}})
        message["messageId"] += f"-{uuid.uuid4().hex}"
        return json.dumps(request).encode()
    return body


class ForTheKit:
    """Wraps an `A2AServer`. It changes requests, which also get a token, and never a reply."""

    def __init__(self, server):
        self._server = server

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._server(scope, receive, send)
        body, more = b"", True
        while more:
            piece = await receive()
            body, more = body + piece.get("body", b""), piece.get("more_body")
        unread = [{"type": "http.request", "body": _adapted(body)}]

        async def adapted():
            return unread.pop() if unread else await receive()

        headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
        headers.append((b"authorization", f"Bearer {TOKEN}".encode()))
        await self._server(scope | {"headers": headers}, adapted, send)
