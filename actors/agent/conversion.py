"""What a model sent, converted to what the schema asked for, where there is only one way to read it.

Models write "3" for 3, and a list as JSON text. Python callers get no such help, since for them a wrong type
is a bug. This goes by the schema that the model saw, so it serves MCP tools too. It refuses nothing: what
has no reading, or several, is left for the usual checks.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

Schema = Mapping[str, Any]

_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_LARGEST_EXACT_FLOAT = 2**53


class _Reading(NamedTuple):
    value: Any
    fits: bool


def converted(value: Any, schema: Schema) -> Any:
    """`value`, which is decoded JSON, with each part in the type that `schema` gives it."""
    try:
        return _Converter(schema).read(value, schema).value
    except (RecursionError, LookupError, TypeError, AttributeError):  # an MCP server's schema may be broken
        return value


class _Converter:
    def __init__(self, root: Schema) -> None:
        self._root = root
        # Without this, a recursive union of records would take twice as long for each level.
        self._known: dict[tuple[int, int], tuple[Any, _Reading]] = {}

    def read(self, value: Any, schema: Schema | bool) -> _Reading:
        if isinstance(schema, bool):
            return _Reading(value, schema)
        key = id(value), id(schema)
        if key not in self._known:  # the value is kept too, so that its id is not used again
            self._known[key] = value, self._read(value, list(self._options(schema)))
        return self._known[key][1]

    def _options(self, schema: Schema) -> Iterator[Schema]:
        """The arms of a union, or the schema itself, with references followed."""
        arms = schema.get("anyOf") or schema.get("oneOf")
        if "$ref" in schema:
            target = self._root
            for step in schema["$ref"].split("/")[1:]:
                target = target[step]
            arms = [target]
        elif len(schema.get("allOf", ())) == 1:
            arms = schema["allOf"]
        if not arms or "properties" in schema:
            yield schema
            return
        for arm in arms:
            yield from self._options(arm)

    def _read(self, value: Any, options: list[Schema]) -> _Reading:
        readings = [self._parts(value, option) for option in options if _allows(option, value)]
        if any(reading.fits and reading.value is value for reading in readings):
            return _Reading(value, True)
        if isinstance(value, str) and any(_is_choice(value, option) for option in options):
            return _Reading(value, False)  # "None" may be a misspelt choice "none" as well as a null
        readings = readings or [
            self._parts(meant, option)
            for option in options
            for meant in _meanings(value, option)
            if _allows(option, meant)
        ]
        fitting = [reading for reading in readings if reading.fits]
        if fitting and all(reading.value == fitting[0].value for reading in fitting):
            return fitting[0]
        # What was converted is kept, so that the error names the part that is really wrong.
        return readings[0] if len(readings) == 1 else _Reading(value, False)

    def _parts(self, value: Any, schema: Schema) -> _Reading:
        """A container in which nothing changes is returned itself."""
        if isinstance(value, dict):
            properties, others = schema.get("properties", {}), schema.get("additionalProperties", True)
            parts: dict[Any, _Reading] = {
                key: self.read(item, properties.get(key, others)) for key, item in value.items()
            }
            complete = all(key in value for key in schema.get("required", ()))
        elif isinstance(value, list):
            first, others = schema.get("prefixItems", ()), schema.get("items", True)
            parts = {
                n: self.read(item, first[n] if n < len(first) else others) for n, item in enumerate(value)
            }
            complete = True
        else:
            return _Reading(value, True)
        if changes := {key: part.value for key, part in parts.items() if part.value is not value[key]}:
            value = value.copy()
            for key, item in changes.items():
                value[key] = item
        return _Reading(value, complete and all(part.fits for part in parts.values()))


def _allows(schema: Schema, value: Any) -> bool:
    """Whether the value is of the right kind, whatever it holds."""
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in choices)
    types, own = schema.get("type"), _JSON_TYPES[type(value)]
    types = [types] if isinstance(types, str) else types
    return not types or own in types or (own == "integer" and "number" in types)


def _is_choice(word: str, schema: Schema) -> bool:
    choices = [schema["const"]] if "const" in schema else schema.get("enum", ())
    return any(isinstance(each, str) and each.lower() == word.strip().lower() for each in choices)


def _meanings(value: Any, schema: Schema) -> Iterator[Any]:
    """What a value that does not fit may stand for."""
    if isinstance(value, str):
        try:
            word = value.strip().lower()
            value = _WORDS[word] if word in _WORDS else msgspec.json.decode(value)
        except ValueError:
            return
        if not isinstance(value, str):
            yield value
    elif type(value) is int and not schema.keys() & {"format", "contentEncoding"}:
        yield str(value)  # an id without its quotes. Not so a float, since 1.10 would become "1.1"
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT:
        yield int(value)
