"""A conversation's stored format. It shares a journal's definitions of messages, claims and exposures."""

from typing import Literal

import msgspec

from actors.agent.context_window import Cuts
from actors.values.ids import Path
from supervisors.journal.entries import Definition, Line, Number, ObjectId, Time
from supervisors.store import RunStatus


class Created(Line):
    """Always first, since a log cannot be empty."""


class Opened(Line):
    """A turn begins, or is taken up again. It has the conversation to itself until it has `Stopped`."""

    turn: str
    run_id: str
    asked: str
    time: Time


class Said(Line):
    """A turn now has `total` messages. The new ones are left out if another turn has come in between."""

    turn: str
    total: Number
    messages: tuple[ObjectId, ...] = ()


class Learnt(Line):
    """What stands behind the messages and effects that follow."""

    exposure: ObjectId | None = None
    claims: tuple[ObjectId, ...] = ()
    writes: tuple[tuple[str, bytes, Path], ...] = ()
    periods: tuple[tuple[Path, int, int], ...] = ()


class Shortened(Line):
    """How the conversation is compacted from now on."""

    cuts: Cuts
    notes: str


class Step(Line, kw_only=True):
    """A call at any depth of a turn. `under` is the id of the model's tool call that led to it."""

    turn: str
    call: str
    under: str | None
    name: str
    arguments: str  # empty if no model has seen them
    likeness: str | None  # for an effect that must not happen twice


class Acted(Step, kw_only=True):
    """An effect that has "started" is of unknown outcome until a later entry says more."""

    state: Literal["started", "done", "failed"]
    result: str = ""


class Waits(Step, kw_only=True):
    item: str
    question: str


class Decided(Line):
    turn: str
    item: str


class Settled(Line):
    """A person has let a later call repeat this effect, so nobody is asked about it again."""

    turn: str
    call: str


class Stopped(Line):
    turn: str
    status: RunStatus
    answer: str = ""


class Told(Line):
    """The runtime's messages on what has become of a turn. That turn adds none of its own after these."""

    turn: str
    messages: tuple[ObjectId, ...]


Entry = (
    Definition
    | Created
    | Opened
    | Said
    | Learnt
    | Shortened
    | Acted
    | Waits
    | Decided
    | Settled
    | Stopped
    | Told
)
decoder = msgspec.json.Decoder(Entry)
