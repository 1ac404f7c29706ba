"""Whether a call may run. Nothing here waits, or changes the tree."""

from __future__ import annotations

from actors.agent import AgentSpec
from actors.call import Target
from actors.definitions import ActorDefinition, Definition, Skill
from supervisors.authority import Objection
from supervisors.consent import ASK_USER
from supervisors.delegation import against_loop
from supervisors.hosting import Host
from supervisors.invocation import Invocation


def against_target(parent: Invocation, target: Target | str) -> Objection | None:
    """What authority and the rule against cycles have to say."""
    if target is parent.cleared:
        return None
    authority, caller = parent.run.authority, parent.run.caller
    if isinstance(target, AgentSpec):
        return authority.against_agent(parent.lineage, target)
    if isinstance(target, Host):
        return target.against_message(parent)
    assert isinstance(target, Definition | str)
    if target is ASK_USER:
        return None
    objection = authority.against_call(parent.lineage, target)
    if objection is None and isinstance(target, ActorDefinition):
        return "invalid_arguments", (
            f"{target.name!r} is an Actor, which takes messages, not calls.\n"
            f"In a skill: ref = await ctx.start({target.name}); await ctx.call(ref.message(...))"
        )
    if objection is None and caller.path and isinstance(target, Skill):
        objection = against_loop(caller, authority.grants(target))
    if objection is None:
        parent.cleared = target
    return objection


def against_limits(node: Invocation) -> Objection | None:
    """A call that a resumed run carries on was counted when it first came."""
    return None if node.continued else node.budget.against_call(node.envelope.depth)


def is_held(node: Invocation) -> bool:
    """Whether it waits for approval. Once asked for, that stands even if the policy has changed."""
    run = node.run
    asked = node.place is not None and bool(node.place.held)
    exempt = run.strayed is not None or node.target is ASK_USER
    return not exempt and (asked or run.authority.policy.holds(node.target.name))
