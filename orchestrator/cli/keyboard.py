"""Lines from the terminal, read on the event loop, so that the run goes on meanwhile."""

import asyncio
import codecs
import os
import re
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

if sys.platform != "win32":
    import termios
    import tty

_SPECIAL_KEY = re.compile(r"\x1b(?:\[[0-9;]*.|O.)?")


def is_attended() -> bool:
    """A job in the background would be stopped for touching the terminal."""
    with suppress(OSError):
        if sys.platform != "win32" and os.isatty(0) and sys.stderr.isatty():
            return os.tcgetpgrp(0) == os.getpgrp()
    return False


class Keyboard:
    """`on_line` gets None at the end of input. With `on_edit`, the caller shows what is being typed."""

    def __init__(self, on_line: Callable[[str | None], None], on_edit: Callable[[str], None] | None) -> None:
        self._on_line, self._on_edit = on_line, on_edit
        self._loop = asyncio.get_running_loop()
        self._decoder = codecs.getincrementaldecoder(sys.stdin.encoding)("replace")
        self._usual: list[Any] | None = None
        self._typed = ""

    @property
    def is_listening(self) -> bool:
        return self._usual is not None

    def listen(self) -> None:
        """What was typed before is dropped, since it was not meant for this question."""
        self._typed = ""
        try:
            if self._usual is None:
                self._usual = termios.tcgetattr(0)
                if self._on_edit:
                    tty.setcbreak(0, termios.TCSANOW)
                self._loop.add_reader(0, self._read)
            termios.tcflush(0, termios.TCIFLUSH)
        except termios.error:  # the terminal has gone
            self.stop()
            self._loop.call_soon(self._on_line, None)

    def stop(self) -> None:
        if self._usual is not None:
            self._loop.remove_reader(0)
            with suppress(termios.error):  # the terminal has gone
                termios.tcsetattr(0, termios.TCSANOW, self._usual)
            self._usual = None

    def _read(self) -> None:
        # The input may have been dropped since the loop saw it, and a read would then block.
        if not select.select([0], [], [], 0)[0]:
            return
        try:
            data = os.read(0, 1 << 16)
        except OSError:
            data = b""
        if not data or (data == b"\x04" and not self._typed):
            return self._on_line(None)
        keys = _SPECIAL_KEY.sub("", self._decoder.decode(data)).replace("\r", "\n")
        for key in keys:
            if key in "\x7f\b":
                self._typed = self._typed[:-1]
            elif key == "\x15":
                self._typed = ""
            elif key == "\x17":
                self._typed = "".join(self._typed.rstrip().rpartition(" ")[:2])
            elif key >= " " or key in "\n\t":
                self._typed += key
        # Lines that are pasted together make one answer, and never answer the next question.
        if keys.endswith("\n"):
            line, self._typed = self._typed[:-1], ""
            self._on_line(line)
        if self._on_edit:
            self._on_edit(self._typed)
