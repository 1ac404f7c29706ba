"""The `MCPServer` that users hold. It loads the SDK and starts the server on first use."""

import asyncio
import logging
import math
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar

from anyio import to_thread

from actors.definitions.source_template import template_fields
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.keywords import checks_keywords
from actors.values.options import suggestion
from orchestrator.mcp.address import Address
from orchestrator.mcp.declarations import Declarations, Targets, Untrusted
from orchestrator.mcp.errors import MISSING_EXTRA, BadServerOption, MCPError, NotSent

if TYPE_CHECKING:
    from orchestrator.mcp.connection import Connection
    from orchestrator.mcp.elicitation import Questions, Request

T = TypeVar("T")


@dataclass
class _Lease:
    """One event loop's use of the server. Of its connections, all but the last are closing."""

    users: int = 0
    connections: "list[Connection]" = field(default_factory=list)


@checks_keywords("server")
class MCPServer(Toolset):
    """The tools of an MCP server, named `NAME.TOOL`. Give a `command` to start, or a `url`.

    If it has resources, `NAME.list_resources` and `NAME.read_resource` are among them.
    What the server says of a tool, that it is read-only or idempotent, counts only if it is `trusted`.
    `sources` maps the server's tool names, or globs of them, to source templates such as "file:{path}".

    Its results are `untrusted`, even if it is `trusted`. That and `targets` are as for `@tool`, for the
    whole server or by such names: `untrusted={"get_issue": ["body"]}, targets={"comment": ["issue"]}`.

    In those mappings a tool's own name wins over a glob. An entry that names something the server lacks
    logs a warning, and the default applies. With `untrusted=False`, a local server's file tools neither
    influence nor vouch. With a template in `sources`, a tool counts as writing there unless it is trusted
    to be read-only.

    A character that a name cannot hold becomes `_`, with a checksum added if names would clash or pass 128
    characters. A server may list 10,000 tools on 1,000 pages, and models see 8,000 characters of its
    instructions. Arguments are checked against the schema, apart from regular expressions, before they are
    sent. A result of several kinds is a list: the structured content, the text, then the files.

    `timeout` bounds one call or listing, and `start_timeout` the start, in seconds. A program that does not
    exit when its input ends gets SIGTERM after 2 s, and SIGKILL 2 s later, with its process group.
    """

    def __init__(
        self,
        name: str,
        command: str | os.PathLike[str] | None = None,
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        trusted: bool = False,
        timeout: float = 300,
        start_timeout: float = 60,
        sources: Mapping[str, str] | None = None,
        untrusted: Untrusted = True,
        targets: Targets | None = None,
    ) -> None:
        super().__init__(name)
        self.server_name = name
        self.trusted, self.timeout, self.start_timeout = trusted, timeout, start_timeout
        self.sources = dict(sources or {})
        self.declarations = Declarations(name, {}, {})
        self.mistakes: list[str] = []
        """The names in `untrusted` and `targets` that its last list of tools showed to be wrong."""
        self.declare(untrusted=untrusted, targets=targets)
        self._expected: dict[tuple[str, str], None] = {}
        self._leases: dict[asyncio.AbstractEventLoop, _Lease] = {}
        self._connect: type[Connection] | None = None
        try:
            if isinstance(args, str):
                raise ValueError("args is a list, with one string for each argument")
            self.address = Address(
                _text(command), [*map(_text, args)], dict(env or {}), _text(cwd), url, dict(headers or {})
            )
            self.address.check()
            self._check_settings()
        except ValueError as error:
            raise BadServerOption(name, str(error)) from None

    def declare(self, *, untrusted: Untrusted | None = None, targets: Targets | None = None) -> None:
        """Add to its `untrusted` and `targets` before it is used, as for a server from `read_mcp_json`."""
        try:
            self.declarations = self.declarations.with_added(untrusted, targets)
        except TypeError as error:
            raise BadServerOption(self.server_name, str(error).rstrip(".")) from None
        self.untrusted, self.targets = self.declarations.has_untrusted, self.declarations.targets.get("*")

    def describe(self, member: ToolsetMember) -> None:
        """Give it the `untrusted` and `targets` that are declared for its name."""
        name = member.name.removeprefix(self.prefix)
        member.untrusted = self.declarations.untrusted_of(name)
        member.targets = self.declarations.targets_of(name)

    def report(self, mistakes: list[str]) -> None:
        """Keep these as its `mistakes`, and log a warning for each that is new."""
        for mistake in mistakes:
            if mistake not in self.mistakes:
                logging.getLogger("orchestrator").warning("%s", mistake)
        self.mistakes = mistakes

    def _check_settings(self) -> None:
        if not isinstance(self.trusted, bool):
            raise ValueError("trusted is True or False")
        for seconds in (self.timeout, self.start_timeout):
            if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
                raise ValueError(f"a timeout is a number of seconds above 0, not {seconds!r}")
        for template in self.sources.values():
            template_fields(template)

    @property
    def summary(self) -> str:
        """One line on what would be started or contacted, with no secret in it."""
        return self.address.summary

    def __repr__(self) -> str:
        return f"MCPServer({self.server_name!r})"

    def expect(self, name: str, where: str) -> None:
        """Log a warning at the next listing if this name or glob, written at `where`, fits no tool."""
        self._expected[name, where] = None

    async def tools(self) -> Mapping[str, Tool[..., Any]]:
        tools = await self._using(lambda connection: connection.tools(self._send))
        expected, self._expected = self._expected, {}
        for name, where in expected:
            if not any(fnmatchcase(tool, name) for tool in tools):
                hint = suggestion(name, tools)
                logging.getLogger("orchestrator").warning(
                    "%s: the server has no tool %r.%s", where, name, hint
                )
        return tools

    async def _send(self, request: "Request", call: "Questions") -> Any:
        return await self._using(lambda connection: connection.send(request, call))

    async def _using(self, request: "Callable[[Connection], Awaitable[T]]") -> T:
        try:
            return await request(await self._connected())
        except NotSent:
            return await request(await self._connected())

    async def _connected(self) -> "Connection":
        if self._connect is None:
            self._connect = await to_thread.run_sync(_load)  # the import is long enough to stall other runs
        lease = self._leases.get(asyncio.get_running_loop())
        if lease is None:
            raise MCPError(f"{self!r} is not open. Pass it to an Orchestrator, which opens and closes it.")
        if lease.connections:
            await lease.connections[-1].retire_if_hung()
        if not lease.connections or lease.connections[-1].retired:
            lease.connections = [each for each in lease.connections if not each.closed]
            lease.connections.append(self._connect(self))
        connection = lease.connections[-1]
        await connection.started()
        return connection

    def open(self) -> None:
        self._leases.setdefault(asyncio.get_running_loop(), _Lease()).users += 1

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        self._leases[loop].users -= 1
        if not self._leases[loop].users:
            await asyncio.gather(*(each.close() for each in self._leases.pop(loop).connections))


def _load() -> "type[Connection]":
    try:
        from orchestrator.mcp.connection import Connection
    except ImportError as error:
        raise MCPError(f"{MISSING_EXTRA}\n({error})") from None
    return Connection


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
