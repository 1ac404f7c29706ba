"""What waits for a person, in full, and the commands that decide it."""

import json
import os
import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from actors.calls.result import Err, Error, OutcomeUnknown, Pending
from actors.values.masking import masked
from orchestrator.cli.errors import Problem
from orchestrator.cli.output import json_text
from orchestrator.cli.store import DEFAULT, located, name_of
from orchestrator.live.views import View
from orchestrator.mcp.errors import MCPError
from orchestrator.runs.origin import OWNER, SETUP, is_submitted
from orchestrator.runs.stored import final_result
from orchestrator.runs.text import inert, visible
from orchestrator.storage.backends import path_of, url_of
from orchestrator.workspace.project import project_root
from supervisors.budget.budget import Budget
from supervisors.influence.objection import has_objection
from supervisors.journal.history import History
from supervisors.store import Store
from supervisors.tree.failures import can_be_retried, is_passing

_MARGIN = 18  # what `labelled` puts before a line
_VERBS = {
    "approval": (("approve", ""), ("reject", "")),
    "question": (("answer", "TEXT"), ("reject", "")),
    "effect": (("answer", "RESULT"), ("approve", ""), ("reject", "")),
}


def labelled(label: str, text: str) -> Iterator[str]:
    """A text's later lines are marked, so that none can pass for one of ours."""
    for number, line in enumerate(text.split("\n")):
        yield f"  {'' if number else label:<13} {'|' if number else ' '} {visible(line)}"


def request(item: Pending, secrets: bool = True) -> Iterator[str]:
    """Without `secrets`, for a log, the values under names such as `password` are left out."""
    yield from context(item, secrets)
    if item.kind != "question":
        exact = json_text(item.arguments, indent=True)
        with suppress(ValueError):  # an integer too long to read back
            if not secrets and (hidden := masked(plain := json.loads(exact))) != plain:
                exact = json_text(hidden, indent=True)
        yield from labelled("Arguments", exact)
    yield from question(item, secrets)


def question(item: Pending, secrets: bool = True) -> Iterator[str]:
    """An objection quotes outsiders, so it is wrapped here, where their words stay behind the margin."""
    text = item.question if secrets else masked(item.question)
    if has_objection(item.question) and sys.stderr.isatty():
        width = max((os.get_terminal_size(sys.stderr.fileno()).columns or 80) - _MARGIN, 30)
        wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
        text = "\n".join(wrapper.fill(visible(line)) for line in text.split("\n"))
    yield from labelled("Question", text)


def context(item: Pending, secrets: bool = True) -> Iterator[str]:
    """A heading that says who asks, and then the goals."""
    yield f"{item.kind.capitalize()} {item.id}: {visible(' > '.join(item.path))}"
    said = {""}
    for label, goal in zip(("Run's goal", "Caller's goal", "Own goal"), item.goals, strict=True):
        if goal not in said:
            said.add(goal)
            yield from labelled(label, goal if secrets else masked(goal))


