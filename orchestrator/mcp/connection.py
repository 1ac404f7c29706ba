"""One connection to a server. A task of its own opens and closes it, and any task may use it."""

import asyncio
import contextvars
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from mcp import ClientSession, types
from mcp.client._probe import negotiate_auto
from mcp.client.subscriptions import listen
from mcp.shared import exceptions as sdk

from actors.calls.result import OutcomeUnknown
from actors.definitions.tool import Tool
from orchestrator.mcp.elicitation import Questions, Request, Send, refusal
from orchestrator.mcp.errors import MCPError, NotSent
from orchestrator.mcp.results import text_of
from orchestrator.mcp.settings import ServerOptions
from orchestrator.mcp.tools import apply_declarations, resource_tools, tools_from
from orchestrator.mcp.transport import Stderr, dispatching, statuses

MAX_PAGES, MAX_TOOLS = 1_000, 10_000
# Not every server announces a change to its tools.
LIST_SECONDS = 60
# How long a server that left a request unanswered has to show that it is still alive.
PROBE_SECONDS = 5
SHOWN = 2_000
_NO_SUCH_RESOURCE = -32002
_REJECTIONS = types.INVALID_PARAMS, types.METHOD_NOT_FOUND, _NO_SUCH_RESOURCE
_FORMS_ONLY = types.ElicitationCapability(form=types.FormElicitationCapability())

_current = contextvars.ContextVar[Questions | None]("current", default=None)
"""Over HTTP a question comes in the reply to its call, and the SDK handles it in that call's context."""


