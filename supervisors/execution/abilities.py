"""Whether an agent's model may ask the user a question, and whether it may spawn agents."""

from copy import copy

from actors.agent.toolbox import SPAWN
from actors.definitions.mini_agent import AgentSpec
from supervisors.approval.middleware import ASK_USER
from supervisors.execution.services import services_of
from supervisors.tree.invocation import Invocation

ABILITIES = (ASK_USER.name, SPAWN)
"""The tools that the runtime itself offers. They need no grant, and can be denied or disallowed."""


def may_ask(node: Invocation, spec: AgentSpec) -> bool:
    """An agent that merely could ask does not where nobody attends, or it would stall an unattended job."""
    services = services_of(node)
    attended = services.wiring.attended
    wanted = attended if spec.can_ask is None else spec.can_ask and attended is not False
    return bool(wanted) and services.inputs is not None and not _is_banned(node, ASK_USER.name)


def within_bans(node: Invocation, spec: AgentSpec) -> AgentSpec:
    """The spec, without spawning if that is banned here."""
    if spec.can_spawn and _is_banned(node, SPAWN):
        spec = copy(spec)
        spec.can_spawn = False
    return spec


def _is_banned(node: Invocation, name: str) -> bool:
    above = (grants.skill for grants in node.lineage if grants.skill)
    return bool(node.run.authority.policy.denial(name)) or any(name in skill.banned for skill in above)
