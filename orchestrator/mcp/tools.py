"""A server's tools and results as our own."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from zlib import crc32

import msgspec
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from mcp import types
from referencing import Registry

from actors.definitions.tool import Tool
from actors.values.copying import BadValue, Portable
from actors.values.encoding import to_json
from actors.values.signature import Signature
from orchestrator.mcp.settings import ServerOptions

CallTool = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]
MAX_NAME = 128


class _SchemaSignature(Signature):
    """Parameters that a JSON Schema describes."""

    def __init__(self, name: str, fn: Callable[..., Any], schema: dict[str, Any]) -> None:
        super().__init__(name, fn, hidden=0)
        self.schema = {"properties": {}} | schema

    @cached_property
    def _validator(self) -> Any:
        dialect = validators.validator_for(self.schema, default=Draft202012Validator)
        # A pattern is in JavaScript's syntax and could run for ever, so the server checks those itself.
        if '"patternProperties":' in to_json(self.schema):
            return dialect({})
        lenient = validators.extend(dialect, {"pattern": lambda *_: None})  # type: ignore[no-untyped-call]
        # Without $schema, or a reference to the root would bring the strict dialect back.
        schema = {key: value for key, value in self.schema.items() if key != "$schema"}
        return lenient(schema, registry=Registry())  # an empty registry fetches no $ref

    def accept(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], found: list[Portable] | None = None
    ) -> dict[str, Any]:
        try:
            arguments = msgspec.json.decode(to_json(super().accept(args, kwargs, found)), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise BadValue(f"The arguments of {self.name!r} have no JSON form: {error}.") from None
        try:
            flaw = best_match(self._validator.iter_errors(arguments))
        except Exception:
            return arguments  # The schema is broken, which need not make the tool useless.
        if flaw is not None:
            raise BadValue(f"The arguments of {self.name!r}, at {flaw.json_path}: {flaw.message[:500]}.")
        return arguments


class RemoteTool(Tool[..., Any]):
    def __init__(self, name: str, listed: types.Tool, server: ServerOptions, send: CallTool) -> None:
        async def call(**arguments: Any) -> Any:
            return _value(await send(listed.name, arguments), listed.output_schema or {})

        hints = (listed.annotations if server.trusted else None) or types.ToolAnnotations()
        super().__init__(
            call, name=name, read_only=bool(hints.read_only_hint), idempotent=bool(hints.idempotent_hint)
        )
        self.description = listed.description or listed.title or ""
        self.signature = _SchemaSignature(name, call, listed.input_schema)
        own = name.removeprefix(server.prefix)
        matching = (template for glob, template in server.sources.items() if fnmatchcase(own, glob))
        self.source = server.sources.get(own) or next(matching, None)

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        try:
            return super().source_of(arguments)
        except ValueError:  # an argument that was left out
            return self.name


def tools_from(listed: Iterable[types.Tool], server: ServerOptions, send: CallTool) -> dict[str, RemoteTool]:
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


def _value(result: types.CallToolResult, schema: Mapping[str, Any]) -> Any:
    value = result.structured_content
    if value is None:
        return text_of(result)
    # The older protocols carry only objects, so servers put any other value under this key.
    wrapped = isinstance(value, dict) and list(value) == list(schema.get("properties") or ()) == ["result"]
    return value["result"] if wrapped else value


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(map(_text, result.content))


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link to {block.name}: {block.uri}]"
    if not isinstance(block, types.EmbeddedResource):
        return f"[{block.mime_type}, {_size(block.data)} bytes, not shown]"
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    return f"[{resource.uri}, {resource.mime_type or 'binary'}, {_size(resource.blob)} bytes, not shown]"


def _size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4
