"""The journal's format for values: JSON that keeps their types.

Scalars and lists stand for themselves. Anything else is `{kind: body}`, and each kind is one row of `KINDS`.
Stored runs depend on the kinds' names and bodies.
"""

import base64
import datetime
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any, Protocol
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from actors.calls.mailbox import Ref
from actors.calls.result import Err, Ok, Result
from actors.evidence.claims import Answer, Claim
from actors.model.messages import BaseMessage
from actors.values import records
from actors.values.file import File, description
from actors.values.frozen import FrozenSet
from actors.values.size import MAX_NESTING
from supervisors.journal.class_lookup import (
    Classes,
    Unreadable,
    as_factory,
    as_foreign,
    as_record,
    class_name,
)
from supervisors.journal.entries import ObjectId, Packed, StoredResult

MAX_DEPTH = MAX_NESTING + 10
_FOREIGN_DEPTH = 256  # pydantic writes no more
_WITH_ZONE = datetime.datetime, datetime.time
_AS_TEXT: dict[str, Any] = {
    cls.__name__: cls for cls in (*_WITH_ZONE, datetime.date, datetime.timedelta, Decimal, UUID)
}
all_text = frozenset([str]).issuperset


class Writer(Protocol):
    def value(self, value: Any) -> Packed: ...
    def items(self, items: Iterable[Any]) -> list[Packed]: ...
    def fields(self, fields: Mapping[str, Any]) -> dict[str, Packed]: ...
    def ref(self, thing: Claim | BaseMessage) -> ObjectId: ...
    def content(self, file: File) -> str: ...
    def result(self, result: Result[Any]) -> StoredResult: ...


class Reader(Protocol):
    objects: list[Any]
    contents: dict[str, bytes]
    classes: Classes
    ref_to: Callable[[str, str], Ref[Any, Any]] | None

    def value(self, packed: Packed) -> Any: ...
    def plain(self, packed: Packed) -> Any: ...
    def result(self, stored: StoredResult, value: Any, run_id: str) -> Result[Any]: ...


class References(Protocol):
    """Each checks the objects that a body refers to, and gives the packed values inside it."""

    def refer(self, kind: Any, *numbers: ObjectId | None) -> list[Packed]: ...
    def content(self, sha256: str) -> list[Packed]: ...
    def in_result(self, result: StoredResult) -> list[Packed]: ...


def _subclass(of: Any) -> Callable[[type], bool]:
    return lambda cls: issubclass(cls, of)


class ValueKind(Struct, frozen=True):
    takes: Callable[[type], bool]
    body: Any
    """The type that a stored body is checked against."""
    pack: Callable[[Writer, Any], Any]
    """Gives the body, or NotImplemented to leave this value to a later row."""
    unpack: Callable[[Reader, Any], Any]
    plain: Callable[[Reader, Any], Any] = lambda _, body: body
    """Gives JSON's own types, for a person to read, without any of the user's code."""
    parts: Callable[[References, Any], Iterable[Packed]] = lambda _, body: ()
    """Gives the packed values inside the body, which are checked next."""


def _collection(cls: type, takes: Any) -> ValueKind:
    return ValueKind(
        _subclass(takes),
        list,
        pack=lambda w, value: w.items(value),
        unpack=lambda r, body: cls(map(r.value, body)),
        plain=lambda r, body: r.plain(body),
        parts=lambda _, body: body,
    )


def _pairs(cls: type, takes: Callable[[type], bool]) -> ValueKind:
    return ValueKind(
        takes,
        list[tuple[Any, Any]],
        pack=lambda w, value: list(map(w.items, value.items())),
        unpack=lambda r, body: cls(dict(r.value(body))),
        plain=lambda r, body: {str(key): item for key, item in r.plain(body)},
        parts=lambda _, body: (part for pair in body for part in pair),
    )


def _record(takes: Callable[[type], bool], pack: Callable[[Writer, Any], Any]) -> ValueKind:
    return ValueKind(
        takes,
        tuple[str, dict[str, Any]],
        pack,
        unpack=lambda r, body: records.from_state(
            as_record(r.classes.find(body[0]), body[1]), {k: r.value(item) for k, item in body[1].items()}
        ),
        plain=lambda r, body: {k: r.plain(v) for k, v in body[1].items() if not k.startswith("__pydantic")},
        parts=lambda _, body: body[1].values(),
    )


