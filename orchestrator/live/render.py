"""One frame of the tree, no wider and no taller than the window."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

from rich.cells import cell_len
from rich.text import Text

from actors.calls.result import Err, Error
from orchestrator.live.selection import select
from orchestrator.runs.node import Node
from orchestrator.runs.text import (
    counted,
    dollars,
    duration,
    explanation,
    one_line,
    past_tense,
    shrinkage,
    stand,
)
from orchestrator.runs.view import TAIL, RunView

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MARKS = {"ok": "✓", "refused": "⊘", "cancelled": "○", "needs_input": "?", "insufficient_evidence": "?"}
MARKS |= {"waiting": "?", "suspended": "‖", "interrupted": "!"}
COLOURS = {"running": "cyan", "ok": "green", "failed": "red", "timed_out": "red", "cancelled": "dim"}
NAME_STYLES = {"skill": "bold", "agent": "bold magenta", "message": "bold blue", "tool": "none"}
WIDEST = 140
Wording = Callable[[Error], Error]
"""Puts an error's advice in the terms of whoever is watching."""


def as_raised(error: Error) -> Error:
    return error


def colour(status: str) -> str:
    return COLOURS.get(status, "yellow")


def draw(
    tree: RunView,
    width: int,
    rows: int,
    cancelling: bool = False,
    with_answer: bool = True,
    wording: Wording = as_raised,
) -> list[Text]:
    """`with_answer` puts the start of a root agent's answer below it, as for any other agent."""
    if tree.root is None:
        return []
    lines = _Frame(
        tree.root, min(width, WIDEST), rows - 1, tree.stopped_at or time.time(), with_answer, wording
    ).lines()
    lines = [*lines[: rows - 1], _footer(tree, tree.root, cancelling)]
    for line in lines:
        line.truncate(min(width, WIDEST), overflow="ellipsis")
    return lines


