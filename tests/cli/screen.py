"""What a person sees on a pseudo-terminal, by way of a terminal emulator."""

import time
from contextlib import contextmanager

import pyte

from tests.cli.command import COMMAND, PATIENCE, environment, on_terminal


class Screen(pyte.Screen):
    """It keeps the lines that scroll away, in a fraction of the time that pyte's HistoryScreen takes."""

    gone = ()

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.gone += (self.line(0),)
        super().index()

    def line(self, y):
        row = self.buffer[y]
        return "".join(row[x].data for x in range(max(row, default=-1) + 1)).rstrip()


class Window:
    def __init__(self, terminal, rows, columns):
        self.terminal, self.type = terminal, terminal.type
        self.screen = Screen(columns, rows)
        self.screen.write_process_input = terminal.type  # the line editor asks where the cursor is
        self._stream, self._fed = pyte.ByteStream(self.screen), 0

    @property
    def text(self):
        """All of it, with what has scrolled away."""
        return "\n".join([*self.screen.gone, *map(self.screen.line, range(self.screen.lines))]).rstrip()

    def cell_at(self, text):
        [(y, x)] = [(y, line.index(text)) for y, line in enumerate(self.screen.display) if text in line]
        return self.screen.buffer[y][x]

    def wait_for(self, text, times=1):
        self._wait(lambda: self.text.count(text) >= times)

    def wait_for_prompt(self, after=""):
        self._wait(lambda: after in self.text and self.text.endswith("\n>") and self._is_editing())

    def send(self, message):
        self.wait_for_prompt()
        self.type(message + "\r")

    def leave(self):
        self.wait_for_prompt()
        self.type("\x04")
        return self.finish()

    def finish(self):
        code, _ = self.terminal.finish()
        self._feed()
        assert "Traceback" not in self.text and "Warning" not in self.text, self.text
        return code

    def _is_editing(self):
        """The line editor has bracketed paste on, for as long as it reads."""
        return self.terminal.raw.rfind("\x1b[?2004h") > self.terminal.raw.rfind("\x1b[?2004l")

    def _wait(self, is_there):
        give_up = time.monotonic() + PATIENCE / 2
        while not is_there():
            assert time.monotonic() < give_up and self.terminal.read(PATIENCE / 2), self.text
            self._feed()

    def _feed(self):
        self._stream.feed(self.terminal.received[self._fed :])
        self._fed = len(self.terminal.received)


@contextmanager
def window(*arguments, rows=40, columns=110, **variables):
    settings = (f"{name}={value}" for name, value in environment(**variables).items())
    with on_terminal("/usr/bin/env", *settings, COMMAND, *arguments, rows=rows, columns=columns) as terminal:
        yield Window(terminal, rows, columns)
