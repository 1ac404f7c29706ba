"""The work behind a task: one run of an app, whose id is the task's."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Literal

import msgspec
from a2a.types import Artifact, Message, Part, Task
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict
from msgspec import Struct

from actors.definitions import Skill
from actors.result import Err, Pending, Result
from actors.signature import suggestion
from actors.values import to_json
from orchestrator import origins
from orchestrator.a2a import wire
from orchestrator.a2a.jobs import Forbidden, Job
from orchestrator.a2a.stored import state_name
from orchestrator.app import Orchestrator, engine_of
from orchestrator.runners import LocalRunner, Runner
from supervisors.journal.history import History
from supervisors.store import Decision, Outage, RunActive, StoreError
from supervisors.watching import Run

PROGRESS_SECONDS = 1.0
_ASK = 'Send a data part {"skill": NAME, "input": {...}}'
_DECIDE = 'Send a data part {"id": ID, "action": "approve", "reject" or "answer", "text": TEXT}'
_HELD = {
    "approval": "A call waits for an approver.",
    "effect": "An effect might happen twice, and waits for an approver.",
}
_log = logging.getLogger("orchestrator.a2a")


class _Choice(Struct, forbid_unknown_fields=True):
    skill: str
    input: dict[str, Any] = {}


class _Word(Struct, forbid_unknown_fields=True):
    id: str
    action: Literal["approve", "reject", "answer"]
    text: str = ""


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

    def _asked(self, message: Message) -> tuple[str, _Choice | None]:
        text, choices = _read(message, _Choice, _ASK)
        if len(choices) > 1:
            raise InvalidParamsError("One task runs one skill. Send a message for each.")
        if choices and (name := choices[0].skill) not in self.skills:
            raise InvalidParamsError(
                f"There is no skill {name[:200]!r}.{suggestion(name[:200], self.skills)}"
            )
        if not choices and not (text.strip() and self._app.model):
            why = "The message is empty" if self._app.model else "This server has no model for plain text"
            raise InvalidParamsError(f"{why}. {_ASK}, with a skill from the Agent Card.")
        return text, choices[0] if choices else None

    async def decisions(self, task: Task, message: Message, by: str, is_owner: bool) -> list[Decision]:
        if not (is_owner or self._may_approve(by)):
            raise Forbidden("This task is shared with you for reading only.")
        history = await self._app.runs.history(task.id)
        # Not `history.pending`, which is empty if another server took the run up and let go of it again.
        pending = {
            item.id: item
            for item in history.asked.values()
            if not (history.finished or item.id in history.decisions or history.calls[item.call].ended)
        }
        text, words = _read(message, _Word, _DECIDE)
        if not words:
            # The status text shows the first question, so that is the one which plain text answers.
            shown = MessageToDict(task.status.message.metadata).get("question")
            if shown in pending:
                words = [_Word(shown, "answer", text)]
            elif pending:
                raise InvalidParamsError(f"No question waits for this text. {_DECIDE}.")
        if len({word.id for word in words}) < len(words):
            raise InvalidParamsError("The message decides one item twice. Give each id once.")
        for word in words:
            if (item := pending.get(word.id)) is None:
                raise InvalidParamsError(
                    f"No item {word.id[:200]!r} waits. Take an id from the task's status."
                )
            if item.kind == "question" and not is_owner:
                raise Forbidden("Only the task's owner may answer its questions.")
            if item.kind != "question" and not self._may_approve(by):
                raise Forbidden("Only an approver may decide this. Share the task with one, or cancel it.")
            if (item.kind, word.action) in (("question", "approve"), ("approval", "answer")):
                raise InvalidParamsError(f"The {item.kind} {item.id} does not take {word.action}.")
        return [Decision(word.id, word.action, word.text, by, time.time()) for word in words]

    async def moved_on(self, task: Task) -> bool:
        history = await self._app.runs.history(task.id)
        shown = wire.value_of([MessageToDict(task.status.message.parts[-1])])["pending"]
        return history.finished or any(item["id"] in history.decisions for item in shown)

    async def carry_on(self, job: Job) -> None:
        if job.stored.state != "working":
            await job.move("working")  # first, so that a task that was cancelled meanwhile starts nothing
        async with await self._opened(job) as run:
            supervisor = engine_of(self._app).live.get(run.run_id)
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


def _read(message: Message, shape: Any, hint: str) -> tuple[str, list[Any]]:
    """A message's plain text, and its JSON parts in that shape."""
    texts, values = [], []
    for part in message.parts:
        kind = part.WhichOneof("content")
        if kind not in ("text", "data"):
            raise ContentTypeNotSupportedError("This agent takes text and data parts, and no files.")
        if kind == "text" and part.media_type != "application/json":
            texts.append(part.text)
            continue
        try:
            values.append(msgspec.convert(wire.value_of([MessageToDict(part)]), shape))
        except (ValueError, RecursionError) as error:
            raise InvalidParamsError(f"{str(error)[:300]}. {hint}.") from None
    return "\n".join(texts), values
