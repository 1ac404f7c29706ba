"""Runs a script in a fork of a process that has done its imports, which take most of a short command's time.

The fork is a process of its own, with its own folder, environment, standard streams and exit.
This file is both the server, which runs as a program, and the client that tests use.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

enabled = True  # `pytest --thorough` turns it off
_idle = defaultdict(list)


def run(command, *, preload, env, timeout, input=None, encoding=None):
    """As `subprocess.run` with `capture_output`, for a Python script and its arguments. `input` is bytes."""
    command = [str(word) for word in command]
    idle = _idle[command[0], preload]
    try:
        server = idle.pop()
    except IndexError:
        server = _start(command[0], preload)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        request = [None if input is None else input.hex(), command, os.getcwd(), env, outputs]
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        if not select.select([server.stdout], [], [], timeout)[0]:
            _stop(server)
            raise subprocess.TimeoutExpired(command, timeout)
        reply = server.stdout.readline()
        assert reply, "The fork server has ended. Its error is in the captured standard error."
        idle.append(server)
        written = [path.read_text(encoding) if encoding else path.read_bytes() for path in outputs]
    return subprocess.CompletedProcess(command, int(reply), *written)


def _start(script, preload):
    server = subprocess.Popen(
        [sys.executable, "-P", __file__, script, *preload],
        env={"LANG": "C.UTF-8"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    atexit.register(_stop, server)
    return server


def _stop(server):
    with server:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)


def _serve(script, *preload):
    """Returns in each fork, once it has become the process that was asked for."""
    sys.argv = [script]
    sys.path.insert(0, os.path.dirname(script))
    gc.disable()
    for module in preload:
        importlib.import_module(module)
    gc.freeze()  # or each fork would copy every page, in order to collect garbage at its exit
    gc.enable()
    while line := sys.stdin.readline():
        piped, *request = json.loads(line)
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY) if piped is None else reading, 0)
            os.close(reading)
            os.close(writing)
            return _become(*request)
        os.close(reading)
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(bytes.fromhex(piped or ""))
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    sys.exit()


def _become(command, folder, env, outputs):
    for descriptor, path in enumerate(outputs, 1):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(folder)
    os.environ.update(env)
    sys.argv = command


if __name__ == "__main__":
    _serve(*sys.argv[1:])
    runpy.run_path(sys.argv[0], run_name="__main__")
