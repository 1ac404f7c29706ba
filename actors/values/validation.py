"""Values held to their annotations.

msgspec checks the leaves. The walk is ours, because msgspec trusts the fields of an existing record and
rejects unions of untagged records, which is how an Actor's messages are usually written.
"""

from collections import abc
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    NotRequired,
    Required,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec

from actors.values import records
from actors.values.copying import BadValue, Portable
from actors.values.encoding import to_json
from actors.values.file import File, file_from_json

Check = Callable[[Any], Any]
"""Takes a private copy, and returns it in the annotated type or raises `BadValue`."""

_COLLECTIONS: dict[Any, type] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Collection: list,
    abc.Iterable: list,
}
_CONSTRAINTS = "gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz"


class Mismatch(BadValue):
    where = ""

    def __str__(self) -> str:
        return f"{self.args[0]} at {self.where}" if self.where else str(self.args[0])


def checker(hint: Any) -> Check:
    hint = NoneType if hint is None else hint
    cls, args = get_origin(hint) or hint, get_args(hint)
    if hasattr(hint, "__supertype__"):
        return checker(hint.__supertype__)
    if type(cls).__name__ == "TypeAliasType":
        # Late, as an alias may name itself.
        resolved = lru_cache(lambda: checker(_filled(cls.__value__, cls, args)))
        return lambda value: resolved()(value)
    if cls in (Required, NotRequired, Final) and args:
        return checker(args[0])
    if records.needs_pydantic(hint):
        return lambda value: _by_pydantic(value, hint)
    if cls is Annotated:
        return _constrained(args[0], [extra for extra in args[1:] if isinstance(extra, msgspec.Meta)])
    if cls is Union or cls is UnionType:
        return _union(hint, args)
    if cls is Literal:
        return lambda value: _literal(value, args)
    if cls is Any or cls is object or not isinstance(cls, type):
        return _accept
    if cls is tuple and args and args[-1] is not ...:
        return _row([checker(arg) for arg in args])
    if cls in _COLLECTIONS:
        return _collection(cls, checker(args[0] if args else Any))
    if hasattr(cls, "__required_keys__"):
        return lambda value: _typed_dict(value, cls, args)
    if issubclass(cls, Mapping) and not issubclass(cls, Portable):
        return _mapping(*(args if len(args) == 2 else (Any, Any)))
    if getattr(cls, "_is_protocol", False):
        return _accept
    return _instance(cls, hint)


def _accept(value: Any) -> Any:
    return value


def _constrained(hint: Any, metas: list[msgspec.Meta]) -> Check:
    inner = checker(hint)
    if all(getattr(meta, name) is None for meta in metas for name in _CONSTRAINTS):
        return inner
    # The items are checked already, and msgspec might refuse their annotation.
    outer = Annotated[get_origin(hint) or hint, *metas]  # type: ignore[valid-type]

    def check(value: Any) -> Any:
        _convert(checked := inner(value), outer)
        return checked

    return check


def _expected(what: str, value: Any) -> Mismatch:
    return Mismatch(f"expected {what}, got {'None' if value is None else type(value).__name__}")