def _binary(cls: type) -> ValueKind:
    return ValueKind(
        _subclass(cls),
        str,
        pack=lambda _, value: base64.b64encode(value).decode(),
        unpack=lambda _, body: cls(base64.b64decode(body)),
    )


def _second(_: Reader, body: Any) -> Any:
    return body[1]


def _unreadable(why: str) -> Any:
    raise Unreadable(why)


def _unpack_answer(reader: Reader, body: Any) -> Answer:
    answer = Answer(body[0])
    answer.fact = reader.objects[body[1]]
    return answer


def _unpack_result(reader: Reader, body: Any) -> Result[Any]:
    stored = msgspec.convert(body[1], StoredResult)
    return reader.result(stored, reader.value(stored.value), body[0])


def _plain_result(reader: Reader, body: Any) -> dict[str, Any]:
    error = body[1].get("error")
    return {"status": error["status"] if error else "ok", "value": reader.plain(body[1].get("value"))}


def _construct(reader: Reader, body: Any) -> Any:
    """No constructor but an enum's or a path's runs on a journal's word."""
    if not issubclass(cls := reader.classes.find(body[0]), Enum | PurePath):
        raise Unreadable(f"a stored {cls.__name__} cannot be made again")
    return cls(reader.value(body[1]))


def _pack_text(_: Writer, value: Any) -> list[Any]:
    zone = getattr(getattr(value, "tzinfo", None), "key", None)
    local = value.replace(tzinfo=None) if zone else value
    # msgspec would round an offset to whole minutes.
    text = local.isoformat() if type(value) in _WITH_ZONE else msgspec.to_builtins(value)
    return [type(value).__name__, text, zone, getattr(value, "fold", 0)]


def _unpack_text(_: Reader, body: Any) -> Any:
    name, text, zone, fold = body
    if (cls := _AS_TEXT[name]) not in _WITH_ZONE:
        return msgspec.convert(text, cls)
    moment = cls.fromisoformat(text)
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)


def _pack_foreign(_: Writer, value: Any) -> Any:
    cls: Any = type(value)
    try:
        return [class_name(cls), records.pydantic_adapter(cls).dump_python(value, mode="json")]
    except Exception:  # pydantic is missing, or has no way to write it
        return NotImplemented


def _require_shallow(_: References, body: Any) -> list[Packed]:
    level = [body[1]]
    for _depth in range(_FOREIGN_DEPTH):
        inner = (x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list))
        if not (level := [part for parts in inner for part in parts]):
            return []
    raise ValueError("a value is nested too deeply")


