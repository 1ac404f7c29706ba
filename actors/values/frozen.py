"""Read-only lists and dicts that compare equal to the ordinary ones."""

from copy import deepcopy
from typing import Any

from actors.values.records import refuse_write


class FrozenList(tuple[Any, ...]):
    """A tuple underneath, because C code such as heapq writes to any subclass of list."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    append = extend = insert = pop = remove = clear = sort = reverse = refuse_write
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_write

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return list(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> Any:
        return [*self, *other]

    def __radd__(self, other: Any) -> Any:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))

    def copy(self) -> list[Any]:
        return list(self)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> list[Any]:
        return deepcopy(list(self), memo)


class FrozenSet(frozenset[Any]):
    __slots__ = ()

    add = discard = remove = pop = clear = update = refuse_write
    difference_update = intersection_update = symmetric_difference_update = refuse_write

    def __deepcopy__(self, memo: dict[int, Any]) -> set[Any]:
        return set(self)


class FrozenDict(dict[Any, Any]):
    __slots__ = ()

    __setitem__ = __delitem__ = __ior__ = refuse_write
    pop = popitem = clear = update = setdefault = refuse_write

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
