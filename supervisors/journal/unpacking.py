"""Stored values, made into objects again or, for reading only, into plain data."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from actors.calls.call import call_to
from actors.calls.mailbox import Ref
from actors.calls.result import Err, Error, Ok, Result
from actors.calls.snapshot import SharedEntry, extended
from actors.evidence.claims import Goals, make_claim
from actors.evidence.exposure import Exposure, Heard, Recalled, Veiled
from actors.evidence.urls import PageNames
from actors.values.file import File
from supervisors.journal import entries
from supervisors.journal.class_lookup import Classes, Unreadable
from supervisors.journal.entries import ObjectId, Packed, StoredError, StoredResult
from supervisors.journal.value_codec import KINDS


class Unpacker:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.objects: list[Any] = []
        self.contents: dict[str, bytes] = {}  # of files, by digest
        self.sources: dict[str, str | None] = {}  # their names, each with its file if the journal says
        self.unbound: list[Recalled] = []  # they wait for their conversations to be read
        self._pages = PageNames()
        self.classes = Classes()
        self.ref_to: Callable[[str, str], Ref[Any, Any]] | None = None
        self._entries: dict[ObjectId, SharedEntry] = {}

    def source(self, name: str) -> str:
        """Journals of the first release have a page under each spelling that the run used."""
        name = self._pages.add(name)
        self.sources.setdefault(name, None)
        return name

    def define(self, line: entries.Definition) -> None:
        if isinstance(line, entries.ExposureDef | entries.ClaimDef) and line.source is not None:
            line.source = self.source(line.source)
        thing: object = line  # an entry's value waits until its classes are needed
        if isinstance(line, entries.ExposureDef):
            thing = Exposure(self.get(line.old), self.get(line.new), line.route, line.source, line.content)
        elif isinstance(line, entries.RecalledDef):
            self.unbound.append(thing := Recalled(line.name, line.kept, line.marks))
        elif isinstance(line, entries.HeardDef):
            thing = Heard(**asdict(line))
        elif isinstance(line, entries.VeiledDef):
            thing = Veiled(self.get(line.behind))
        elif isinstance(line, entries.ClaimDef):
            links = {"exposure": self.get(line.exposure), "depends_on": self.all(line.depends_on)}
            files = tuple(map(self.value, line.files))
            thing = make_claim(**asdict(line) | links | {"goals": Goals(*line.goals), "files": files})
        elif isinstance(line, entries.MessageDef):
            files = tuple(map(self.value, line.files))
            thing = replace(line.message, files=files) if files else line.message
        elif isinstance(line, entries.ContentDef):
            thing = file = File(line.data, "application/octet-stream")
            self.contents[file.sha256] = file.data
        self.objects.append(thing)

    def get(self, number: ObjectId | None) -> Any:
        return None if number is None else self.objects[number]

    def all(self, numbers: tuple[ObjectId, ...]) -> tuple[Any, ...]:
        return tuple(self.objects[number] for number in numbers)

    def entry(self, number: ObjectId) -> SharedEntry:
        if number not in self._entries:
            line = self.objects[number]
            values = {"": self.value(line.value)}
            self._entries[number] = extended({}, values, {}, line.author, self.get(line.exposure))[""]
        return self._entries[number]

    def result(self, stored: StoredResult, value: Any, run_id: str | None = None) -> Result[Any]:
        fields: dict[str, Any] = {
            "usage": stored.usage,
            "call": call_to(stored.path[-1], (), {}),
            "path": stored.path,
            "id": stored.id,
            "order": stored.id,
            "run_id": run_id or self.run_id,
            "claims": self.all(stored.claims),
            "messages": self.all(stored.messages),
            "exposure": self.get(stored.exposure),
        }
        fields["call"].submitted = True
        if stored.error is None:
            return Ok(value=value, **fields)
        return Err(status=stored.error.status, error=self.error(stored.error), **fields)

    def error(self, stored: StoredError) -> Error:
        exception = None
        with suppress(Unreadable):
            exception = self.classes.find(stored.exception) if stored.exception else None
        if exception is not None and not issubclass(exception, BaseException):
            exception = None
        return Error(
            stored.status,
            stored.rule,
            stored.message,
            stored.path,
            exception,
            stored.traceback,
            stored.fix,
            stored.summary,
            stored.partial,
        )

    def value(self, packed: Packed) -> Any:
        """Raises `Unreadable`."""
        if isinstance(packed, list):
            return list(map(self.value, packed))
        if not isinstance(packed, dict):
            return packed
        try:
            [(kind, body)] = packed.items()
            return KINDS[kind].unpack(self, body)
        except Unreadable:
            raise
        except Exception as error:  # today's classes may refuse yesterday's data in any way
            raise Unreadable(str(error)) from None

    def plain(self, packed: Packed) -> Any:
        """JSON's own types, for a person to read. It needs none of the user's code."""
        if isinstance(packed, list):
            return list(map(self.plain, packed))
        if not isinstance(packed, dict):
            return packed
        [(kind, body)] = packed.items()
        return KINDS[kind].plain(self, body)
