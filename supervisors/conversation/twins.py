"""An effect that another turn of the conversation has made, or holds, waits for a person."""

from typing import NamedTuple

from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.fingerprint import key_from
from supervisors.approval.pending_inputs import PendingInputs
from supervisors.conversation import entries, notes
from supervisors.conversation.log import TurnState
from supervisors.conversation.turn import Turn
from supervisors.replay.effect_guard import ask_about_effect
from supervisors.replay.identity import likeness
from supervisors.tree.invocation import Invocation


class Twin(NamedTuple):
    mine: Turn
    other: TurnState
    step: entries.Acted | entries.Waits


def likeness_of(node: Invocation) -> str | None:
    """None unless it is known to have an effect. Only its server knows that of a toolset's tool."""
    tool = node.target
    if not isinstance(tool, Tool) or isinstance(tool, ToolsetMember | Toolset) or not tool.has_effect:
        return None
    return likeness(tool, node.arguments, None)


async def find_twins(node: Invocation, turns: list[Turn]) -> list[Twin]:
    """Those that were made come first. The call's record gains the item that a person must decide on them."""
    if (same := likeness_of(node)) is None:
        return []
    twins = [Twin(turn, *found) for turn in turns for found in await turn.twins(same)]
    twins.sort(key=lambda twin: isinstance(twin.step, entries.Waits))
    made = sorted(
        (mine.key, mine.log.position_of(step))
        for mine, _, step in twins
        if mine.log and isinstance(step, entries.Acted)
    )
    items = node.record.effect.twin_items
    # A decision covers what its person was shown. One more payment since then is a new question.
    if made or (twins and not items):
        items[f"-t{key_from(made)[:8] if made else ''}"] = None
    return twins


async def ask_about_twins(node: Invocation, turns: list[Turn], inputs: PendingInputs | None) -> None:
    """Returns once the call may run, or a person has given its result. Raises if they reject it."""
    tool, items, decided = node.target, node.record.effect.twin_items, set[str]()
    assert isinstance(tool, Tool)
    twins = await find_twins(node, turns)
    while suffix := next((each for each in items if each not in decided), None):
        about = "Another turn of the conversation had the same call."
        if twins and (log := twins[0].mine.log):
            about = notes.about_twin(log, twins[0].other, twins[0].step)
        node.state.value = await ask_about_effect(
            inputs, node, tool, suffix, f"{about} Is this the same one?"
        )
        if node.state.is_known:
            return
        decided.add(suffix)
        twins = await find_twins(node, turns)
    for mine, _, step in twins:
        if isinstance(step, entries.Acted):
            await mine.note([entries.Settled(step.turn, step.call)])
