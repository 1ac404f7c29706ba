"""A subprocess with a timeout, capped output and no secrets, which dies with its call."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import anyio

MAX_OUTPUT = 30_000
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")


class _Output:
    """The start and the end of what comes through a pipe."""

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe, self._kept, self._dropped = pipe, bytearray(), 0

    def take(self) -> bool:
        """Read what is waiting. False at the end."""
        try:
            chunk = os.read(self._pipe, 1 << 20)
        except BlockingIOError:
            return True
        self._kept += chunk
        if (excess := len(self._kept) - MAX_OUTPUT) > 0:
            del self._kept[MAX_OUTPUT // 2 : MAX_OUTPUT // 2 + excess]
            self._dropped += excess
        return bool(chunk)

    async def follow(self) -> None:
        while self.take():
            await anyio.wait_readable(self._pipe)

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: MAX_OUTPUT // 2] + gap + self._kept[MAX_OUTPUT // 2 :]).decode(errors="replace")


async def _group_gone(group: int) -> None:
    """A kill takes a moment. The wait is bounded, since a process that nobody reaps stays in its group."""
    with anyio.move_on_after(0.2), suppress(ProcessLookupError, PermissionError):
        while True:
            os.killpg(group, 0)
            await anyio.sleep(0.005)


async def run_process(
    command: Sequence[str],
    folder: Path,
    timeout: float,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    inherited: Sequence[str] = (),
) -> tuple[int | None, str]:
    """The exit code, or None after a timeout, and all output. `inherited` names more variables to pass on."""
    # Our own pipe, since waiting on the library's also waits for background jobs that hold it open.
    reading, writing = os.pipe()
    with open(reading, "rb", 0), open(writing, "wb", 0) as sink:
        output, code = _Output(reading), None
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                command,
                stdin=stdin,
                stdout=sink,
                stderr=sink,
                cwd=folder,
                env={name: os.environ[name] for name in (*_INHERITED, *inherited) if name in os.environ},
                start_new_session=True,
            )
        try:
            sink.close()
            async with anyio.create_task_group() as group:
                group.start_soon(output.follow)
                with anyio.move_on_after(timeout):
                    code = await process.wait()
                group.cancel_scope.cancel()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()
                if code is None:
                    await _group_gone(process.pid)
        output.take()
        return code, output.text()
