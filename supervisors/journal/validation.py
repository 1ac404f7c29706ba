"""Whether an entry is one that a run could have written, so that no reader has to doubt it.

A checksum finds a flipped bit. This finds what was stored wrongly, or changed along with its checksum.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import asdict

from actors.calls.support import Finding, Support
from actors.evidence.claims import Claim, Kind
from actors.evidence.exposure import Exposure
from actors.model.messages import AssistantMessage, BaseMessage
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable, class_name, current_name
from supervisors.journal.entries import ObjectId, Packed, StoredResult
from supervisors.journal.packing import MAX_DEPTH
from supervisors.journal.unpacking import Unpacker

_FOREIGN_DEPTH = 256  # pydantic writes no more
_BODIES: dict[str, Any] = {
    **dict.fromkeys(("tuple", "set", "frozenset"), list),
    **dict.fromkeys(("pairs", "Counter", "OrderedDict"), list[tuple[Any, Any]]),
    **dict.fromkeys(("record", "row"), tuple[str, dict[str, Any]]),
    **dict.fromkeys(("enum", "foreign"), tuple[str, Any]),
    **dict.fromkeys(("path", "ref"), tuple[str, str]),
    **dict.fromkeys(("bytes", "bytearray", "int", "float", "type", "lost"), str),
    "dict": dict,
    "defaultdict": tuple[Any, Any],
    "answer": tuple[str, ObjectId],
    "object": ObjectId,
    "result": tuple[str, StoredResult],
    "text": tuple[str, str, str | None, int],
    "unset": None,
}
_IN_SUPPORT = {"tuple", "object", class_name(Support), class_name(Finding)}


def require(sound: object, flaw: str) -> None:
    if not sound:
        raise ValueError(flaw)


class Checker:
    """Raises ValueError. An entry may refer only to what `unpacker` has already, which rules out cycles."""

    def __init__(self, unpacker: Unpacker) -> None:
        self._unpacker = unpacker
        self._met: set[str] = set()  # kinds of packed value, with a record's class for its kind

    def check(self, entry: entries.Entry) -> None:
        match entry:
            case entries.ExposureDef():
                self._refer(Exposure, entry.old, entry.new)
                require(
                    (entry.source is None) != (entry.new is None),
                    "an exposure is neither a source nor a union",
                )
            case entries.ClaimDef():
                self._refer(Exposure, entry.exposure)
                self._refer(Claim, *entry.depends_on)
            case entries.EntryDef():
                self._refer(Exposure, entry.exposure)
                self._values([entry.value])
            case entries.Began():
                self._values([*entry.call.values(), entry.shared, *entry.limits.values()])
            case entries.Started():
                self._values(entry.arguments.values())
                if entry.delivery:
                    self._refer(Exposure, entry.delivery.exposure)
                    self._refer(entries.EntryDef, *entry.delivery.shared.values())
            case entries.Restarted():
                self._refer(Exposure, entry.exposure, entry.below)
                self._refer(Claim, *entry.claims)
            case entries.Ended():
                self._values(self._in_result(entry.result))
            case entries.Returned():
                self._values([entry.value])
            case entries.Retried():
                self._values(entry.limits.values())
            case entries.Replied():
                self._refer(AssistantMessage, entry.message)
            case entries.Wrote():
                self._refer(Exposure, entry.exposure)
            case entries.Claimed():
                self._refer(Claim, entry.claim)
                if entry.support is not None or self._unpacker.get(entry.claim).kind is Kind.DECISION:
                    self._support(entry.support)
            case entries.Asked():
                self._values(entry.defaults.values())

    def _refer(self, kind: Any, *numbers: ObjectId | None) -> None:
        known = self._unpacker.objects
        for number in numbers:
            if number is not None and not (number < len(known) and isinstance(known[number], kind)):
                raise ValueError(f"object {number} is missing or of another kind")

    def _in_result(self, result: StoredResult) -> list[Packed]:
        self._refer(Exposure, result.exposure)
        self._refer(Claim, *result.claims)
        self._refer(BaseMessage, *result.messages)
        return [result.value]

    def _values(self, level: Iterable[Packed]) -> None:
        for _ in range(MAX_DEPTH + 2):
            if not (level := [part for each in level for part in self._parts(each)]):
                return
        raise ValueError("a value is nested too deeply")

    def _parts(self, packed: Packed) -> Iterable[Packed]:
        if not isinstance(packed, dict):
            return packed if isinstance(packed, list) else ()
        require(len(packed) == 1 and packed.keys() <= _BODIES.keys(), "a value is of no known kind")
        [(kind, body)] = packed.items()
        body = msgspec.convert(body, _BODIES[kind])
        self._met.add(current_name(body[0]) if kind == "record" else kind)
        parts: Iterable[Packed] = ()
        match kind:
            case "tuple" | "set" | "frozenset" | "defaultdict":
                parts = body
            case "pairs" | "Counter" | "OrderedDict":
                parts = (part for pair in body for part in pair)
            case "dict" | "record" | "row":
                parts = (body if kind == "dict" else body[1]).values()
            case "enum":
                parts = body[1:]
            case "result":
                parts = self._in_result(body[1])
            case "answer":
                self._refer(Claim, body[1])
            case "object":
                self._refer(Claim | BaseMessage, body)
            case "foreign":
                _require_shallow(body[1])
        return parts

    def _support(self, packed: Packed) -> None:
        """It is the one value that is made again merely to be shown, so it may name only our own classes."""
        self._met.clear()
        self._values([packed])
        flaw = "a decision's support is not as it was counted"
        require(self._met <= _IN_SUPPORT, flaw)
        try:
            support = self._unpacker.value(packed)
        except Unreadable:
            raise ValueError(flaw) from None
        require(isinstance(support, Support), flaw)
        msgspec.convert(asdict(support), Support)
        for finding in support.findings:
            require(isinstance(finding, Finding), flaw)
            msgspec.convert(asdict(finding), Finding)
            require(finding.kind != "echo" or finding.sources, flaw)


def _require_shallow(data: Any) -> None:
    level = [data]
    for _ in range(_FOREIGN_DEPTH):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [part for parts in inner for part in parts]):
            return
    raise ValueError("a value is nested too deeply")