# A value is packed by the first row that takes it.
KINDS: dict[str, ValueKind] = {
    # Numbers that JSON has no room for.
    "int": ValueKind(lambda cls: cls is int, str, lambda _, n: hex(n), lambda _, body: int(body, 16)),
    "float": ValueKind(lambda cls: cls is float, str, lambda _, n: repr(n), lambda _, body: float(body)),
    "answer": ValueKind(
        _subclass(Answer),
        tuple[str, ObjectId],
        pack=lambda w, value: [str(value), w.ref(value.fact)],
        unpack=_unpack_answer,
        plain=lambda _, body: body[0],
        parts=lambda check, body: check.refer(Claim, body[1]),
    ),
    "defaultdict": ValueKind(
        _subclass(defaultdict),
        tuple[Any, Any],
        pack=lambda w, value: w.items([value.default_factory, dict(value)]),
        unpack=lambda r, body: defaultdict(as_factory(r.value(body[0])), r.value(body[1])),
        plain=lambda r, body: r.plain(body[1]),
        parts=lambda _, body: body,
    ),
    "Counter": _pairs(Counter, lambda cls: cls is Counter),
    "OrderedDict": _pairs(OrderedDict, lambda cls: cls is OrderedDict),
    "dict": ValueKind(
        _subclass(dict),
        dict,
        pack=lambda w, value: w.fields(value) if all_text(map(type, value)) else NotImplemented,
        unpack=lambda r, body: {key: r.value(item) for key, item in body.items()},
        plain=lambda r, body: {key: r.plain(item) for key, item in body.items()},
        parts=lambda _, body: body.values(),
    ),
    "pairs": _pairs(dict, _subclass(dict)),
    "row": _record(
        lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
        lambda w, value: [class_name(type(value)), w.fields(dict(zip(value._fields, value, strict=True)))],
    ),
    "tuple": _collection(tuple, tuple),
    "set": _collection(set, set | FrozenSet),
    "frozenset": _collection(frozenset, frozenset),
    "object": ValueKind(
        _subclass(Claim | BaseMessage),
        ObjectId,
        pack=lambda w, value: w.ref(value),
        unpack=lambda r, body: r.objects[body],
        plain=lambda r, body: msgspec.to_builtins(r.objects[body]._plain(), enc_hook=File._plain),
        parts=lambda check, body: check.refer(Claim | BaseMessage, body),
    ),
    # A tool's text, which the fact that it refers to holds. `Packer.result` writes it.
    "document": ValueKind(
        lambda cls: False,
        ObjectId,
        pack=lambda *_: NotImplemented,
        unpack=lambda r, body: r.objects[body].document,
        plain=lambda r, body: r.objects[body].document,
        parts=lambda check, body: check.refer(Claim, body),
    ),
    "file": ValueKind(
        _subclass(File),
        tuple[str, str, str | None],
        pack=lambda w, file: [w.content(file), file.media_type, file.name],
        unpack=lambda r, body: File(r.contents[body[0]], *body[1:]),
        plain=lambda r, body: description(body[2], body[1], len(r.contents[body[0]]), body[0]),
        parts=lambda check, body: check.content(body[0]),
    ),
    "result": ValueKind(
        _subclass(Ok | Err),
        tuple[str, StoredResult],
        pack=lambda w, value: [value.run_id, msgspec.to_builtins(w.result(value))],
        unpack=_unpack_result,
        plain=_plain_result,
        parts=lambda check, body: check.in_result(body[1]),
    ),
    "record": _record(
        lambda cls: records.field_names(cls) is not None,
        lambda w, value: [class_name(records.own_class(value)), w.fields(records.state_of(value))],
    ),
    "enum": ValueKind(
        _subclass(Enum),
        tuple[str, Any],
        pack=lambda w, value: [class_name(type(value)), w.value(value.value)],
        unpack=_construct,
        plain=lambda r, body: r.plain(body[1]),
        parts=lambda _, body: body[1:],
    ),
    # Also what is too large, and what no row takes.
    "lost": ValueKind(
        lambda cls: hasattr(cls, "get_secret_value"),
        str,
        pack=lambda _, value: "a secret",
        unpack=lambda _, body: _unreadable(f"{body} is never stored"),
        plain=lambda _, body: f"<{body}>",
    ),
    "ref": ValueKind(
        _subclass(Ref),
        tuple[str, str],
        pack=lambda _, value: [value._actor.name, value._label],
        unpack=lambda r, body: (
            r.ref_to(*body) if r.ref_to else _unreadable("a stored ref cannot be made again")
        ),
        plain=_second,
    ),
    "bytes": _binary(bytes),
    "bytearray": _binary(bytearray),
    "path": ValueKind(
        _subclass(PurePath), tuple[str, str], lambda _, p: [class_name(type(p)), str(p)], _construct, _second
    ),
    "type": ValueKind(_subclass(type), str, lambda _, c: class_name(c), lambda r, body: r.classes.find(body)),
    "unset": ValueKind(_subclass(msgspec.UnsetType), None, lambda *_: None, lambda *_: msgspec.UNSET),
    "text": ValueKind(
        lambda cls: cls in _AS_TEXT.values(),
        tuple[str, str, str | None, int],
        _pack_text,
        _unpack_text,
        _second,
    ),
    # A field type of a pydantic model.
    "foreign": ValueKind(
        lambda cls: not issubclass(cls, str | int | float),
        tuple[str, Any],
        pack=_pack_foreign,
        unpack=lambda r, body: records.pydantic_adapter(as_foreign(r.classes.find(body[0]))).validate_python(
            body[1]
        ),
        plain=_second,
        parts=_require_shallow,
    ),
}


@lru_cache(maxsize=1024)
def kinds_of(cls: type) -> list[tuple[str, ValueKind]]:
    """The rows that may take a value of this class, in order."""
    return [(name, kind) for name, kind in KINDS.items() if kind.takes(cls)]
