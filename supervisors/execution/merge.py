"""The explicit merge of outputs."""

from collections.abc import Iterable, Mapping
from typing import Any

from actors.calls.result import Result
from actors.definitions.context import MergeRules
from actors.values import records
from actors.values.copying import recopied
from actors.values.ids import dotted


class MergeConflict(Exception):
    """Two results gave different values for a key that has no rule."""

    def __init__(self, key: Any, first: Result[Any], second: Result[Any]) -> None:
        super().__init__(
            f"{_writer(first)} and {_writer(second)} gave different values for {key!r}.\n"
            f"To combine them: ctx.merge(results, rules={{{key!r}: lambda a, b: ...}})"
        )
        self.key = key
        self.writers = first, second


def merge(results: Iterable[Result[Any]], rules: MergeRules) -> dict[str, Any]:
    """Folds in the order of submission, so the order of finishing cannot matter."""
    merged: dict[str, Any] = {}
    writers: dict[str, Result[Any]] = {}
    listed = list(results)
    if not all(hasattr(result, "unwrap") for result in listed):
        raise TypeError("ctx.merge takes Results, as ctx.gather and ctx.attempt give them, not their values.")
    for result in sorted(listed, key=lambda result: result.order):
        for key, value in _fields(result).items():
            if key not in merged:
                merged[key], writers[key] = value, result
            elif key in rules:
                merged[key] = rules[key](merged[key], value)
            elif merged[key] != value:
                raise MergeConflict(key, writers[key], result)
    return merged


def _fields(result: Result[Any]) -> Mapping[str, Any]:
    value = recopied(result.unwrap())  # a rule may change its arguments in place
    if isinstance(value, Mapping):
        return value
    if records.field_names(type(value)) is None:
        raise TypeError(
            f"{_writer(result)} returned {type(value).__name__}, but ctx.merge needs a mapping or a struct."
        )
    return records.fields_of(value)


def _writer(result: Result[Any]) -> str:
    return f"{' > '.join(result.path)} (call {dotted(result.id)})"
