"""A chat from its greeting to its last line: each message is a command, or a run that is the next turn."""

import asyncio
import re
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from actors.calls.limits import Usage
from actors.definitions.mini_agent import each_model
from actors.values.options import suggestion
from orchestrator import Call, File, FileSkill, Ok
from orchestrator.app.orchestrator import engine_of
from orchestrator.app.runner import LocalRunner
from orchestrator.cli import attaching, continuing, process
from orchestrator.cli.advice import in_command_terms
from orchestrator.cli.chatting.reading import Editor, Piped
from orchestrator.cli.errors import FAILED, WRONG_USAGE
from orchestrator.cli.foreground import accompany, exit_code
from orchestrator.cli.output import print_value
from orchestrator.cli.pending import Commands, request
from orchestrator.cli.project.assemble import Assembly
from orchestrator.live.answers import AnswerScreen
from orchestrator.live.views import Screen, View
from orchestrator.live.watching import view_on
from orchestrator.runs.origin import SETUP, SKILL_TURN, is_submitted
from orchestrator.runs.text import counted, dollars, inert, moment, one_line
from orchestrator.workspace.project import project_root
from supervisors.journal.history import History
from supervisors.run import Run
from supervisors.store import ConversationInfo, StoreError

HISTORY = ".orchestrator/history"
COMMANDS = {
    "help": "List the commands, skills and keys",
    "cost": "Show what this chat has spent",
    "resume": "Take up the latest turn that waits or was interrupted",
    "exit": "Leave, and keep the conversation",
}
KEYS = (
    "Enter sends. Alt-Enter or Ctrl-J starts a new line. Up and Ctrl-R find earlier messages.\n"
    "Ctrl-C stops a turn, and keeps the conversation. Ctrl-D leaves."
)
MOST_LISTED = 5
# A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"/([\w.-]+)(?:\s+(.*))?", re.DOTALL)


