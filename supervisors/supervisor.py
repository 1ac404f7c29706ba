"""One run. Every call, whoever makes it, goes through `submit`."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from actors.agent import AgentSkill, AgentSpec
from actors.call import Call, Target
from actors.caller import AUTHOR, NOBODY, RemoteCaller
from actors.definitions import Definition, Skill
from actors.envelope import Envelope, constrained
from actors.limits import Limits
from actors.mailbox import Ref
from actors.model import Model
from actors.result import Error, Failure, Pending
from actors.snapshot import Snapshot, extended
from actors.tools import Tool
from actors.toolsets import Toolset
from actors.values import BadValue, Portable
from supervisors import bodies, lifetime, recall
from supervisors.admission import against_limits, against_target, is_held
from supervisors.authority import Authority, Objection
from supervisors.budget import Budget
from supervisors.clocks import Clock
from supervisors.envelopes import envelope_for
from supervisors.events import CallKind, Event, Observer
from supervisors.evidence.facts import Writes
from supervisors.hosting import Host
from supervisors.invocation import Invocation
from supervisors.places import Place
from supervisors.transcripts import Transcripts

if TYPE_CHECKING:
    from supervisors.journal.unpacking import Unpacker
    from supervisors.journal.writer import Journal
    from supervisors.people import People


class Wiring(Struct, frozen=True):
    """What the app lends to a run."""

    authority: Authority
    model_for: Callable[[Model | str | None], Model]
    tools_of: Callable[[Toolset], Awaitable[Mapping[str, Tool[..., Any]]]]
    stand_ins: Mapping[str, Tool[..., Any]]
    observers: Sequence[Observer]
    deps: Any


class Request(Struct, frozen=True):
    """What a run is asked to do."""

    call: Call[Any]
    goal: str
    constraints: tuple[str, ...]
    shared: Mapping[str, Any]
    limits: Limits
    caller: RemoteCaller = NOBODY
    has_deps: bool | None = None
    inherited: tuple[str, ...] = ()  # the limits that came from the app
    nonce: str = field(default_factory=lambda: os.urandom(16).hex())  # a run_id may be used again elsewhere


class Supervisor:
    root: Invocation

    def __init__(self, run_id: str, wiring: Wiring) -> None:
        self.run_id = run_id
        self.wiring = wiring
        self.authority = wiring.authority
        self.observers = wiring.observers
        self.loop = asyncio.get_running_loop()
        self.places = 0
        self.caller, self.nonce = NOBODY, ""
        self.given: Snapshot = {}
        self.writes: dict[str, Writes] = {}
        self.effects: set[Invocation] = set()  # those whose start is recorded, and whose end is not yet
        self.unrecorded: dict[str, Any] = {}  # by item: results of effects that the journal could not take
        self.refs: dict[str, Ref[Any, Any]] = {}  # by label: those that recorded values may hold
        self.transcripts = Transcripts()
        self.located = 0  # how many calls have been given a place
        # Both by likeness: effects of unknown outcome, and recorded ones that their caller ended without.
        self.unknown_outcomes: dict[str | None, Place | None] = {}
        self.skipped: dict[str | None, Place] = {}
        self.folder = os.getcwd()  # where the run first began

        # Set for a run with a store, before it begins.
        self.journal: Journal | None = None
        self.people: People | None = None
        self.top: Place | None = None
        self.unpacker: Unpacker | None = None  # if it is resumed
        self.awaited: dict[str, Host] = {}  # Actors that others know of, until they are started again
        self.recorded: dict[int, Place] = {}  # the places in its journal, by number

        self.may_lack_deps = False  # it is resumed, and its journal does not say whether it began with deps
        self.retry_advice = ""

        self.held_clocks: list[Clock] | None = None  # while the store is away
        self.halted: tuple[Pending, ...] | None = None  # once it is being put away: what it waits for
        self.leaving = False  # it is being interrupted, and only the effects in flight go on
        self._when_drained: Callable[[], None] | None = None
        self.strayed: list[str] | None = None  # while an Actor is rebuilt: the calls that the record lacks

    @property
    def resumed(self) -> bool:
        return self.unpacker is not None

    def begin(self, request: Request) -> Invocation:
        """Submit the root call, on behalf of an operator who stands above the tree and never runs."""
        objection: Objection | None = None
        try:
            self.given = extended({}, request.shared, {})
        except BadValue as error:
            objection = "invalid_arguments", str(error)
        self.caller = caller = request.caller
        self.nonce = request.nonce
        rules = constrained(constrained((), request.constraints, ()), caller.constraints, AUTHOR)
        goal = caller.goal or request.goal
        envelope = Envelope(caller.root_goal or goal, goal, goal, rules, (), -1, self.given, None)
        budget = Budget(caller.tighten(request.limits), "the run", -len(caller.path), None)
        budget.calls = -1  # only the calls below the root count
        operator = Invocation(self, None, (), request.call, "skill", envelope, budget)
        operator.place = self.top
        lifetime.time_group(budget, operator)
        self.root = self.submit(operator, request.call, budget, objection=objection)
        lifetime.start(self.root)
        return self.root

    def halt(self, status: Failure, why: str, pending: tuple[Pending, ...] = ()) -> None:
        """Put the run away unfinished, to be resumed. From here on no call runs or is recorded."""
        if self.halted is None and self.journal is not None and self.people is not None:
            self.halted = pending
            self.journal.seal("needs_input" if pending else "interrupted", self.people.suspension(pending))
            lifetime.stop(self.root, status, why)

    def interrupt(self, drain: float, status: Failure = "interrupted", cause: str = "") -> None:
        """Put the run away once the effects in flight have ended, or after `drain` seconds."""
        if self.journal is None:
            return lifetime.stop(self.root, "cancelled", "The run was stopped, and has no store.")
        if self.root.verdict or (self.root.concluded and not cause):
            return  # it is ending already
        self.leaving = True
        why = cause or f"The run was interrupted, and can be resumed as {self.run_id}."
        timer = self.loop.call_later(drain, self.halt, status, why)
        self.root.on_end(lambda _: timer.cancel())
        self._when_drained = self._when_drained or partial(self.halt, status, why)
        if not self.effects:
            self._when_drained()

    def effect_recorded(self, effect: Invocation) -> None:
        """The journal has all that a resume needs of this effect, so an interruption does not wait for it."""
        self.effects.discard(effect)
        if self._when_drained is not None and not self.effects:
            self._when_drained()

    def hold_clocks(self, held: bool) -> None:
        """No call can move while the store is away, so that time counts against no timeout."""
        for clock in self.held_clocks or ():
            clock.resume("outage")
        self.held_clocks = None
        if held:
            nodes = [self.root]
            for node in nodes:
                nodes += node.children
            self.held_clocks = [
                clock for node in nodes for clock in (node.own_clock, node.group_clock) if clock
            ]
            for clock in self.held_clocks:
                clock.pause("outage")

    def emit(self, event: Event) -> None:
        for observer in self.observers:
            try:
                observer.notify(event)
            except Exception:  # a span processor is anyone's code, and must not leave a call unfinished
                logging.getLogger("orchestrator").exception("Recording an event failed.")

    def new_place(self) -> int:
        self.places += 1
        return self.places

    def submit(
        self,
        parent: Invocation,
        call: Call[Any],
        group: Budget | None = None,
        tool_call_id: str | None = None,
        objection: Objection | None = None,
    ) -> Invocation:
        """Admit a call or refuse it. An admitted one runs once it is given to `lifetime.start`."""
        call.submitted = True
        target = call.target
        if isinstance(target, str):
            target = self.authority.find(target, parent.lineage) or target
        kind = _KINDS.get(type(target)) or _kind_of(target)
        envelope, misuse = envelope_for(parent, call, target, kind)
        node = Invocation(
            self, parent, (*parent.order, parent.submitted), call, kind, envelope, group or parent.budget
        )
        parent.submitted += 1
        if group is not None:
            node.group = group
        if tool_call_id is not None:
            node.tool_call_id = tool_call_id
        handed: list[Portable] = []
        if not misuse and not isinstance(target, str):
            try:
                node.arguments = target.signature.accept(call.args, call.kwargs, handed)
            except BadValue as error:
                misuse = "invalid_arguments", str(error)
        stopping = parent.verdict is not None and (kind != "tool" or self.halted is not None)
        if parent.place is not None:
            recall.locate(node, None if stopping else call.name if misuse or objection else target)
            if node.place is not None and recall.replayed(node, target, node.place):
                return node
            if node.place is not None and (body := recall.stand_in(node, node.place)):
                node.body, parent.children[node] = body, None
                return node
        if stopping:
            allowed = "only tools to clean up" if self.halted is None else "nothing"
            why = f"{parent.call.name!r} is being stopped, and may now call {allowed}."
            node.refuse(Error.at(envelope.path, "cancelled", why))
        elif self.strayed is not None:
            self.strayed.append(call.name)
            node.refuse(Error.at(envelope.path, "cancelled", "The record holds no such call."))
        elif objection := objection or against_target(parent, target) or misuse or against_limits(node):
            node.refuse(Error.refusal(envelope.path, *objection))
        else:
            assert not isinstance(target, str)
            if not node.continued:
                parent.count(1, node.budget)
            self.equip(node, target, handed)
        return node

    def equip(self, node: Invocation, target: Target, handed: list[Portable]) -> None:
        """Link an admitted call into the tree, with its grants, limits and body."""
        parent = node.parent
        assert parent is not None
        parent.children[node] = None
        node.target, node.body = target, _BODIES[node.kind]
        if parent.holding:
            node.holding = parent.holding
        if handed:
            node.handed = handed
            node.learn(handed)
        limits, restart = node.call.opts.limits, node.call.opts.restart
        if isinstance(target, AgentSpec):
            node.lineage = (*parent.lineage, self.authority.agent_grants(target, parent.lineage))
        elif (node.continued or self.authority.policy.approve) and is_held(node):
            node.body = partial(bodies.once_approved, node.body)
        if node.kind != "tool" and not isinstance(target, AgentSpec):
            definition = target.definition if isinstance(target, Host) else target
            assert isinstance(definition, Definition)
            node.lineage = (*parent.lineage, self.authority.grants(definition))
            limits = definition.limits.tightened_by(limits) if definition.limits else limits
            restart = restart or definition.restart
        if limits is not None:
            node.budget = node.own = Budget(limits, repr(target.name), node.envelope.depth, node.budget)
        if restart is not None:
            node.restart, node.place = restart, node.place or Place(None, "", self.new_place())
            node.place.keeps = True
        if node.group is not None and node.group.clock is not None:
            node.group_clock = node.group.clock
            node.group_clock.join(node)
        if node.continued and node.place is not None:
            recall.carry_on(node, node.place)
        if node.place is not None and node.place.in_doubt:
            node.doubts = ((node.envelope.path, True),)
        if isinstance(target, Host):
            target.post(node)


def _kind_of(target: Target | str) -> CallKind:
    return "tool" if isinstance(target, Tool) else "agent" if isinstance(target, AgentSkill) else "skill"


# A name that stands for nothing is reported as a tool, which is what a model took it for.
_KINDS: dict[type, CallKind] = {
    Skill: "skill",
    Tool: "tool",
    str: "tool",
    AgentSpec: "agent",
    Host: "message",
}
_BODIES = {
    "skill": bodies.run_skill,
    "tool": bodies.run_tool,
    "agent": bodies.run_agent,
    "message": bodies.run_message,
}
