"""Which calls cannot move until a person speaks. Their deadlines stand still."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class _Children:
    """The started children of a call that has, or has had, a blocked one."""

    def __init__(self, parent: Invocation) -> None:
        self.blocked: set[Invocation] = set()
        self.moving = {child for child in parent.children if child.started_at is not None}


class Blocked:
    """It looks only at the calls that have changed, so a decision costs the same however many wait."""

    def __init__(self, awaits_person: Callable[[Invocation], bool]) -> None:
        self._awaits_person = awaits_person
        self._blocked: set[Invocation] = set()
        self._children: dict[Invocation, _Children] = {}
        self.changed: dict[Invocation, None] = {}

    def __contains__(self, node: Invocation) -> bool:
        return node in self._blocked

    def __bool__(self) -> bool:
        return bool(self._blocked)

    def review(self) -> None:
        while self.changed:
            node, _ = self.changed.popitem()
            blocked = node.result is None and self._is_blocked(node)
            if blocked != (node in self._blocked):
                (self._blocked.add if blocked else self._blocked.discard)(node)
                if node.kind == "message" and node.holding:
                    self.changed.update(dict.fromkeys(node.holding[-1].queued_behind(node)))
            if node.own_clock is not None:
                (node.own_clock.pause if blocked else node.own_clock.resume)("person")
            if node.result is not None:
                self._children.pop(node, None)
            if (parent := node.parent) is not None and (blocked or parent in self._children):
                self._tell(parent, node, blocked)
        if not self._blocked:
            self._children.clear()

    def _tell(self, parent: Invocation, node: Invocation, blocked: bool) -> None:
        children = self._children.get(parent) or self._children.setdefault(parent, _Children(parent))
        moves = not blocked and node.result is None
        (children.blocked.add if blocked else children.blocked.discard)(node)
        (children.moving.add if moves else children.moving.discard)(node)
        if (clock := node.group_clock) is not None:
            still = not any(each.group_clock is clock for each in children.moving) and any(
                each.group_clock is clock for each in children.blocked
            )
            (clock.pause if still else clock.resume)("person")
        if parent.parent is not None:
            self.changed[parent] = None

    def _is_blocked(self, node: Invocation) -> bool:
        if self._awaits_person(node):
            return True
        if node.kind == "message" and node.holding and node.holding[-1].ahead_of(node) in self._blocked:
            return True
        children = self._children.get(node)
        if children is None or children.moving or not children.blocked or node.verdict:
            return False
        return not node.running or bool(node.waits and not any(wait.done() for wait in node.waits))
