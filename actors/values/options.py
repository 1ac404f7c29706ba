"""Checks of the options that users pass, with errors that name the option and the fix."""

import math
from collections.abc import Iterable
from difflib import get_close_matches

from actors.values.copying import exact


def require_number(label: str, value: object, *, whole: bool = False, positive: bool = False) -> None:
    if isinstance(value, int if whole else int | float) and not isinstance(value, bool):
        assert isinstance(value, int | float)
        if 1e308 < value < math.inf:
            raise ValueError(f"{label} is too large to reckon with. Give a smaller number.")
        if value > 0 if positive else value >= 0:
            return
    kind = "a whole number" if whole else "a number"
    raise ValueError(f"{label} must be {kind} {'above 0' if positive else 'of 0 or more'}, not {value!r}.")


def require_type(label: str, value: object, expected: type) -> None:
    if value is not None and not isinstance(value, expected):
        raise TypeError(f"{label} takes a {expected.__name__}, not {type(value).__name__}.")


def strings(label: str, values: str | Iterable[str]) -> tuple[str, ...]:
    """A lone string counts as a list of one."""
    items = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{label} takes a string or a list of strings, not {type(item).__name__}.")
    return tuple(map(exact, items))


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
