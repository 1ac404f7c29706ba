"""How large a value is once it is written out, found without writing it out."""

from collections.abc import Collection, Mapping
from operator import length_hint
from typing import Any

from actors.values import records

MAX_PARTS = 5_000_000
MAX_NESTING = 100
PART_LENGTH = 100
"""This much text counts as one more part. Sizes are kept in characters, so that short texts add up."""
MAX_SIZE = MAX_PARTS * PART_LENGTH

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
all_scalar = SCALARS.issuperset
_EMPTY = 0, 0, None


class Measure:
    """Adds up values. A part that occurs in many places is visited once, and counted each time."""

    __slots__ = ("_known", "_max_nesting", "distinct", "size")

    def __init__(self, max_nesting: int = MAX_NESTING) -> None:
        self.size = 0
        self.distinct = 0  # the share of `size` that the items of containers take up in memory as well
        self._max_nesting = max_nesting
        self._known: dict[int, tuple[int, int, Any]] = {}

    def add(self, value: Any) -> None:
        """Raises RecursionError if it is nested too deeply."""
        self.size += length_hint(value) if type(value) in SCALARS else self._measure(value, 1)[0]

    def _measure(self, value: Any, level: int) -> tuple[int, int, Any]:
        """Its size, its number of levels, and the value itself, which keeps its id from being used again."""
        key, cls = id(value), type(value)
        if known := self._known.get(key):
            if level + known[1] - 1 > self._max_nesting:
                raise RecursionError
            return known
        items, keys = (
            (value, ()) if cls is list else (value.values(), value) if cls is dict else _items(value)
        )
        if not items:
            return _EMPTY
        if level > self._max_nesting:
            raise RecursionError
        size, below = len(items) * PART_LENGTH, 0
        self.distinct += size
        self._known[key] = _EMPTY  # ends the walk at a circular reference, which the caller reports
        for part in (*items, *keys) if keys else items:
            if (cls := type(part)) is str or cls is bytes:
                size += len(part)
            elif cls not in SCALARS:
                inner, levels, _ = self._measure(part, level + 1)
                size += inner
                below = levels if levels > below else below
        known = self._known[key] = size, below + 1, value
        return known


def _items(value: Any) -> tuple[Collection[Any], Collection[Any]]:
    """What it holds, and its keys."""
    if isinstance(value, dict):
        return value.values(), value
    if isinstance(value, (list, tuple, set, frozenset)):
        return value, ()
    if hasattr(type(value), "_held"):
        return value._held(), ()
    if records.field_names(type(value)) is not None:
        return records.state_of(value).values(), ()
    return (value.values(), value) if isinstance(value, Mapping) else ((), ())


def explodes(value: Any) -> bool:
    """Whether writing it out would take far more than it takes in memory, through parts that repeat.

    Twice the limit, since the runtime wraps values that were accepted, and annotations add defaults to them.
    """
    measure = Measure(max_nesting=3 * MAX_NESTING)
    try:
        measure.add(value)
    except RecursionError:
        return True
    return measure.size - measure.distinct > 2 * MAX_SIZE
