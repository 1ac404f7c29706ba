"""The work behind a task: one run of an app, whose id is the task's."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import msgspec
from a2a.types import Artifact, Message, Part, Task
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict

from actors.definitions import Skill
from actors.encoding import to_json
from actors.result import Err, Pending, Result
from orchestrator import origins
from orchestrator.a2a import wire
from orchestrator.a2a.jobs import Forbidden, Job
from orchestrator.a2a.messages import Choice, choice_in, decisions_in
from orchestrator.a2a.stored import state_name
from orchestrator.app import Orchestrator, engine_of
from orchestrator.runners import LocalRunner, Runner
from supervisors.journal.history import History
from supervisors.store import Decision, Outage, RunActive, StoreError
from supervisors.watching import Run

PROGRESS_SECONDS = 1.0
_HELD = {
    "approval": "A call waits for an approver.",
    "effect": "An effect might happen twice, and waits for an approver.",
}
_log = logging.getLogger("orchestrator.a2a")


def offered(app: Orchestrator) -> dict[str, Skill[..., Any]]:
    skills = {}
    for name, skill in engine_of(app).registry.for_agents().items():
        try:
            if skill.signature.schema:
                skills[name] = skill
        except TypeError as error:
            _log.warning("%r is not offered: %s. Give it parameters that JSON can carry.", name, error)
    return skills


class Runs:
    """`runner` takes the new runs. One that was begun outside any cluster is carried on `here`."""

    def __init__(self, here: LocalRunner, runner: Runner, may_approve: Callable[[str], bool]) -> None:
        self._app, self._here, self._runner, self._may_approve = here.app, here, runner, may_approve
        self.skills = offered(here.app)

    def accept(self, message: Message) -> None:
        self._asked(message)
        try:
            wire.caller_from(MessageToDict(message.metadata))
        except wire.BadMetadata as error:
            raise InvalidParamsError(str(error)) from None

    def _asked(self, message: Message) -> tuple[str, Choice | None]:
        return choice_in(message, self.skills, has_model=self._app.model is not None)

    async def decisions(self, task: Task, message: Message, by: str, is_owner: bool) -> list[Decision]:
        if not (is_owner or self._may_approve(by)):
            raise Forbidden("This task is shared with you for reading only.")
        history = await self._app.runs.history(task.id)
        return decisions_in(message, task, history, by, is_owner, self._may_approve(by))

    async def moved_on(self, task: Task) -> bool:
        history = await self._app.runs.history(task.id)
        shown = wire.value_of([MessageToDict(task.status.message.parts[-1])])["pending"]
        return history.finished or any(item["id"] in history.decisions for item in shown)

    async def carry_on(self, job: Job) -> None:
        if job.stored.state != "working":
            await job.move("working")  # first, so that a task that was cancelled meanwhile starts nothing
        async with await self._opened(job) as run:
            supervisor = engine_of(self._app).supervisor_of(run.run_id)
            try:
                run.suspend()
                result = await self._followed(job, run)
            except BaseException:
                if supervisor and run.outcome is None and not job.cancelled:
                    supervisor.halt("failed", "The server let go of the run, which can be resumed.")
                raise
        if isinstance(result, Err) and result.status != "needs_input":
            if supervisor and supervisor.halted is not None:  # put away, not ended
                raise StoreError(result.error.message)
            _log.warning("Task %s: %s", run.run_id, result.error.message)
        await self._report(job, result)

    async def _opened(self, job: Job) -> AbstractAsyncContextManager[Run[Any]]:
        history: History | None = None
        if not job.fresh:
            with suppress(StoreError):  # if it exists after all, starting it again fails
                history = await self._app.runs.history(job.stored.id)
        return await self._reopened(job, history) if history else self._started(job)

    def _started(self, job: Job) -> AbstractAsyncContextManager[Run[Any]]:
        text, choice = self._asked(first := job.record.task.history[0])
        caller = wire.caller_from(MessageToDict(first.metadata), job.record.traceparent)
        return self._runner.start(
            self.skills[choice.skill](**choice.input) if choice else self._here.agent(text),
            goal=text or None,
            run_id=job.stored.id,
            origin={origins.OWNER: job.stored.owner, origins.MAIN_AGENT: choice is None},
            caller=caller,
        )

    async def _reopened(self, job: Job, history: History) -> AbstractAsyncContextManager[Run[Any]]:
        run_id, submitted = job.stored.id, origins.is_submitted(history)
        runner = self._runner if submitted else self._here
        if history.info.active and runner is self._here:
            raise RunActive(f"The run {run_id} is active elsewhere.")
        if not history.finished:
            for each in job.record.decisions:
                if each.id not in history.decisions:
                    await self._app.runs.store.decide(run_id, each)
            if not submitted:
                self._asked(job.record.task.history[0])  # its skill may no longer be offered
            elif runner is self._here:  # waited out, since the task has not failed
                raise Outage(f"The run {run_id} belongs to a cluster. Serve this store with --temporal.")
        return runner.reopen(run_id)

    async def _followed(self, job: Job, run: Run[Any]) -> Result[Any]:
        """Progress is names only, and at most one write a second however busy the run is."""
        told = ""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PROGRESS_SECONDS):
                    return await run.result()
            if (stack := run.stack()[1:]) and (now := " > ".join(stack[-1].path)) != told:
                with suppress(StoreError):  # no reason to interrupt the run
                    await job.move("working", [ParseDict(wire.part_for(told := now), Part())])

    async def _report(self, job: Job, result: Result[Any]) -> None:
        caller = wire.caller_from(MessageToDict(job.record.task.history[0].metadata))
        ending = wire.ending_of(result, caller)
        parts, metadata = [wire.part_for(ending.text)], ending.metadata
        if isinstance(result, Err) and result.pending:
            first = next((item for item in result.pending if item.kind == "question"), result.pending[0])
            shown = [_shown(item) for item in result.pending]
            parts = [wire.part_for(_shown(first)["question"]), wire.part_for({"pending": shown})]
            metadata = metadata | ({"question": first.id} if first.kind == "question" else {})
        if not isinstance(result, Err) and ending.artifact is None:
            _log.warning("Task %s: its result cannot be written as JSON.", job.stored.id)
        if ending.artifact:
            await job.attach(ParseDict(ending.artifact, Artifact()))
        await job.move(state_name(ending.state), [ParseDict(part, Part()) for part in parts], metadata)

    async def cancel(self, task_id: str, by: str) -> None:
        with suppress(StoreError):  # whoever runs it also sees the task end, and comes here
            await self._app.cancel(task_id, by=by)

    async def delete(self, task_id: str) -> None:
        try:
            await self._app.runs.store.delete(task_id)
        except StoreError:
            # Only a listing tells a run that never began from a store that failed.
            if any(info.run_id == task_id for info in await self._app.runs.runs()):
                raise


def _shown(item: Pending) -> dict[str, Any]:
    """The runtime's own wording of an effect may quote an exception."""
    shown = {
        "id": item.id,
        "kind": item.kind,
        "path": item.path,
        "question": _HELD.get(item.kind, item.question),
    }
    if item.kind == "question":
        return shown
    return shown | {"arguments": msgspec.json.decode(to_json(item.arguments, strict=True))}
