"""The bodies that run users' own coroutines: a skill, and an Actor's handler."""

from typing import Any

from actors.definitions.skill import Skill
from supervisors.execution.actor_cell import ActorCell
from supervisors.execution.services import services_of
from supervisors.execution.skill_context import SkillContext
from supervisors.execution.values import arguments_of, returned
from supervisors.tree.invocation import Invocation


async def run_skill(node: Invocation) -> Any:
    assert isinstance(node.target, Skill)
    return returned(node, await node.target.fn(SkillContext(node), **arguments_of(node)))


async def run_message(node: Invocation) -> Any:
    assert isinstance(node.target, ActorCell)
    actor = await node.target.take_turn(node)
    handling = actor.receive(SkillContext(node), *arguments_of(node).values())
    node.state = tracker = services_of(node).recorder.tracker_for(node)
    return returned(node, await (tracker.follow(handling) if tracker else handling))
