"""The journal's format: lines of JSON, one entry each. Stored runs depend on every name here.

`Packed` values are explained in `value_codec`. An `ObjectId` is a position among the `...Def` entries.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta, Struct

from actors.calls.call import CallKind
from actors.calls.limits import Usage
from actors.calls.remote_caller import NOBODY, RemoteCaller
from actors.calls.result import Failure, Fix, PendingKind, Rule
from actors.evidence.claims import Kind
from actors.evidence.exposure import ExposureRoute, Trust
from actors.model.messages import Message
from actors.model.protocol import TokenUsage
from actors.values.copying import exact
from actors.values.ids import Path
from supervisors.store import StoreError

Packed: TypeAlias = Any
Number: TypeAlias = Annotated[int, Meta(ge=0, le=2**53)]
ObjectId: TypeAlias = Number
CallId: TypeAlias = Annotated[tuple[Number, ...], Meta(min_length=1)]
CallPath: TypeAlias = Annotated[Path, Meta(min_length=1)]
Time: TypeAlias = Annotated[float, Meta(ge=0, le=1e11)]  # seconds since 1970, within any calendar's reach


class Line(Struct, tag=True, omit_defaults=True, kw_only=True):
    pass


class ExposureDef(Line):
    old: ObjectId | None = None
    new: ObjectId | None = None
    route: ExposureRoute | None = None
    source: str | None = None
    content: bytes | None = None


class RecalledDef(Line):
    """An exposure that a conversation keeps."""

    name: str
    kept: tuple[str, float, Number]
    marks: Number = 0


class HeardDef(Line):
    trust: Trust
    origin: str
    text: str = ""
    time: float = 0
    unless: str = ""


class VeiledDef(Line):
    behind: ObjectId


class ClaimDef(Line, kw_only=True):
    statement: str
    kind: Kind
    author: CallPath
    call: CallId
    run_id: str
    number: Number
    goals: tuple[str, str, str]
    exposure: ObjectId | None = None
    depends_on: tuple[ObjectId, ...] = ()
    supports: bool = True
    source: str | None = None
    model: str | None = None
    quote: str | None = None
    key: str | None = None
    presumed: tuple[tuple[str, Path], ...] = ()
    circular: Path | None = None
    blind: Path | None = None
    flaw: str | None = None
    tool: Path | None = None
    content: bytes | None = None
    identifies: bool = False
    asked: str = ""
    text: str = ""
    surroundings: str = ""
    files: tuple[Packed, ...] = ()
    private: bool = False


class ContentDef(Line):
    """A file's bytes. Values name them by their digest, so they are stored once under any name."""

    data: bytes


class MessageDef(Line):
    message: Message  # without its files
    files: tuple[Packed, ...] = ()


class EntryDef(Line):
    value: Packed
    author: Path
    exposure: ObjectId | None


class StoredError(Struct, omit_defaults=True):
    status: Failure
    message: str
    path: Path
    rule: Rule | None = None
    exception: str | None = None
    traceback: str | None = None
    fix: Fix | None = None
    summary: str | None = None
    partial: str | None = None


class StoredResult(Struct, omit_defaults=True):
    id: CallId
    path: CallPath
    usage: Usage
    value: Packed = None
    error: StoredError | None = None
    exposure: ObjectId | None = None
    claims: tuple[ObjectId, ...] = ()
    messages: tuple[ObjectId, ...] = ()


class Delivery(Struct):
    """What it takes to hand an Actor a message again."""

    starter: int  # a place
    actor: int  # among those that the starter started
    goals: tuple[str, str, str]
    constraints: list[tuple[str, Path]]
    shared: dict[str, ObjectId]
    exposure: ObjectId | None
    presumed: tuple[tuple[str, Path], ...]
    blind: Path | None


