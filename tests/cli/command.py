"""The installed command as a real process, on pipes or on a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent

from tests.cli import fork_server

COMMAND = str(Path(sys.executable).parent / "orchestrator")
PATIENCE = 60
PRELUDE = """\
import asyncio, os, sys, time
from pathlib import Path
from orchestrator import Actor, Context, Limits, MiniAgent, Policy, Restart, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
"""
_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ERASURE = re.compile(r"\r\x1b\[2K(?:\x1b\[1A\x1b\[2K)*")


def write(name, source, prelude=PRELUDE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(prelude + dedent(source), encoding="utf-8")
    return path


def environment(**extra):
    """With no keys, so that no test can reach a provider."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    if Path.cwd().is_relative_to(Path(__file__).parents[2]):  # nothing may be left in the checkout
        kept["ORCHESTRATOR_STORE"] = ":memory:"
    return kept | {"LANG": "C.UTF-8", "TERM": "xterm-256color"} | extra


def execute(*command, input=None, encoding="utf-8", **env):
    """Run a program to its end. Our command starts from a fork server, where that makes no difference."""
    read_at_startup = any(name.startswith(("PYTHON", "LANG", "LC_")) for name in env)
    options = {"env": environment(**env), "timeout": PATIENCE, "input": input, "encoding": encoding}
    if command[0] == COMMAND and fork_server.enabled and not read_at_startup:
        # The provider's SDK takes several times as long to import as all the rest.
        sdk = ("pydantic_ai.models.anthropic",) if "ANTHROPIC_BASE_URL" in env else ()
        return fork_server.run(command, preload=("orchestrator.cli", *sdk), **options)
    if encoding and isinstance(input, bytes):  # subprocess takes text where it gives text
        options["input"] = input.decode(encoding)
    return subprocess.run(command, capture_output=True, **options)


def run(*arguments, **env):
    done = execute(COMMAND, "run", *arguments, **env)
    assert "Traceback" not in done.stderr, done.stderr
    assert "Warning" not in done.stderr, done.stderr
    return done


@contextmanager
def started(*command, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen(command, env=environment(), encoding="utf-8", **streams) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self._descriptor = descriptor
        self.received = b""

    @property
    def raw(self):
        return self.received.decode(errors="replace")

    @property
    def frames(self):
        """What was drawn between one erasure and the next, without colours."""
        return [_SEQUENCE.sub("", frame).replace("\r", "") for frame in _ERASURE.split(self.raw)]

    def wait_for(self, text):
        give_up = time.monotonic() + PATIENCE  # a live view never falls silent
        while text not in _SEQUENCE.sub("", self.raw):
            assert time.monotonic() < give_up, f"It never showed {text!r}:\n{self.frames[-1]}"
            assert self.read(), f"It ended without showing {text!r}:\n{self.frames[-1]}"

    def type(self, text):
        os.write(self._descriptor, text.encode())

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._descriptor)[3] & termios.ECHO)

    def press_ctrl_c(self):
        os.write(self._descriptor, b"\x03")

    def close(self):
        """As when its window is closed. The descriptor stays taken, for `on_terminal` to close."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._descriptor)

    def finish(self):
        """The exit code, and what stays on the screen."""
        while self.read():
            pass
        return self.process.wait(PATIENCE), self.frames[-1]

    def read(self, patience=PATIENCE):
        assert select.select([self._descriptor], [], [], patience)[0], self.frames[-1]
        with suppress(OSError):  # how Linux reports the end
            chunk = os.read(self._descriptor, 1 << 16)
            self.received += chunk
            return bool(chunk)
        return False


_TAKE_TERMINAL = (
    "import fcntl, os, sys, termios\n"
    "fcntl.ioctl(0, termios.TIOCSCTTY, 0); os.execv(sys.argv[1], sys.argv[1:])"
)


@contextmanager
def on_terminal(*command, rows=24, columns=100, **streams):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | streams
    try:
        with started(sys.executable, "-c", _TAKE_TERMINAL, *command, start_new_session=True, **streams) as it:
            os.close(theirs)
            yield Terminal(it, ours)
    finally:
        os.close(ours)
