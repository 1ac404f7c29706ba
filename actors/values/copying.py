"""Which values may be passed between actors, and the deep copies that keep actors isolated."""

from __future__ import annotations

import copy
import datetime
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from operator import length_hint
from pathlib import PurePath
from typing import Any, ClassVar
from uuid import UUID

import msgspec

from actors.values import records
from actors.values.frozen import FrozenDict, FrozenList, FrozenSet
from actors.values.size import MAX_NESTING, MAX_PARTS, MAX_SIZE, PART_LENGTH, SCALARS, Measure, all_scalar

UNCHANGING: tuple[type, ...] = (
    *SCALARS,
    Enum,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    Decimal,
    UUID,
    PurePath,
)
UNCHANGING += (msgspec.UnsetType, msgspec.Raw)
_COLLECTIONS = (list, tuple, set, frozenset)
_LISTS = (list, FrozenList)
_FROZEN = frozenset({FrozenDict, FrozenList, FrozenSet})
_set_item = dict.__setitem__  # a FrozenDict is filled while nobody else has it
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep; flatten it"


class BadValue(ValueError):
    """A value cannot be passed between actors, or does not fit its annotation."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem}\n{advice}" if advice else problem)
        self.problem = problem


class Portable:
    """A value of the runtime's own, such as a result, that defines how it is copied and encoded."""

    __slots__ = ()
    _from_data: ClassVar[bool] = False
    """Whether one may be built from plain data, such as JSON. Otherwise only the runtime makes it."""

    def _crossed(self, copier: Copier) -> Any:
        return self

    def _held(self) -> tuple[Any, ...]:
        """What counts towards its size: for a result, its value."""
        return (getattr(self, "value", None),)

    def _plain(self) -> Any:
        """Its JSON form, which may hold other values that cross."""
        raise NotImplementedError

    def _identity(self) -> Any:
        """What makes two of these the same argument."""
        return self._plain()


