"""The SDK's two transports, made to tell what went wrong and to keep out of our traces and logs."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

import httpx2
from anyio import to_thread
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import CallOptions
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from orchestrator.mcp.address import Address

KEPT_STDERR = 32_768
MAX_EVENT = 64 * 2**20

statuses: ContextVar[list[int]] = ContextVar("statuses")
"""The HTTP statuses that the current request has met. The SDK sends it in the caller's context."""

# These log URLs and whatever a server prints, secrets included. Our own errors say what matters.
for _name in ("mcp.client.stdio", "mcp.client.streamable_http", "httpx2"):
    logging.getLogger(_name).addFilter(lambda _: statuses.get(None) is None)


class Stderr:
    """The end of what a server has written. It is read all along, or a full pipe would block the server."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    def pipe(self) -> int:
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._read, args=(source,), daemon=True)
        self._reader.start()
        return sink

    def _read(self, source: int) -> None:
        with open(source, "rb", buffering=0) as stream:
            while chunk := stream.read(KEPT_STDERR):
                self._tail = (self._tail + chunk)[-KEPT_STDERR:]

    async def text(self) -> str:
        if self._reader:
            await to_thread.run_sync(self._reader.join, 0.2)
        return self._tail.decode(errors="replace").strip()


class _NoSpan:
    """Takes the place of the SDK's span for a request, which would repeat our `execute_tool` span."""

    def start_attempt(self, request_id: object) -> None: ...


class StreamDispatcher(JSONRPCDispatcher[Any]):
    on_end: Callable[[], None]

    async def run(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().run(*args, **kwargs)
        finally:
            self.on_end()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        meta = dict((params or {}).get("_meta") or {})
        TraceContextTextMapPropagator().inject(meta)  # and no baggage, which is not the server's business
        quiet = cast(CallOptions, {**(opts or {}), "_span": _NoSpan()})
        return await super().send_raw_request(method, {**(params or {}), "_meta": meta}, quiet, **kwargs)


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        statuses.get([]).append(response.status_code)


@asynccontextmanager
async def dispatching(address: Address, stderr: Stderr) -> AsyncIterator[StreamDispatcher]:
    async with AsyncExitStack() as stack:
        if address.url:
            client = httpx2.AsyncClient(
                headers={name: value.strip() for name, value in address.headers.items()},
                timeout=httpx2.Timeout(30, read=None),  # each request has its own deadline
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [_note_status]},
            )
            streams = await stack.enter_async_context(
                streamable_http_client(
                    address.url,
                    http_client=await stack.enter_async_context(client),
                    max_sse_event_size=MAX_EVENT,
                    keep_open_on_network_error=True,  # or one broken request would fail all the others
                )
            )
        else:
            process = StdioServerParameters(
                command=address.command or "", args=list(address.args), env=dict(address.env), cwd=address.cwd
            )
            with open(stderr.pipe(), "w") as sink:
                streams = await stack.enter_async_context(stdio_client(process, sink))
        yield StreamDispatcher(*streams)