class Chat:
    """`files` go with the first message."""

    def __init__(
        self,
        made: Assembly,
        earlier: ConversationInfo | None,
        files: list[File],
        report_trace: Callable[[str], None] | None,
    ) -> None:
        self._made, self._app, self._earlier = made, made.app, earlier
        self._files, self._report_trace = files, report_trace
        self._id = earlier.id if earlier else continuing.new_id(made.app.store)
        self._runner = LocalRunner(made.app, made.main_agent)
        self._commands = Commands(made.app.store, Path.cwd(), made.setup.arguments())
        denied = engine_of(made.app).registry.authority.denied
        self._skills = {
            name: skill
            for name, skill in sorted(made.app.entry_points.items())
            if not (name in denied or name in COMMANDS)
            and (not isinstance(skill, FileSkill) or skill.header.user_invocable)
        }
        self._is_typed = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        self._view = self._new_view()
        self._spent: dict[str, Usage] = {}  # by run, since a resumed run's usage includes its earlier part
        self._is_over = False
        self.has_leftovers = False

    async def converse(self) -> int:
        """Gives the exit code. Piped messages stop at the first that does not end well, with its code."""
        code, history = 0, project_root(Path.cwd()) / HISTORY if self._commands.resumable else None
        reader = Editor(self._offered(), history) if self._is_typed else Piped()
        async with self._app:
            self._stop_on_signals()
            try:
                await self._greet()
                while not (self._is_over or code) and (message := await reader.read()) is not None:
                    code = await self._take(message) if message.strip() else 0
                    code = code if self._is_over or not self._is_typed else 0
            except asyncio.CancelledError:
                if not self._is_over:
                    raise
                code = FAILED
            for number in process.stop_signals():
                signal.signal(number, process.leave_at_once)
        if self._commands.resumable and (self._earlier or self._spent):
            self._say(f"To go on: {self._commands.to_chat(self._id)}", "dim")
        return code

    def _stop_on_signals(self) -> None:
        """Between turns. During one, `accompany` has them."""
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def stop(number: int, _: object) -> None:
            # A Ctrl-C that just missed its turn must not end the chat.
            if not (self._is_over or self._view.interrupting or (number == signal.SIGINT and self._is_typed)):
                self._is_over = True
                loop.call_soon_threadsafe(task.cancel)

        for number in process.stop_signals():
            signal.signal(number, stop)

    def _offered(self) -> dict[str, str]:
        return COMMANDS | {name: one_line(skill.description, 70) for name, skill in self._skills.items()}

    def _new_view(self) -> View:
        view = view_on(sys.stderr, in_command_terms)
        if isinstance(view, Screen) and sys.stdout.isatty():
            return AnswerScreen(view.console, view.wording)
        return view

    def _say(self, text: str, style: str = "none") -> None:
        self._view.say(inert(text), style)

    async def _greet(self) -> None:
        if self._is_typed:
            model = each_model(self._app.model)[0]
            parts = getattr(model, "name", str(model)), counted(len(self._skills), "skill"), "/help"
            self._say(" · ".join(filter(None, [*parts, "Ctrl-D leaves"])), "dim")
        if self._earlier:
            title, when = one_line(self._earlier.title, 60), moment(self._earlier.updated)
            self._say(f'Going on with "{title}", last active {when}.', "dim")
            if self._earlier.status == "ok" and isinstance(self._view, AnswerScreen):
                for message in (await self._app.conversations.get(self._id))[-1:]:
                    self._view.answer(message.text)
            elif self._earlier.status in ("failed", "timed_out", "refused"):
                runs = self._commands.line("runs")
                self._say(
                    f"Its last turn gave no answer. Ask again, or find the run to retry: {runs}", "yellow"
                )
            await self._list_unfinished()
        if self._is_typed:
            self._say("")

    async def _unfinished(self) -> list[History]:
        runs = await self._app.conversations.unfinished(self._id)
        return [await self._app.runs.history(run_id) for run_id in runs]

    async def _list_unfinished(self) -> None:
        unfinished = await self._unfinished()
        if hidden := len(unfinished[:-MOST_LISTED]):
            self._say(f"\n{counted(hidden, 'older turn')} did not finish either: orchestrator runs")
        for history in unfinished[-MOST_LISTED:]:
            info, step = history.info, self._commands.next_step(history)
            status = info.status.replace("_", " ")
            self._say(f'\nAn earlier turn is unfinished ({status}): "{one_line(info.goal, 60)}"', "yellow")
            for item in history.pending[:MOST_LISTED]:
                self._say(f"  {next(request(item))}")
            if history is unfinished[-1] and self._can_resume(history):
                step = "To go on: /resume"
            self._say(f"{step}\n{self._commands.to_cancel(info.run_id)}")

    def _can_resume(self, history: History) -> bool:
        """A run keeps the grants and the configuration that it began with."""
        same = self._made.began(history.began.origin)
        return same and not (history.info.active or is_submitted(history))

    async def _take(self, message: str) -> int:
        command = _COMMAND.fullmatch(message.rstrip())
        name, task = (command[1], command[2] or "") if command else (None, "")
        try:
            if name is None or name in self._skills:
                return await self._turn(self._start(message.strip(), name, task))
            if name == "resume":
                return await self._resume()
        except StoreError as error:
            self._say(f"Error: {error}\n", "red")
            return FAILED
        if name in ("exit", "quit"):
            self._is_over = True
        elif name == "cost":
            self._say(f"{self._cost()}\n")
        elif name == "help":
            offered = self._offered()
            width = max(map(len, offered))
            lines = (f"/{name:<{width}}  {description}" for name, description in offered.items())
            self._say("\n".join([*lines, "", f"A skill's task follows its name.\n{KEYS}\n"]))
        else:
            self._say(
                f"There is no command or skill /{name}.{suggestion(name, self._offered())}\n"
                "/help lists them. To send this as a message, put a space before it.\n",
                "yellow",
            )
            return WRONG_USAGE
        return 0

    def _start(self, goal: str, name: str | None, task: str) -> AbstractAsyncContextManager[Run[Any]]:
        given, self._files = attaching.as_input(None, self._files), []
        call: Call[Any]
        if name is not None and isinstance(skill := self._skills[name], FileSkill):
            call, origin = skill(task=task, input=given), self._made.origin() | {SKILL_TURN: self._id}
        else:
            if name is not None:  # a Python skill has typed parameters, which take a model to fill in
                goal = f"Call the skill {name!r}, and report its result. {task}".strip()
            call = self._made.main_agent(goal, given, self._id)
            origin = self._made.origin(main_agent=True)
        return self._runner.start(call, goal=goal, origin=origin)

    async def _resume(self) -> int:
        waiting = await self._unfinished()
        if waiting and self._can_resume(waiting[-1]):
            return await self._turn(self._runner.reopen(waiting[-1].info.run_id))
        if not waiting:
            self._say("No turn of this conversation waits or was interrupted.\n")
            return 0
        if SETUP in waiting[-1].began.origin and not waiting[-1].info.active:
            self._say("That turn began with other options than this chat.")
        self._say(f"{self._commands.next_step(waiting[-1])}\n")
        return FAILED

    async def _turn(self, opening: AbstractAsyncContextManager[Run[Any]]) -> int:
        view = self._view = self._new_view()
        interrupts = [number for number in process.stop_signals() if number != signal.SIGINT]
        async with opening as run:
            result = await accompany(self._app, run, view, [signal.SIGINT], interrupts, self._is_typed)
        self._spent[result.run_id] = result.usage
        self._is_over |= view.interrupting
        self.has_leftovers |= view.tree.abandoned
        if isinstance(result, Ok) and isinstance(view, AnswerScreen):
            view.answer(result.value)
        elif isinstance(result, Ok):
            print_value(sys.stdout, result.value)
        elif result.status == "needs_input" and self._is_typed:
            self._say("\nThis turn waits for you. To take it up again: /resume", "yellow")
        elif result.status == "cancelled" and not view.tree.finished():
            self._say("\nStopped. The conversation is kept.", "yellow")
        else:
            self._commands.conclude(result, view)
        if self._report_trace:
            self._report_trace(result.run_id)
        self._say(f"\n{self._cost()} · run {result.run_id[:8]}\n", "dim")
        return exit_code(result)

    def _cost(self) -> str:
        spent = self._spent.values()
        tokens, known = sum(each.tokens for each in spent), dollars(sum(each.cost or 0 for each in spent))
        if any(each.cost is None for each in spent):
            known = f"at least {known}" if known else "price unknown"
        return "This chat: " + " · ".join(filter(None, [counted(tokens, "token") or "0 tokens", known]))
