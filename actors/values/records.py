"""Structs, dataclasses, attrs classes and pydantic models, taken apart and put together in one way."""

import dataclasses
import sys
from abc import ABCMeta
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import force_setattr

_set_class = object.__dict__["__class__"].__set__


def is_pydantic(cls: object) -> bool:
    return isinstance(cls, type) and hasattr(cls, "__pydantic_fields_set__")


def needs_pydantic(hint: Any) -> bool:
    """Whether this is one of pydantic's types, or is annotated with one of its constraints."""
    if extras := getattr(hint, "__metadata__", None):
        return any(type(extra).__module__.startswith(("pydantic", "annotated_types")) for extra in extras)
    if hasattr(hint, "_from_data"):  # one of ours, which fits in pydantic's models and also works without
        return False
    marks = "__get_pydantic_core_schema__", "__pydantic_validator__"
    return isinstance(hint, type) and any(hasattr(hint, mark) for mark in marks)


@lru_cache(maxsize=1024)
def pydantic_adapter(hint: Any) -> Any:
    from pydantic import TypeAdapter  # the user's own types have loaded it already

    return TypeAdapter(hint)


def _field_names(cls: Any) -> tuple[str, ...] | None:
    if issubclass(cls, Struct):
        return tuple(cls.__struct_fields__)
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    return tuple(cls.model_fields) if is_pydantic(cls) else None


field_names: Callable[[type], tuple[str, ...] | None] = lru_cache(maxsize=1024)(_field_names)
"""The fields of a record class, or None for any other class."""


def fields_of(record: Any) -> dict[str, Any]:
    names = field_names(type(record)) or ()
    fields = {name: getattr(record, name) for name in names if hasattr(record, name)}
    return fields | (getattr(record, "__pydantic_extra__", None) or {})


def set_field(record: Any, name: str, value: Any) -> None:
    if isinstance(record, Struct) and name in record.__struct_fields__:
        force_setattr(record, name, value)
    elif isinstance(record, Struct):
        vars(record)[name] = value
    else:
        object.__setattr__(record, name, value)


def own_class(record: object) -> type:
    """The class that the user wrote, also for a read-only record."""
    cls: type = vars(type(record)).get("_writable", type(record))
    return cls


_PYDANTIC_STATE = "__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__"


def state_of(record: Any) -> dict[str, Any]:
    """All of its attributes, not only its fields."""
    known = (
        {name: getattr(record, name) for name in _PYDANTIC_STATE}
        if is_pydantic(type(record))
        else fields_of(record)
    )
    state: dict[str, Any] = known | getattr(record, "__dict__", {})
    state.pop("__orig_class__", None)  # typing leaves it on what Box[int](...) makes
    return state


def rebuild(record: Any, change: Callable[[Any], Any], cls: type) -> Any:
    """A `cls` with all of the record's state passed through `change`. No constructor runs again."""
    clone: Any
    if not isinstance(record, Struct):
        clone = object.__new__(cls)
    else:  # Python will not change the class of a struct without fields to our read-only one
        clone = Struct.__copy__(record) if record.__struct_fields__ else cls()  # type: ignore[attr-defined]
    for name, value in state_of(record).items():
        set_field(clone, name, set(value) if name == "__pydantic_fields_set__" else change(value))
    if type(clone) is not cls:
        _set_class(clone, cls)
    return clone


def from_state(cls: Any, state: dict[str, Any]) -> Any:
    """The record that had this state, with defaults for the fields that its class has gained since.

    Raises TypeError if a new field has no default, or may be an old one under another name.
    """
    names = field_names(cls) or getattr(cls, "_fields", ())
    gained = [name for name in names if name not in state]
    if gained and not (hasattr(cls, "__post_init__") or hasattr(cls, "__attrs_post_init__")):
        for name in state:
            if name not in names and not hasattr(cls, name):
                raise TypeError(f"{cls.__name__} was stored with {name!r}, and now has {gained[0]!r} instead")
    record: Any
    if issubclass(cls, tuple):
        return cls(**state)
    if issubclass(cls, Struct):
        record, gained = cls(**{name: state[name] for name in names if name in state}), []
    else:
        record = object.__new__(cls)
    for name, value in state.items():
        set_field(record, name, value)
    for name in gained:
        set_field(record, name, _default(record, name))
    if getattr(cls, "__private_attributes__", None):
        stored = record.__pydantic_private__ or {}
        if stored.keys() != cls.__private_attributes__.keys():
            set_field(record, "__pydantic_private__", _private_defaults(cls, stored) | stored)
    return record


def _private_defaults(cls: Any, stored: dict[str, Any]) -> dict[str, Any]:
    from pydantic_core import PydanticUndefined

    return {
        name: each.default_factory() if each.default_factory else each.get_default()
        for name, each in cls.__private_attributes__.items()
        if name not in stored and (each.default_factory or each.default is not PydanticUndefined)
    }


def _default(record: Any, name: str) -> Any:
    """What the constructor would give a field that was left out."""
    cls = type(record)
    if field := getattr(cls, "__pydantic_fields__", {}).get(name):
        if not field.is_required():
            return field.get_default(call_default_factory=True, validated_data=fields_of(record))
    elif field := getattr(cls, "__dataclass_fields__", {}).get(name):
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
        if field.default is not dataclasses.MISSING:
            return field.default
    else:
        attrs = sys.modules["attr"]  # the class itself was made with it
        field = attrs.fields_dict(cls)[name]
        if (value := field.default) is not attrs.NOTHING:
            if isinstance(value, attrs.Factory):
                value = value.factory(record) if value.takes_self else value.factory()
            return field.converter(value) if callable(field.converter) else value
    raise TypeError(f"{cls.__name__} has gained the field {name!r} since it was stored. Give it a default")


def refuse_write(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        "The shared snapshot is read-only. Change a copy, made with copy.deepcopy(), and return it, "
        "or give it to your later children with ctx.share(key=value)."
    )


class _SkipSubclassHooks:
    """As a first base, it stops the other bases' `__init_subclass__` hooks from running."""

    __slots__ = ()

    def __init_subclass__(cls) -> None: ...


@lru_cache(maxsize=1024)
def read_only_class(cls: Any, thaw: Callable[[Any], Any]) -> type:
    """A subclass that refuses writes and still compares equal to the original."""
    body: dict[str, Any] = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "_writable": cls,
        "__setattr__": refuse_write,
        "__delattr__": refuse_write,
        "__eq__": lambda self, other: own_class(other) is cls and fields_of(self) == fields_of(other),
        "__ne__": object.__ne__,
        "__hash__": cls.__hash__,
        "__copy__": thaw,
        "__deepcopy__": lambda self, memo=None: thaw(self),
    }
    options = {}
    if issubclass(cls, Struct):
        options = {"tag": cls.__struct_config__.tag}
    else:
        # dataclasses.replace() and its like call the class to make a changed copy.
        body |= {"__slots__": (), "__new__": lambda _, *args, **kwargs: cls(*args, **kwargs)}
    if is_pydantic(cls):
        body["model_dump"] = lambda self, **options: thaw(self).model_dump(**options)
        body["model_dump_json"] = lambda self, **options: thaw(self).model_dump_json(**options)
    # Calling the user's metaclass, or pydantic's, would run hooks that may register the class or refuse it.
    maker: Any = next(each for each in (type(Struct), ABCMeta, type) if isinstance(cls, each))
    read_only: type = maker.__new__(type(cls), cls.__name__, (_SkipSubclassHooks, cls), body, **options)
    return read_only
