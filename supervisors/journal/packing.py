"""Values as JSON that keeps their types.

Scalars and lists stand for themselves. Anything else is an object with one key, which says what it is.
Claims, exposures and messages are written once and then referred to, so a journal grows with the run.
"""

import base64
import datetime
import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from actors.calls.mailbox import Ref
from actors.calls.result import Err, Error, Ok, Result
from actors.calls.snapshot import SharedEntry
from actors.evidence.claims import Answer, Claim
from actors.evidence.exposure import Exposure
from actors.model.messages import BaseMessage
from actors.values import records
from actors.values.frozen import FrozenList, FrozenSet
from actors.values.size import MAX_NESTING, explodes
from supervisors.journal import entries
from supervisors.journal.class_lookup import class_name
from supervisors.journal.entries import ObjectId, Packed, StoredError, StoredResult

MAX_DEPTH = MAX_NESTING + 10
AS_TEXT: dict[str, type] = {
    cls.__name__: cls
    for cls in (datetime.datetime, datetime.date, datetime.time, datetime.timedelta, Decimal, UUID)
}
ON_A_CLOCK = datetime.datetime, datetime.time
_LINKS = "exposure", "depends_on"


class _TooDeep(Exception):
    pass


class Packer:
    def __init__(
        self,
        write: Callable[[entries.Entry], None],
        known: Iterable[object] = (),
        definitions: Mapping[ObjectId, entries.Definition] = {},
    ) -> None:
        self._write = write
        self._objects = list(known)  # which also keeps their ids from being used again
        self._numbers = {id(each): number for number, each in enumerate(self._objects)}
        self._count = len(self._objects)
        # A resumed skill makes its exposures, claims and entries again, and the journal has them already.
        self._recorded = {entries.encode(line): number for number, line in definitions.items()}

    def value(self, value: Any) -> Packed:
        """What was accepted always fits. The input of a call that is refused may not."""
        with suppress(_TooDeep):
            if not explodes(value):
                return self._pack(value, 0)
        return {"lost": "a value too large to store"}

    def _pack(self, value: Any, depth: int) -> Packed:
        cls = type(value)
        if depth > MAX_DEPTH:
            raise _TooDeep
        if cls is str or cls is bool or value is None:
            return value
        if cls is int or cls is float:
            plain = abs(value) < 2**63 if cls is int else math.isfinite(value)
            return value if plain else {"int": hex(value)} if cls is int else {"float": repr(value)}

        def inner(item: Any) -> Packed:
            return self._pack(item, depth + 1)

        if isinstance(value, list | FrozenList):
            return list(map(inner, value))
        if isinstance(value, Answer):
            return {"answer": [str(value), self.ref(value.fact)]}
        if isinstance(value, defaultdict):
            return {"defaultdict": [inner(value.default_factory), inner(dict(value))]}
        if isinstance(value, dict):
            if cls not in (Counter, OrderedDict) and all(type(key) is str for key in value):
                return {"dict": {key: inner(item) for key, item in value.items()}}
            kind = cls.__name__ if cls in (Counter, OrderedDict) else "pairs"
            return {kind: [[inner(key), inner(item)] for key, item in value.items()]}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {"row": [class_name(cls), dict(zip(value._fields, map(inner, value), strict=True))]}
        if isinstance(value, tuple | set | frozenset):
            kind = (
                "tuple"
                if isinstance(value, tuple)
                else "set"
                if isinstance(value, set | FrozenSet)
                else "frozenset"
            )
            return {kind: list(map(inner, value))}
        if isinstance(value, Claim | BaseMessage):
            return {"object": self.ref(value)}
        if isinstance(value, Ok | Err):
            return {"result": [value.run_id, msgspec.to_builtins(self.result(value, inner))]}
        if records.field_names(cls) is not None:
            state = {name: inner(item) for name, item in records.state_of(value).items()}
            return {"record": [class_name(records.own_class(value)), state]}
        if isinstance(value, Enum):
            return {"enum": [class_name(cls), inner(value.value)]}
        return _leaf(value)

    def result(self, result: Result[Any], pack: Callable[[Any], Packed] | None = None) -> StoredResult:
        return StoredResult(
            result.id,
            result.path,
            result.usage,
            (pack or self.value)(result.value) if isinstance(result, Ok) else None,
            stored_error(result.error) if isinstance(result, Err) else None,
            self.optional(result.exposure),
            tuple(map(self.ref, result.claims)),
            tuple(map(self.ref, result.messages)),
        )

    def optional(self, thing: Exposure | None) -> ObjectId | None:
        return None if thing is None else self.ref(thing)

    def ref(self, thing: Exposure | Claim | BaseMessage | SharedEntry) -> ObjectId:
        """Define it, after all that it is made of. Chains can be any length, so there is no recursion."""
        waiting: list[Any] = [thing]
        while waiting:
            last = waiting[-1]
            if id(last) in self._numbers:
                waiting.pop()
            elif missing := [part for part in _parts(last) if part and id(part) not in self._numbers]:
                waiting += missing
            else:
                self._numbers[id(last)] = self._define(self._definition(last))
                self._objects.append(last)
        return self._numbers[id(thing)]

    def _define(self, line: entries.Definition) -> ObjectId:
        if self._recorded and (number := self._recorded.get(entries.encode(line))) is not None:
            return number
        self._write(line)
        self._count += 1
        return self._count - 1

    def _definition(self, thing: Any) -> entries.Definition:
        if isinstance(thing, Exposure):
            old, new = self.optional(thing.old), self.optional(thing.new)
            return entries.ExposureDef(old, new, thing.route, thing.source, thing.content)
        if isinstance(thing, Claim):
            fields = {name: value for name, value in vars(thing).items() if name not in _LINKS}
            links = tuple(map(self.ref, thing.depends_on))
            return entries.ClaimDef(**fields, exposure=self.optional(thing.exposure), depends_on=links)
        if isinstance(thing, SharedEntry):
            return entries.EntryDef(self.value(thing.value), thing.author, self.optional(thing.exposure))
        return entries.MessageDef(thing)


