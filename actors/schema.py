"""Annotations as JSON Schema."""

from collections.abc import Mapping
from pathlib import PurePath
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from actors import records


def object_schema(properties: Mapping[str, Any], required: list[str]) -> dict[str, Any]:
    """The schema of an object with these annotated properties. Raises TypeError if one has no JSON form."""
    named: dict[str, Any] = {}
    leaves: list[tuple[Any, dict[str, Any]]] = []

    def by_pydantic(hint: Any) -> dict[str, Any]:
        schema: dict[str, Any] = records.pydantic_adapter(hint).json_schema()
        named.update(schema.pop("$defs", {}))
        return schema

    def custom(cls: Any) -> dict[str, Any]:
        if records.needs_pydantic(cls):
            return by_pydantic(cls)
        if issubclass(cls, PurePath):
            return {"type": "string"}
        if cls is object:
            return {"description": "Any JSON value."}
        raise TypeError(f"{cls.__name__} has no JSON form")

    def describe(hint: Any) -> dict[str, Any]:
        # msgspec rejects a union of untagged records, so it gets the arms one by one.
        if get_origin(hint) in (Union, UnionType):
            return {"anyOf": [describe(arm) for arm in get_args(hint)]}
        if get_origin(hint) is list:
            return {"type": "array", "items": describe(get_args(hint)[0])}
        if records.needs_pydantic(hint):
            return by_pydantic(hint)
        leaves.append((hint, {}))
        return leaves[-1][1]

    described = {name: describe(hint) for name, hint in properties.items()}
    # In one go, so that two classes of the same name get different references.
    schemas, components = msgspec.json.schema_components([hint for hint, _ in leaves], schema_hook=custom)
    for (_, blank), schema in zip(leaves, schemas, strict=True):
        blank.update(schema)
    whole = {"type": "object", "properties": described, "required": required}
    return whole | {"$defs": components | named} if components or named else whole
