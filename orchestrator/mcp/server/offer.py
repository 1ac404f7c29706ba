"""An app's entry points as the tools of an MCP server on a pair of pipes."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any, TextIO

import anyio
from anyio import to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from actors.values.options import suggestion
from orchestrator.app.orchestrator import Orchestrator, engine_of
from orchestrator.mcp.server.runs import ServedRuns
from orchestrator.mcp.server.tool_call import Operator, ToolCall
from orchestrator.mcp.server.tools import collecting_tool, tool_for
from supervisors.pipeline import DRAIN


class Offer:
    """`tools` has one for each skill that can be offered. The client also gets the collecting tool."""

    def __init__(self, app: Orchestrator, runs: ServedRuns, operator: Operator) -> None:
        self._app, self._runs, self._operator = app, runs, operator
        self._unanswered: set[anyio.Event] = set()
        self._reading: anyio.CancelScope | None = None
        self.tools: dict[str, types.Tool] = {}
        for name, skill in engine_of(app).registry.for_agents().items():
            try:
                self.tools[name] = tool_for(skill)
            except TypeError as error:
                operator.report(f"{name!r} is not offered: {error}. Give it parameters that JSON can carry.")
        self._collector = collecting_tool(app.entry_points)

    async def serve(self, incoming: TextIO, outgoing: TextIO) -> None:
        """Until the client closes `incoming`, or `stop` is called, and the runs have been put away."""
        server: Server[Any] = Server(
            "skill-orchestrator",
            version=version("skill-orchestrator"),
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        server.middleware.clear()  # Its only one makes a span for each request, as the run does.
        requests, replies = _Requests(incoming, self._next_line), _Replies(outgoing, self.stop)
        async with self._app, stdio_server(requests, replies) as (read, write):
            try:
                await server.run(read, write, server.create_initialization_options())
            finally:
                await self._runs.close()

    def stop(self) -> None:
        """Take no more requests, and interrupt the runs that are under way."""
        if not self._runs.stopping:
            self._runs.stop()
            if self._runs.live and self._runs.resumable:
                self._operator.report(f"Stopping. Effects in flight get {DRAIN:g} s to finish.")
            if self._reading is not None:
                self._reading.cancel()

    async def _next_line(self, incoming: TextIO) -> str:
        """The SDK cancels every call at the end of input, so it is told of that only once they have ended."""
        with anyio.CancelScope() as self._reading:
            if not self._runs.stopping and (
                line := await to_thread.run_sync(incoming.readline, abandon_on_cancel=True)
            ):
                return line
        self.stop()
        while self._unanswered:
            await next(iter(self._unanswered)).wait()
        return ""

    async def _list(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*self.tools.values(), self._collector])

    async def _call(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name, names = params.name, [*self.tools, self._collector.name]
        if name not in names:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}.{suggestion(name, names)}")
        carrier = {key: value for key, value in (request.meta or {}).items() if isinstance(value, str)}
        token = context.attach(TraceContextTextMapPropagator().extract(carrier))
        self._unanswered.add(answered := anyio.Event())
        try:
            call = ToolCall(request, self._runs, self._operator, self.tools, self._collector)
            return await call.reply(params)
        finally:
            context.detach(token)
            self._unanswered.remove(answered)
            answered.set()


class _Requests(anyio.AsyncFile[str]):
    def __init__(self, file: TextIO, next_line: Callable[[TextIO], Awaitable[str]]) -> None:
        super().__init__(file)
        self._next_line = partial(next_line, file)

    async def readline(self) -> str:
        return await self._next_line()


class _Replies(anyio.AsyncFile[str]):
    """Calls `on_closed` when the client no longer reads. An exception would cancel the runs."""

    def __init__(self, file: TextIO, on_closed: Callable[[], None]) -> None:
        super().__init__(file)
        self._on_closed = on_closed

    async def write(self, text: Any) -> int:
        try:
            await super().write(text)
            await super().flush()
        except OSError:
            self._on_closed()
        return len(text)

    async def flush(self) -> None:
        """Each write has been flushed."""
