"""Finding a stored value's class again. On a journal's word nothing is imported, and only data is made."""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from functools import reduce
from inspect import getattr_static
from typing import Any

from actors.values.records import field_names

_FACTORIES: set[Any] = {None, bool, int, float, str, bytes, bytearray, list, tuple, set, frozenset, dict}
_FACTORIES |= {Counter, OrderedDict, defaultdict, deque, Decimal, timedelta}
# Pydantic's other classes are annotations, of which ImportString imports what it is given.
_PYDANTIC_DATA = "pydantic.networks", "pydantic.color"


class Unreadable(Exception):
    """A stored value does not fit today's code, or was not stored."""


def class_name(cls: type) -> str:
    return current_name(f"{cls.__module__.removeprefix('orchestrator._own.')}:{cls.__qualname__}")


def current_name(name: str) -> str:
    """Our own classes go by their package alone, so that they can move between its modules."""
    module, _, qualified = name.partition(":")
    package = module.partition(".")[0]
    return f"{package}:{qualified}" if package in ("actors", "supervisors") else name


class Classes:
    def __init__(self) -> None:
        self._all: dict[str, list[type]] | None = None

    def find(self, name: str) -> Any:
        module, _, qualified = name.partition(":")
        # A lazy module or a proxy would load itself for getattr, and even for isinstance.
        found: Any = reduce(
            lambda at, part: getattr_static(at, part, None), qualified.split("."), sys.modules.get(module)
        )
        if issubclass(type(found), type) and found.__qualname__ == qualified:
            return found
        # A class may be local to a function, and a script is `__main__` in one process but not the next.
        namesakes = self._by_name().get(qualified, [])
        same = [cls for cls in namesakes if class_name(cls) == current_name(name)]
        modules = {cls.__module__ for cls in namesakes}
        if same or len(modules) == 1 or (same := [c for c in namesakes if c.__module__ == "__main__"]):
            return (same or namesakes)[-1]
        raise Unreadable(f"the class {qualified} of {module} is not loaded")

    def _by_name(self) -> dict[str, list[type]]:
        if self._all is None:
            self._all, waiting, seen = {}, [object], set[int]()
            for cls in waiting:
                fresh = [sub for sub in type.__subclasses__(cls) if id(sub) not in seen]
                seen.update(map(id, fresh))
                waiting += fresh
                if "_writable" not in vars(cls):
                    self._all.setdefault(cls.__qualname__, []).append(cls)
        return self._all


def as_record(cls: Any, attributes: Iterable[str]) -> Any:
    """Beyond its fields, no attribute may take the place of a method, set a property or change the class."""
    fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else field_names(cls)
    if fields is None:
        raise Unreadable(f"{cls.__name__} is no record")
    for name in attributes:
        if name not in fields and not name.startswith("__pydantic_"):
            own = getattr_static(cls, name, None)
            if name.startswith("__") or callable(own) or hasattr(own, "__set__"):
                raise Unreadable(f"{name} is no data of {cls.__name__}")
    return cls


def as_foreign(cls: Any) -> Any:
    """A type that pydantic makes from JSON. Records are never stored so, as their constructors would run."""
    homes = {base.__module__ for base in cls.__mro__ if base.__module__.startswith("pydantic.")}
    has_fields = field_names(cls) is not None or issubclass(cls, tuple | dict)
    if (
        has_fields
        or homes.difference(_PYDANTIC_DATA, ["pydantic._internal._repr"])
        or "pydantic" not in sys.modules
    ):
        raise Unreadable(f"a stored {cls.__name__} cannot be made again")
    return cls


def as_factory(cls: Any) -> Any:
    """A defaultdict calls it for any key that is missing."""
    if cls not in _FACTORIES and field_names(cls) is None:
        raise Unreadable(f"a defaultdict of {cls.__name__} cannot be made again")
    return cls
