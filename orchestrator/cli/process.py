"""The command's standard output, and its ways of ending."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from orchestrator.cli.errors import FAILED, Problem
from orchestrator.live.views import write

THREAD_GRACE = 2.0


class _Outlet(io.FileIO):
    """Drops what is written once its pipe has no reader, or its terminal has gone."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._gone = errno.EIO if self.isatty() else errno.EPIPE

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != self._gone:
                raise
            return len(data)


def outliving_its_reader(stream: TextIO | None) -> TextIO:
    """A standard stream on which a `print` cannot fail a tool, just because nobody reads any more."""
    if stream is None:  # the shell closed it
        return open(os.devnull, "w")
    if sys.platform == "win32" or stream not in (sys.__stdout__, sys.__stderr__):
        return stream
    assert isinstance(stream, io.TextIOWrapper)
    return io.TextIOWrapper(
        io.BufferedWriter(_Outlet(stream.fileno())),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )


def reserve_stdout() -> TextIO:
    """The only way left to standard output. All else, even a child process, goes to standard error."""
    sys.stdout.flush()
    reserved = open(os.dup(1), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def print_result(stream: TextIO, text: str) -> None:
    try:
        write(stream, text if text.endswith("\n") else text + "\n")
    except OSError as error:
        raise Problem(f"The run has ended, but its result could not be written: {error.strerror}.") from None


def stop_signals() -> list[signal.Signals]:
    """A hangup too, or the processes of a run would outlive its terminal. `nohup` has it ignored."""
    hangup = getattr(signal, "SIGHUP", None)
    heeded = [hangup] if hangup and signal.getsignal(hangup) != signal.SIG_IGN else []
    return [signal.SIGINT, signal.SIGTERM, *heeded]


def leave_at_once(*_: object) -> NoReturn:
    os._exit(FAILED)


def leave_despite_leftovers(code: int) -> NoReturn:
    """An orderly exit, but for waiting on threads and finalising coroutines that refuse to end."""
    atexit._run_exitfuncs()  # spans are sent here
    _flush_open_files()
    os._exit(code)


def wait_for_no_thread(code: int) -> None:
    """A cancelled `asyncio.to_thread` goes on in a thread that Python would wait for at exit."""

    def check() -> None:
        time.sleep(THREAD_GRACE)
        if any(not t.daemon and t is not threading.main_thread() for t in threading.enumerate()):
            write(
                sys.stderr, f"A thread was still running {THREAD_GRACE:g} s after the run, and was ended.\n"
            )
            leave_despite_leftovers(code)

    atexit.register(_flush_open_files)
    threading.Thread(target=check, daemon=True).start()


def _flush_open_files() -> None:
    """Python never closes the files that an abandoned thread can still reach."""
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter):
            with suppress(OSError, ValueError):
                thing.flush()
