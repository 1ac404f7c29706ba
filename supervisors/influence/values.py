"""The values in a call's arguments and in a result, as the text in which they are looked for."""

import json
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import msgspec

from actors.definitions.tool import Tool
from actors.values.encoding import to_json
from actors.values.file import File
from actors.values.lazy_regex import lazy_regex

Scalar = str | int | float
_URL = lazy_regex(r"\s*(?:[a-z][\w+.-]*:[/\\]|//|www\.|(?:[\w-]+\.)+[a-z]{2,}[/?#]).*", re.I | re.S)
_NAMES_A_URL = lazy_regex(r"(?:.*_)?(?:url|uri|link|href)s?", re.I)


class Value(NamedTuple):
    argument: str
    value: Scalar


def plain(value: Any) -> Any:
    """As a model would be shown it, in JSON's own types."""
    return value if type(value) is str else json.loads(to_json(value))


def _scalars(data: Any, is_field: Callable[[str], bool] = lambda _: False) -> Iterator[Scalar]:
    waiting = [data]
    while waiting:
        match part := waiting.pop():
            case dict():
                # The name of a field says nothing, but any other key may name a target.
                waiting += reversed([*(k for k in part if not is_field(k)), *part.values()])
            case list():
                waiting += reversed(part)
            case bool():
                yield str(part).lower()
            case _ if part is not None and part != "":
                yield part


def text_in(data: Any) -> str:
    return "\n".join(map(str, _scalars(data)))


def values_in(tool: Tool[..., Any], arguments: Mapping[str, Any]) -> list[Value]:
    """Lists and records go by element. Empty values and untouched defaults are left out."""
    defaults = tool.signature.defaults
    given = ((name, plain(value)) for name, value in arguments.items())
    chosen = ((name, data) for name, data in given if name not in defaults or data != plain(defaults[name]))
    fields = cache(lambda: _fields_in(tool.signature.schema))  # most calls have no record
    return [Value(name, value) for name, data in chosen for value in _scalars(data, lambda k: k in fields())]


def _fields_in(schema: Mapping[str, Any]) -> set[str]:
    """The names of all properties that a JSON schema declares, at any depth."""
    names: set[str] = set()
    waiting: list[Any] = [schema]
    for part in waiting:
        if isinstance(part, dict) and isinstance(part.get("properties"), dict):
            names.update(part["properties"])
        waiting += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return names


def only_reads(tool: Tool[..., Any]) -> bool:
    return tool.read_only or tool.hinted_read_only


def targets_in(tool: Tool[..., Any], arguments: Mapping[str, Any]) -> list[Value]:
    values = values_in(tool, arguments) if tool.targets != () else []
    if tool.targets is not None:
        return [each for each in values if each.argument in tool.targets]
    if only_reads(tool):
        return [
            each for each in values if _NAMES_A_URL.fullmatch(each.argument) or _URL.match(str(each.value))
        ]
    return values


def split_by_trust(value: Any, untrusted: bool | Container[str]) -> tuple[str | None, str]:
    """The text of a result that outsiders can write, if it has any, and the rest."""
    data = plain(value)
    if isinstance(data, str) and not isinstance(untrusted, bool):
        with suppress(ValueError, RecursionError):
            data = msgspec.json.decode(data)
    if not untrusted:
        return None, text_in(data)
    theirs: list[Any] = []
    # Where there are no fields to go by, none of it can be trusted.
    records = data if isinstance(data, list) else [data]
    has_a_file = any(isinstance(each, File) for each in (value if isinstance(value, list) else [value]))
    if isinstance(untrusted, bool) or has_a_file or not all(isinstance(each, dict) for each in records):
        return text_in(data) or None, ""
    waiting = [data]
    for part in waiting:
        if isinstance(part, dict):
            theirs += [part.pop(name) for name in list(part) if name in untrusted]
        waiting += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    if not theirs:  # the names may be misspelt
        return text_in(data) or None, ""
    return text_in(theirs) or None, text_in(data)
