"""What a journal tells a `RunView` beyond the public events. `id` is that of a call."""

from typing import Any, Literal

from msgspec import Struct

from actors.calls.result import Pending
from actors.model.messages import Message
from actors.values.ids import CallId
from supervisors.store import Decision, RunInfo


class RunDescribed(Struct):
    constraints: tuple[str, ...]
    limits: dict[str, Any]


class StatusRead(Struct):
    """Ends each read of a journal, with the decisions that were new in it."""

    info: RunInfo
    decisions: list[Decision]


class Mark(Struct):
    """A moment on the run's timeline. `active` says only that a process wrote something then."""

    kind: Literal["suspended", "resumed", "retried", "active"]
    time: float


class SourceRead(Struct):
    """Sources with the same `digest` of their text are copies."""

    source: str
    digest: bytes


class RequestSent(Struct):
    """Stands for `ModelStarted`, whose request the journal does not keep."""

    id: CallId
    model: str
    time: float
    instructions: Message | None = None
    fault: str = ""  # what the provider said, if the request failed


class JudgeStarted(Struct):
    """A judge that answers "unknown" makes no claim, so nothing else names its statement."""

    id: CallId
    statement: str


class ReplyRecorded(Struct):
    id: CallId
    message: Message


class EffectStarted(Struct):
    id: CallId


class CallsAdjusted(Struct):
    """A refused call is not charged, and those that a remote agent made are."""

    id: CallId
    calls: int


class InputAsked(Struct):
    """Every request to a person. Only those that still wait get an `InputNeeded`."""

    id: CallId
    pending: Pending
    time: float


class InputWithdrawn(Struct):
    """The item waits no longer, though nobody decided it."""

    id: CallId
    item: str


RunDetail = RunDescribed | StatusRead | Mark | SourceRead
CallDetail = (
    RequestSent | JudgeStarted | ReplyRecorded | EffectStarted | CallsAdjusted | InputAsked | InputWithdrawn
)
Detail = RunDetail | CallDetail
