"""One run. Every call, whoever makes it, goes through `submit`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors.agent import AgentSkill, AgentSpec
from actors.call import Call, Target
from actors.definitions import ActorDefinition, Definition, Skill
from actors.envelope import Constraint, Envelope, constrained
from actors.exposure import union
from actors.limits import Limits
from actors.model import Model
from actors.result import Error, Result
from actors.snapshot import Snapshot, extended
from actors.tools import Tool
from actors.toolsets import Toolset
from actors.values import BadValue, Portable, recopied
from actors.wording import statement_key
from supervisors import bodies, lifetime
from supervisors.authority import Authority, Objection
from supervisors.budget import Budget
from supervisors.events import CallKind, Event, Observer
from supervisors.facts import Writes
from supervisors.hosting import Host
from supervisors.invocation import Invocation
from supervisors.restart import Place, place_key


class Wiring(Struct, frozen=True):
    """What the app lends to a run."""

    authority: Authority
    model_for: Callable[[Model | str | None], Model]
    tools_of: Callable[[Toolset], Awaitable[Mapping[str, Tool[..., Any]]]]
    stand_ins: Mapping[str, Tool[..., Any]]
    observers: Sequence[Observer]
    deps: Any


class Supervisor:
    def __init__(self, run_id: str, wiring: Wiring) -> None:
        self.run_id = run_id
        self.wiring = wiring
        self.authority = wiring.authority
        self.observers = wiring.observers
        self.loop = asyncio.get_running_loop()
        self.given: Snapshot = {}
        self.writes: dict[str, Writes] = {}
        # For the id of each message, the result of the MiniAgent that it came from, which keeps it alive.
        self.histories: dict[int, Result[Any]] = {}

    def begin(
        self,
        call: Call[Any],
        goal: str,
        constraints: Sequence[str],
        shared: Mapping[str, Any],
        limits: Limits,
    ) -> Invocation:
        """Submit the root call, on behalf of an operator who stands above the tree and never runs."""
        objection: Objection | None = None
        try:
            self.given = extended({}, shared, {})
        except BadValue as error:
            objection = "invalid_arguments", str(error)
        rules = constrained((), (Constraint(text, ()) for text in constraints))
        budget = self.group_budget(limits, "the run", 0, None)
        budget.calls = -1  # only the calls below the root count
        envelope = Envelope(goal, goal, goal, rules, (), -1, self.given, None)
        operator = Invocation(self, None, (), call, "skill", envelope, budget)
        root = self.submit(operator, call, budget, objection=objection)
        lifetime.start(root)
        return root

    def group_budget(self, limits: Limits, owner: str, depth: int, outer: Budget | None) -> Budget:
        budget = Budget(limits, owner, depth, outer)
        if limits.timeout is not None:
            budget.deadline = self.loop.time() + limits.timeout
        return budget

    def emit(self, event: Event) -> None:
        for observer in self.observers:
            try:
                observer.notify(event)
            except Exception:  # a span processor is anyone's code, and must not leave a call unfinished
                logging.getLogger("orchestrator").exception("Recording an event failed.")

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
        envelope, misuse = self._envelope(parent, call, target, kind)
        node = Invocation(
            self, parent, (*parent.id, parent.submitted), call, kind, envelope, group or parent.budget
        )
        parent.submitted += 1
        if group is not None:
            node.group = group
        if tool_call_id is not None:
            node.tool_call_id = tool_call_id
        if parent.verdict and kind != "tool":
            why = f"{parent.call.name!r} is being stopped, and may now call only tools to clean up."
            node.refuse(Error.at(envelope.path, "cancelled", why))
        elif objection := objection or self._against(parent, target) or misuse or self._admit(node, target):
            node.refuse(Error.refusal(envelope.path, *objection))
        return node

    def _envelope(
        self, parent: Invocation, call: Call[Any], target: Target | str, kind: CallKind
    ) -> tuple[Envelope, Objection | None]:
        above, options, shared = parent.envelope, call.opts, parent.shared
        constraints, presumed, misuse = above.constraints, above.presumed, None
        if options.constraints:
            constraints = constrained(
                constraints, (Constraint(text, above.path) for text in options.constraints)
            )
        if isinstance(call.target, Host):
            constraints = constrained(constraints, call.target.constraints)
            presumed += tuple(each for each in call.target.presumed if each not in presumed)
        if options.presumes:
            presumed += tuple((statement_key(text), above.path) for text in options.presumes)
        if options.only is not None:
            shared = {key: shared[key] for key in options.only if key in shared}
        if options.shared:
            try:
                shared = extended(shared, options.shared, self.given, above.path, parent.exposure)
            except BadValue as error:
                misuse = str(error)
        goal = options.goal
        if (
            kind == "agent"
            and isinstance(target, AgentSkill)
            and isinstance(task := call.arguments.get("task"), str)
        ):
            goal = task or goal
        path, inherited = (*above.path, call.name), parent.exposure
        blind = options.blind and kind != "tool"  # what a tool writes, its caller wrote
        envelope = Envelope(
            above.root_goal,
            above.goal,
            above.goal if goal is None else goal,
            constraints,
            path,
            above.depth + 1 if kind != "tool" else max(above.depth, 0),
            shared,
            None if blind or inherited is None else union(None, inherited, ("its caller", above.path)),
            presumed,
            path if blind else above.blind,
        )
        return envelope, ("invalid_arguments", misuse) if misuse else None

    def _against(self, parent: Invocation, target: Target | str) -> Objection | None:
        if isinstance(target, AgentSpec):
            return self.authority.against_agent(parent.lineage, target)
        if isinstance(target, Host):
            return target.against_message(parent)
        assert isinstance(target, Definition | str)
        objection = self.authority.against_call(parent.lineage, target)
        if objection is None and isinstance(target, ActorDefinition):
            return "invalid_arguments", (
                f"{target.name!r} is an Actor, which takes messages, not calls.\n"
                f"In a skill: ref = await ctx.start({target.name}); await ctx.call(ref.message(...))"
            )
        return objection

    def _admit(self, node: Invocation, target: Target | str) -> Objection | None:
        """Check the arguments and the budget. If both are in order, charge the call and link it in."""
        parent, call = node.parent, node.call
        assert parent is not None and not isinstance(target, str)
        handed: list[Portable] = []
        try:
            node.arguments = target.signature.accept(call.args, call.kwargs, handed)
        except BadValue as error:
            return "invalid_arguments", str(error)
        if parent.place is not None:
            node.place = parent.place.child(place_key(call, target, node.arguments, node.envelope))
            if recorded := node.place.recorded():
                node.replay(replace(recopied(recorded), id=node.id, call=call))
                return None
        if objection := node.budget.against_call(node.envelope.depth):
            return objection
        for budget in node.budget.chain:
            budget.calls += 1
        ancestor: Invocation | None = parent
        while ancestor is not None:
            ancestor.calls += 1
            ancestor = ancestor.parent
        parent.children[node] = None
        if handed:
            node.handed = handed
            node.learn(handed)
        self._equip(node, parent, target)
        return None

    def _equip(self, node: Invocation, parent: Invocation, target: Target) -> None:
        node.target, node.body = target, _BODIES[node.kind]
        if parent.holding:
            node.holding = parent.holding
        limits, restart = node.call.opts.limits, node.call.opts.restart
        if isinstance(target, AgentSpec):
            node.lineage = (*parent.lineage, self.authority.agent_grants(target, parent.lineage))
        elif node.kind != "tool":
            definition = target.definition if isinstance(target, Host) else target
            assert isinstance(definition, Definition)
            node.lineage = (*parent.lineage, self.authority.grants(definition))
            limits = definition.limits.tightened_by(limits) if definition.limits else limits
            restart = restart or definition.restart
        if limits is not None:
            node.budget = node.own = Budget(limits, repr(target.name), node.envelope.depth, node.budget)
        if restart is not None:
            node.restart, node.place = restart, node.place or Place(None)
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