class _Frame:
    def __init__(
        self, root: Node, width: int, rows: int, now: float, with_answer: bool, wording: Wording
    ) -> None:
        self._root, self._with_answer, self._wording = root, with_answer, wording
        self._width = width
        self._now = now
        # The error that ended the run is printed in full below the tree.
        self._final = root.failure
        self._notes = cache(self._notes_of)
        self._shown = select(root, rows, lambda node: 1 + len(self._notes(node)))
        self._figures = {node: self._figures_of(node) for node in self._shown}
        self._columns = [max(map(len, column)) for column in zip(*self._figures.values(), strict=True)]
        self._columns[0] = max(self._columns[0], len("999ms"))
        self._labels: set[tuple[Node | None, str]] = set()

    def lines(self) -> list[Text]:
        lines: list[Text] = []
        waiting: list[tuple[Node | Text, str, str]] = [(self._root, "", "")]
        while waiting:
            node, branch, indent = waiting.pop()
            if isinstance(node, Text):
                lines.append(Text.assemble((branch, "dim"), node))
                continue
            below: list[Node | Text] = [*sorted(self._shown[node], key=lambda child: child.start.id)]
            if 0 < len(below) < len(node.children):
                rest = node.statuses - Counter(child.status for child in self._shown[node])
                below.append(Text.assemble((f"… {rest.total():,} more: ", "dim"), _tally(rest)))
            lines.append(self._row(node, branch))
            guide = indent + ("│ " if below else "  ")
            lines += (Text.assemble((guide, "dim"), note) for note in self._notes(node))
            for position, child in enumerate(reversed(below)):
                fork, stem = ("├─ ", "│  ") if position else ("└─ ", "   ")
                waiting.append((child, indent + fork, indent + stem))
        return lines

    def _row(self, node: Node, branch: str) -> Text:
        cells = zip(self._figures[node], self._columns, strict=True)
        figures = "".join(f"  {figure:>{width}}" for figure, width in cells if width)
        model = f"  {one_line(node.model, max(self._width // 5, 8))}" if node.model else ""
        folded = f"  +{counted(node.descendants, 'call')}" if node.children and not self._shown[node] else ""
        room, least = self._width - len(figures), self._width * 2 // 5
        # In a narrow window these give way to the call's name and goal.
        model = model if room - cell_len(model) >= least else ""
        folded = folded if room - cell_len(model + folded) >= least else ""
        width = max(room - cell_len(model + folded), least)
        row = self._label(node, node.name, branch, width)
        # A call that would read like an earlier sibling, whole or as it is cut here, gets its number.
        reading = node.parent, row.plain[len(branch) + 1 :].rstrip()
        if reading in self._labels:
            row = self._label(node, node.numbered_name, branch, width)
        self._labels.add(reading)
        return row.append(folded, "dim").append(model, "dim magenta").append(figures, "dim")

    def _label(self, node: Node, name: str, branch: str, width: int) -> Text:
        spinner = SPINNER[int(self._now * 10) % len(SPINNER)]
        mark = spinner if node.status == "running" else MARKS.get(node.status, "✗")
        row = Text.assemble(
            (branch, "dim"), (mark, colour(node.status)), " ", (name, NAME_STYLES[node.start.kind])
        )
        if node.end and isinstance(node.end.result, Err):
            row.append(f"  {outcome(node)}", colour(node.status))
        elif node.status not in ("running", "ok"):
            row.append(f"  {node.status}", colour(node.status))
        if node.subject:
            row.append(f"  {node.subject}", "none" if node.goal else "dim")
        row.truncate(width, overflow="ellipsis", pad=True)
        return row

    def _figures_of(self, node: Node) -> tuple[str, str, str]:
        seconds = (node.end.time if node.end else self._now) - node.start.time
        return duration(seconds), f"{node.tokens:,} tok" if node.tokens else "", dollars(node.cost)

    def _notes_of(self, node: Node) -> list[Text]:
        room = max(self._width - 3 * len(node.start.id), 20)
        notes, activity = [], node.activity
        if activity.restarts:
            restart = activity.restarts[-1]
            cause = " ".join(explanation(self._wording(restart.error)))
            notes.append(Text(f"↻ restart {restart.attempt} after {cause}", "yellow"))
        if compactions := activity.compactions:
            times = f" {len(compactions):,} times, last" if len(compactions) > 1 else ""
            notes.append(Text(f"≡ compacted{times} from {shrinkage(compactions[-1])}", "dim"))
        if node.decided:
            decision = node.decided.decision
            notes.append(Text(f"{past_tense(decision)} by {one_line(decision.by, 60)}", "dim"))
        if node.edit:
            notes.append(Text(node.edit_summary, "dim"))
        if node.pending:
            notes.append(Text(f"{node.pending.kind} {node.pending.id} waits for a person", "yellow"))
        for made in activity.claims:
            style = "bold" if made.support else "blue"
            notes.append(Text.assemble((f"◆ {stand(made)}: ", style), one_line(made.claim.statement)))
        if hidden := activity.claimed - len(activity.claims):
            notes.append(Text(f"◆ and {counted(hidden, 'more claim')}", "dim"))
        if node.error and self._explains(node, node.error):
            why = explanation(self._wording(node.error))
            notes += (Text(line, colour(node.status)) for line in _wrapped(why, room))
        elif node.status == "ok" and node.start.kind == "agent" and (node.parent or self._with_answer):
            notes.append(Text(f"→ {node.value}", "dim"))
        elif not node.end and (wait := activity.wait):
            left = duration(wait.time + wait.seconds - self._now)
            notes.append(Text(f"↻ asking the model again in {left}: {one_line(wait.reason)}", "yellow"))
        elif not node.end and node.model_error and not activity.tail:
            notes.append(Text(f"↻ asking the model again after {node.model_error}", "yellow"))
        elif tail := one_line(activity.tail, TAIL * 6):
            label = "thinking: " if activity.is_reasoning else ""
            notes.append(Text(label + _last_cells(tail, room - len(label)), "dim italic"))
        return notes

    def _explains(self, node: Node, error: Error) -> bool:
        """Siblings that went wrong for the same reason as the first do not repeat it."""
        if error == self._final:
            return False
        if node.parent is None:
            return True
        first = next(iter(node.parent.troubled))
        return first is node or not (first.error and explanation(first.error) == explanation(error))


def outcome(node: Node) -> str:
    assert node.end is not None
    result = node.end.result
    details = (result.error.rule if isinstance(result, Err) else None, node.end.abandoned and "abandoned")
    return node.status.replace("_", " ") + "".join(f" ({detail})" for detail in details if detail)


def _wrapped(lines: list[str], width: int) -> Iterator[str]:
    for line in lines:
        while len(line) > width:
            cut = line.rfind(" ", width // 2, width) + 1 or width
            yield line[:cut]
            line = line[cut:]
        yield line


def _last_cells(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    text = text[-width:]
    while cell_len(text) >= width:
        text = text[1:]
    return "…" + text


def _tally(statuses: Counter[str]) -> Text:
    ordered = sorted(+statuses, key=lambda status: (status != "running", status != "ok", status))
    parts = (Text(f"{statuses[status]:,} {status.replace('_', ' ')}", colour(status)) for status in ordered)
    return Text(", ").join(parts)


def _footer(tree: RunView, root: Node, cancelling: bool) -> Text:
    if cancelling and not root.end:
        return Text("Cancelling: clean-ups are running. Ctrl-C again leaves at once.", "yellow")
    spent = filter(None, (counted(root.tokens, "token"), dollars(root.cost)))
    return _tally(tree.statuses).append("".join(f" · {figure}" for figure in spent), "dim")
