"""What the console needs from its process, and what happens to a run after a person has acted."""

import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from orchestrator.console.access import Viewer
from orchestrator.console.resuming import Resume, Resumer, resume_by_command
from orchestrator.runs.origin import MCP, OWNER, SETUP, is_submitted
from orchestrator.runs.stored import StoredRuns, require_retriable
from supervisors.journal.history import History
from supervisors.store import StoreError


class Next(Struct):
    """Whether the run goes on with nobody's help, and a sentence that says so or says what to do."""

    goes_on: bool
    next: str


_GOES_ON = Next(True, "The run goes on by itself.")


class Host:
    """A process that has the store and none of the runs' code. A server adds its app and its owners."""

    served = False

    def __init__(self, runs: StoredRuns) -> None:
        self.runs, self.resumer = runs, Resumer(runs)

    def viewer(self, name: str) -> Viewer:
        return Viewer(name, operator=True, approver=True)

    async def has_task(self, viewer: Viewer, run_id: str) -> bool:
        """Whether the run is a task of theirs, or one that is shared with them."""
        return False

    def tool_named(self, history: History, name: str) -> object:
        """The tool that would make this call, if it and its files are here."""
        return None

    async def decide(
        self, history: History, item: str, action: str, text: str, by: str, arguments: Mapping[str, Any]
    ) -> None:
        await self.runs.decide(history.info.run_id, item, action, text, by, arguments=arguments)

    async def cancel(self, run_id: str, by: str) -> None:
        await self.runs.cancel(run_id, by)

    def resume_for(self, history: History) -> Resume | None:
        """How this process carries the run on. None if another does, or if it cannot."""
        origin = history.began.origin
        if SETUP in origin and not (OWNER in origin or MCP in origin or is_submitted(history)):
            return partial(resume_by_command, self.runs.store)
        return None

    def can_retry(self, history: History) -> bool:
        return is_retriable(history) and (is_submitted(history) or self.resume_for(history) is not None)

    async def go_on(self, run_id: str) -> Next:
        """After a decision."""
        history = await self.runs.history(run_id)
        if not history.finished and (resume := self.resume_for(history)):
            await self.resumer.start(history, resume)
            await self.runs.catch_up(history)
        return self.next_step(history)

    async def retry(self, run_id: str) -> Next:
        history = await self.runs.history(run_id)
        if resume := self.resume_for(history):
            await self.resumer.start(history, resume)
        elif self.runs.wake:  # it is a cluster's
            await self.runs.reopen_for_retry(run_id)
            await self.runs.wake(run_id, history.began.origin)
        await self.runs.catch_up(history)
        return self.next_step(history)

    def next_step(self, history: History) -> Next:
        run_id, origin = history.info.run_id, history.began.origin
        verb = "retry" if history.finished else "resume"
        command = shlex.join(["orchestrator", verb, run_id])
        if why := self.resumer.failure(history):
            then = "" if OWNER in origin else f" When that is put right, run: {command}"
            return Next(False, f"The run could not be carried on from here. {why}{then}")
        if history.finished:
            return Next(True, f"The run has ended as {history.info.status}.")
        if history.parked:
            return Next(True, "The run waits for a person.")
        if history.info.active or self.resumer.has(run_id) or is_submitted(history):
            return _GOES_ON
        # A run that was retried has outlived its task, so no server looks for it.
        if OWNER in origin and not history.retries:
            served = "A running `orchestrator serve` carries the run on by itself."
            return _GOES_ON if self.served else Next(True, served)
        if MCP in origin:
            return Next(False, "The run goes on when its MCP client makes the same call again.")
        if SETUP in origin and OWNER not in origin:
            return Next(False, f"The run has stopped. To go on, run: {command}")
        return Next(False, in_its_program(history))


def in_its_program(history: History) -> str:
    call = f"await app.{'retry' if history.finished else 'resume'}({history.info.run_id!r})"
    return f"Only the program that started this run has its code. It goes on when that program calls: {call}"


def is_retriable(history: History) -> bool:
    try:
        require_retriable(history, None)
    except StoreError:
        return False
    return history.finished
