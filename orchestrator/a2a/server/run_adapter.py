"""The work behind a task: one run of an app, whose id is the task's."""

import asyncio
import logging
from asyncio import FIRST_COMPLETED
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar, Unpack

import msgspec
from a2a.types import Artifact, Message, Part, Task
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict

from actors.calls.call import Call
from actors.calls.remote_caller import RemoteCaller
from actors.calls.result import Err, Pending, Result
from actors.definitions.skill import Skill
from actors.values.encoding import to_json
from actors.values.file import files_in
from orchestrator.a2a import wire
from orchestrator.a2a.bulk import convert
from orchestrator.a2a.parts import Json, part_for
from orchestrator.a2a.server.contexts import conversation_of
from orchestrator.a2a.server.jobs import Forbidden, Job, log_decision
from orchestrator.a2a.server.messages import Asked, asked_in, decisions_in
from orchestrator.a2a.server.task_record import state_name
from orchestrator.app.engine import RunOptions
from orchestrator.app.orchestrator import Orchestrator, engine_of
from orchestrator.app.runner import LocalRunner, Runner, join_conversation
from orchestrator.runs import origin as origins
from orchestrator.tasks import Query, State, View
from supervisors.journal.history import History, asks_to_cancel
from supervisors.pipeline import DRAIN
from supervisors.run import Run
from supervisors.store import UNFINISHED, Decision, Outage, RunActive, RunInfo, StoreError

