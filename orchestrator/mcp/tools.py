"""A server's tools and resources as tools of our own."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any
from zlib import crc32

import msgspec
from mcp import ClientSession, types

from actors.definitions.source_template import template_fields
from actors.definitions.untrusted_fields import fields_in
from actors.evidence.source_names import path_in
from actors.values.copying import BadValue, Portable
from actors.values.encoding import to_json
from actors.values.signature import Deps, Signature
from orchestrator.mcp.declarations import Declarations, Shape
from orchestrator.mcp.elicitation import Questions, Send
from orchestrator.mcp.results import contents_of, value_of
from orchestrator.mcp.schemas import Schema
from orchestrator.mcp.settings import ServerOptions
from orchestrator.mcp.sources import DefaultSource, local_file, only_reads, runs_here
from supervisors.execution.remote_call import Delegate, Delegation

MAX_NAME = 128
_A_PLACE = re.compile(r"(?:\w*(?:_|(?=[A-Z])))?(?i:path|file|file_?name|dir|directory|folder|uri)s?")
_SHOWN = {"__all__": {"uri", "uri_template", "name", "description", "mime_type", "size"}}
_LISTED: Any = {"resources": _SHOWN, "resource_templates": _SHOWN, "next_cursor": True}


class _SchemaSignature(Signature):
    """Parameters that a JSON Schema describes."""

    def __init__(self, name: str, fn: Callable[..., Any], schema: dict[str, Any]) -> None:
        super().__init__(name, fn, hidden=1)
        self.schema = {"properties": {}} | schema

    @cached_property
    def _checker(self) -> Schema:
        return Schema(self.schema)

    def accept(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], found: list[Portable] | None = None
    ) -> dict[str, Any]:
        given = super().accept(args, kwargs, found)
        try:
            arguments = msgspec.json.decode(to_json(given, strict=True), type=dict[str, Any])
        except (ValueError, TypeError, RecursionError) as error:
            raise BadValue(f"The arguments of {self.name!r} have no JSON form: {error}.") from None
        if flaw := self._checker.flaw_in(arguments):
            raise BadValue(f"The arguments of {self.name!r}, {flaw}.")
        return arguments


class ServerTool(Delegate):
    """Any tool that an MCP server answers. `result_schema` is the server's word on what it gives."""

    result_schema: dict[str, Any] | None = None

    @property
    def parameter_names(self) -> list[str]:
        properties = self.signature.schema.get("properties")
        return list(properties) if isinstance(properties, dict) else []

    @property
    def shape(self) -> Shape:
        fields = []
        with suppress(AttributeError, TypeError, RecursionError):  # a server may send any schema
            fields = fields_in(self.result_schema or {})
        return Shape(self.parameter_names, fields)

    def follow(self, declarations: Declarations, server: ServerOptions) -> None:
        self._declarations, self._own_name = declarations, self.name.removeprefix(server.prefix)
        parameters = self.parameter_names
        self.untrusted = declarations.untrusted_of(self._own_name)
        self.targets = declarations.targets_of(self._own_name, parameters)
        # Anybody may have written a file in a clone, so it never vouches, whichever tool reads it.
        names_a_file = any(map(_A_PLACE.fullmatch, parameters)) or (self.source or "").startswith("file:")
        self.vouches = not (runs_here(server) and names_a_file)

    def how_to_declare(self, targets: Sequence[str]) -> str:
        return self._declarations.line_for(self._own_name, targets)


def apply_declarations(tools: Mapping[str, ServerTool], server: ServerOptions) -> None:
    """Give each tool its `untrusted` and `targets`, and report the names in them that do not exist."""
    shapes = {name.removeprefix(server.prefix): tool.shape for name, tool in tools.items()}
    declarations, mistakes = server.declarations.checked(shapes)
    server.report(mistakes)
    for tool in tools.values():
        tool.follow(declarations, server)


