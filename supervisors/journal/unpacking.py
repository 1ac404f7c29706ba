"""Stored values, made into objects again or, for reading only, into plain data."""

import base64
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import asdict

from actors.calls.call import call_to
from actors.calls.mailbox import Ref
from actors.calls.result import Err, Error, Ok, Result
from actors.calls.snapshot import SharedEntry, extended
from actors.evidence.claims import Answer, Goals, make_claim
from actors.evidence.exposure import Exposure
from actors.values import records
from supervisors.journal import entries
from supervisors.journal.class_lookup import Classes, Unreadable, as_factory, as_foreign, as_record
from supervisors.journal.entries import ObjectId, Packed, StoredError, StoredResult
from supervisors.journal.packing import AS_TEXT, ON_A_CLOCK

_SEQUENCES: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"pairs": dict, "Counter": Counter, "OrderedDict": OrderedDict}


class Unpacker:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.objects: list[Any] = []
        self.classes = Classes()
        self.ref_to: Callable[[str, str], Ref[Any, Any]] | None = None
        self._entries: dict[ObjectId, SharedEntry] = {}

    def define(self, line: entries.Definition) -> None:
        thing: object = line  # an entry's value waits until its classes are needed
        if isinstance(line, entries.ExposureDef):
            thing = Exposure(self.get(line.old), self.get(line.new), line.route, line.source, line.content)
        elif isinstance(line, entries.ClaimDef):
            links = {"exposure": self.get(line.exposure), "depends_on": self.all(line.depends_on)}
            thing = make_claim(**asdict(line) | links | {"goals": Goals(*line.goals)})
        elif isinstance(line, entries.MessageDef):
            thing = line.message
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
        )

    def value(self, packed: Packed) -> Any:
        """Raises `Unreadable`."""
        if isinstance(packed, list):
            return list(map(self.value, packed))
        if not isinstance(packed, dict):
            return packed
        try:
            [(kind, body)] = packed.items()
            return self._tagged(kind, body)
        except Unreadable:
            raise
        except Exception as error:  # today's classes may refuse yesterday's data in any way
            raise Unreadable(str(error)) from None

    def _tagged(self, kind: str, body: Any) -> Any:
        match kind:
            case "dict":
                return {key: self.value(item) for key, item in body.items()}
            case "tuple" | "set" | "frozenset":
                return _SEQUENCES[kind](map(self.value, body))
            case "pairs" | "Counter" | "OrderedDict":
                return _MAPPINGS[kind](dict(self.value(body)))
            case "defaultdict":
                factory, items = self.value(body)
                return defaultdict(as_factory(factory), items)
            case "answer":
                answer = Answer(body[0])
                answer.fact = self.objects[body[1]]
                return answer
            case "object":
                return self.objects[body]
            case "result":
                stored = msgspec.convert(body[1], StoredResult)
                return self.result(stored, self.value(stored.value), body[0])
            case "record" | "row":
                cls = as_record(self.classes.find(body[0]), body[1])
                return records.from_state(cls, self._tagged("dict", body[1]))
            case "enum" | "path" if issubclass(cls := self.classes.find(body[0]), Enum | PurePath):
                return cls(self.value(body[1]))
            case "foreign":
                return records.pydantic_adapter(as_foreign(self.classes.find(body[0]))).validate_python(
                    body[1]
                )
            case "text" if (cls := AS_TEXT[body[0]]) in ON_A_CLOCK:
                moment = cls.fromisoformat(body[1])
                return moment.replace(tzinfo=ZoneInfo(body[2]) if body[2] else moment.tzinfo, fold=body[3])
            case "text":
                return msgspec.convert(body[1], AS_TEXT[body[0]])
            case "bytes" | "bytearray":
                return (bytes if kind == "bytes" else bytearray)(base64.b64decode(body))
            case "int" | "float":
                return int(body, 16) if kind == "int" else float(body)
            case "type":
                return self.classes.find(body)
            case "unset":
                return msgspec.UNSET
            case "ref" if self.ref_to:
                return self.ref_to(*body)
        raise Unreadable(
            f"{body} is never stored" if kind == "lost" else f"a stored {kind} cannot be made again"
        )

    def plain(self, packed: Packed) -> Any:
        """JSON's own types, for a person to read. It needs none of the user's code."""
        if isinstance(packed, list):
            return list(map(self.plain, packed))
        if not isinstance(packed, dict):
            return packed
        [(kind, body)] = packed.items()
        match kind:
            case "dict":
                return {key: self.plain(item) for key, item in body.items()}
            case "pairs" | "Counter" | "OrderedDict":
                return {str(key): item for key, item in self.plain(body)}
            case "record" | "row":
                return {k: self.plain(item) for k, item in body[1].items() if not k.startswith("__pydantic")}
            case "object":
                return msgspec.to_builtins(self.objects[body]._plain())
            case "result":
                error = body[1].get("error")
                return {
                    "status": error["status"] if error else "ok",
                    "value": self.plain(body[1].get("value")),
                }
            case "answer":
                return body[0]
            case "enum" | "defaultdict":
                return self.plain(body[1])
            case "path" | "foreign" | "text" | "ref":
                return body[1]
            case "lost":
                return f"<{body}>"
        return self.plain(body)