T = TypeVar("T")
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

    def __init__(
        self,
        here: LocalRunner,
        runner: Runner,
        may_approve: Callable[[str], bool],
        view: Callable[[str], View],
    ) -> None:
        self._app, self._here, self._runner, self._may_approve = here.app, here, runner, may_approve
        self._view = view
        self.skills = offered(here.app)

    def accept(self, message: Message) -> None:
        self._asked(message)
        try:
            _caller_of(message)
        except wire.BadMetadata as error:
            raise InvalidParamsError(str(error)) from None

    def _asked(self, message: Message) -> Asked:
        return asked_in(message, self.skills, has_model=self._app.model is not None)

    async def decisions(self, task: Task, message: Message, by: str, is_owner: bool) -> list[Decision]:
        if not (is_owner or self._may_approve(by)):
            raise Forbidden("This task is shared with you for reading only.")
        history = await self._app.runs.history(task.id)
        run, rights = (history, engine_of(self._app).authority_of(history)), (is_owner, self._may_approve(by))
        return await convert(by, message.ByteSize(), decisions_in, message, task, *run, by, *rights)

    async def moved_on(self, task: Task) -> bool:
        store = self._app.runs.store
        shown = _ids_shown(task)
        made = await store.decisions(task.id)
        decided = [d for d in made if d.id in shown or await asks_to_cancel(store, task.id, [d])]
        for each in decided:
            log_decision(task.id, each)
        return bool(decided) or (await store.info(task.id)).status not in UNFINISHED

    async def carry_on(self, job: Job) -> None:
        if job.stored.state != "working":
            await job.move("working")  # first, so that a task that was cancelled meanwhile starts nothing
        async with await self._opened(job) as run:
            supervisor = engine_of(self._app).supervisor_of(run.run_id)
            try:
                run.suspend()
                await self._follow(job, run)
            finally:
                if supervisor and run.outcome is None and not job.cancelled:
                    run.interrupt(_seconds_to_stop(job))
        result = run.outcome
        if result is None or result.status == "interrupted":
            if job.stop_by.done():
                return
            raise Outage(f"The run {run.run_id} was interrupted.")
        if isinstance(result, Err) and result.status != "needs_input":
            if supervisor and supervisor.state.halted is not None:  # put away, not ended
                raise StoreError(result.error.message)
            _log.warning("Task %s: %s", run.run_id, result.error.message)
        await self._report(job, result)

    async def _opened(self, job: Job) -> AbstractAsyncContextManager[Run[Any]]:
        info: RunInfo | None = None
        if not job.fresh:
            with suppress(StoreError):  # if it exists after all, starting it again fails
                info = await self._app.runs.store.info(job.stored.id)
        if info is None:
            return await self._started(job)
        if info.active and self._runner is self._here:
            raise RunActive(f"The run {info.run_id} is active elsewhere.")
        return await self._reopened(job, await self._app.runs.history(info.run_id))

    async def _started(self, job: Job) -> AbstractAsyncContextManager[Run[Any]]:
        asked = await _for_job(job, self._asked, first := job.record.task.history[0])
        caller = await _for_job(job, _caller_of, first, job.record.traceparent)
        start = self._start_here if self._runner is self._here else self._runner.start
        if asked.skill is None:
            call = self._here.agent(asked.text)
            call.kwargs = _with_input(call.kwargs, asked.arguments)
            join_conversation(call, conversation_of(job.stored.context_id))
        else:
            call = self.skills[asked.skill](**asked.arguments)
        return start(
            call,
            goal=asked.text or None,
            run_id=job.stored.id,
            origin={
                origins.OWNER: job.stored.owner,
                origins.CONTEXT: job.stored.context_id,
                origins.MAIN_AGENT: asked.skill is None,
            },
            caller=caller,
        )

    @asynccontextmanager
    async def _start_here(self, call: Call[T], **options: Unpack[RunOptions]) -> AsyncIterator[Run[T]]:
        """With no log of events. Nothing here reads one, and it would copy every argument and result."""
        call.submitted = True  # its deps may fail
        options["deps"] = await self._here.deps_of(options.get("origin") or {})
        async with engine_of(self._app).started(call, None, **options) as run:
            yield run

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
                await _for_job(
                    job, self._asked, job.record.task.history[0]
                )  # its skill may no longer be offered
            elif runner is self._here:  # waited out, since the task has not failed
                raise Outage(f"The run {run_id} belongs to a cluster. Serve this store with --temporal.")
        return runner.reopen(run_id)

    async def _follow(self, job: Job, run: Run[Any]) -> None:
        """Until the run ends or the server stops. Progress is names only, and at most one write a second."""
        told, ending = "", asyncio.create_task(run.result())
        stops: list[asyncio.Future[Any]] = [ending, job.stop_by]
        try:
            while not (await asyncio.wait(stops, timeout=PROGRESS_SECONDS, return_when=FIRST_COMPLETED))[0]:
                if (stack := run.stack()[1:]) and (now := " > ".join(stack[-1].path)) != told:
                    with suppress(StoreError):  # no reason to interrupt the run
                        await job.move("working", [ParseDict(part_for(told := now), Part())])
            if ending.done():
                ending.result()
        finally:
            ending.cancel()

    async def _report(self, job: Job, result: Result[Any]) -> None:
        state, parts, metadata, artifact = await convert(job.stored.owner, None, self._ending, job, result)
        if artifact:
            await job.attach(artifact)
        await job.move(state, parts, metadata)

    def _ending(self, job: Job, result: Result[Any]) -> tuple[State, list[Part], Json, Artifact | None]:
        caller = _caller_of(job.record.task.history[0])
        ending = wire.ending_of(result, caller)
        parts, metadata = [part_for(ending.text)], ending.metadata
        if isinstance(result, Err) and result.pending:
            first = next((item for item in result.pending if item.kind == "question"), result.pending[0])
            shown = [_shown(item) for item in result.pending]
            parts = [part_for(_shown(first)["question"]), part_for({"pending": shown})]
            metadata = metadata | ({"question": first.id} if first.kind == "question" else {})
        if not isinstance(result, Err) and ending.artifact is None:
            _log.warning("Task %s: its result cannot be written as JSON.", job.stored.id)
        artifact = ParseDict(ending.artifact, Artifact()) if ending.artifact else None
        return state_name(ending.state), [ParseDict(part, Part()) for part in parts], metadata, artifact

    async def cancel(self, task_id: str, by: str) -> None:
        with suppress(StoreError):  # whoever runs it also sees the task end, and comes here
            await self._app.cancel(task_id, by=by)

    async def delete(self, task_id: str) -> None:
        try:
            if (await self._app.runs.store.info(task_id)).status in UNFINISHED:
                # An operator has retried it since its task ended, or still may resume it.
                return _log.info("The run %s is unfinished, and is kept without its task.", task_id)
            await self._forget_context(task_id)  # first, since only the run says which it was
            await self._app.runs.store.delete(task_id)
        except StoreError:
            # Only a listing tells a run that never began from a store that failed.
            if any(info.run_id == task_id for info in await self._app.runs.runs(search=task_id)):
                raise

    async def _forget_context(self, task_id: str) -> None:
        """A context's conversation goes with the last of its tasks."""
        try:
            origin = (await self._app.runs.history(task_id)).began.origin
        except Outage:
            raise
        except StoreError:
            return  # a damaged run is deleted all the same
        owner, context_id = origin.get(origins.OWNER), origin.get(origins.CONTEXT)
        if not (owner and context_id) or (await self._view(owner).page(Query(context_id), 1)).total:
            return
        if await self._app.conversations.delete(conversation_of(context_id), owner=owner):
            _log.info("The conversation of task %s was deleted, as no task of its context is left.", task_id)


def _with_input(own: Mapping[str, Any], sent: dict[str, Any]) -> dict[str, Any]:
    """An input that the operator's agent already has is kept, before the caller's files."""
    if sent and own.get("input") is not None:
        return {**own, "input": [own["input"], *sent["input"]]}
    return {**own, **sent}


def _caller_of(message: Message, traceparent: str | None = None) -> RemoteCaller:
    return wire.caller_from(MessageToDict(message.metadata), traceparent)


async def _for_job(job: Job, work: Callable[..., T], *arguments: Any) -> T:
    return await convert(job.stored.owner, len(job.stored.data), work, *arguments)


def _seconds_to_stop(job: Job) -> float:
    if not job.stop_by.done():
        return DRAIN
    return max(job.stop_by.result() - asyncio.get_running_loop().time(), 0)


def _ids_shown(task: Task) -> set[str]:
    """Without converting the items' arguments, which may be large."""
    part: Any = task.status.message.parts[-1]
    shown = part.data.struct_value if part.HasField("data") else msgspec.json.decode(part.text)
    return {item["id"] for item in shown["pending"]}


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
    # Only the strict form would hold each file's content, in every status and push.
    arguments = to_json(item.arguments, strict=not files_in(item.arguments))
    return shown | {"arguments": msgspec.json.decode(arguments)}
