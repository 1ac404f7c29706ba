"""Writes values in the format of `value_codec`.

Claims, exposures, messages and the contents of files are written once and then referred to, so a journal
grows with the run.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, isfinite
from typing import Any

from msgspec.structs import replace

from actors.calls.result import Err, Error, Ok, Result
from actors.calls.snapshot import SharedEntry
from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure, Heard, Recalled, Veiled
from actors.model.messages import BaseMessage
from actors.values import size
from actors.values.file import File
from actors.values.frozen import FrozenList
from supervisors.journal import entries
from supervisors.journal.class_lookup import class_name
from supervisors.journal.entries import ObjectId, Packed, StoredError, StoredResult
from supervisors.journal.value_codec import MAX_DEPTH, all_text, kinds_of
from supervisors.store import GROUP_END

_LINKS = "exposure", "depends_on"
_LONG = 1_000
_LISTS, _TEXTS = (list, FrozenList), (str, bytes, bytearray)


class _TooLarge(Exception):
    pass


class Packer:
    def __init__(
        self,
        write: Callable[[entries.Entry], None],
        known: Sequence[object] = (),
        definitions: Mapping[ObjectId, entries.Definition] = {},
    ) -> None:
        self._write = write
        self._objects: list[object] = []  # kept so that their ids are not used again
        self._numbers: dict[int, ObjectId] = {}
        self._contents: set[str] = set()
        self._count = self._known = 0
        self.catch_up(known)
        # A resumed skill makes its exposures, claims and entries again, and the journal has them already.
        self._recorded = {entries.encode(line): number for number, line in definitions.items()}

    def catch_up(self, known: Sequence[object]) -> None:
        """Take note of all the objects that the log has now, whoever wrote them."""
        new = known[self._known :]
        self._objects += new
        self._numbers.update((id(each), number) for number, each in enumerate(new, self._known))
        self._contents.update(each.sha256 for each in new if isinstance(each, File))
        self._count = self._known = len(known)

    def value(self, value: Any) -> Packed:
        """What was accepted always fits. The input of a call that is refused may not."""
        if type(value) is str or (type(value) is int and -(2**63) < value < 2**63):
            return value
        try:
            return _Writer(self, value).whole()
        except _TooLarge:
            return {"lost": "a value too large to store"}

    def result(self, result: Result[Any], pack: Callable[[Any], Packed] | None = None) -> StoredResult:
        return StoredResult(
            result.id,
            result.path,
            result.usage,
            self._value_of(result, pack or self.value) if isinstance(result, Ok) else None,
            stored_error(result.error) if isinstance(result, Err) else None,
            self.optional(result.exposure),
            tuple(map(self.ref, result.claims)),
            tuple(map(self.ref, result.messages)),
        )

    def _value_of(self, result: Ok[Any], pack: Callable[[Any], Packed]) -> Packed:
        """A long text that a tool's fact holds as well is stored only there."""
        value = result.value
        if type(value) is str and len(value) > _LONG and result.claims and result.claims[0].document == value:
            return {"document": self.ref(result.claims[0])}
        return pack(value)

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

    def content(self, file: File) -> str:
        """Store its bytes unless the journal has them, and give their digest."""
        if file.sha256 not in self._contents:
            self._contents.add(file.sha256)
            self._write(entries.ContentDef(file.data))
            self._count += 1
        return file.sha256

    def _define(self, line: entries.Definition) -> ObjectId:
        if self._recorded and (number := self._recorded.get(entries.encode(line))) is not None:
            return number
        self._write(line)
        self._count += 1
        return self._count - 1

    def _definition(self, thing: Any) -> entries.Definition:
        if isinstance(thing, Recalled):
            return entries.RecalledDef(thing.kept[0].rpartition(GROUP_END)[2], thing.kept, thing.marks)
        if isinstance(thing, Heard):
            return entries.HeardDef(thing.trust, thing.origin, thing.text, thing.time, thing.unless)
        if isinstance(thing, Veiled):
            return entries.VeiledDef(self.ref(thing.behind))
        if isinstance(thing, Exposure):
            old, new = self.optional(thing.old), self.optional(thing.new)
            return entries.ExposureDef(old, new, thing.route, thing.source, thing.content)
        if isinstance(thing, Claim):
            fields = {name: value for name, value in vars(thing).items() if name not in _LINKS}
            fields["files"] = tuple(map(self.value, thing.files))
            links = tuple(map(self.ref, thing.depends_on))
            return entries.ClaimDef(**fields, exposure=self.optional(thing.exposure), depends_on=links)
        if isinstance(thing, SharedEntry):
            return entries.EntryDef(self.value(thing.value), thing.author, self.optional(thing.exposure))
        if files := getattr(thing, "files", ()):
            return entries.MessageDef(replace(thing, files=()), tuple(map(self.value, files)))
        return entries.MessageDef(thing)


