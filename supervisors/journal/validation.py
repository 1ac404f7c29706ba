"""Whether an entry is one that a run could have written, so that no reader has to doubt it.

A checksum finds a flipped bit. This finds what was stored wrongly, or changed along with its checksum.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import asdict

from actors.evidence.claims import Claim, Kind, Verdict
from actors.evidence.exposure import Exposure
from actors.evidence.support import Finding, Support
from actors.model.messages import AssistantMessage, BaseMessage
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable, class_name, current_name
from supervisors.journal.entries import ObjectId, Packed, StoredResult
from supervisors.journal.unpacking import Unpacker
from supervisors.journal.value_codec import KINDS, MAX_DEPTH

_IN_SUPPORT = {"tuple", "dict", "object", class_name(Support), class_name(Finding), class_name(Verdict)}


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
                self.refer(Exposure, entry.old, entry.new)
                require(
                    (entry.source is None) != (entry.new is None),
                    "an exposure is neither a source nor a union",
                )
            case entries.VeiledDef():
                self.refer(Exposure, entry.behind)
            case entries.ClaimDef():
                self.refer(Exposure, entry.exposure)
                self.refer(Claim, *entry.depends_on)
                self._files(entry.files)
            case entries.MessageDef(message=message, files=files) if files:
                require(hasattr(message, "files"), "a model's reply holds files")
                self._files(files)
            case entries.EntryDef():
                self.refer(Exposure, entry.exposure)
                self._values([entry.value])
            case entries.Began():
                self._values([*entry.call.values(), entry.shared, *entry.limits.values()])
            case entries.Started():
                self._values(entry.arguments.values())
                if entry.delivery:
                    self.refer(Exposure, entry.delivery.exposure)
                    self.refer(entries.EntryDef, *entry.delivery.shared.values())
            case entries.Restarted():
                self.refer(Exposure, entry.exposure, entry.below)
                self.refer(Claim, *entry.claims)
            case entries.Ended():
                self._values(self.in_result(entry.result))
            case entries.Returned():
                self._values([entry.value])
            case entries.Retried():
                self._values(entry.limits.values())
            case entries.Spent():
                self.refer(BaseMessage, entry.instructions)
            case entries.Replied():
                self.refer(AssistantMessage, entry.message)
            case entries.Wrote() | entries.Ran():
                self.refer(Exposure, entry.exposure)
            case entries.Claimed():
                self.refer(Claim, entry.claim)
                if entry.support is not None or self._unpacker.get(entry.claim).kind is Kind.DECISION:
                    self._support(entry.support)
            case entries.Asked():
                self._values(entry.defaults.values())

    def refer(self, kind: Any, *numbers: ObjectId | None) -> list[Packed]:
        known = self._unpacker.objects
        for number in numbers:
            if number is not None and not (number < len(known) and isinstance(known[number], kind)):
                raise ValueError(f"object {number} is missing or of another kind")
        return []

    def content(self, sha256: str) -> list[Packed]:
        require(sha256 in self._unpacker.contents, "a file's content is missing")
        return []

    def in_result(self, result: StoredResult) -> list[Packed]:
        self.refer(Exposure, result.exposure)
        self.refer(Claim, *result.claims)
        self.refer(BaseMessage, *result.messages)
        return [result.value]

    def _files(self, files: tuple[Packed, ...]) -> None:
        require(all(isinstance(each, dict) and "file" in each for each in files), "a file is of another kind")
        self._values(files)

    def _values(self, level: Iterable[Packed]) -> None:
        for _ in range(MAX_DEPTH + 2):
            if not (level := [part for each in level for part in self._parts(each)]):
                return
        raise ValueError("a value is nested too deeply")

    def _parts(self, packed: Packed) -> Iterable[Packed]:
        if not isinstance(packed, dict):
            return packed if isinstance(packed, list) else ()
        require(len(packed) == 1 and packed.keys() <= KINDS.keys(), "a value is of no known kind")
        [(kind, body)] = packed.items()
        body = msgspec.convert(body, KINDS[kind].body)
        self._met.add(current_name(body[0]) if kind == "record" else kind)
        return KINDS[kind].parts(self, body)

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
            require(finding.kind not in ("echo", "copy") or finding.sources, flaw)
