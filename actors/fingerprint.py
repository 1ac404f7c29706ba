"""Telling whether two values are the same, in any process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

from actors import records
from actors.values import UNCHANGING, Portable


def fingerprint(value: Any, done: dict[int, tuple[Any, str]] | None = None) -> str:
    """Text that is the same for equal values of the same types, in any order of keys and in any process."""
    if isinstance(value, UNCHANGING):
        return hex(value) if type(value) is int else repr(value)
    done = {} if done is None else done
    if id(value) not in done:
        text = _shape(value, lambda part: fingerprint(part, done))
        # Parts may be shared, so written out in full the text could double at every level.
        short = (
            text
            if len(text) < 200
            else blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
        )
        done[id(value)] = value, short
    return done[id(value)][1]


def _shape(value: Any, of: Callable[[Any], str]) -> str:
    if isinstance(value, Portable):
        return f"{type(value).__name__}({of(value._identity())})"
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{of(key)}:{of(item)}" for key, item in value.items())) + "}"
    if isinstance(value, set | frozenset):
        return "set(" + ",".join(sorted(map(of, value))) + ")"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(of, value)) + "]"
    if records.field_names(type(value)) is not None:
        return records.own_class(value).__qualname__ + of(records.fields_of(value))
    return repr(value)  # that of a secret hides it, which keeps even its digest out of a store
