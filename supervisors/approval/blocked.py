"""Which calls cannot move until something outside them happens. Their deadlines stand still."""

from collections.abc import Callable

from supervisors.tree.endpoint import Endpoint
from supervisors.tree.invocation import Invocation


class _Children:
    """The started children of a call that has, or has had, a blocked one."""

    def __init__(self, parent: Invocation) -> None:
        self.blocked: set[Invocation] = set()
        self.moving = {child for child in parent.children if child.task.started_at is not None}


class Blocked:
    """It looks only at the calls that have changed, so a decision costs the same however many wait."""

    def __init__(self, waits: Callable[[Invocation], bool], pauses_deadlines: bool) -> None:
        self._waits, self._pauses_deadlines = waits, pauses_deadlines
        self._blocked: set[Invocation] = set()
        self._children: dict[Invocation, _Children] = {}
        self.changed: dict[Invocation, None] = {}

    def __contains__(self, node: object) -> bool:
        return node in self._blocked

    def __bool__(self) -> bool:
        return bool(self._blocked)

    def review(self) -> None:
        while self.changed:
            node, _ = self.changed.popitem()
            blocked = node.result is None and self._is_blocked(node)
            if blocked != (node in self._blocked):
                (self._blocked.add if blocked else self._blocked.discard)(node)
                self.changed.update(dict.fromkeys(node.task.holds_up))
                if isinstance(node.target, Endpoint):
                    self.changed.update(dict.fromkeys(node.target.queued_behind(node)))
            if self._pauses_deadlines and (deadline := node.task.own_deadline) is not None:
                (deadline.pause if blocked else deadline.resume)("person")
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
        if self._pauses_deadlines and (deadline := node.task.group_deadline) is not None:
            runs_on = any(each.task.group_deadline is deadline for each in children.moving)
            still = not runs_on and any(each.task.group_deadline is deadline for each in children.blocked)
            (deadline.pause if still else deadline.resume)("person")
        if parent.parent is not None:
            self.changed[parent] = None

    def _is_blocked(self, node: Invocation) -> bool:
        if self._waits(node) or node.task.waits_for in self._blocked:
            return True
        if isinstance(node.target, Endpoint) and node.target.ahead_of(node) in self._blocked:
            return True
        children, task = self._children.get(node), node.task
        if children is None or children.moving or not children.blocked or task.stop_reason:
            return False
        return not task.running or bool(task.waits and not any(wait.done() for wait in task.waits))