def _parts(thing: object) -> Iterable[object]:
    if isinstance(thing, Exposure):
        return thing.old, thing.new
    return (thing.exposure, *thing.depends_on) if isinstance(thing, Claim) else ()


def _leaf(value: Any) -> Packed:
    cls: Any = type(value)
    if hasattr(value, "get_secret_value"):
        return {"lost": "a secret"}
    if isinstance(value, Ref):
        return {"ref": [value._actor.name, value._label]}
    if isinstance(value, bytes | bytearray):
        return {"bytearray" if cls is bytearray else "bytes": base64.b64encode(value).decode()}
    if isinstance(value, PurePath):
        return {"path": [class_name(cls), str(value)]}
    if isinstance(value, type):
        return {"type": class_name(value)}
    if value is msgspec.UNSET:
        return {"unset": None}
    if cls in AS_TEXT.values():
        zone = getattr(getattr(value, "tzinfo", None), "key", None)
        local = value.replace(tzinfo=None) if zone else value
        # msgspec would round an offset to whole minutes.
        text = local.isoformat() if cls in ON_A_CLOCK else msgspec.to_builtins(value)
        return {"text": [cls.__name__, text, zone, getattr(value, "fold", 0)]}
    for scalar in (str, int, float):
        if isinstance(value, scalar):
            return scalar(value)
    with suppress(Exception):  # a field type of a pydantic model
        return {"foreign": [class_name(cls), records.pydantic_adapter(cls).dump_python(value, mode="json")]}
    return {"lost": f"a {cls.__name__}"}


def stored_error(error: Error) -> StoredError:
    exception = class_name(error.exception) if error.exception else None
    return StoredError(
        error.status,
        error.message,
        error.path,
        error.rule,
        exception,
        error.traceback,
        error.fix,
        error.summary,
    )