class Began(Line):
    """Always first, apart from the objects that it names."""

    call: dict[str, Packed]
    goal: str
    constraints: tuple[str, ...]
    shared: Packed
    limits: dict[str, Packed]
    origin: dict[str, Any]  # the caller's own note of how to make the app again
    caller: RemoteCaller = NOBODY
    nonce: str = ""
    # Journals of the first release have none of these.
    has_deps: bool | None = None
    inherited: tuple[str, ...] = ()  # the limits that came from the app, not from this run's own options
    folder: str | None = None
    piped: bool | tuple[str, ...] = False


class Started(Line, kw_only=True):
    id: CallId
    kind: CallKind
    name: str
    depth: int
    time: Time
    goal: str | None = None  # if not its caller's
    arguments: dict[str, Packed] = {}
    admitted: bool = True
    place: int | None = None
    key: str = ""
    context: str | None = None  # a digest of what, besides its name, arguments and goal, makes it this call
    suspect: bool = False
    delivery: Delivery | None = None
    judges: str | None = None  # the statement, for people to read
    follows: tuple[Number, ...] = ()  # in a fork: the `RecordedCall.id` that it is paired with


class Progress(Struct, omit_defaults=True):
    """How far an Actor's handler got, in the positions that `supervisors.replay.progress` counts."""

    stopped: Number | None = None
    cancelled: tuple[Number, ...] = ()  # the waits that ended in a cancellation
    altered: bool = False  # middleware replaced its reply, or failed after it


class Restarted(Line):
    id: CallId
    time: Time
    error: StoredError
    exposure: ObjectId | None
    below: ObjectId | None
    claims: tuple[ObjectId, ...]
    missed: bool = False  # a try at a message that did not reach its Actor
    cut_after: float | None = None  # as in `Ended`
    progress: Progress | None = None
    in_doubt: bool = False  # the try was an effect, whose outcome is unknown


class Stopped(Line):
    """This call was told to stop. Its clean-up and its end follow."""

    id: CallId
    status: Failure


class Ended(Line):
    result: StoredResult
    time: Time
    stands: bool = True  # if not, it was stopped from outside, and would run again
    doubts: tuple[tuple[Path, bool], ...] = ()
    handled: bool = False  # a message that reached its Actor
    cut_after: float | None = None  # seconds after which that handler was stopped
    progress: Progress | None = None
    continues: ObjectId | None = None  # its messages follow those of the result that ended with this one


class Spent(Line):
    """One try at a model request."""

    id: CallId
    model: str
    usage: TokenUsage
    cost: float | None
    started: Time
    time: Time
    error: str | None = None
    calls: int = 0  # only for a remote agent, which reports all that it spent at once
    # These are masked, as they are only for people to read.
    instructions: ObjectId | None = None  # a message with the system prompt
    fault: str = ""  # what the provider said, if the request failed


class Replied(Line):
    id: CallId
    key: str  # empty, except in journals of the first release
    message: ObjectId
    usage: TokenUsage | None
    finish: str
    cut_by: tuple[Rule, str] | None = None
    is_last: bool = False  # the agent had reached that limit, and this is its report
    # On an agent's first reply, and its first after a resume: digests of its instructions and of its tools.
    prompt: tuple[str, str] | None = None


class Cut(Line):
    """A MiniAgent's conversation was compacted when it had `length` messages. Positions count those."""

    id: CallId
    time: Time
    length: Number
    tokens: tuple[Number, Number]  # before and after
    stubbed: Number
    shortened: dict[Number, Number]
    summarised: Number
    summary: tuple[str, str] | None = None  # if it is new: the model's notes, and the whole message


class Effect(Line):
    """This tool is about to have its effect."""

    id: CallId
    settles: int | None = None  # the place of an earlier effect, which a person has now accounted for


class Returned(Line):
    """This tool has had its effect and given this value, which middleware may yet replace or fail on."""

    id: CallId
    value: Packed


class Delegated(Line):
    """A remote agent has taken this call as that task. With None, the task has ended without a result."""

    id: CallId
    task: str | None