class Connection:
    def __init__(self, server: ServerOptions) -> None:
        self._server = server
        self._title = f"The MCP server {server.server_name!r}"
        self._stderr = Stderr()
        self._session: ClientSession | None = None
        self._failure = "It was closed."
        self._settled = anyio.Event()
        self._scope = anyio.CancelScope()
        self._requests = 0
        self._listing = anyio.Lock()
        self._tools: Mapping[str, Tool[..., Any]] = {}
        self._calls: set[Questions] = set()
        self._listed_at: float | None = None
        self._changes = 0
        self._suspect = False
        self._probing = anyio.Lock()
        self.retired = False
        """Whether new requests need a new connection."""
        # An empty context, so that it holds nothing of the run that happened to come first.
        self._owner = asyncio.create_task(self._own(), context=contextvars.Context())

    async def _own(self) -> None:
        seen: list[int] = []
        statuses.set(seen)
        identity = types.Implementation(name="skill-orchestrator", version=version("skill-orchestrator"))
        try:
            with self._scope:
                async with dispatching(self._server.address, self._stderr) as dispatcher:
                    dispatcher.on_end = self._retire
                    async with ClientSession(
                        dispatcher=dispatcher,
                        message_handler=self._notice,
                        client_info=identity,
                        elicitation_callback=self._elicit,
                        elicitation_capabilities=_FORMS_ONLY,
                    ) as session:
                        await self._serve(session)
        except Exception as error:
            self._failure = self._cause(error, seen, self._server.start_timeout)
        finally:
            self.retired = True
            self._settled.set()

    async def _serve(self, session: ClientSession) -> None:
        with anyio.fail_after(self._server.start_timeout):
            self._requests += 1  # so that a server's exit is reported, and not taken for our own closing
            await negotiate_auto(session)
            self._requests -= 1
        self._session = session
        self._settled.set()
        offers = session.server_capabilities
        if offers and offers.tools and offers.tools.list_changed:
            # The older protocols send changes unasked, and refuse this.
            with suppress(Exception):
                async with listen(session, tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._forget_tools()
        await anyio.sleep_forever()

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._forget_tools()

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """A guess at whose question it is could show it to another run's person."""
        assert isinstance(params, types.ElicitRequestFormParams)
        calls = self._calls if (own := _current.get()) is None else self._calls & {own}
        if len(calls) != 1:
            return refusal("The client cannot tell which call this question is for. Make the call alone.")
        return await next(iter(calls)).interrupt(params)

    def _forget_tools(self) -> None:
        self._changes += 1
        self._listed_at = None

    def _retire(self) -> None:
        """Requests in flight may still get their answers."""
        self.retired = True
        if not self._requests:
            self._scope.cancel()

    async def started(self) -> None:
        await self._settled.wait()
        if self._session is None:
            verb = "be reached" if self._server.address.url else "start"
            raise MCPError(
                f"{self._title} could not {verb}. {self._failure}\n"
                f"It {self._server.summary}{await self._last_words()}"
            )

    async def retire_if_hung(self) -> None:
        """After a request was given up, see whether the process answers at all before it gets another."""
        if not self._suspect:
            return
        async with self._probing:
            if self._suspect and not self.retired and self._session is not None:
                # Every version of the protocol has this request, and even an error is a sign of life.
                with (
                    anyio.move_on_after(min(PROBE_SECONDS, self._server.timeout)) as wait,
                    suppress(Exception),
                ):
                    await self._session.list_tools()
                self._suspect = False
                if wait.cancelled_caught:
                    self._retire()

    @property
    def closed(self) -> bool:
        return self._owner.done()

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._owner])

    @contextmanager
    def _request(self, seen: list[int], call: Questions | None = None) -> Iterator[ClientSession]:
        if self.retired or self._session is None:
            raise NotSent(f"{self._title} has closed the connection.")
        token, current = statuses.set(seen), _current.set(call)
        self._requests += 1
        try:
            with anyio.fail_after(self._server.timeout) as deadline:
                if call:
                    call.deadline = deadline
                    self._calls.add(call)
                yield self._session
        except (TimeoutError, asyncio.CancelledError):
            self._suspect = not self._server.address.url
            raise
        except sdk.MCPError as error:
            unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            # A server that has restarted answers an old session with 404 or, against the rules, 400.
            forgotten = self._session.initialize_result is not None and seen[-1:] in ([400], [404])
            if forgotten or (unreached and not seen):
                self.retired = True
                raise NotSent(f"{self._title} did not take the request. {self._cause(error, seen)}") from None
            self.retired |= isinstance(error, sdk.ConnectionClosedError)
            raise
        finally:
            statuses.reset(token)
            _current.reset(current)
            self._calls.discard(call)
            self._requests -= 1
            if self.retired:
                self._retire()

    async def tools(self, send: Send) -> Mapping[str, Tool[..., Any]]:
        async with self._listing:
            if self._listed_at is None or time.monotonic() - self._listed_at > LIST_SECONDS:
                changes = self._changes
                self._tools = self._offered(await self._list(), send)
                self._listed_at = time.monotonic() if changes == self._changes else None
            return self._tools

    def _offered(self, listed: list[types.Tool], send: Send) -> Mapping[str, Tool[..., Any]]:
        assert self._session is not None
        offers, instructions = self._session.server_capabilities, self._session.instructions
        tools = resource_tools(self._server, send) if offers and offers.resources else {}
        tools.update(tools_from(listed, self._server, send))
        apply_declarations(tools, self._server)
        if instructions and instructions.strip():
            for tool in tools.values():
                tool.notes = f"{self._server.prefix}*", _shortened(instructions)
        return tools

    async def _list(self) -> list[types.Tool]:
        listed: list[types.Tool] = []
        seen: list[int] = []
        page_after = None
        try:
            with self._request(seen) as session:
                if session.server_capabilities and session.server_capabilities.tools is None:
                    return []
                for _ in range(MAX_PAGES):
                    page = await session.list_tools(params=page_after)
                    listed += page.tools
                    if len(listed) > MAX_TOOLS:
                        break
                    if not page.next_cursor:
                        return listed
                    page_after = types.PaginatedRequestParams(cursor=page.next_cursor)
            why = f"The list goes on past {MAX_PAGES:,} pages or {MAX_TOOLS:,} tools."
        except NotSent:
            raise
        except Exception as error:
            why = self._cause(error, seen) + await self._last_words()
        raise MCPError(f"{self._title} did not list its tools. {why}")

    async def send(self, request: Request, call: Questions) -> Any:
        seen: list[int] = []
        try:
            with self._request(seen, call) as session:
                result = await request(session)
        except NotSent:
            raise
        except Exception as error:
            why, rejected = self._cause(error, seen), _is_rejection(error, seen)
        else:
            if not (isinstance(result, types.CallToolResult) and result.is_error):
                return result
            why, rejected = self._shown(text_of(result)) or "It gave no reason.", True
        if rejected:
            raise MCPError(f"{self._title} answered with an error: {why}")
        raise OutcomeUnknown(
            f"{self._title} may have received this call, so its outcome is unknown and it was not sent "
            f"again. {why}{await self._last_words() if self.retired else ''}"
        )

    def _cause(self, error: BaseException, seen: list[int], timeout: float | None = None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            setting = "start_timeout" if timeout else "timeout"
            return f"It did not answer within {timeout or self._server.timeout:g} s, its {setting}."
        if seen and seen[-1] >= 400:
            advice = " Check the credentials in its headers." if seen[-1] in (401, 403) else ""
            return f"HTTP {seen[-1]}: {self._shown(str(error))}.{advice}"
        if isinstance(error, sdk.ConnectionClosedError):
            if error.__cause__ is None:
                return "It has exited or closed the connection."
            error = error.__cause__
        if isinstance(error, FileNotFoundError) and error.filename == self._server.address.command:
            return "Its command was not found. Give the program alone as the command, and the rest as args."
        kind = "" if isinstance(error, sdk.MCPError) else f"{type(error).__name__}: "
        return kind + self._shown(str(error))

    def _shown(self, text: str) -> str:
        return _shortened(self._server.address.scrubbed(text))

    async def _last_words(self) -> str:
        tail = self._server.address.scrubbed(await self._stderr.text())[-SHOWN:]
        return f"\nThe end of its standard error:\n{tail}" if tail else ""


def _shortened(text: str) -> str:
    return text if len(text) <= 4 * SHOWN else text[: 4 * SHOWN] + " [shortened]"


def _is_rejection(error: Exception, seen: list[int]) -> bool:
    """Whether the server turned the call down. A gateway's 502 or a garbled answer proves nothing."""
    if seen and 400 <= seen[-1] < 500:
        return seen[-1] != 408
    return type(error) is sdk.MCPError and error.code in _REJECTIONS
