"""The one stream that spans, metrics and the live view all read."""

import time
from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct, field

from actors.calls.call import CallKind
from actors.calls.result import Error, Pending, Result
from actors.evidence.claims import Claim
from actors.evidence.support import Support
from actors.model.protocol import ModelRequest, ModelResponse, TokenUsage
from actors.values.ids import CallId, Path
from supervisors.store import Decision


class BaseEvent(Struct, frozen=True, kw_only=True, tag=True):
    """`id` and `path` are those of the call that the event is about."""

    id: CallId
    path: Path
    time: float = field(default_factory=time.time)


class CallStarted(BaseEvent, frozen=True, kw_only=True):
    """Every call has one, a refused call too. Its parent is `id[:-1]`."""

    run_id: str
    kind: CallKind
    depth: int
    goal: str
    arguments: Mapping[str, Any]
    tool_call_id: str | None = None


class CallRestarted(BaseEvent, frozen=True, kw_only=True):
    """A call starts again under its `Restart`. `error` is why the last attempt ended."""

    attempt: int
    error: Error


class CallEdited(BaseEvent, frozen=True, kw_only=True):
    """A call goes on with the changes that a person made. `arguments` has only those, as JSON data."""

    arguments: Mapping[str, Any]


class CallEnded(BaseEvent, frozen=True, kw_only=True):
    """Every call has exactly one, after those of all its children."""

    result: Result[Any]
    abandoned: bool = False


class ClaimMade(BaseEvent, frozen=True, kw_only=True):
    """A skill's claim, a judge's verdict or, with the `support` behind it, a decision."""

    claim: Claim
    support: Support | None = None


class InputNeeded(BaseEvent, frozen=True, kw_only=True):
    """A call has begun to wait for a person. The item is in the store by now."""

    pending: Pending


class InputGiven(BaseEvent, frozen=True, kw_only=True):
    """A person has decided the item `pending`, and `decision` says how."""

    pending: Pending
    decision: Decision


class ModelStarted(BaseEvent, frozen=True, kw_only=True):
    """One attempt at a request. A MiniAgent has one in flight at most."""

    model: str
    provider: str
    request: ModelRequest


class TextDelta(BaseEvent, frozen=True, kw_only=True):
    """The next piece of a model's reply, as it streams in."""

    text: str


class ReasoningDelta(BaseEvent, frozen=True, kw_only=True):
    """The next piece of a model's reasoning, if its provider shows that."""

    text: str


class ModelEnded(BaseEvent, frozen=True, kw_only=True):
    """`usage` and `cost` are what was charged. With no `response`, `error` is the exception's class name."""

    response: ModelResponse | None
    usage: TokenUsage
    cost: float | None
    error: str | None = None


class ModelWaiting(BaseEvent, frozen=True, kw_only=True):
    """A request met a passing fault, and is sent again in `seconds`."""

    seconds: float
    reason: str


class Compacted(BaseEvent, frozen=True, kw_only=True):
    """Old parts of a MiniAgent's conversation gave way. `summary` is None if dropping results was enough."""

    tokens_before: int
    tokens_after: int
    summary: str | None = None


Event = (
    CallStarted
    | CallRestarted
    | CallEdited
    | CallEnded
    | ClaimMade
    | InputNeeded
    | InputGiven
    | ModelStarted
    | TextDelta
    | ReasoningDelta
    | ModelEnded
    | ModelWaiting
    | Compacted
)


class Observer(Protocol):
    """Follows one run. It is called on the event loop, so it must neither block nor raise."""

    def notify(self, event: Event) -> None: ...

    def enter(self, call: CallId) -> None:
        """Called in the call's own task, after `CallStarted` and before any of its code."""
        return None
