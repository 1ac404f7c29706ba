"""Annotations as JSON Schema."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from actors.values import records
from actors.values.file import FILE_SCHEMA, File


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
        if cls is File:
            return deepcopy(FILE_SCHEMA)
        if cls is object:
            return {"description": "Any JSON value."}
        raise TypeError(f"{cls.__name__} has no JSON form")

    def describe(hint: Any) -> dict[str, Any]:
        schema = shape_of(hint)
        # Plain text, or PEP 727's Doc. Neither msgspec nor pydantic takes these for a description.
        for extra in get_args(hint)[1:] if get_origin(hint) is Annotated else ():
            if isinstance(text := getattr(extra, "documentation", extra), str):
                schema["description"] = text
        return schema

    def shape_of(hint: Any) -> dict[str, Any]:
        if records.needs_pydantic(hint):
            return by_pydantic(hint)
        bare, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        origin, args = get_origin(bare), get_args(bare)
        # msgspec rejects a union of untagged records and ignores pydantic's constraints, so it gets
        # containers without their items, and the arms of a union one by one.
        schema: dict[str, Any]
        shell: Any
        if origin in (Union, UnionType):
            schema, shell = {"anyOf": [describe(arm) for arm in args]}, Any
        elif args and (origin in (list, Sequence) or (origin is tuple and args[-1] is ...)):
            schema, shell = {"items": describe(args[0])}, list
        elif origin in (dict, Mapping) and args[:1] == (str,) and args[1] is not Any:
            schema, shell = {"additionalProperties": describe(args[1])}, dict
        else:
            schema, shell, extras = {}, hint, []
        leaves.append((Annotated[shell, *extras] if extras else shell, schema))
        return schema

    described = {name: describe(hint) for name, hint in properties.items()}
    # In one go, so that two classes of the same name get different references.
    schemas, components = msgspec.json.schema_components([hint for hint, _ in leaves], schema_hook=custom)
    for (_, started), schema in zip(leaves, schemas, strict=True):
        complete = schema | started
        started.clear()
        started.update(complete)
    whole = {"type": "object", "properties": described, "required": required}
    return whole | {"$defs": components | named} if components or named else whole
