"""One node of the live tree: what is known about a call, from its admission to its result."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from actors.call import Call, Target
from actors.claims import Claim, place_of
from actors.envelope import Envelope
from actors.exposure import Exposure, Route, union
from actors.limits import Restart, Usage
from actors.model import Message
from actors.result import CallId, Err, Error, Failure, Ok, Outcome, Path, Result
from actors.snapshot import Entry, Snapshot
from actors.values import Portable, recopied
from supervisors.authority import Lineage
from supervisors.budget import Budget
from supervisors.clocks import Clock, time_left
from supervisors.events import CallEnded, CallKind, CallStarted
from supervisors.evidence.knowledge import Knowledge
from supervisors.failures import is_passing, with_note
from supervisors.places import Place, Record
from supervisors.progress import Tracker
from supervisors.transcripts import Transcript, after

if TYPE_CHECKING:
    import asyncio

    from supervisors.hosting import Host
    from supervisors.supervisor import Supervisor

_NO_USAGE = Usage()


@dataclass(slots=True, eq=False, repr=False)
class Invocation:
    run: Supervisor
    parent: Invocation | None
    id: CallId
    call: Call[Any]
    kind: CallKind
    envelope: Envelope
    budget: Budget

    order: CallId = field(init=False)  # its id, but for a resume, which brings the recorded one
    shared: Snapshot = field(init=False)
    exposure: Exposure | None = field(init=False)
    children: dict[Invocation, None] = field(init=False)

    # Set on admission.
    target: Target = field(init=False)
    body: Callable[[Invocation], Awaitable[Any]] = field(init=False)
    arguments: dict[str, Any] = field(init=False)
    tool_call_id: str | None = None
    lineage: Lineage = ()
    own: Budget | None = None  # the limits that this call itself carries
    group: Budget | None = None  # the limits of the gather or run that it directly belongs to
    restart: Restart | None = None
    place: Place | None = None  # kept only where something may run again
    continued: bool = False  # it was interrupted, and a resumed run carries it on
    holding: tuple[Host, ...] = ()  # the Actors that are busy until this call ends

    # What it has done.
    submitted: int = 0
    cleared: Target | str | None = None  # its last allowed callee, which a loop need not have judged again
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    messages: tuple[Message, ...] = ()
    hosts: list[Host] | tuple[()] = ()  # the Actors that it started
    unawaited: dict[Invocation, None] | None = None  # spawned calls whose failure would be its own
    doubts: tuple[tuple[Path, bool], ...] = ()  # tools of unknown outcome, each with whether it has an effect
    result: Result[Any] | None = None

    # Evidence.
    handed: Sequence[Portable] = ()  # the claims and results among its arguments
    knowledge: Knowledge | None = None
    entries: set[Entry] | None = None  # those that it has read
    claimed: int = 0
    claims: dict[Claim, None] | None = None  # of its whole subtree
    below: Exposure | None = None  # of its children, whether or not it took their results

    # Kept by `lifetime`.
    started_at: float | None = None
    attempt: int = 0
    clock: Clock | None = None  # the innermost that covers it
    own_clock: Clock | None = None
    group_clock: Clock | None = None
    waits: set[asyncio.Future[None]] | None = None  # what its code awaits from its ctx, in a run with a store
    handled_at: float | None = None  # when a message reached its Actor
    stopped_at: float | None = None  # when that handler was told to stop
    tracker: Tracker | None = None  # of that handler's progress, in a run with a store
    likeness: str | None = None  # of an effect that something might repeat
    concluded: Result[Any] | None = None  # its result, while that is being written down
    running: bool = False  # its own code is running, as opposed to waiting for children
    in_thread: bool = False
    verdict: tuple[Failure, str] | None = None  # why it was told to stop
    final: bool = False  # a verdict from outside rules out a restart
    unwinding: set[Invocation] | None = None  # children that must end before its grace period begins
    abandoned: bool = False
    on_abandon: Callable[[], None] | None = None  # gives back what its stuck code still holds
    task: asyncio.Task[None] | None = None
    timer: asyncio.TimerHandle | None = None
    wake: asyncio.Future[None] | None = None

    listeners: tuple[Callable[[Invocation], None], ...] = ()

    def __post_init__(self) -> None:
        self.order, self.shared = self.id, self.envelope.shared
        # A tool's result tells of its caller's sources only if its arguments could: see `Observation`.
        self.exposure = None if self.kind == "tool" else self.envelope.exposure
        self.children, self.arguments = {}, {}

    def on_end(self, listener: Callable[[Invocation], None]) -> None:
        if self.result is not None:
            listener(self)
        else:
            self.listeners += (listener,)

    def receive(self, exposure: Exposure | None, route: Route | None = None) -> None:
        self.exposure = union(self.exposure, exposure, route)

    def knows(self) -> Knowledge:
        self.knowledge = self.knowledge or Knowledge()
        return self.knowledge

    def learn(self, things: Iterable[Portable]) -> list[Claim]:
        """Take in the claims, results and messages that came inside a value, and all that is behind them."""
        claims: list[Claim] = []
        messages = []
        for thing in things:
            if isinstance(thing, Claim):
                self.receive(thing.exposure, ("a claim of", thing.author))
                claims.append(thing)
            elif isinstance(thing, Outcome):
                self.receive(thing.exposure, ("a handed result of", thing.path))
                claims += thing.claims
            else:
                messages.append(thing)
        for told in self.run.transcripts.authors_of(messages) if messages else ():
            self.receive(told.exposure, ("the history of", told.path))
            claims += told.claims
        if claims:
            self.knows().unread.append(claims)
        return claims

    def learn_history(self, history: Sequence[Message]) -> Transcript | None:
        """Take in all that is behind these messages. Gives the transcript that they continue."""
        if base := self.run.transcripts.base_of(history):
            self.receive(base.result.exposure, ("the history of", base.result.path))
            self.knows().unread.append(base)
        self.learn(after(base, history))
        return base

    def read(self, entry: Entry) -> Entry:
        """Reading from the snapshot is receiving."""
        if (entry.exposure or entry.found) and entry not in (self.entries or ()):
            self.entries = self.entries or set()
            self.entries.add(entry)
            self.receive(entry.exposure, ("a snapshot entry of", entry.author))
            self.learn(entry.found)
        return entry

    def carry(self, claims: Iterable[Claim]) -> None:
        """Add to what its result will hold."""
        self.claims = self.claims or {}
        self.claims.update(dict.fromkeys(claims))

    def brings_news(self) -> bool:
        """Whether its result tells of anything that its caller had not seen already."""
        assert self.result is not None
        return self.result.exposure is not None and self.result.exposure is not self.envelope.exposure

    def take(self, child: Invocation) -> Result[Any]:
        """Hand over an ended child's result, and with it everything that the child had seen."""
        result = child.result
        assert result is not None
        if child.brings_news():
            self.receive(result.exposure, ("the result of", result.path))
        if result.claims:
            self.knows().unread.append(result.claims)
        return result

    def count(self, calls: int, budget: Budget) -> None:
        """Calls below this one, made under that budget."""
        for each in budget.chain:
            each.calls += calls
        node: Invocation | None = self
        while node is not None:
            node.calls += calls
            node = node.parent

    def charge(self, tokens: int, cost: float | None) -> None:
        node: Invocation | None = self
        while node is not None:
            node.tokens += tokens
            node.cost = None if cost is None or node.cost is None else node.cost + cost
            node = node.parent

    def time_left(self) -> float:
        return time_left(self.clock, self.run.loop.time())

    def usage(self) -> Usage:
        spent = self.calls or self.tokens or self.cost != 0
        return Usage(self.calls, self.tokens, self.cost) if spent else _NO_USAGE

    def announce(self) -> None:
        self.started_at = time.time()
        if self.run.journal is not None and not self.continued:
            self.run.journal.started(self)
        if self.run.observers:
            self.run.emit(
                CallStarted(
                    id=self.id,
                    path=self.envelope.path,
                    time=self.started_at,
                    run_id=self.run.run_id,
                    kind=self.kind,
                    depth=self.envelope.depth,
                    goal=self.envelope.goal,
                    arguments=self.arguments,
                    tool_call_id=self.tool_call_id,
                )
            )

    def refuse(self, error: Error) -> None:
        self.announce()
        self.finish(self.conclude(None, error))

    def replay(self, result: Result[Any]) -> None:
        """Answer with what an earlier attempt recorded. That call already had its events."""
        self.started_at, self.result = 0.0, result
        self._pass_up(result)

    def _pass_up(self, result: Result[Any]) -> None:
        """The parent's result will carry these claims whether or not the parent looks at this one."""
        assert self.parent is not None
        self.parent.carry(result.claims)
        if self.brings_news():
            self.parent.below = union(self.parent.below, result.exposure, ("the result of", result.path))
        if result.messages:
            self.run.transcripts.add(result)

    def conclude(self, value: Any, error: Error | None) -> Result[Any]:
        """Make its result and note it down. Nobody sees it before `finish`."""
        fields: dict[str, Any] = {
            "usage": self.usage(),
            "call": self.call,
            "path": self.envelope.path,
            "id": self.id,
            "order": self.order,
            "run_id": self.run.run_id,
            "messages": self.messages,
            "exposure": self.exposure if self.below is None else union(self.below, self.exposure),
        }
        if self.claims:
            fields["claims"] = tuple(sorted(self.claims, key=place_of))
        result: Result[Any]
        if error is None:
            result = Ok(value=value, **fields)
            if self.place is not None and self.place.keeps and self.run.strayed is None:
                self.place.keep(Record(recopied(result)))
        else:
            if len(self.id) == 1 and self.run.retry_advice and self.run.halted is None:
                error = with_note(error, self.run.retry_advice) if is_passing(error) else error
            pending = self.run.halted if self.run.halted and len(self.id) == 1 else ()
            result = Err(status=error.status, error=error, pending=pending, **fields)
        if self.run.journal is not None:
            self.run.journal.ended(self, result)
        return result

    def note_doubt(self) -> None:
        """Remember an effect of unknown outcome, so that it is not made again unasked."""
        if self.kind == "tool" and any(has_effect for _, has_effect in self.doubts):
            if self.likeness is not None:
                self.run.unknown_outcomes[self.likeness] = self.place
            if self.place is not None:
                self.place.in_doubt = True
                self.place.note_effect(self.call.name)

    def for_a_model(self) -> bool:
        """Whether a model's choice led to this call."""
        return (
            any(grants.is_agent or grants.skill for grants in self.parent.lineage) if self.parent else False
        )

    def finish(self, result: Result[Any]) -> None:
        self.result = result
        if self.run.observers:
            self.run.emit(CallEnded(id=self.id, path=result.path, result=result, abandoned=self.abandoned))
        parent = self.parent
        assert parent is not None
        parent.children.pop(self, None)
        if result.exposure is not None or result.claims or result.messages:
            self._pass_up(result)
        if self.doubts:
            parent.doubts += self.doubts
            self.note_doubt()
        if self.place is not None and result.status == "ok":
            self.run.skipped.update((each.likeness, each) for each in self.place.unmatched_effects())
        if parent.unawaited and result.status == "ok":
            parent.unawaited.pop(self, None)
        listeners, self.listeners = self.listeners, ()
        for listener in listeners:
            listener(self)
