"""Whether a call may run. Nothing here waits, or changes the tree."""

from actors.calls.call import CallTarget
from actors.calls.result import Error
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.skill import ActorDefinition, Definition, Skill
from actors.definitions.toolset import Toolset, ToolsetMember
from supervisors.policy.refusal import Refusal
from supervisors.policy.remote_cycles import check_remote_cycle
from supervisors.tree.endpoint import Endpoint
from supervisors.tree.invocation import Invocation


class UnknownName(CallTarget):
    """A name that stands for nothing. It is reported as a tool, which is what a model took it for."""

    kind = "tool"

    def __init__(self, name: str) -> None:
        self.name = name


def check_target(parent: Invocation, node: Invocation) -> Refusal | None:
    """What authority and the rule against cycles have to say."""
    run, target = parent.run, node.target
    if isinstance(target, AgentSpec):
        return run.authority.check_agent(parent.lineage, target)
    if isinstance(target, Endpoint):
        return target.check(node)
    if not isinstance(target, Definition):
        return run.authority.check_call(parent.lineage, target.name)
    if target.open_to_all:
        return None
    refusal = run.authority.check_call(parent.lineage, target)
    if refusal is None and isinstance(target, ActorDefinition):
        return Refusal(
            "invalid_arguments",
            f"{target.name!r} is an Actor, which takes messages, not calls.\n"
            f"In a skill: ref = await ctx.start({target.name}); await ctx.call(ref.message(...))",
        )
    if refusal is None and run.caller.path and isinstance(target, Skill):
        refusal = check_remote_cycle(run.caller, run.authority.grants(target))
    if refusal is None:
        parent.last_allowed = target
    return refusal


def check_arguments(node: Invocation) -> Error | None:
    """What the conditions of `deny` say. A toolset's tool is checked later, once its parameters are known."""
    target = node.target
    if isinstance(target, AgentSpec | ToolsetMember | Toolset) or getattr(target, "open_to_all", False):
        return None
    refusal = node.run.authority.policy.refusal(target.name, target.signature, node.arguments)
    return refusal.at(node.envelope.path) if refusal else None


def check_start(parent: Invocation, definition: Definition) -> Refusal | None:
    """Whether a call may bring an endpoint of this definition to life."""
    return parent.run.authority.check_call(parent.lineage, definition) or parent.budget.check_actor()
