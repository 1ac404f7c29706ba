"""The recorder of a fork: it follows an earlier run up to one call, and never repeats that run's effects."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from supervisors.journal import entries
from supervisors.policy.authority import Directory
from supervisors.replay.following_recorder import FollowingRecorder
from supervisors.replay.identity import likeness
from supervisors.replay.recording import RecordedCall
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import RunRequest


class ForkRecorder(FollowingRecorder):
    holds_effects = True

    def first_chunk(self, request: RunRequest, origin: Mapping[str, Any], directory: Directory) -> bytes:
        """It has a copy of the first run, which may be pruned before the fork is resumed."""
        copy = entries.Forked(self.recording.archive.as_data(), self.until)
        return super().first_chunk(request, origin, directory) + b"\n" + entries.encode(copy)

    @cached_property
    def _made(self) -> dict[str | None, deque[RecordedCall]]:
        """Earlier runs' tool calls that succeeded, as they were asked for and as a person changed them."""
        made: dict[str | None, deque[RecordedCall]] = defaultdict(deque)
        for call in self.recording.tool_calls():
            if call.succeeded:
                for same in {self.recording.likeness(call), self.recording.likeness(call, as_it_ran=True)}:
                    made[same].append(call)
        return made

    def _pair(self, node: Invocation) -> RecordedCall | None:
        call = super()._pair(node)
        if node.kind != "tool" or (call and self._answers(node, call)):
            return call
        made = self._first_left(self._made.get(likeness(node.target, node.arguments, None)))
        return made if made and self._answers(node, made) else None

    def _answers(self, node: Invocation, call: RecordedCall) -> bool:
        tool = node.target
        # Of a toolset's tool, only the record says whether it reads or acts.
        is_known = isinstance(tool, Tool) and not isinstance(tool, Toolset | ToolsetMember)
        acts = call.began_effect or (is_known and isinstance(tool, Tool) and not tool.read_only)
        return super()._answers(node, call) or (acts and call.succeeded and not self._misfit(node, call))

    def reason_to_hold(self, node: Invocation) -> str | None:
        if not isinstance(node.target, Tool) or node.target.read_only:
            return None
        same, first = likeness(node.target, node.arguments, None), self.recording.history.info.run_id
        begun = (call for call in self.recording.tool_calls() if call.began_effect or _was_taken(call))
        if any(self.recording.likeness(call, as_it_ran=True) == same for call in begun):
            return f"This run is a fork of {first}, which began this same effect. It may happen twice."
        return f"This run is a fork of {first}, so a new effect waits for approval."


def _was_taken(call: RecordedCall) -> bool:
    """Whether it is a fork's call that got the result of an earlier run's."""
    return call.succeeded and bool(call.stored.started.follows)
