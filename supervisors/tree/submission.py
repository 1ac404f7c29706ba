"""Every call, whoever makes it, goes through `submit`."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from actors.calls.call import Call, CallTarget
from actors.calls.envelope import Envelope, constrained
from actors.calls.limits import Limits
from actors.calls.remote_caller import AUTHOR, NOBODY, RemoteCaller
from actors.calls.result import Error
from actors.calls.snapshot import extended
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.skill import Definition
from actors.definitions.tool import Tool
from actors.evidence.exposure import Exposure
from actors.values.copying import BadValue, Portable
from supervisors.budget.budget import Budget
from supervisors.policy.patterns import check_patterns
from supervisors.policy.refusal import Refusal
from supervisors.tree import lifetime
from supervisors.tree.admission import UnknownName, check_target
from supervisors.tree.conclusion import refuse
from supervisors.tree.endpoint import Endpoint
from supervisors.tree.envelopes import envelope_for
from supervisors.tree.invocation import Invocation, TaskState
from supervisors.tree.recorder import Recall
from supervisors.tree.run_state import RunState

_OPERATOR = CallTarget()


class RunRequest(Struct, frozen=True):
    """What a run is asked to do."""

    call: Call[Any]
    goal: str
    constraints: tuple[str, ...]
    shared: Mapping[str, Any]
    limits: Limits
    caller: RemoteCaller = NOBODY
    has_deps: bool | None = None
    inherited: tuple[str, ...] = ()  # the limits that came from the app
    piped: bool | tuple[str, ...] = False  # all its arguments, or these, are not the user's own words
    nonce: str = field(default_factory=lambda: os.urandom(16).hex())  # a run_id may be used again elsewhere


def begin(run: RunState[Invocation], request: RunRequest, record: Any, exposure: Exposure | None) -> None:
    """Submit and start the root call. `record` and `exposure` are those of the operator who makes it."""
    refusal = None
    try:
        run.given = extended({}, request.shared, {})
    except BadValue as error:
        refusal = Refusal("invalid_arguments", str(error))
    run.caller = caller = request.caller
    run.nonce = request.nonce
    rules = constrained(constrained((), request.constraints, ()), caller.constraints, AUTHOR)
    goal = caller.goal or request.goal
    envelope = Envelope(caller.root_goal or goal, goal, goal, rules, (), -1, run.given, exposure)
    budget = Budget.of_a_run(request.limits, caller)
    budget.calls = -1  # only the calls below the root count
    above = operator(run, request.call, envelope, budget)
    above.record = record
    lifetime.time_group(budget, above)
    run.root = submit(above, request.call, budget, refusal=refusal)
    lifetime.start(run.root)


def operator(run: RunState[Invocation], call: Call[Any], envelope: Envelope, budget: Budget) -> Invocation:
    """A caller that stands above the tree, and never runs."""
    return Invocation(run, None, (), (), call, _OPERATOR, envelope, envelope.shared, budget, TaskState())


def submit(
    parent: Invocation,
    call: Call[Any],
    group: Budget | None = None,
    tool_call_id: str | None = None,
    refusal: Refusal | None = None,
) -> Invocation:
    """Admit a call or refuse it. An admitted one runs once it is given to `lifetime.start`.

    This never awaits, so no other call can come between a check and its bookkeeping.
    """
    run, target = parent.run, call.target
    call.submitted = True
    if isinstance(target, str):
        target = run.authority.find(target, parent.lineage) or UnknownName(target)
    envelope, misuse = envelope_for(parent, call, target)
    id, budget = (*parent.order, parent.submitted), group or parent.budget
    node = Invocation(
        run, parent, id, id, call, target, envelope, envelope.shared, budget, TaskState(), group, tool_call_id
    )
    if not parent.submitted:
        parent.children = {}
    parent.submitted += 1
    handed: list[Portable] = []
    if misuse is None and type(target) is not UnknownName:
        try:
            node.arguments = target.signature.accept(call.args, call.kwargs, handed)
        except BadValue as error:
            misuse = Refusal("invalid_arguments", str(error))

    stopping = parent.task.stop_reason is not None and (target.kind != "tool" or run.halted is not None)
    recall, replayed = None, False
    if parent.record is not None:
        run.moves += 1
        recall = run.recorder.lookup(node, misuse is None, stopping)
        if recall is Recall.ANSWERED:
            return node
        replayed = recall is Recall.REPLAYED
    if stopping:
        allowed = "only tools to clean up" if run.halted is None else "nothing"
        why = f"{parent.call.name!r} is being stopped, and may now call {allowed}."
        refuse(node, Error.at(envelope.path, "cancelled", why))
    elif not replayed and (objection := _check(parent, node, refusal, misuse, recall)):
        refuse(node, objection)
    else:
        if recall is None:
            parent.count(1, budget)
        _admit(parent, node, handed)
    return node


def _check(
    parent: Invocation,
    node: Invocation,
    refusal: Refusal | None,
    misuse: Refusal | None,
    recall: Recall | None,
) -> Error | None:
    if refusal is None and node.target is not parent.last_allowed:
        refusal = check_target(parent, node)
    refusal = refusal or misuse
    if refusal is None and node.target.kind == "tool" and isinstance(node.target, Tool):
        refusal = check_patterns(parent.lineage, node.target, node.arguments)
    if refusal is None and recall is None:
        refusal = node.budget.check_call(node.envelope.depth)
    if refusal is not None:
        return refusal.at(node.envelope.path)
    for check in node.run.checks:
        if error := check(node):
            return error
    return None


def _admit(parent: Invocation, node: Invocation, handed: list[Portable]) -> None:
    """Link a call into the tree, with its grants, limits and body."""
    run, target, task = node.run, node.target, node.task
    kind, options = target.kind, node.call.opts
    parent.children[node] = None
    task.body = run.bodies[kind]
    if handed:
        node.provenance().handed = handed
        node.provenance().learn(handed)
    limits, task.restart = options.limits, options.restart
    if kind == "agent" and isinstance(target, AgentSpec):
        node.lineage = (*parent.lineage, run.authority.agent_grants(target, parent.lineage))
    elif kind != "tool":
        definition = target if isinstance(target, Definition) else _endpoint(target).definition
        grants = run.authority.grants(definition)
        if not parent.last_lineage or parent.last_lineage[-1] is not grants:
            parent.last_lineage = (*parent.lineage, grants)
        node.lineage = parent.last_lineage
        limits = definition.limits.tightened_by(limits) if definition.limits else limits
        task.restart = task.restart or definition.restart
    if limits is not None:
        node.budget = node.own = Budget(limits, repr(target.name), node.envelope.depth, node.budget)
    if node.group is not None and node.group.deadline is not None:
        task.group_deadline = node.group.deadline
        task.group_deadline.join(node)
    if node.record is not None or task.restart is not None:
        run.recorder.admitted(node)
    if kind == "message":
        _endpoint(target).post(node)


def _endpoint(target: CallTarget) -> Endpoint:
    assert isinstance(target, Endpoint)
    return target
