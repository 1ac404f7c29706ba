"""Pydantic's `Field(...)`, written as the default of a parameter."""

import sys
from typing import Annotated, Any

_DESCRIBING = "title", "description", "examples", "json_schema_extra", "discriminator", "deprecated"


def is_field(default: object) -> bool:
    module = sys.modules.get("pydantic.fields")
    return module is not None and isinstance(default, module.FieldInfo)


def alias_of(field: Any) -> str | None:
    """The name under which callers may also pass it."""
    return field.validation_alias if isinstance(field.validation_alias, str) else None


def annotated(hint: Any, field: Any) -> Any:
    """`hint` with the field's constraints and description. Defaults and aliases are no part of a type."""
    from pydantic import Field  # the user's own code has loaded it already

    described = {name: value for name in _DESCRIBING if (value := getattr(field, name)) is not None}
    return Annotated[hint, *field.metadata, Field(**described)]
