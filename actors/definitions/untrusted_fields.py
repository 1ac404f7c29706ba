"""The fields of a result that `@tool(untrusted=[...])` names."""

from collections.abc import Iterator, Sequence
from typing import Any

from actors.values.options import suggestion
from actors.values.schema import object_schema
from actors.values.signature import Signature


def require_fields(tool: str, names: Sequence[str], signature: Signature) -> None:
    """A misspelt name would leave the field trusted. Only a return type without open parts can show that."""
    try:
        known = fields_in(object_schema({"": signature.hints["return"]}, []))
    except (KeyError, NameError, TypeError):
        return
    for name in names if known else ():
        if name not in known:
            raise ValueError(
                f"untrusted= names {name!r}, but the result of {tool!r} has no such field."
                + (suggestion(name, known) or f" It has: {', '.join(known)}")
            )


def fields_in(schema: dict[str, Any]) -> list[str]:
    """The names of a JSON Schema's fields at any depth, or none if it leaves some of them open."""
    parts = list(_parts(schema))
    is_open = any(not part or (part.get("type") == "object" and not part.get("properties")) for part in parts)
    return [] if is_open else [name for part in parts for name in part.get("properties", ()) if name]


def _parts(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), schema.get("items")]
    for part in (*inner, *schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("prefixItems", ())):
        if isinstance(part, dict):
            yield from _parts(part)
