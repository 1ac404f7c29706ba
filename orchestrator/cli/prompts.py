"""Puts what waits to the person at the terminal, one item at a time, while the run goes on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from actors.calls.result import Pending
from actors.values.ids import CallId
from orchestrator import Orchestrator
from orchestrator.app.orchestrator import engine_of
from orchestrator.cli.keyboard import Keyboard, is_attended
from orchestrator.cli.pending import request
from orchestrator.live.views import Screen, View
from orchestrator.runs.text import inert, one_line, past_tense
from supervisors.events import CallEnded, InputGiven, InputNeeded
from supervisors.run import Run
from supervisors.store import StoreError

_CHOICES = {
    "approval": "y to approve, n [REASON] to reject, l to leave it for later",
    "question": "type the answer, /reject [REASON], or /later",
    "effect": "answer RESULT if it happened, approve to run it, reject [REASON], or later",
}
_WORDS = {
    "approval": dict.fromkeys(("y", "yes", "a", "approve"), "approve")
    | dict.fromkeys(("n", "no", "r", "reject"), "reject")
    | dict.fromkeys(("l", "later"), "later"),
    "question": {"/reject": "reject", "/later": "later"},
    # No "yes" here: it could mean that it happened, or that it should.
    "effect": {word: word for word in ("answer", "approve", "reject", "later")},
}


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


def _understood(kind: str, line: str) -> tuple[str, str] | None:
    if not line.strip():
        return None
    word, *rest = line.split(maxsplit=1)
    action, text = _WORDS[kind].get(word.lower()), "".join(rest).strip()
    if action is None:
        return ("answer", line) if kind == "question" else None
    return None if text and action in ("approve", "later") else (action, text)


class _Prompter:
    def __init__(self, app: Orchestrator, run: Run[Any], view: View) -> None:
        self._app, self._run, self._view = app, run, view
        self._queue: dict[CallId, Pending] = {}
        self._current: tuple[CallId, Pending] | None = None
        self._gone = False  # the person has closed the input
        self._keyboard = Keyboard(self._on_line, self._draw if isinstance(view, Screen) else None)
        view.on_letting_go = self._keyboard.stop
        self._tasks = [asyncio.create_task(self._follow())]

    def close(self) -> None:
        self._keyboard.stop()
        for task in self._tasks:
            task.cancel()

    async def _follow(self) -> None:
        async for event in self._run.events():
            if isinstance(event, InputNeeded):
                self._queue[event.id] = event.pending
            elif isinstance(event, InputGiven | CallEnded):
                self._queue.pop(event.id, None)
                if isinstance(event, InputGiven):
                    who = one_line(event.decision.by, 60)
                    self._view.say(f"{event.pending.id} was {past_tense(event.decision)} by {who}.", "dim")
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
            self._current = call, self._queue.pop(call)
            self._keyboard.listen()
            heading, *details = request(self._current[1])
            self._view.say(f"\n{heading}", "bold yellow")
            self._view.say("\n".join(details))
            if not isinstance(self._view, Screen):
                self._view.say(self._choices())
        else:
            self._keyboard.stop()
        self._draw("")
        # What was left for later suspends the run, but never while a question is open.
        if self._current is not None:
            self._run.keep_waiting()
        elif self._run.outcome is None:
            self._run.suspend()

    def _choices(self) -> str:
        assert self._current is not None
        return f"{self._current[1].id}: {_CHOICES[self._current[1].kind]}"

    def _draw(self, typed: str) -> None:
        if isinstance(self._view, Screen):
            self._view.prompt = (self._choices(), typed) if self._current else None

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
        else:
            # It stays the current item until the run has heard, so the run is not suspended in between.
            self._keyboard.stop()
            self._tasks.append(asyncio.create_task(self._decide(call, item, *choice)))

    async def _decide(self, call: CallId, item: Pending, action: str, text: str) -> None:
        try:
            await engine_of(self._app).decide(self._run.run_id, item.id, action, text, None)
        except StoreError as error:
            self._view.say(inert(str(error)), "red")
            if self._current == (call, item):
                self._keyboard.listen()
