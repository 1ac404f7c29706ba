"""The A2A methods. They hold nothing in memory, so any server can answer for any task."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress

import anyio
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.types import Message, SendMessageRequest, StreamResponse, Task, TaskPushNotificationConfig
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length

from orchestrator.a2a.gate import Visit, refusal, visit_of
from orchestrator.a2a.jobs import Forbidden, Jobs, Work
from orchestrator.a2a.push import ConfigNotFound, PushConfigs
from orchestrator.a2a.stored import Record, state_name
from orchestrator.tasks import (
    RUNNING,
    TERMINAL,
    Conflict,
    Invalid,
    LimitReached,
    Progress,
    Query,
    StoredTask,
    TaskNotFound,
    View,
)
from orchestrator.tasks.records import END_OF_TIME
from supervisors.store import StoreError

SETTLE_SECONDS = 1
STORE_DOWN = "The server cannot reach its store. Try again shortly, with the same message id."
_log = logging.getLogger("orchestrator.a2a")


class _Draining(Exception):
    pass


class Handler(RequestHandler):
    def __init__(
        self,
        view: Callable[[str], View],
        progress: Progress,
        push: PushConfigs,
        work: Work,
        jobs: Jobs,
        max_running: int,
    ) -> None:
        self._view, self._progress, self._push = view, progress, push
        self._work, self._jobs, self._max_running = work, jobs, max_running
        self._waits: set[anyio.CancelScope] = set()
        self._closed = False

    def close(self) -> None:
        """End every stream, and answer each waiting send with the task as it stands."""
        self._closed = True
        for wait in self._waits:
            wait.cancel()

    @contextmanager
    def _serving(self, params: object, context: ServerCallContext) -> Iterator[View]:
        """Gives the caller's view, and lets only errors that are fit for callers out."""
        visit = visit_of(context)
        try:
            validate_proto_required_fields(params)  # type: ignore[arg-type]
            yield self._view(visit.owner)
        except errors.A2AError:
            raise
        except (TaskNotFound, ConfigNotFound) as error:
            raise errors.TaskNotFoundError(str(error)) from None
        except Invalid as error:
            raise errors.InvalidParamsError(str(error)) from None
        except (Forbidden, LimitReached, _Draining) as error:
            code = {Forbidden: 403, LimitReached: 429}.get(type(error), 503)
            visit.refusal = refusal(code, str(error))
            raise errors.InvalidRequestError(str(error)) from None
        except StoreError as error:
            _log.error("A request failed: %s", error)
            visit.refusal = refusal(503, STORE_DOWN)
            raise errors.InternalError(STORE_DOWN) from None
        except Exception:
            _log.exception("A request failed.")
            raise errors.InternalError from None

    async def on_message_send(self, params: SendMessageRequest, context: ServerCallContext) -> Task | Message:
        with self._serving(params, context) as view:
            stored = await self._take(view, params, context)
            if stored.state in RUNNING and not params.configuration.return_immediately:
                await self._wait(view, stored, visit_of(context))
                stored = await view.get(stored.id)
            return apply_history_length(Record.of(stored).task, params.configuration)

    async def on_message_send_stream(
        self, params: SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with self._serving(params, context) as view:
            stored = await self._take(view, params, context)
            yield apply_history_length(Record.of(stored).task, params.configuration)
            if stored.state in RUNNING:
                async with aclosing(self._follow(view, stored, until_waiting=True)) as events:
                    async for event in events:
                        yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with self._serving(params, context) as view:
            stored = await self._reconciled(view, await view.get(params.id))
            if stored.state in TERMINAL:
                raise errors.UnsupportedOperationError(
                    f"The task has ended as {stored.state}. Get it instead."
                )
            yield Record.of(stored).task
            async with aclosing(self._follow(view, stored, until_waiting=False)) as events:
                async for event in events:
                    yield event

    async def _wait(self, view: View, stored: StoredTask, visit: Visit | None = None) -> None:
        async with aclosing(self._follow(view, stored, until_waiting=True, visit=visit)) as events:
            async for _ in events:
                pass

    async def _reconciled(self, view: View, stored: StoredTask) -> StoredTask:
        """An operator decides or cancels in the run's store, which tells no server."""
        if stored.state != "input-required" or self._jobs.draining:
            return stored
        if not await self._work.moved_on(Record.of(stored).task):
            return stored
        if (stored := await asyncio.shield(self._wake(stored))).state in RUNNING:
            with suppress(TimeoutError):  # so that a run which is over does not show as working
                await asyncio.wait_for(self._wait(view, stored), SETTLE_SECONDS)
        return await view.get(stored.id)

    async def _wake(self, stored: StoredTask) -> StoredTask:
        record = Record.of(stored)
        event = record.move("working")
        try:
            stored = await self._progress.update(stored.id, stored.version, record.snapshot(), event)
        except Conflict as conflict:
            return conflict.current
        self._jobs.start(stored)
        return stored

    async def _follow(
        self, view: View, stored: StoredTask, until_waiting: bool, visit: Visit | None = None
    ) -> AsyncGenerator[Event, None]:
        """Every event after this very version, so none falls between a snapshot and its stream."""
        async with aclosing(view.events(stored.id, stored.version)) as events:
            while not (self._closed or (visit and visit.gone)):
                event = None
                with anyio.CancelScope() as wait:
                    self._waits.add(wait)
                    if visit:
                        visit.wait = wait
                    try:
                        event = await anext(events, None)
                    finally:
                        self._waits.remove(wait)
                if event is None:
                    return
                response = StreamResponse.FromString(event.data)
                yield getattr(response, str(response.WhichOneof("payload")))
                if until_waiting and event.state not in RUNNING:
                    return

    async def _take(self, view: View, params: SendMessageRequest, context: ServerCallContext) -> StoredTask:
        validate_history_length(params.configuration)
        if params.message.role != types.Role.ROLE_USER:
            raise Invalid("A caller's message must have the role ROLE_USER.")
        if self._jobs.draining:
            raise _Draining("This server is stopping. Send the message again.")
        if params.message.task_id:
            taking = self._continue(view, params)
        else:
            taking = self._begin(view, params, visit_of(context).traceparent)
        # A caller that hangs up must not leave a task stored with nobody working on it.
        return await asyncio.shield(taking)

    async def _begin(self, view: View, params: SendMessageRequest, traceparent: str | None) -> StoredTask:
        message, config = params.message, None
        self._work.accept(message)
        task = Task(id=uuid.uuid4().hex, context_id=message.context_id or uuid.uuid4().hex)
        record = Record(task, traceparent)
        record.receive(message, view.owner)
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
        if new:
            self._jobs.start(stored, fresh=True)
        else:
            _require_same(Record.of(stored).task.history[0], message)
            self._jobs.ensure(stored)
            await self._push.ensure(view, stored.id, params.configuration)
        return stored

    async def _continue(self, view: View, params: SendMessageRequest) -> StoredTask:
        message = params.message
        stored = await view.get(message.task_id)
        if message.context_id not in ("", stored.context_id):
            raise errors.InvalidParamsError("The task belongs to another context. Leave contextId out.")
        while True:
            record = Record.of(stored)
            if earlier := record.received(message.message_id, view.owner):
                _require_same(earlier, message)
                self._jobs.ensure(stored)
                await self._push.ensure(view, stored.id, params.configuration)
                return stored
            if stored.state in (*TERMINAL, *RUNNING):
                raise errors.UnsupportedOperationError(
                    f"The task is {stored.state}, and takes a message only while it is input-required."
                )
            is_owner = stored.owner == view.owner
            try:
                decisions = await self._work.decisions(record.task, message, view.owner, is_owner)
            except errors.InvalidParamsError:
                if (stored := await self._reconciled(view, stored)).state == "input-required":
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
                self._jobs.start(stored)
                return stored

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> Task:
        with self._serving(params, context) as view:
            validate_history_length(params)
            stored = await self._reconciled(view, await view.get(params.id))
            return apply_history_length(Record.of(stored).task, params)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with self._serving(params, context) as view:
            validate_history_length(params)
            if params.status not in types.TaskState.values():
                raise Invalid(f"{params.status} is not a task state.")
            size = params.page_size if params.HasField("page_size") else 50
            since = min(max(params.status_timestamp_after.ToMicroseconds(), 0), END_OF_TIME - 1)
            query = Query(
                params.context_id or None, state_name(params.status) if params.status else None, since
            )
            page = await view.page(query, size, params.page_token)
            tasks = [apply_history_length(Record.of(each).task, params) for each in page.tasks]
            return types.ListTasksResponse(
                tasks=tasks, next_page_token=page.next_token, page_size=size, total_size=page.total
            )

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> Task:
        with self._serving(params, context) as view:
            stored = await view.get(params.id)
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
                    await self._work.cancel(stored.id, view.owner)
                    return record.task
            raise errors.TaskNotCancelableError(f"The task has already ended as {stored.state}.")

    async def on_create_task_push_notification_config(
        self, params: TaskPushNotificationConfig, context: ServerCallContext
    ) -> TaskPushNotificationConfig:
        with self._serving(params, context) as view:
            return await self._push.create(view, params.task_id, params)

    async def on_get_task_push_notification_config(
        self, params: types.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> TaskPushNotificationConfig:
        with self._serving(params, context) as view:
            return await self._push.get(view, params.task_id, params.id)

    async def on_list_task_push_notification_configs(
        self, params: types.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> types.ListTaskPushNotificationConfigsResponse:
        with self._serving(params, context) as view:
            configs = await self._push.list(view, params.task_id)
            return types.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_delete_task_push_notification_config(
        self, params: types.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with self._serving(params, context) as view:
            await self._push.delete(view, params.task_id, params.id)

    async def on_get_extended_agent_card(
        self, params: types.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> types.AgentCard:
        raise errors.UnsupportedOperationError("This agent has only its public card.")


def _require_same(earlier: Message, message: Message) -> None:
    if earlier.parts != message.parts:
        raise errors.InvalidParamsError(
            "This message id was used for other content. Give each message its own."
        )
