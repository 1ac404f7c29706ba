"""What every way of showing a run has in common, and the live tree on a terminal."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from actors.calls.result import Error
from actors.values.masking import masked
from orchestrator.live.render import Wording, as_raised, colour, draw
from orchestrator.live.tracebacks import own_places
from orchestrator.runs.node import Node
from orchestrator.runs.text import (
    inert,
    one_line,
    unfinished_answer,
)
from orchestrator.runs.view import RunView
from supervisors.events import Event

FRAME_SECONDS = 0.1
MOST_FINISHED = 20


def write(stream: TextIO, text: str) -> None:
    """A reader that has gone away is no error, and neither is progress that cannot be written."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Python flushes once more at exit, and would complain then.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is not sys.stderr:
            raise


class View:
    """Follows a run and shows nothing."""

    def __init__(self, wording: Wording = as_raised) -> None:
        self.tree = RunView()
        self.wording = wording
        self.cancelling = self.interrupting = False
        self.on_letting_go: Callable[[], None] = lambda: None

    @property
    def stopping(self) -> bool:
        return self.cancelling or self.interrupting

    @contextmanager
    def showing(self) -> Iterator[None]:
        yield

    def notify(self, event: Event) -> None:
        self.tree.apply(event)

    def say(self, line: str, style: str = "none") -> None: ...

    def let_go(self) -> None:
        """The process is about to end at once. This is called from a signal handler."""
        self.on_letting_go()

    def conclude(self, failure: Error) -> None:
        if failure.status in ("cancelled", "interrupted", "timed_out") and (finished := self.tree.finished()):
            self.say("")
            self.say("Finished before the run stopped:", "bold")
            for node in finished[:MOST_FINISHED]:
                self.say(f"  {self._finished(node)}")
            if len(finished) > MOST_FINISHED:
                self.say(f"  and {len(finished) - MOST_FINISHED:,} more")
        heading, *why = inert(masked(self.wording(failure).message)).splitlines()
        self.say("")
        self.say(heading, "bold" if failure.status == "cancelled" else f"bold {colour(failure.status)}")
        for line in (*why, *unfinished_answer(failure)):
            self.say(line)
        for line in own_places(failure.traceback):
            self.say(inert(masked(line)), "dim")

    def _finished(self, node: Node) -> str:
        return f'{node.numbered_path}  "{node.goal}"' if node.goal else node.numbered_path


class Screen(View):
    def __init__(self, console: Console, wording: Wording = as_raised) -> None:
        super().__init__(wording)
        self.console = console
        self._descriptor = console.file.fileno()
        self.prompt: tuple[str, str] | None = None
        """Below the tree: the choices, and what has been typed."""

    @contextmanager
    def showing(self) -> Iterator[None]:
        # What a skill prints goes above the tree, unless it is bound for a file or a pipe.
        live = Live(
            console=self.console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def paint() -> None:
            nonlocal timer
            began = loop.time()
            live.update(self._with_prompt(), refresh=True)
            # On a slow terminal, fewer frames leave the loop to the run.
            timer = loop.call_later(max(FRAME_SECONDS, (loop.time() - began) * 10), paint)

        timer = loop.call_later(0, paint)
        try:
            with live:
                yield
                live.update("")
        finally:
            timer.cancel()
        height = self.console.height
        self.console.print(self._last_frame(height - min(height // 6, 6)))  # the rest is for what follows

    def say(self, line: str, style: str = "none") -> None:
        self.console.print(Text(line, style), soft_wrap=True)

    def let_go(self) -> None:
        super().let_go()
        with suppress(OSError):
            os.write(self._descriptor, b"\x1b[?25h\n")  # the cursor, past any lock that the console holds

    def _finished(self, node: Node) -> str:
        label = f"{node.path} ({one_line(node.subject, 60)})" if node.subject else node.numbered_path
        return f"{label}: {one_line(node.value, max(self.console.width - len(label) - 4, 30))}"

    def _with_prompt(self) -> Group:
        if self.prompt is None:
            return self._frame(self.console.height - 1)
        choices, typed = self.prompt
        line = inert(typed[-self.console.width * 2 :]).replace("\n", "↵")
        # A small tree leaves the request above it in sight.
        tree = self._frame(self.console.height // 3)
        return Group("", tree, "", Text(choices, "bold"), Text.assemble("> ", line, (" ", "reverse")))

    def _frame(self, rows: int) -> Group:
        return Group(
            *draw(self.tree, self.console.width, max(rows, 2), self.cancelling, wording=self.wording)
        )

    def _last_frame(self, rows: int) -> Group:
        return self._frame(rows)
