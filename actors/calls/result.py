"""How a call ended."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, NoReturn, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from actors.calls.call import Call
from actors.calls.limits import Usage
from actors.evidence.claims import Claim, Goals
from actors.evidence.counting.count import count_among
from actors.evidence.exposure import Exposure, sources_in
from actors.evidence.source_names import SourceNames
from actors.evidence.support import Support
from actors.model.messages import Message
from actors.values.copying import Copier, Portable
from actors.values.ids import CallId, Path
from actors.values.options import strings

T = TypeVar("T", covariant=True)

Failure = Literal[
    "failed", "refused", "timed_out", "cancelled", "insufficient_evidence", "needs_input", "interrupted"
]
Status = Literal["ok"] | Failure
Rule = Literal[
    "cycle",
    "max_depth",
    "max_calls",
    "max_tokens",
    "max_cost",
    "max_turns",
    "undeclared",
    "indirect",
    "denied",
    "steered",
    "invalid_arguments",
]


class Fix(Struct, frozen=True):
    """The setting that would allow a call, so that each interface can name it in its own terms."""

    setting: str
    """A field of `Limits` or `Policy`, or `uses`, `grant`, `max_turns`, `output_cap` or `price`."""
    value: Any
    """The limit that was reached, or the entry to add or remove."""
    text: str
    """The change in Python, as the error's message has it."""
    owner: str = ""
    """Whose limit it is."""

    @property
    def is_limit(self) -> bool:
        """Whether the fix is to raise a limit."""
        return self.setting.startswith("max_") or self.setting == "timeout"


class Error(Struct, frozen=True):
    """Why a call did not end `ok`. `path` is where it first went wrong, which may be further down."""

    status: Failure
    rule: Rule | None
    message: str
    path: Path
    exception: type[BaseException] | None = None
    traceback: str | None = None
    fix: Fix | None = None
    summary: str | None = None
    """If the message quotes a person or middleware: the same without their words."""
    partial: str | None = None
    """What an agent that reached a limit said, in its last turn, that it had found."""

    @classmethod
    def at(
        cls,
        path: Path,
        status: Failure,
        why: str,
        rule: Rule | None = None,
        fix: Fix | None = None,
        summary: str | None = None,
    ) -> Error:
        """An error whose message has a heading with the status and the path, and then `why`."""
        heading = _heading(path, status, rule)
        return cls(status, rule, heading + why, path, None, None, fix, summary and heading + summary)

    @property
    def why(self) -> str:
        """The message without its heading."""
        return self.message.removeprefix(_heading(self.path, self.status, self.rule))

    def __str__(self) -> str:
        return self.message


def _heading(path: Path, status: Failure, rule: Rule | None) -> str:
    return f"{status.replace('_', ' ').capitalize()}{f' ({rule})' if rule else ''}: {' > '.join(path)}\n"


PendingKind = Literal["approval", "question", "effect"]


class Pending(Struct, frozen=True):
    """Something that waits for a person: a call to approve, a question, or an effect of unknown outcome."""

    id: str
    kind: PendingKind
    path: Path
    goals: Goals
    question: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.id} ({self.kind}) {' > '.join(self.path)}"


class Outcome(Struct, Portable, frozen=True, kw_only=True):
    """What every result has."""

    usage: Usage
    call: Call[Any]
    path: Path
    id: CallId
    order: CallId  # like `id`, but always in the order of submission, also after a resume
    run_id: str
    claims: tuple[Claim, ...] = ()
    messages: tuple[Message, ...] = ()
    exposure: Exposure | None = None

    def support(self, statement: str, given: str | Iterable[str] = ()) -> Support:
        """Count the support for `statement` among the claims of this call and of all calls below it.

        `given` names sources that everyone was handed, which then count for nobody.
        """
        known = SourceNames(os.getcwd(), dict.fromkeys(sources_in(self.exposure)) if given else {})
        names = [known.meant(name)[0] for name in strings("given=", given)]
        return count_among(self.claims, statement, names)

    def _crossed(self, copier: Copier) -> Any:
        call = self.call.receipt(copier.brief)
        if isinstance(self, Ok):
            return replace(self, call=call, value=copier(self.value))
        return replace(self, call=call)

    def _plain(self) -> Any:
        fields = asdict(self)
        del fields["exposure"], fields["order"]
        call = {"name": self.call.name, "arguments": self.call.receipt().kwargs}
        return {"status": fields["status"]} | fields | {"call": call}

    def _identity(self) -> Any:
        return self.path, self.value if isinstance(self, Ok) else asdict(self)["status"]


class Ok(Outcome, Generic[T], frozen=True, kw_only=True):
    """The result of a call that succeeded, with its return value in `value`.

    Like `Err`, it has the `call`, its `path`, `id` and `run_id`, the `usage` of its subtree, the `claims`
    behind it and, for a MiniAgent, its `messages`.
    """

    value: T
    status: Literal["ok"] = "ok"

    def unwrap(self) -> T:
        """Return the call's value. On an `Err` this raises `CallFailed`."""
        return self.value

    def __repr__(self) -> str:
        return f"Ok({self.value!r}, path={self.path}, usage={self.usage})"


class Err(Outcome, frozen=True, kw_only=True):
    """The result of a call that did not succeed. `status` says how it ended, and `error` why.

    With the status `needs_input`, `pending` lists what waits for a person. The other fields are as in `Ok`.
    """

    status: Failure
    error: Error
    pending: tuple[Pending, ...] = ()

    @property
    def partial(self) -> str | None:
        """What an agent that reached a limit had found, and what was left. It is a model's inference."""
        return self.error.partial

    def unwrap(self) -> NoReturn:
        """Raise `Refused` if a rule refused the call, and `CallFailed` otherwise."""
        raise (Refused if self.status == "refused" else CallFailed)(self)

    def __repr__(self) -> str:
        return f"Err({self.error.message!r}, path={self.path}, usage={self.usage})"


Result: TypeAlias = Ok[T] | Err


class CallFailed(Exception):
    """A call did not end `ok`. A skill that lets this through ends with the same status and rule."""

    def __init__(self, result: Err) -> None:
        super().__init__(result.error.message)
        self.result = result
        if result.error.traceback:
            self.add_note(result.error.traceback)


class Refused(CallFailed):
    """A rule did not allow the call. `result.error.rule` says which."""


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its effect happened. It is then never run again unasked."""


class Halt(Exception):
    """Ends the current call with an error that the runtime has already worded."""

    partial: str | None = None

    def __init__(
        self,
        status: Failure,
        why: str,
        rule: Rule | None = None,
        path: Path = (),
        *,
        fix: Fix | None = None,
        summary: str | None = None,
    ) -> None:
        super().__init__(why)
        self.status = status
        self.rule, self.fix, self.summary = rule, fix, summary
        self.path = path  # where it went wrong, if that is further down


class InsufficientEvidence(Halt):
    """`ctx.decide` found too little. A skill that lets this through ends as `insufficient_evidence`."""

    def __init__(self, support: Support, help: str) -> None:
        super().__init__("insufficient_evidence", f"{support}\n{help}")
        self.support = support