def _inside(step: str, key: Any, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except Mismatch as mismatch:
        mismatch.where = step.format(key) + mismatch.where
        raise


def _convert(value: Any, hint: Any, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, hint, strict=strict, dec_hook=_build)
    except Exception as error:  # a validator may raise anything
        raise Mismatch(
            (str(error) or repr(error)).replace("Expected", "expected").replace("`", "").rstrip(".")
        ) from None


def _by_pydantic(value: Any, hint: Any) -> Any:
    adapter = records.pydantic_adapter(hint)
    # A schema gives a field's alias and a result gives its name, so a model may send either.
    try:
        return adapter.validate_python(value, by_alias=True, by_name=True)
    except Exception as error:
        with suppress(Exception):  # a strict model takes dates and the like as text only from JSON
            return adapter.validate_json(to_json(value, strict=True), by_alias=True, by_name=True)
        raise Mismatch(str(error)) from None


def _build(cls: Any, value: Any) -> Any:
    if records.needs_pydantic(cls):
        return _by_pydantic(value, cls)
    if issubclass(cls, PurePath) and isinstance(value, str):
        return cls(value)
    if cls is File and not isinstance(value, File):
        return file_from_json(value)
    return value  # msgspec then reports the mismatch


def _literal(value: Any, choices: tuple[Any, ...]) -> Any:
    for choice in choices:
        if value == choice and isinstance(value, bool) == isinstance(choice, bool):
            return choice
    raise Mismatch(f"expected one of {', '.join(map(repr, choices))}")


def _instance(cls: type, hint: Any) -> Check:
    args = get_args(hint)
    is_record = records.field_names(cls) is not None or hasattr(cls, "_fields")
    has_fields = is_record and not issubclass(cls, Portable)

    def check(value: Any) -> Any:
        if not isinstance(value, cls) or (cls is int and isinstance(value, bool)):
            if issubclass(cls, Portable) and not cls._from_data:
                raise _expected(cls.__name__, value)
            value = _convert(value, hint)
            # msgspec has checked all but the constraints that are pydantic's.
            if not (has_fields and _mentions_pydantic(hint)):
                return value
        if has_fields:
            for name, check_field in _field_checks(cast(type, type(value)), args).items():
                old = getattr(value, name, msgspec.UNSET)
                if old is not msgspec.UNSET and (new := _inside(".{}", name, check_field, old)) is not old:
                    if isinstance(value, tuple):
                        value = value._replace(**{name: new})  # type: ignore[attr-defined]
                    else:
                        records.set_field(value, name, new)
        return value

    return check


@lru_cache(maxsize=1024)
def _mentions_pydantic(hint: Any) -> bool:
    """Whether one of pydantic's constraints stands anywhere in it, also in the fields of its records."""
    waiting, seen = [hint], set()
    for each in waiting:
        if get_origin(each) is Annotated and records.needs_pydantic(each):
            return True
        waiting += get_args(each)
        cls = get_origin(each) or each
        if isinstance(cls, type) and cls not in seen and not records.needs_pydantic(cls):
            seen.add(cls)
            if records.field_names(cls) or hasattr(cls, "_fields"):
                waiting += _field_hints(cls).values()
    return False


def _filled(hint: Any, generic: Any, args: tuple[Any, ...]) -> Any:
    """`hint`, with the type variables of `generic` replaced by `args`."""
    given = dict(zip(getattr(generic, "__parameters__", ()), args, strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) and given else ()
    return hint[tuple(given.get(variable, Any) for variable in variables)] if variables else hint


@lru_cache(maxsize=1024)
def _field_hints(cls: Any) -> dict[str, Any]:
    names = {variable.__name__: variable for variable in getattr(cls, "__type_params__", ())}
    try:
        hints = get_type_hints(cls, localns=names | {cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise Mismatch(f"cannot read the annotations of {cls.__name__} ({error}); import it there") from None
    fields = records.field_names(cls) or getattr(cls, "_fields", hints)
    return {name: hints[name] for name in fields if name in hints}


@lru_cache(maxsize=1024)
def _field_checks(cls: Any, args: tuple[Any, ...]) -> dict[str, Check]:
    return {name: checker(_filled(hint, cls, args)) for name, hint in _field_hints(cls).items()}


def _typed_dict(value: Any, cls: Any, args: tuple[Any, ...]) -> Any:
    if not isinstance(value, dict):
        raise _expected(cls.__name__, value)
    for key, hint in _field_hints(cls).items():
        # `__required_keys__` misses these two marks where annotations are strings.
        mark = get_origin(hint)
        if key not in value and (
            mark is Required or (key in cls.__required_keys__ and mark is not NotRequired)
        ):
            raise Mismatch(f"missing the key {key!r}")
    checks = _field_checks(cls, args)
    return {key: _inside("[{!r}]", key, checks.get(key, _accept), item) for key, item in value.items()}


def _row(checks: list[Check]) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != len(checks):
            raise _expected(f"a tuple of {len(checks)}", value)
        return tuple(_inside("[{}]", i, checks[i], item) for i, item in enumerate(value))

    return check


def _collection(cls: type, check_item: Check) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple | set | frozenset):
            raise _expected(cls.__name__, value)
        items = [_inside("[{}]", i, check_item, item) for i, item in enumerate(value)]
        keeps_type = isinstance(value, cls) and not hasattr(value, "_fields")
        try:
            return (type(value) if keeps_type else _COLLECTIONS[cls])(items)
        except TypeError as error:
            raise Mismatch(str(error)) from None

    return check


def _mapping(key_hint: Any, value_hint: Any) -> Check:
    exact_key, check_value = checker(key_hint), checker(value_hint)

    def check_key(key: Any) -> Any:
        # JSON has only text keys.
        return _convert(key, key_hint, strict=False) if key_hint in (int, float) else exact_key(key)

    def check(value: Any) -> Any:
        if not isinstance(value, dict):
            raise _expected("dict", value)
        checked = value.copy()
        checked.clear()
        for key, item in value.items():
            checked[_inside("the key {!r}", key, check_key, key)] = _inside("[{!r}]", key, check_value, item)
        return checked

    return check


def _union(hint: Any, options: tuple[Any, ...]) -> Check:
    arms = [(get_origin(option) or option, checker(option)) for option in options]

    def check(value: Any) -> Any:
        fits: list[tuple[Any, Any]] = []
        mismatches: list[Mismatch] = []
        # Arms of the value's own class go first, so that nothing is converted needlessly.
        for cls, check_arm in sorted(arms, key=lambda arm: arm[0] not in type(value).__mro__):
            try:
                fits.append((cls, check_arm(value)))
            except Mismatch as mismatch:
                mismatches.append(mismatch)
            if fits and not (isinstance(value, dict) and records.field_names(type(fits[0][1]))):
                break
        if len(fits) > 1:
            names = " and ".join(_name(cls) for cls, _ in fits)
            raise Mismatch(f"it fits both {names}; pass an instance, or give each class a tag")
        if fits:
            return fits[0][1]
        if len(options) == 2 and NoneType in options:
            raise mismatches[0] if value is None or options[0] is not NoneType else mismatches[-1]
        raise next((m for m in mismatches if m.where), _expected(" | ".join(map(_name, options)), value))

    return check


def _name(hint: Any) -> str:
    return "None" if hint is NoneType else getattr(hint, "__name__", str(hint))
