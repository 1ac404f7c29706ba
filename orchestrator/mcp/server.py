"""An app's entry points as the tools of an MCP server. Each call is one run."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TextIO, get_args, get_origin, get_type_hints

import anyio
from anyio import to_thread
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from actors.calls.result import Err, Result
from actors.definitions.skill import Skill
from actors.values import records
from actors.values.copying import Portable
from actors.values.encoding import to_json
from actors.values.file import File, files_in
from actors.values.masking import masked
from actors.values.options import suggestion
from actors.values.schema import object_schema
from orchestrator.app.orchestrator import Orchestrator, engine_of
from orchestrator.mcp.results import block_for
from supervisors.events import CallEnded, CallStarted, Event
from supervisors.pipeline import DRAIN
from supervisors.run import Run

_ANY_RESULT = {"type": "object", "properties": {"result": {}}, "required": ["result"]}


class Offer:
    """`report` gets what only the operator may see: why a run failed, or a skill is not offered.

    `origin` is stored with each run. `advice` tells the operator how to go on with one that stopped.
    Unless the store is `resumable`, stopping the server cancels its runs.
    """

    def __init__(
        self,
        app: Orchestrator,
        report: Callable[[str], None],
        origin: Mapping[str, Any],
        advice: Callable[[Err], str],
        resumable: bool,
    ) -> None:
        self._app, self._report, self._origin, self._advice = app, report, origin, advice
        self._resumable = resumable
        self._runs: set[Run[Any]] = set()
        self._unanswered: set[anyio.Event] = set()
        self._stopping = False
        self._reading: anyio.CancelScope | None = None
        self.tools: dict[str, types.Tool] = {}
        for name, skill in engine_of(app).registry.for_agents().items():
            try:
                self.tools[name] = _tool(skill)
            except TypeError as error:
                report(f"{name!r} is not offered: {error}. Give it parameters that JSON can carry.")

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
            await server.run(read, write, server.create_initialization_options())

    def stop(self) -> None:
        """Take no more requests, and interrupt the runs that are under way."""
        if not self._stopping:
            self._stopping = True
            for run in list(self._runs):
                self._put_away(run)
            if self._runs and self._resumable:
                self._report(f"Stopping. Effects in flight get {DRAIN:g} s to finish.")
            if self._reading is not None:
                self._reading.cancel()

    def _put_away(self, run: Run[Any]) -> None:
        if self._resumable:
            run.interrupt()
        else:
            run.cancel()

    async def _next_line(self, incoming: TextIO) -> str:
        """The SDK cancels every call at the end of input, so it is told of that only once they have ended."""
        with anyio.CancelScope() as self._reading:
            if not self._stopping and (
                line := await to_thread.run_sync(incoming.readline, abandon_on_cancel=True)
            ):
                return line
        self.stop()
        while self._unanswered:
            await next(iter(self._unanswered)).wait()
        return ""

    async def _list(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self.tools.values()))

    async def _call(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, arguments = params.name, params.arguments or {}
        if name not in self.tools:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}.{suggestion(name, self.tools)}")
        carrier = {key: value for key, value in (request.meta or {}).items() if isinstance(value, str)}
        token = context.attach(TraceContextTextMapPropagator().extract(carrier))
        self._unanswered.add(answered := anyio.Event())
        try:
            return self._answer(await self._run(request, name, arguments), self.tools[name], arguments)
        except Exception as error:  # the SDK might pass its text on
            self._report(masked(f"Failed: {name}\n{type(error).__name__}: {error}"))
            return _failure("failed")
        finally:
            context.detach(token)
            self._unanswered.remove(answered)
            answered.set()

    async def _run(
        self, request: ServerRequestContext[Any], name: str, arguments: dict[str, Any]
    ) -> Result[Any]:
        async with self._app.start(self._app.entry_points[name](**arguments), origin=self._origin) as run:
            run.suspend()  # nobody here could decide
            if self._stopping:
                self._put_away(run)
            self._runs.add(run)
            try:
                steps = 0
                async for event in run.events():
                    if step := _step(event):
                        steps += 1
                        await request.session.report_progress(steps, message=step)
                return await run.result()
            finally:
                self._runs.remove(run)

    def _answer(
        self, result: Result[Any], tool: types.Tool, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        if isinstance(result, Err):
            self._report(f"Run {result.run_id}: {masked(result.error.message)}")
            detail = ""
            if advice := self._advice(result):
                self._report(advice)
            if result.status == "interrupted":
                detail = f" The server's operator can resume it. Its id is {result.run_id}."
            if result.status == "needs_input":
                detail = f" The server's operator can decide and resume it. Its id is {result.run_id}."
            if result.error.rule == "invalid_arguments" and result.error.path == result.path:
                # Worded from the public schema, since our own message may quote a validator's exception.
                flaw = best_match(Draft202012Validator(tool.input_schema).iter_errors(arguments))
                detail = f" At {flaw.json_path}: {flaw.message[:500]}." if flaw else ""
            return _failure(result.status, result.error.rule, result.run_id, detail)
        try:
            written = to_json(result.value, strict=True)
        except (ValueError, TypeError, RecursionError):
            return _failure("ok", None, result.run_id, " Its result cannot be written as JSON.")
        # The stream is UTF-8, which has no place for half a surrogate pair.
        text = json.dumps(json.loads(written, parse_constant=lambda _: None), ensure_ascii=False)
        value = json.loads(text := text.encode(errors="replace").decode())
        if not Draft202012Validator(tool.output_schema or {}).is_valid({"result": value}):  # NaN, say
            return _failure("ok", None, result.run_id, f" Its result does not fit the tool's schema: {text}")
        if files := files_in(result.value):
            text = to_json(result.value)  # which describes each file, and spares a model its base64
        return types.CallToolResult(
            content=[
                types.TextContent(text=value if isinstance(value, str) else text),
                *map(block_for, files),
            ],
            structured_content={"result": value},
        )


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


def _tool(skill: Skill[..., Any]) -> types.Tool:
    return types.Tool(
        name=skill.name,
        description=skill.description or None,
        input_schema=skill.signature.schema,
        output_schema=_output_schema(skill.signature.hints.get("return", Any)),
    )


def _output_schema(hint: Any) -> dict[str, Any]:
    """A client throws away a result that does not fit, so no schema is better than a doubtful one."""
    with suppress(Exception):
        if _written_as_read(hint, set()):
            return object_schema({"result": hint}, ["result"])
    return _ANY_RESULT


def _written_as_read(hint: Any, seen: set[type]) -> bool:
    """Our schemas say what a type accepts. Claims and models with aliases are written differently."""
    parts, cls = list(get_args(hint)), get_origin(hint) or hint
    if isinstance(cls, type) and cls not in seen:
        seen.add(cls)
        if issubclass(cls, Portable):
            return cls is File
        if records.needs_pydantic(hint):
            schema = records.pydantic_adapter(hint).json_schema
            return bool(schema() == schema(mode="serialization", by_alias=False))
        parts += get_type_hints(cls).values()
    return all(_written_as_read(part, seen) for part in parts)


def _step(event: Event) -> str | None:
    """Names and statuses only: arguments, results and errors stay here."""
    if not isinstance(event, CallStarted | CallEnded):
        return None
    return f"{' > '.join(event.path)}: {event.result.status if isinstance(event, CallEnded) else 'started'}"


def _failure(
    status: str, rule: str | None = None, run_id: str | None = None, detail: str = ""
) -> types.CallToolResult:
    text = f"The run ended as {status}{f' ({rule})' if rule else ''}.{detail}"
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        is_error=True,
        _meta={"orchestrator/status": status, "orchestrator/rule": rule, "orchestrator/run_id": run_id},
    )
