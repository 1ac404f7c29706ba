"""An approval that changes some of a call's arguments."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from actors.calls.call import CallTarget
from actors.definitions.mini_agent import AgentSkill
from actors.definitions.tool import Tool
from actors.values.copying import BadValue
from supervisors.events import CallEdited
from supervisors.policy.patterns import check_patterns
from supervisors.policy.policy import Policy
from supervisors.tree.invocation import Invocation

NOT_A_MESSAGE = "A message to an Actor cannot be edited. Approve it as it is, or reject it."


def edited(target: CallTarget, arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments with these changes. Raises `BadValue` if they do not fit."""
    if target.kind == "message":
        raise BadValue(NOT_A_MESSAGE)
    changes = target.signature.named((), changes)
    checked = target.signature.accept((), {**arguments, **changes})
    # The others were checked before, and a validator that converts must not be applied to them twice.
    result = {**arguments, **{name: checked[name] for name in changes}}
    if isinstance(target, Tool):
        try:
            target.source_of(result)
        except ValueError as error:
            raise BadValue(str(error)) from None
    return result


def require_allowed(policy: Policy, target: CallTarget, arguments: Mapping[str, Any]) -> None:
    if refusal := policy.refusal(target.name, target.signature, arguments):
        raise BadValue(refusal.reason)


def edit(node: Invocation, changes: Mapping[str, Any]) -> None:
    """Make a person's changes, or raise `BadValue` and leave the call as it is."""
    run, before = node.run, node.arguments
    after = edited(node.target, before, changes)
    require_allowed(run.authority.policy, node.target, after)
    lineage = node.parent.lineage if node.parent else ()
    if isinstance(node.target, Tool) and (refusal := check_patterns(lineage, node.target, after)):
        raise BadValue(refusal.reason)
    node.arguments = after
    try:
        for check in run.checks:  # users' middleware has admitted only the old arguments
            if error := check(node):
                raise BadValue(error.why)
    finally:
        node.arguments = before
    _announce(node, {**node.record.edit, **node.target.signature.named((), changes)}, after)


def restore_edit(node: Invocation) -> None:
    """An edit lasts through restarts and resumes, since the effect may have started with it."""
    _announce(node, node.record.edit, edited(node.target, node.arguments, node.record.edit))


def _announce(node: Invocation, changes: dict[str, Any], arguments: dict[str, Any]) -> None:
    event = CallEdited(id=node.id, path=node.envelope.path, arguments=changes)
    node.run.recorder.record(node, event)
    node.arguments = arguments
    if isinstance(node.target, AgentSkill) and changes.get("task"):
        node.envelope = replace(node.envelope, goal=arguments["task"])
    node.run.emit(event)