class Copier:
    """One deep copy that keeps types, and either freezes or thaws."""

    __slots__ = (
        "brief",
        "counted",
        "depth",
        "done",
        "foreign",
        "found",
        "freezing",
        "originals",
        "reuse",
        "size",
    )

    def __init__(self, freezing: bool, brief: bool = False, found: list[Portable] | None = None) -> None:
        self.found = found  # collects the claims and results, which tell the receiver of their sources
        self.reuse = freezing and not brief  # whether to trust what is frozen already
        self.brief = brief  # results lose their calls' arguments, which could hold results in turn
        self.freezing = freezing
        self.depth = 0
        self.size = 0  # of all that it was given
        self.counted = True  # false once it meets a part that repeats, or any other kind of container
        self.foreign = False
        self.done: dict[int, Any] = {}
        self.originals: list[Any] = []  # kept so that no id in `done` can be used again

    def __call__(self, value: Any) -> Any:
        """All the values that one copier is given share the size limit."""
        if self.depth:
            return self._copy(value)
        if self.reuse and type(value) in _FROZEN:
            return value
        before, self.counted = self.size, True
        self.size += length_hint(value) if type(value) in SCALARS else 0
        clone = self._copy(value)
        if not self.counted:
            measure = Measure()
            try:
                measure.add(value)
            except RecursionError:
                raise BadValue(_TOO_DEEP) from None
            self.size = before + measure.size
        if self.size > MAX_SIZE:
            raise BadValue(
                f"it has more than {MAX_PARTS:,} parts, where a part that repeats, as through a YAML alias, "
                "counts each time. Pass less of it, or put it in a file and pass the path"
            )
        return clone

    def _copy(self, value: Any) -> Any:
        if (cls := type(value)) in SCALARS:
            return value
        key, done = id(value), self.done
        if key in done:
            if (known := done[key]) is None:
                raise BadValue(f"it is circular: a {cls.__name__} contains itself")
            self.counted = False
            return known
        if (depth := self.depth) >= MAX_NESTING:
            raise BadValue(_TOO_DEEP)
        done[key], self.depth = None, depth + 1
        # Most real data is a tree of plain dicts and lists, which is measured as it is copied.
        if cls is dict:
            clone = self._copy_dict(value)
        elif cls is list:
            clone = self._copy_list(value)
        else:
            clone = self._clone(value)
        done[key], self.depth = clone, depth
        self.originals.append(value)
        return clone

    def _copy_dict(self, value: dict[Any, Any]) -> Any:
        clone, size = FrozenDict(value) if self.freezing else value.copy(), len(value) * PART_LENGTH
        for key, item in value.items():
            if type(key) is not str:
                return self._clone(value)
            size += len(key)
            if (cls := type(item)) is str or cls is bytes:
                size += len(item)
            elif cls not in SCALARS:
                _set_item(clone, key, self._copy(item))
        self.size += size
        return clone

    def _copy_list(self, value: list[Any]) -> Any:
        clone, size = [], len(value) * PART_LENGTH
        for item in value:
            if (cls := type(item)) is str or cls is bytes:
                size += len(item)
            elif cls not in SCALARS:
                item = self._copy(item)
            clone.append(item)
        self.size += size
        return FrozenList(clone) if self.freezing else clone

    def _clone(self, value: Any) -> Any:
        freezing, self.counted = self.freezing, False
        if self.reuse and type(value) in _FROZEN:
            return value
        if isinstance(value, dict):
            items = dict(value)
            if not all_scalar(map(type, items)):
                items = {self(key): item for key, item in items.items()}
            for key, item in items.items():
                if type(item) not in SCALARS:
                    items[key] = self(item)
            if freezing:
                return FrozenDict(items)
            if type(value) is defaultdict:
                return defaultdict(value.default_factory, items)
            return type(value)(items) if type(value) in (Counter, OrderedDict) else items
        if isinstance(value, _COLLECTIONS):
            members = [item if type(item) in SCALARS else self(item) for item in value]
            if isinstance(value, _LISTS):
                return FrozenList(members) if freezing else members
            if isinstance(value, set | FrozenSet):
                return FrozenSet(members) if freezing else set(members)
            if isinstance(value, frozenset):
                return frozenset(members)
            return tuple.__new__(type(value), members) if hasattr(value, "_fields") else tuple(members)
        if isinstance(value, Portable):
            return self.portable(value)
        if not self.foreign and _is_numpy_data(value):
            return self._copy(value.tolist())
        if isinstance(value, UNCHANGING) or (isinstance(value, type) and issubclass(value, BaseException)):
            return value
        if isinstance(value, bytearray | memoryview):
            return bytes(value) if freezing else bytearray(value)
        if records.field_names(type(value)) is not None:
            return self._record(value)
        if isinstance(value, Mapping):
            return self._clone(dict(value))
        if self.foreign or records.needs_pydantic(type(value)):
            return self._foreign(value)
        raise BadValue(
            f"a value of type {type(value).__name__} cannot cross between actors. Pass plain data, a "
            "Struct, a dataclass or a pydantic model; give live objects to tools through Deps[...]"
        )

    def portable(self, value: Portable) -> Any:
        crossed = value._crossed(self)
        if self.found is not None:
            self.found.append(crossed)
        return crossed

    def _record(self, value: Any) -> Any:
        cls = records.own_class(value)
        outer, self.foreign = self.foreign, self.foreign or records.is_pydantic(cls)
        clone = records.rebuild(value, self, records.read_only_class(cls, copied) if self.freezing else cls)
        self.foreign = outer
        return clone

    def _foreign(self, value: Any) -> Any:
        """A field type that pydantic knows and msgspec does not, such as a URL or a secret."""
        if self.freezing and type(value).__hash__ is None:
            raise BadValue(f"a field of type {type(value).__name__} cannot be made read-only")
        try:
            return copy.deepcopy(value)
        except TypeError as error:
            raise BadValue(f"a field of type {type(value).__name__} cannot be copied") from error


def _is_numpy_data(value: Any) -> bool:
    """Whether it is one of numpy's numbers, booleans or strings, or an array of them, that Python has too."""
    numpy = sys.modules.get("numpy")
    return (
        numpy is not None
        and isinstance(value, numpy.generic | numpy.ndarray)
        and value.dtype.char in "?bBhHiIlLqQefdU"
        and value.size <= MAX_PARTS
    )


def is_small_scalar(value: Any) -> bool:
    """Whether it needs no copier: it cannot change, and adds next to nothing to a size."""
    cls = type(value)
    return len(value) < 100_000 if cls is str or cls is bytes else cls in SCALARS


def copied(value: Any, found: list[Portable] | None = None) -> Any:
    """An equal value that shares nothing mutable with this one."""
    return value if is_small_scalar(value) else Copier(freezing=False, found=found)(value)


def exact(text: str) -> str:
    """The plain string behind an enum member or an `Answer`, which is what a journal gives back."""
    return str.__str__(text)


def recopied(value: Any) -> Any:
    """`copied`, for the runtime's own records of values that were accepted before. It never raises."""
    copier = Copier(freezing=False)
    copier.depth, copier.foreign = -MAX_NESTING, True
    try:
        return copier(value)
    except Exception:
        return value
