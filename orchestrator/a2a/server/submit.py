"""How a caller moves a task on: a first message, a follow-up, a cancel."""

import asyncio
import logging
import uuid
from contextlib import suppress

from a2a import types
from a2a.types import Message, SendMessageRequest, StreamResponse, Task
from a2a.utils import errors
from a2a.utils.task import validate_history_length

from orchestrator.a2a.bulk import convert
from orchestrator.a2a.push import PushConfigs
from orchestrator.a2a.server.jobs import Forbidden, Jobs, Work, log_decision
from orchestrator.a2a.server.streams import Streams
from orchestrator.a2a.server.task_record import Record
from orchestrator.tasks import (
    RUNNING,
    TERMINAL,
    Conflict,
    Invalid,
    Progress,
    StoredTask,
    View,
)

SETTLE_SECONDS = 1
_log = logging.getLogger("orchestrator.a2a")


class Draining(Exception):
    """The server takes no new work. The message is fit for the caller."""


class Intake:
    def __init__(
        self,
        progress: Progress,
        push: PushConfigs,
        work: Work,
        jobs: Jobs,
        streams: Streams,
        max_running: int,
    ) -> None:
        self._progress, self._push, self._streams = progress, push, streams
        self._work, self._jobs, self._max_running = work, jobs, max_running

    async def take(self, view: View, params: SendMessageRequest, traceparent: str | None) -> StoredTask:
        validate_history_length(params.configuration)
        if params.message.role != types.Role.ROLE_USER:
            raise Invalid("A caller's message must have the role ROLE_USER.")
        if self._jobs.draining:
            raise Draining("This server is stopping. Send the message again.")
        if params.message.task_id:
            taking = self._continue(view, params)
        else:
            taking = self._begin(view, params, traceparent)
        # A caller that hangs up must not leave a task stored with nobody working on it.
        return await asyncio.shield(taking)

    async def _begin(self, view: View, params: SendMessageRequest, traceparent: str | None) -> StoredTask:
        message, config = params.message, None
        size = message.ByteSize()
        await convert(view.owner, size, self._work.accept, message)
        task = Task(id=uuid.uuid4().hex, context_id=message.context_id or uuid.uuid4().hex)
        record = Record(task, traceparent)
        await convert(view.owner, size, record.receive, message, view.owner)
        record.move("submitted")
        if params.configuration.HasField("task_push_notification_config"):
            config = await self._push.prepare(
                view, task.id, params.configuration.task_push_notification_config
            )
        stored, new = await view.create(
            task.id,
            task.context_id,
            record.snapshot(),
            StreamResponse(task=task).SerializeToString(),
            message_id=message.message_id,
            config=config,
            max_running=self._max_running,
        )
        if not new:
            return await self._repeated(view, stored, Record.of(stored).task.history[0], params)
        _log.info("Task %s is submitted by %r.", stored.id, view.owner)
        self._jobs.start(stored, fresh=True)
        return stored

    async def _repeated(
        self, view: View, stored: StoredTask, earlier: Message, params: SendMessageRequest
    ) -> StoredTask:
        if earlier.parts != params.message.parts:
            raise errors.InvalidParamsError(
                "This message id was used for other content. Give each message its own."
            )
        self._jobs.ensure(stored)
        await self._push.ensure(view, stored.id, params.configuration)
        return await self.wake_if_moved_on(stored)

    async def _continue(self, view: View, params: SendMessageRequest) -> StoredTask:
        message = params.message
        stored = await view.get(message.task_id)
        if message.context_id not in ("", stored.context_id):
            raise errors.InvalidParamsError("The task belongs to another context. Leave contextId out.")
        while True:
            record = Record.of(stored)
            if earlier := record.received(message.message_id, view.owner):
                return await self._repeated(view, stored, earlier, params)
            if stored.state in (*TERMINAL, *RUNNING):
                raise errors.UnsupportedOperationError(
                    f"The task is {stored.state}, and takes a message only while it is input-required."
                )
            is_owner = stored.owner == view.owner
            try:
                decisions = await self._work.decisions(record.task, message, view.owner, is_owner)
            except errors.InvalidParamsError:
                if (stored := await self.reconciled(view, stored)).state == "input-required":
                    raise
                continue
            record.decisions = tuple(decisions)
            record.receive(message, view.owner)
            event = record.move("working")
            try:
                async with self._push.inline(view, stored.id, params.configuration):
                    stored = await self._progress.update(
                        stored.id, stored.version, record.snapshot(), event, max_running=self._max_running
                    )
            except Conflict as conflict:
                stored = conflict.current
            else:
                for decision in decisions:
                    log_decision(stored.id, decision)
                self._jobs.start(stored)
                return stored

    async def reconciled(self, view: View, stored: StoredTask) -> StoredTask:
        """The task as it is after any decision that an operator has just made."""
        if (woken := await self.wake_if_moved_on(stored)) is stored:
            return stored
        if (stored := woken).state in RUNNING:
            with suppress(TimeoutError):  # so that a run which is over does not show as working
                await asyncio.wait_for(self._streams.wait(view, stored), SETTLE_SECONDS)
        return await view.get(stored.id)

    async def wake_if_moved_on(self, stored: StoredTask) -> StoredTask:
        """An operator decides or cancels in the run's store, which tells no server."""
        if stored.state != "input-required" or self._jobs.draining:
            return stored
        if not await self._work.moved_on(Record.of(stored).task):
            return stored
        return await asyncio.shield(self._wake(stored))

    async def _wake(self, stored: StoredTask) -> StoredTask:
        record = Record.of(stored)
        event = record.move("working")
        try:
            stored = await self._progress.update(stored.id, stored.version, record.snapshot(), event)
        except Conflict as conflict:
            return conflict.current
        self._jobs.start(stored)
        return stored

    async def cancel(self, view: View, task_id: str) -> Task:
        stored = await view.get(task_id)
        if stored.owner != view.owner:
            raise Forbidden("Only the task's owner may cancel it.")
        while stored.state not in TERMINAL:
            record = Record.of(stored)
            event = record.move("canceled")
            try:
                stored = await self._progress.update(stored.id, stored.version, record.snapshot(), event)
            except Conflict as conflict:
                stored = conflict.current
            else:
                _log.info("Task %s: decision=cancel by=%r", stored.id, view.owner)
                await self._work.cancel(stored.id, view.owner)
                return record.task
        raise errors.TaskNotCancelableError(f"The task has already ended as {stored.state}.")