class Wrote(Line):
    source: str
    write: bytes
    path: Path
    exposure: ObjectId | None


class Ran(Line):
    """A tool that may change any file began at `start`. A second entry adds its `end`, in nanoseconds."""

    path: CallPath
    exposure: ObjectId | None
    start: int
    end: int | None = None


class Named(Line):
    """This source is that file, which its name does not tell."""

    source: str
    file: str


class Claimed(Line):
    claim: ObjectId
    time: Time
    support: Packed = None  # for a decision


class Asked(Line):
    id: str
    call: CallId
    kind: PendingKind
    goals: tuple[str, str, str]
    question: str
    time: Time
    defaults: dict[str, Packed] = {}
    edit: dict[str, Any] = {}  # what a person had changed by then, as in `Edited`


class Edited(Line):
    """A person has changed these arguments of the call. They are plain JSON."""

    id: CallId
    time: Time
    arguments: dict[str, Any]


class Suspended(Line):
    time: Time
    pending: list[str]
    # If set, `pending` has only what is new since the last suspension, and these no longer wait.
    gone: list[str] | None = None


class Resumed(Line):
    time: Time


class Retried(Line):
    """The run had ended badly, and is to go on under these limits."""

    time: Time
    limits: dict[str, Packed]


class Joined(Line):
    """This MiniAgent takes a turn of the conversation that the store keeps under this key."""

    id: CallId
    conversation: str


class ListedTool(Struct, omit_defaults=True):
    name: str
    description: str
    schema: dict[str, Any]
    has_effect: bool = True
    evidence: bool = True
    notes: tuple[str, str] | None = None


class Listed(Line):
    """What a toolset offered, so that a replay need not ask its server."""

    toolset: str
    tools: list[ListedTool]


class Forked(Line):
    """The run follows this copy of another, up to that position in its journal."""

    archive: dict[str, Any]
    until: Number


class HeldUp(Line):
    """A worker had the run, and could not carry it on."""

    time: float
    why: str


Definition = ExposureDef | RecalledDef | HeardDef | VeiledDef | ClaimDef | ContentDef | MessageDef | EntryDef
Entry = (
    (Definition | Began | Started | Restarted | Ended | Spent | Replied | Effect | Wrote | Claimed | Asked)
    | (Returned | Delegated | Suspended | Resumed | Retried | HeldUp | Cut | Ran | Named | Edited)
    | (Joined | Listed | Forked | Stopped)
)


def _plain(value: object) -> str:
    if isinstance(value, str):  # such as an Answer that is put to a person again
        return exact(value)
    raise TypeError(f"a {type(value).__name__} stands where the runtime expects a plain number or text")


_encoder, _decoder = msgspec.json.Encoder(enc_hook=_plain), msgspec.json.Decoder(Entry)
# Marks a line with half a surrogate pair in it, which only the standard library's JSON carries.
_NOT_UNICODE = b"!"


def encode(entry: Struct) -> bytes:
    try:
        return _encoder.encode(entry)
    except UnicodeEncodeError:
        return _NOT_UNICODE + json.dumps(msgspec.to_builtins(entry, enc_hook=_plain)).encode()


def damaged(flaw: object) -> StoreError:
    return StoreError(f"The run's journal is damaged: {str(flaw)[:300]}. Restore the store from a backup.")


def decode(chunks: Iterable[bytes], decoder: msgspec.json.Decoder[Any] = _decoder) -> Iterator[Any]:
    """A conversation's log has lines of its own, and so its own decoder."""
    for chunk in chunks:
        for line in chunk.split(b"\n"):
            try:
                odd = line.startswith(_NOT_UNICODE)
                yield msgspec.convert(json.loads(line[1:]), decoder.type) if odd else decoder.decode(line)
            except (ValueError, RecursionError) as error:
                raise damaged(error) from None
