"""Real programs for tests: find one, start it on loopback, wait until it is ready, stop it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

HOST = "127.0.0.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skill-orchestrator"
SERVICES = CACHE / "services"
# For the start of a `python -c` program. Collecting garbage during large imports takes a third of their time.
QUICK_START = "import gc; gc.set_threshold(100_000)"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def require(program):
    """The program's path, from where .ci/install-services puts it or else PATH. Skips without it."""
    found = shutil.which(program, path=SERVICES / "bin") or shutil.which(program)
    if found is None:
        pytest.skip(f"{program} is not installed. To install it: bash .ci/install-services")
    return found


def free_ports(count):
    """Loopback ports that are free now, all different."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def free_port():
    return free_ports(1)[0]


def fetch(url, data=None, headers=None):
    """The body of a reply from a local service, whatever proxy the environment names."""
    try:
        with _direct.open(urllib.request.Request(url, data, headers or {}), timeout=30) as reply:
            return reply.read()
    except urllib.error.HTTPError as error:
        error.close()
        raise


def eventually(check, timeout=30):
    """The first true value of `check()`. A connection or HTTP error counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := check():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"Still not true after {timeout} s: {check}")


@contextmanager
def running(command, *, ready, env=None, timeout=60):
    """Run `command` for the length of the block, and yield its `Popen`.

    `ready` is a URL that answers with success, or a port that accepts connections, once the
    program is up. `env` adds to the environment.
    """

    def is_up():
        if process.poll() is not None:
            raise RuntimeError(f"It exited with status {process.returncode}.")
        if isinstance(ready, int):
            socket.create_connection((HOST, ready), timeout=1).close()
        else:
            fetch(ready)
        return True

    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen(
            [str(part) for part in command],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            try:
                eventually(is_up, timeout)
            except (RuntimeError, TimeoutError) as error:
                log.seek(0)
                raise RuntimeError(f"{command[0]} did not start. {error}\n{log.read()[-4000:]}") from None
            yield process
        finally:
            stop(process)


def stop(process):
    """End a process that `running` started, with the children in its group."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, how)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)


def require_sandbox():
    """Skips without bubblewrap. One that is installed and does not work fails the test."""
    require("bwrap")