class Commands:
    """Lines to paste into a shell in the folder `here`, or with None in any folder.

    A conversation keeps no options, so a command that goes on with one repeats those in `again`.
    """

    def __init__(self, store: Store | None, here: Path | None, again: Sequence[str] = ()) -> None:
        self._again = again
        path, url, name = path_of(store), url_of(store), name_of(store)
        self.resumable = bool(path or url)
        self._flag, self._hint = f" --store {shlex.quote(name)}", ""
        if url and url != name:  # it holds a password, or options that may
            self._flag = ' --store "$ORCHESTRATOR_STORE"'
            if url != os.environ.get("ORCHESTRATOR_STORE"):
                self._hint = f"\nFirst set ORCHESTRATOR_STORE to the whole URL of {name}."
        # A variable or a --config may have been meant for one command, so only the default goes unsaid.
        with suppress(Problem):
            if here and path == (project_root(here) / DEFAULT).resolve() == path_of(located(None, here)):
                self._flag = ""

    def line(self, *words: str) -> str:
        return shlex.join(["orchestrator", *words]) + self._flag

    def to_see(self, run_id: str) -> str:
        return f"To see what waits: {self.line('show', run_id)}{self._hint}" if self.resumable else _NOT_KEPT

    def waiting(self, run_id: str, items: Sequence[Pending], secrets: bool = True) -> Iterator[str]:
        for item in items:
            yield ""
            yield from request(item, secrets)
            for verb, text in _VERBS[item.kind] if self.resumable else ():
                yield f"  {self.line(verb, run_id, item.id, *filter(None, [text]))}"

    def to_resume(self, run_id: str) -> str:
        return f"To go on: {self.line('resume', run_id)}{self._hint}" if self.resumable else _NOT_KEPT

    def to_cancel(self, run_id: str) -> str:
        return f"To drop it: {self.line('cancel', run_id)}"

    def to_chat(self, conversation: str) -> str:
        return self.line("chat", *self._again, "--conversation", conversation) + self._hint

    def to_follow_up(self, conversation: str) -> str:
        line = self.line("run", *self._again, "--conversation", conversation, "--goal", "TEXT")
        return f"To follow up: {line}{self._hint}" if self.resumable else ""

    def conclude(self, result: Err, view: View) -> None:
        """Say why a run has stopped, what waits, and how to go on."""
        view.conclude(result.error)
        if step := self.to_go_on(result.run_id, result.error):
            waiting = self.waiting(result.run_id, result.pending, secrets=sys.stderr.isatty())
            view.say(inert("\n".join([*waiting, "", step])))

    def to_go_on(self, run_id: str, error: Error) -> str:
        """The command that carries on a run which stopped with this error, or "" if there is none."""
        if error.status in ("needs_input", "interrupted"):
            return self.to_resume(run_id)
        return "" if _is_a_bug(error) else self._to_retry(run_id, error)

    def _to_retry(self, run_id: str, error: Error) -> str:
        if not (self.resumable and _is_worth_retrying(error)):
            return ""
        lead, flag = "To go on" if error.rule == "max_turns" else "To try the unfinished calls again", []
        if (limit := error.fix) and limit.owner == Budget.OF_THE_RUN:
            doubled = f"{limit.value * 2 or 10:.12g}"
            lead, flag = "To go on under a higher limit", [f"--{limit.setting.replace('_', '-')}", doubled]
        elif limit and limit.owner:
            lead = f"To go on, raise {limit.setting} on {limit.owner}, and then"
        return f"{lead}: {self.line('retry', run_id, *flag)}{self._hint}"

    def after_its_end(self, history: History) -> str:
        """How to go on with a run that has ended, or "" if there is no way."""
        run_id, result, origin = history.info.run_id, final_result(history), history.began.origin
        if not isinstance(result, Err) or not _is_worth_retrying(result.error) or OWNER in origin:
            return ""
        if SETUP in origin or is_submitted(history):
            return self._to_retry(run_id, result.error)
        return f"To go on, in the program that started it: await app.retry({run_id!r})"

    def next_step(self, history: History) -> str:
        run_id = history.info.run_id
        if history.finished:
            return f"The run has ended as {history.info.status}.\n{self.after_its_end(history)}".rstrip()
        # A run that was retried has outlived its task, so no server carries it on.
        if OWNER in history.began.origin and not history.retries:
            return "The run is a served task. A running `orchestrator serve` carries it on by itself."
        if history.info.active:
            return "The run is live, and goes on by itself."
        if is_submitted(history):
            when = " after a decision" * history.parked
            return f"A worker carries the run on{when}. To follow it: {self.line('resume', run_id)}"
        if SETUP not in history.began.origin:
            return f"To go on, in the program that started it: await app.resume({run_id!r})"
        return self.to_resume(run_id)


def _is_a_bug(error: Error) -> bool:
    """The last thing printed is then the line of code that raised it."""
    remote = issubclass(error.exception or object, MCPError | OutcomeUnknown)
    return bool(error.traceback) and not (remote or is_passing(error))


def _is_worth_retrying(error: Error) -> bool:
    return can_be_retried(error.status, error.rule, error.path)


_NOT_KEPT = "The store is no file, so this run cannot be resumed. Run it again with --store PATH."
