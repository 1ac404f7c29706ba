"""Carrying on, in the background, the runs that no server or worker will."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress

from orchestrator.runs.stored import StoredRuns
from orchestrator.runs.text import one_line
from orchestrator.storage.backends import path_of, url_of
from supervisors.journal.history import History
from supervisors.store import Store, StoreError

Resume = Callable[[History], Awaitable[None]]
"""Resumes a run, or retries one that has ended, until it ends or waits. It raises if it cannot."""

START_SECONDS = 15
POLL_SECONDS = 0.2
_COMMAND = sys.executable, "-P", "-c", "from orchestrator.cli import main; main()"
_log = logging.getLogger("orchestrator.console")


class Resumer:
    def __init__(self, runs: StoredRuns) -> None:
        self._runs = runs
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._failures: dict[str, tuple[int, str]] = {}  # with the length of the journal at the time

    def has(self, run_id: str) -> bool:
        return run_id in self._tasks.values()

    def failure(self, history: History) -> str | None:
        """Why the run could not be carried on from where it is now."""
        chunks, why = self._failures.get(history.info.run_id, (None, None))
        return why if chunks == history.chunks else None

    async def start(self, history: History, resume: Resume) -> None:
        """Returns once the run is under way or has failed to start, so that the reply can say which."""
        run_id = history.info.run_id
        self._failures.pop(run_id, None)
        earlier = [task for task, its_run in self._tasks.items() if its_run == run_id]
        stopped_at = history.chunks if history.finished or not history.info.active else None
        task = asyncio.create_task(self._carry_on(run_id, resume, stopped_at, earlier))
        self._tasks[task] = run_id
        task.add_done_callback(self._tasks.pop)
        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(START_SECONDS):
                while not (task.done() or (await self._runs.store.info(run_id)).active):
                    await asyncio.wait([task], timeout=POLL_SECONDS)

    async def _carry_on(
        self, run_id: str, resume: Resume, stopped_at: int | None, earlier: list[asyncio.Task[None]]
    ) -> None:
        if earlier:
            await asyncio.wait(earlier)
        tried_at, why = None, "It stopped at once."
        with suppress(StoreError):  # the run was deleted, or the store is away, as the page will say
            while True:
                # A live run may be put away just before it sees the decision.
                while (await self._runs.store.info(run_id)).active:
                    await asyncio.sleep(POLL_SECONDS)
                history = await self._runs.history(run_id)
                if history.chunks == tried_at:
                    self._failures[run_id] = tried_at, why
                    return _log.warning("The run %r could not be carried on: %s", run_id, why)
                is_decided = history.info.status == "needs_input" and not history.parked
                if not (is_decided or history.chunks == stopped_at):
                    return
                tried_at = history.chunks
                try:
                    await resume(history)
                except Exception as error:
                    why = one_line(str(error), 1000)

    async def close(self) -> None:
        """Put the runs away, to be resumed."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def resume_by_command(store: Store, history: History) -> None:
    """In a process of its own, since it enters the run's folder and imports the run's file."""
    verb = "retry" if history.finished else "resume"
    # In a variable, since anyone on the machine can read a command line, and a URL may hold a password.
    variables = os.environ | {"ORCHESTRATOR_STORE": url_of(store) or str(path_of(store))}
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = await asyncio.create_subprocess_exec(
            *(*_COMMAND, verb, "--json", "--", history.info.run_id),
            env=variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,  # or a Ctrl-C that is meant for the console would cancel the run
        )
        try:
            await process.wait()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()
        errors.seek(0)
        if process.returncode and (said := errors.read()):
            raise RuntimeError(said.rpartition("Error: ")[2])
