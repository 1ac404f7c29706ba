"""The calls of one model turn that use local files take effect in the order in which they were asked for."""

from contextlib import suppress
from itertools import takewhile
from typing import Any

from actors.definitions.tool import Tool
from actors.definitions.toolset import ToolsetMember
from supervisors.budget.deadline import queueing
from supervisors.execution.services import services_of
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.tree import waiting
from supervisors.tree.invocation import Invocation


class FileOrder(Middleware):
    """A write waits for the reads and writes before it, and a read for the writes.

    It runs inside `Approval`, so a person is shown all the held calls of a turn at once. Whichever is
    approved first, they run in order. A call that fails or is rejected does not stop the next, and a call's
    own timeout starts when its turn comes.
    """

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        parent, tool = node.parent, node.target
        assert isinstance(tool, Tool)
        if parent is not None and parent.kind == "agent":
            # A MiniAgent's unfinished children are the calls of its current turn, in order.
            earlier = list(takewhile(lambda sibling: sibling is not node, parent.children))
            with queueing(node.task.own_deadline):
                for sibling in earlier:
                    if sibling.result is None and _conflict(tool, await _tool_of(sibling)):
                        await _wait_for(sibling, node)
        return await proceed()


def _conflict(tool: Tool[..., Any], other: Tool[..., Any] | None) -> bool:
    return other is not None and other.uses_files and (tool.writes_files or other.writes_files)


async def _tool_of(node: Invocation) -> Tool[..., Any] | None:
    """A toolset's member that waits for approval has not been looked up yet."""
    target = node.target
    if isinstance(target, ToolsetMember):
        with suppress(Exception):  # that call reports the failure itself
            return (await services_of(node).wiring.tools_of(target.toolset)).get(target.name)
    return target if isinstance(target, Tool) else None


async def _wait_for(ahead: Invocation, node: Invocation) -> None:
    node.task.waits_for = ahead
    ahead.task.holds_up += (node,)
    try:
        await waiting.ended(ahead, node)
    finally:
        node.task.waits_for = None