class _Writer:
    """Packs one value. It runs on the event loop, so scalars, which are most of any data, cost no call."""

    __slots__ = ("_depth", "_packer", "_room", "_whole")

    def __init__(self, packer: Packer, whole: Any) -> None:
        self._packer, self._whole, self._depth = packer, whole, 0
        # Measuring takes longer than packing, so only a value that outgrows this much is measured.
        self._room: float = size.MAX_SIZE // 20

    def items(self, items: Iterable[Any]) -> list[Packed]:
        packed = list(items)
        self._pack_in_place(packed, enumerate(packed), 0)
        return packed

    def fields(self, fields: Mapping[str, Any]) -> dict[str, Packed]:
        packed = dict(fields)
        self._pack_in_place(packed, packed.items(), len("".join(packed)))
        return packed

    def value(self, value: Any) -> Packed:
        return self.items([value])[0]

    def ref(self, thing: Claim | BaseMessage) -> ObjectId:
        return self._packer.ref(thing)

    def content(self, file: File) -> str:
        return self._packer.content(file)

    def result(self, result: Result[Any]) -> StoredResult:
        return self._packer.result(result, self.value)

    def _pack_in_place(self, holder: Any, items: Iterable[tuple[Any, Any]], characters: int) -> None:
        for key, item in items:
            cls = type(item)
            if cls is str:
                characters += len(item)
            elif not (
                (cls is int and -(2**63) < item < 2**63)
                or (cls is float and isfinite(item))
                or cls is bool
                or item is None
            ):
                holder[key] = self._compound(item, cls)
        self._room -= characters + len(holder) * size.PART_LENGTH

    def _compound(self, value: Any, cls: Any) -> Packed:
        if self._room < 0:
            self._measure()
        if self._depth > MAX_DEPTH:
            raise _TooLarge
        self._depth += 1
        try:
            if cls is dict and all_text(map(type, value)):  # most data, so it skips the table
                return {"dict": self.fields(value)}
            if issubclass(cls, _LISTS):
                return self.items(value)
            if issubclass(cls, _TEXTS):
                self._room -= len(value)
            for name, kind in kinds_of(cls):
                if (body := kind.pack(self, value)) is not NotImplemented:
                    return {name: body}
        finally:
            self._depth -= 1
        for scalar in (str, int, float):
            if isinstance(value, scalar):
                return scalar(value)
        return {"lost": f"a {cls.__name__}"}

    def whole(self) -> Packed:
        packed = self.value(self._whole)
        if self._room < 0:
            self._measure()
        return packed

    def _measure(self) -> None:
        if size.explodes(self._whole):
            raise _TooLarge
        self._room = inf


def _parts(thing: object) -> Iterable[object]:
    if type(thing) is Exposure:
        return thing.old, thing.new
    if isinstance(thing, Veiled):
        return (thing.behind,)
    return (thing.exposure, *thing.depends_on) if isinstance(thing, Claim) else ()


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
        error.partial,
    )
