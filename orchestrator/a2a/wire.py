"""What we add to A2A: a caller's circumstances in a message's metadata, and how a task ended.

Everything here is plain JSON, as protobuf's `MessageToDict` gives it and `ParseDict` takes it.
"""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from actors.calls.limits import Usage
from actors.calls.remote_caller import NOBODY, RemoteCaller
from actors.calls.result import Ok, Result, Rule, Status
from actors.values.encoding import to_json
from actors.values.ids import Path
from orchestrator.a2a.parts import UNWRITABLE, Json, parts_for, whole

CARD = "/.well-known/agent-card.json"
KEY = "orchestrator"
MAX_BYTES, MAX_PATH, MAX_NAME, MAX_CONSTRAINTS = 256 * 1024, 256, 256, 1_000
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_STATES = {
    "ok": "TASK_STATE_COMPLETED",
    "refused": "TASK_STATE_REJECTED",
    "cancelled": "TASK_STATE_CANCELED",
    "needs_input": "TASK_STATE_INPUT_REQUIRED",
}


class BadMetadata(ValueError):
    """The message is fit to show to whoever sent it."""


def metadata_for(caller: RemoteCaller) -> Json:
    """For a message. Raises `BadMetadata` for what a receiver would refuse."""
    fields = msgspec.json.decode(to_json(caller, strict=True))
    traceparent = fields.pop("traceparent", None)
    fields["limits"] = {name: limit for name, limit in fields.get("limits", {}).items() if limit is not None}
    fields["path"] = [_tidy(name) for name in fields.get("path", ())]
    metadata = {KEY: fields} | ({"traceparent": traceparent} if traceparent else {})
    caller_from(metadata)
    return metadata


def _tidy(name: str) -> str:
    """A MiniAgent's name is any label."""
    return "".join(letter if letter.isprintable() else " " for letter in name[:MAX_NAME])


def caller_from(metadata: Mapping[str, Any] | None, traceparent: str | None = None) -> RemoteCaller:
    """For `app.run(caller=)`, from a message's metadata and the request's `traceparent` header.

    Raises `BadMetadata`. Unknown keys are passed over, and so is a malformed header, as W3C asks.
    """
    metadata = metadata or {}
    stated = metadata.get("traceparent")
    if stated is not None and not (isinstance(stated, str) and _TRACEPARENT.fullmatch(stated)):
        raise BadMetadata("metadata.traceparent is not a W3C traceparent of version 00.")
    fields = metadata.get(KEY, {})
    if len(to_json(fields).encode()) > MAX_BYTES:
        raise BadMetadata(f"metadata.{KEY} is over {MAX_BYTES:,} bytes. Shorten the constraints and goals.")
    try:
        caller = msgspec.convert(whole(fields), RemoteCaller)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BadMetadata(f"metadata.{KEY} is not valid: {error}") from None
    if not (_is_path(caller.path) and _is_path(caller.marks)):
        raise BadMetadata(
            f"metadata.{KEY}.path takes up to {MAX_PATH} names of up to {MAX_NAME} printable characters."
        )
    if len(caller.constraints) > MAX_CONSTRAINTS:
        raise BadMetadata(f"metadata.{KEY}.constraints takes up to {MAX_CONSTRAINTS:,} entries.")
    header = traceparent if traceparent and _TRACEPARENT.fullmatch(traceparent) else None
    return msgspec.structs.replace(caller, traceparent=stated or header)


def _is_path(names: Path) -> bool:
    return len(names) <= MAX_PATH and all(len(name) <= MAX_NAME and name.isprintable() for name in names)


class Report(Struct, frozen=True, omit_defaults=True):
    """All that a remote caller learns of a run, apart from its value.

    `loop` is the path of a cycle that goes through the caller. `held` says that the run waits for the
    receiver's own people, so the caller has nothing to answer.
    """

    status: Status
    rule: Rule | None = None
    calls: Annotated[int, Meta(ge=0)] = 0
    tokens: Annotated[int, Meta(ge=0)] = 0
    cost: Annotated[float, Meta(ge=0)] | None = 0.0
    loop: Path = ()
    held: bool = False

    @property
    def usage(self) -> Usage:
        return Usage(self.calls, self.tokens, self.cost)


class Ending(Struct, frozen=True):
    """For a task: its `TaskState` by name, its status message's text and metadata, and its artifact."""

    state: str
    text: str
    metadata: Json
    artifact: Json | None


def ending_of(result: Result[Any], caller: RemoteCaller = NOBODY) -> Ending:
    """No error's text is in it. Put `metadata` on the status message or on the task, whatever the state."""
    rule, loop, held, artifact = None, Path(), False, None
    status: Status = result.status
    if isinstance(result, Ok):
        try:
            artifact = {"artifactId": "result", "name": "result", "parts": parts_for(result.value)}
        except UNWRITABLE:
            status = "failed"
    else:
        rule = result.error.rule
        if rule == "cycle" and result.error.path[-1] in caller.path:
            loop = (*caller.path, *map(_tidy, result.error.path))
        held = bool(result.pending) and all(item.kind != "question" for item in result.pending)
    usage = result.usage
    report = Report(status, rule, usage.calls, usage.tokens, usage.cost, loop, held)
    text = status + (f" ({rule})" if rule else "")
    metadata = {KEY: msgspec.json.decode(msgspec.json.encode(report))}
    return Ending(_STATES.get(status, "TASK_STATE_FAILED"), text, metadata, artifact)


def report_from(*places: Mapping[str, Any] | None) -> Report | None:
    """The first sound report in these metadata. Other agents send none."""
    for metadata in places:
        try:
            report = msgspec.convert(whole((metadata or {}).get(KEY)), Report)
        except msgspec.ValidationError:
            continue
        if _is_path(report.loop) and math.isfinite(report.cost or 0):
            return report
    return None
