"""One node of the live tree: what is known about a call, from its submission to its result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from actors.calls.call import Call, CallKind, CallTarget
from actors.calls.envelope import Envelope
from actors.calls.limits import Restart, Usage
from actors.calls.result import Failure, Fix, Result
from actors.calls.snapshot import SharedEntry, SharedSnapshot
from actors.evidence.exposure import Exposure
from actors.values.frozen import FrozenDict
from actors.values.ids import CallId, Path
from supervisors.budget.budget import Budget
from supervisors.budget.deadline import Deadline, time_left
from supervisors.policy.authority import Lineage
from supervisors.provenance.provenance import Provenance
from supervisors.tree.run_state import RunState

Body: TypeAlias = Callable[["Invocation"], Awaitable[Any]]
_NO_USAGE = Usage()
_NO_CHILDREN = FrozenDict()  # most calls make none, and need no dict of their own


class StopReason(NamedTuple):
    status: Failure
    why: str
    fix: Fix | None = None


class Spending(Struct, gc=False):
    """Of a whole subtree, so far."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0


class Precedent(Struct):
    """The envelope of a caller's latest call without options, and what it was derived from."""

    target: CallTarget
    above: Envelope  # this and the exposure were the caller's at the time
    exposure: Exposure | None
    envelope: Envelope


class TaskState(Struct, eq=False):
    """How a call's code is getting on. `lifetime` keeps it."""

    body: Body | None = None
    restart: Restart | None = None
    attempt: int = 0
    started_at: float | None = None
    handle: asyncio.Task[None] | None = None
    running: bool = False  # its own code is running, as opposed to waiting for children
    in_thread: bool = False
    waits: set[asyncio.Future[None]] | None = None  # what its code awaits from its ctx, if anyone watches
    wake: asyncio.Future[None] | None = None
    timer: asyncio.TimerHandle | None = None
    waits_for: Invocation | None = None  # a sibling that must end before it may go on
    holds_up: tuple[Invocation, ...] = ()  # the siblings that have waited for it

    deadline: Deadline[Invocation] | None = None  # the innermost that covers it
    own_deadline: Deadline[Invocation] | None = None
    group_deadline: Deadline[Invocation] | None = None

    stop_reason: StopReason | None = None
    is_final: bool = False  # it was stopped from outside, which rules out a restart
    unwinding: set[Invocation] | None = None  # children that must end before its grace period begins
    abandoned: bool = False
    on_abandon: Callable[[], None] | None = None  # gives back what its stuck code still holds
    owned: tuple[()] | list[Callable[[], None]] = ()  # stops what may not outlive this attempt

    unawaited: dict[Invocation, None] | None = None  # spawned calls whose failure would be its own
    # The tools at or below it whose outcome is unknown, each with whether it has an effect.
    unknown_outcomes: tuple[tuple[Path, bool], ...] = ()
    concluded: Result[Any] | None = None  # its result, while that is being recorded
    listeners: tuple[Callable[[Invocation], None], ...] = ()

    @property
    def effect_in_doubt(self) -> bool:
        return any(has_effect for _, has_effect in self.unknown_outcomes)


class Invocation(Struct, eq=False):
    run: RunState[Invocation]
    parent: Invocation | None
    id: CallId
    order: CallId  # like `id`, which a resume may replace with the recorded one
    call: Call[Any]
    target: CallTarget
    envelope: Envelope
    shared: SharedSnapshot
    budget: Budget
    task: TaskState
    group: Budget | None = None  # the limits of the gather or run that it directly belongs to
    tool_call_id: str | None = None
    arguments: dict[str, Any] = {}

    # Set on admission.
    lineage: Lineage = ()
    own: Budget | None = None  # the limits that this call itself carries

    children: dict[Invocation, None] = _NO_CHILDREN  # those that have not ended
    submitted: int = 0
    result: Result[Any] | None = None

    # Of its latest children, so that a loop of calls to one target is judged and prepared once.
    last_allowed: CallTarget | None = None
    last_lineage: Lineage = ()
    precedent: Precedent | None = None

    # Each is made on first use.
    spent: Spending | None = None
    seen: Provenance | None = None
    record: Any = None  # the recorder's
    state: Any = None  # its body's

    def __repr__(self) -> str:
        return f"<Invocation {self.id} {' > '.join(self.envelope.path)}>"

    @property
    def kind(self) -> CallKind:
        return self.target.kind

    @property
    def exposure(self) -> Exposure | None:
        if self.seen is not None:
            return self.seen.exposure
        # A tool's result tells of its caller's sources only if its arguments could, which `Facts` decides.
        return None if self.target.kind == "tool" else self.envelope.exposure

    @property
    def for_a_model(self) -> bool:
        """Whether it is a MiniAgent, or has one above it."""
        node: Invocation | None = self
        while node is not None and node.target.kind != "agent":
            node = node.parent
        return node is not None

    def provenance(self) -> Provenance:
        if self.seen is None:
            self.seen = Provenance(self.exposure, self.run.transcripts)
        return self.seen

    def read(self, entry: SharedEntry) -> SharedEntry:
        """Take an entry of the snapshot, and with it what is behind it."""
        if entry.exposure or entry.found:
            self.provenance().read(entry)
        return entry

    def on_end(self, listener: Callable[[Invocation], None]) -> None:
        if self.result is not None:
            listener(self)
        else:
            self.task.listeners += (listener,)

    def count(self, calls: int, budget: Budget) -> None:
        """Count calls below this one, made under that budget."""
        for each in budget.chain:
            each.calls += calls
        node: Invocation | None = self
        while node is not None:
            if (spent := node.spent) is None:
                spent = node.spent = Spending()
            spent.calls += calls
            node = node.parent

    def charge(self, tokens: int, cost: float | None) -> None:
        node: Invocation | None = self
        while node is not None:
            spent = node.spent = node.spent or Spending()
            spent.tokens += tokens
            spent.cost = None if cost is None or spent.cost is None else spent.cost + cost
            node = node.parent

    def usage(self) -> Usage:
        spent = self.spent
        return _NO_USAGE if spent is None else Usage(spent.calls, spent.tokens, spent.cost)

    def time_left(self) -> float:
        return time_left(self.task.deadline, self.run.loop.time())
