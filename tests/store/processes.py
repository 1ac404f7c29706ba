"""Real processes, forked from a warm one so that hundreds of them are quick."""

import asyncio
import multiprocessing
import os
import signal
import time

PATIENCE = 60
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "anyio._backends._asyncio",
        "anyio.to_thread",
        "orchestrator.app.resume",
        "orchestrator.storage.sqlite.runs",
        "tests.store.workflow",
    ]
)


class Ledger:
    """What really happened, in a file that outlives the process and owes nothing to the journal."""

    def __init__(self, folder):
        self._path = folder / "ledger"
        self._path.touch()

    def note(self, line):
        with self._path.open("a") as file:
            file.write(f"{line}\n")

    def lines(self, prefix=""):
        found = self._path.read_text().splitlines()
        return [line.removeprefix(prefix) for line in found if line.startswith(prefix)]


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, "It never happened."
        time.sleep(0.0005)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def _main(pipe, function, arguments):
    try:
        pipe.send(asyncio.run(function(*arguments)))
    except Exception as error:
        pipe.send(error)


class Process:
    """Runs an async function. Leaving the block kills it."""

    def __init__(self, function, *arguments):
        self._pipe, theirs = _FORKS.Pipe(duplex=False)
        self._process = _FORKS.Process(target=_main, args=(theirs, function, arguments))
        with theirs:
            self._process.start()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def outcome(self):
        """What it returned or raised, or "killed"."""
        assert self._pipe.poll(PATIENCE), "The process hangs."
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
            assert self._process.exitcode == -signal.SIGKILL
            return "killed"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()


def outcome_of(function, *arguments):
    with Process(function, *arguments) as process:
        return process.outcome()
