"""Puts what waits to the person at the terminal, one item at a time, while the run goes on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

from actors.calls.result import Pending
from actors.values.ids import CallId
from orchestrator import Orchestrator
from orchestrator.app.orchestrator import engine_of
from orchestrator.cli.keyboard import Keyboard, is_attended
from orchestrator.cli.pending import context, labelled, question, request
from orchestrator.live.views import Screen, View
from orchestrator.runs.edits import BadEdit, read_edit
from orchestrator.runs.text import inert, one_line, past_tense, visible
from orchestrator.workspace.changes import lifts_a_guard, proposed_change
from supervisors.events import CallEnded, InputGiven, InputNeeded
from supervisors.influence.objection import has_objection
from supervisors.run import Run
from supervisors.store import StoreError

_CHOICES = {
    "approval": "y to approve, always for every {tool} of this run, e JSON to edit, n [REASON] to reject, "
    "l for later",
    "question": "type the answer, /reject [REASON], or /later",
    "effect": "answer RESULT if it happened, approve to run it, reject [REASON], or later",
}
_WORDS = {
    "approval": dict.fromkeys(("y", "yes", "a", "approve"), "approve")
    | dict.fromkeys(("n", "no", "r", "reject"), "reject")
    | dict.fromkeys(("e", "edit"), "edit")
    | dict.fromkeys(("l", "later"), "later")
    | {"always": "always"},
    "question": {"/reject": "reject", "/later": "later"},
    # No "yes" here: it could mean that it happened, or that it should.
    "effect": {word: word for word in ("answer", "approve", "reject", "later")},
}
# The text of an approval that stands for later calls too. A resumed run finds it among its decisions.
_ALWAYS = "Always, for this run: {tool}"
_UNASKED = "Not asked, since every {tool} of this run is approved"
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@contextmanager
def prompting(app: Orchestrator, run: Run[Any], view: View, wanted: bool) -> Iterator[None]:
    """With nobody to ask, the run is suspended once it only waits."""
    if not (wanted and is_attended()):
        run.suspend()
        yield
        return
    prompter = _Prompter(app, run, view)
    try:
        yield
    finally:
        prompter.close()


def _always(item: Pending) -> str:
    """An "always" at an ordinary approval was given with no thought of targets that an outsider chose."""
    steered = ", whoever named its targets" if has_objection(item.question) else ""
    return _ALWAYS.format(tool=item.path[-1]) + steered


def _understood(kind: str, line: str) -> tuple[str, str] | None:
    if not line.strip():
        return None
    word, *rest = line.split(maxsplit=1)
    action, text = _WORDS[kind].get(word.lower()), "".join(rest).strip()
    if action is None:
        return ("answer", line) if kind == "question" else None
    return None if text and action in ("approve", "always", "later") else (action, text)


class _Prompter:
    def __init__(self, app: Orchestrator, run: Run[Any], view: View) -> None:
        self._app, self._run, self._view = app, run, view
        self._queue: dict[CallId, Pending] = {}
        self._current: tuple[CallId, Pending] | None = None
        self._standing: set[str] = set()  # the texts of the run's approvals
        self._gone = False  # the person has closed the input
        self._keyboard = Keyboard(self._on_line, self._draw if isinstance(view, Screen) else None)
        view.on_letting_go = self._keyboard.stop
        self._tasks = [asyncio.create_task(self._follow())]

    def close(self) -> None:
        self._keyboard.stop()
        for task in self._tasks:
            task.cancel()

    async def _follow(self) -> None:
        with suppress(StoreError):  # then the person is asked again
            async with self._app.runs.opened() as store:
                decisions = await store.decisions(self._run.run_id)
            self._standing |= {each.text for each in decisions if each.action == "approve"}
        async for event in self._run.events():
            if isinstance(event, InputNeeded):
                self._queue[event.id] = event.pending
            elif isinstance(event, InputGiven | CallEnded):
                self._queue.pop(event.id, None)
                if isinstance(event, InputGiven):
                    who = one_line(event.decision.by, 60)
                    said = f"{event.pending.id} was {past_tense(event.decision)} by {who}."
                    if event.decision.action == "approve" and event.decision.text:
                        said += f" {one_line(event.decision.text)}."
                    self._view.say(said, "dim")
                if self._current and self._current[0] == event.id:
                    self._current = None
            else:
                continue
            self._advance()

    def _advance(self) -> None:
        if self._current is not None:
            return
        if self._queue and not self._gone and not self._view.stopping and self._run.outcome is None:
            call = next(iter(self._queue))
            self._current = call, (item := self._queue.pop(call))
            if self._is_approved_already(item):
                self._send(call, item, "approve", _UNASKED.format(tool=item.path[-1]))
            else:
                self._ask(item)
        else:
            self._keyboard.stop()
        self._draw("")
        # What was left for later suspends the run, but never while a question is open.
        if self._current is not None:
            self._run.keep_waiting()
        elif self._run.outcome is None:
            self._run.suspend()

    def _tool_of(self, item: Pending) -> object:
        """None for a run on a worker, whose files are not here."""
        supervisor = engine_of(self._app).supervisor_of(self._run.run_id)
        return supervisor and supervisor.state.authority.find(item.path[-1])

    def _is_approved_already(self, item: Pending) -> bool:
        covered = item.kind == "approval" and _always(item) in self._standing
        return covered and not lifts_a_guard(self._tool_of(item), item.arguments)

    def _ask(self, item: Pending) -> None:
        self._keyboard.listen()
        change = proposed_change(self._tool_of(item), item.arguments) if item.kind == "approval" else None
        diff = change.diff() if change else []
        heading, *details = context(item) if diff else request(item)
        if change and diff:
            details += labelled("New file" if change.old is None else "Changes", change.path)
        self._view.say(f"\n{heading}", "bold yellow")
        self._view.say("\n".join(details))
        for mark, lines in groupby(diff, key=lambda line: line[0]):
            shown = ("  " + "\t".join(map(visible, line.split("\t"))) for line in lines)
            self._view.say("\n".join(shown), _DIFF_STYLES.get(mark, "none"))
        if diff and has_objection(item.question):
            self._view.say("\n".join(question(item)))
        if not isinstance(self._view, Screen):
            self._view.say(self._choices())

    def _choices(self) -> str:
        assert self._current is not None
        item = self._current[1]
        return f"{item.id}: {_CHOICES[item.kind].format(tool=visible(item.path[-1]))}"

    def _draw(self, typed: str) -> None:
        if isinstance(self._view, Screen):
            self._view.prompt = (
                (self._choices(), typed) if self._current and self._keyboard.is_listening else None
            )

    def _on_line(self, line: str | None) -> None:
        self._gone = line is None
        if self._current is None:
            return
        call, item = self._current
        choice = ("later", "") if line is None else _understood(item.kind, line)
        if choice is None:
            self._view.say(f"Not understood. {self._choices()}", "yellow")
        elif choice[0] == "later":
            self._view.say(f"{item.id} is left for later.", "dim")
            self._current = None
            self._advance()
        elif choice[0] == "always":
            self._standing.add(text := _always(item))
            self._send(call, item, "approve", text)
        else:
            self._send(call, item, *choice)

    def _send(self, call: CallId, item: Pending, action: str, text: str) -> None:
        """It stays the current item until the run has heard, so the run is not suspended in between."""
        self._keyboard.stop()
        self._tasks.append(asyncio.create_task(self._decide(call, item, action, text)))

    async def _decide(self, call: CallId, item: Pending, action: str, text: str) -> None:
        try:
            changes = None
            if action == "edit":
                action, text, changes = "approve", "", read_edit(text)
            await engine_of(self._app).decide(self._run.run_id, item.id, action, text, None, changes)
        except (StoreError, BadEdit) as error:
            self._view.say(inert(str(error)), "red")
            if self._current == (call, item):
                self._standing.discard(_always(item))
                self._ask(item)
                self._draw("")
