"""Telling whether two values are the same, in any process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec

from actors.values import records
from actors.values.copying import UNCHANGING, Portable

_CONTAINERS = frozenset({dict, list, tuple})


def fingerprint(value: Any, done: dict[int, tuple[Any, str]] | None = None, defaults: bool = True) -> str:
    """Text that is the same for equal values of the same types, in any order of keys and in any process.

    Without `defaults`, it also stays the same when a record's class gains an optional field.
    """
    if type(value) not in _CONTAINERS and isinstance(value, UNCHANGING):
        return hex(value) if type(value) is int else repr(value)
    done = {} if done is None else done
    if id(value) not in done:
        text = _shape(value, lambda part: fingerprint(part, done, defaults), defaults)
        # Parts may be shared, so written out in full the text could double at every level.
        short = (
            text
            if len(text) < 200
            else blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
        )
        done[id(value)] = value, short
    return done[id(value)][1]


def key_from(*parts: Any) -> str:
    """A short digest of their fingerprint."""
    return blake2b(fingerprint(parts).encode(errors="surrogatepass"), digest_size=12).hexdigest()


def _shape(value: Any, of: Callable[[Any], str], defaults: bool) -> str:
    if isinstance(value, Portable):
        return f"{type(value).__name__}({of(value._identity())})"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(of, value)) + "]"
    if isinstance(value, (dict, Mapping)):  # the first spares most values the slow check of the second
        return "{" + ",".join(sorted([f"{of(key)}:{of(item)}" for key, item in value.items()])) + "}"
    if isinstance(value, set | frozenset):
        return "set(" + ",".join(sorted(map(of, value))) + ")"
    if records.field_names(type(value)) is not None:
        cls, fields = records.own_class(value), records.fields_of(value)
        if not defaults:
            usual = _field_defaults(cls)
            fields = {name: v for name, v in fields.items() if name not in usual or of(usual[name]) != of(v)}
        return cls.__qualname__ + of(fields)
    return repr(value)  # a secret's repr hides its value, so not even its digest is stored


@lru_cache(1024)
def _field_defaults(cls: Any) -> dict[str, Any]:
    """Each field's default. Of factories only the built-in ones are called, since others may have effects."""
    described = (
        msgspec.structs.fields(cls)
        if issubclass(cls, msgspec.Struct)
        else getattr(cls, "__attrs_attrs__", ())
    )
    fields = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", None)
    usual = {}
    for name, field in (fields or {each.name: each for each in described}).items():
        factory: Any = getattr(field, "default_factory", None) or getattr(field.default, "factory", None)
        usual[name] = factory() if factory in (list, dict, set, tuple) else field.default
    return usual
