"""The stores of the drill. Each has a `location`, and is away for the length of `with store.outage(...)`."""

import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager

from tests.services.valkey import valkey


class SQLite(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.location = str(folder / "runs.db")

    @contextmanager
    def outage(self, rng):
        with closing(sqlite3.connect(self.location, timeout=30)) as other_program:
            other_program.execute("BEGIN EXCLUSIVE")
            yield


class Valkey(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._server = self.enter_context(valkey(folder=folder))
        self.location = self._server.fresh_url()

    @contextmanager
    def outage(self, rng):
        """It either hangs, or crashes and comes back from its append-only file."""
        process, crashes = self._server.process, rng.random() < 0.5
        process.send_signal(signal.SIGKILL if crashes else signal.SIGSTOP)
        try:
            yield
        finally:
            if crashes:
                process.wait()
                self.close()
                self._server = self.enter_context(valkey(folder=self._folder, port=self._server.port))
            else:
                process.send_signal(signal.SIGCONT)


STORES = {"sqlite": SQLite, "valkey": Valkey}