class RemoteTool(ServerTool):
    def __init__(self, name: str, listed: types.Tool, server: ServerOptions, send: Send) -> None:
        async def call(caller: Deps[Delegation], /, **arguments: Any) -> Any:
            result = await Questions(server.server_name, caller).exchange(
                send, ClientSession.call_tool, name=listed.name, arguments=arguments
            )
            return value_of(result, listed.output_schema or {}, for_a_model=caller.is_made_by_model)

        hints = (listed.annotations if server.trusted else None) or types.ToolAnnotations()
        super().__init__(
            call, name=name, read_only=bool(hints.read_only_hint), idempotent=bool(hints.idempotent_hint)
        )
        self.hinted_read_only = bool(listed.annotations and listed.annotations.read_only_hint)
        self.result_schema = listed.output_schema
        self.description = listed.description or listed.title or ""
        self.signature = _SchemaSignature(name, call, listed.input_schema)
        self.source = _source(name.removeprefix(server.prefix), server)
        self.reads_files = runs_here(server)
        self.changes_files = self.reads_files and not only_reads(listed)
        self._default = None if self.source else DefaultSource(listed, server)
        if self._default and self._default.locators:
            self.source = "/".join(f"{{{each}}}" for each in self._default.locators)
            self.naming, self.names_a_path = [*self._default.containers, *self._default.locators], False

    @property
    def writes_files(self) -> bool:
        return self.changes_files  # `read_only` is false for every tool of a server that is not trusted

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        if self._default:
            return self._default.name(arguments) or self.name
        try:
            return super().source_of(arguments)
        except ValueError:  # an argument that was left out
            return self.name

    def writes(self, arguments: Mapping[str, Any]) -> bool:
        if self._default:
            return bool(self._default.name(arguments)) and self._default.writes(arguments)
        return super().writes(arguments)

    def also_reads(self, arguments: Mapping[str, Any]) -> list[str]:
        return self._default.several(arguments) if self._default else []


class _ResourceReader(ServerTool):
    """A resource that is a file on this machine is the same source as it is for any other tool."""

    server: ServerOptions
    reads_files = True

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        file = local_file(path_in(arguments["uri"]), self.server)
        is_local = file and os.path.isfile(file) and not _source("read_resource", self.server)
        return f"file:{file}" if is_local else super().source_of(arguments)


def _source(tool: str, server: ServerOptions) -> str | None:
    matching = (template for glob, template in server.sources.items() if fnmatchcase(tool, glob))
    return server.sources.get(tool) or next(matching, None)


def tools_from(listed: Iterable[types.Tool], server: ServerOptions, send: Send) -> dict[str, RemoteTool]:
    """A name that needs no change is kept. The others do not depend on the order of the list."""
    distinct = {tool.name: tool for tool in listed}
    tidied = {name: server.prefix + (re.sub(r"[^\w.:/-]", "_", name) or "_") for name in distinct}
    wanted = Counter(tidied.values())
    tools: dict[str, RemoteTool] = {}
    for original, name in sorted(tidied.items(), key=lambda pair: pair[1] != server.prefix + pair[0]):
        if len(name) > MAX_NAME or (wanted[name] > 1 and name != server.prefix + original):
            name = f"{name[: MAX_NAME - 9]}_{crc32(original.encode()):08x}"
        tools.setdefault(name, RemoteTool(name, distinct[original], server, send))
    return tools


def resource_tools(server: ServerOptions, send: Send) -> dict[str, ServerTool]:
    """The protocol itself says that these only read, so the server need not be trusted for that."""

    async def list_resources(
        caller: Deps[Delegation], cursor: str | None = None, templates: bool = False
    ) -> dict[str, Any]:
        """List a page of this server's resources or, with `templates`, of the patterns of further URIs.

        For the next page, give the `nextCursor` of this one as `cursor`.
        """
        method = ClientSession.list_resource_templates if templates else ClientSession.list_resources
        request = partial(method, params=types.PaginatedRequestParams(cursor=cursor))
        page: types.Result = await send(request, Questions(server.server_name, caller))
        return page.model_dump(mode="json", by_alias=True, exclude_none=True, include=_LISTED)

    async def read_resource(caller: Deps[Delegation], uri: str) -> Any:
        """Read one of this server's resources, by a URI from its list or from a link in a result."""
        questions = Questions(server.server_name, caller)
        return contents_of(await questions.exchange(send, ClientSession.read_resource, uri=uri))

    # With the bare URI, a server could answer in the name of another tool.
    source = _source("read_resource", server) or f"{server.prefix}read_resource:{{uri}}"
    if not set(template_fields(source)) <= {"uri"}:  # a glob that was written for other tools
        source = f"{server.prefix}read_resource"
    reader = _ResourceReader(
        read_resource, name=f"{server.prefix}read_resource", read_only=True, source=source
    )
    reader.server = server
    tools = (
        ServerTool(list_resources, name=f"{server.prefix}list_resources", read_only=True, evidence=False),
        reader,
    )
    return {tool.name: tool for tool in tools}
