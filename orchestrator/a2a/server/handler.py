"""The A2A methods. They hold nothing in memory, so any server can answer for any task.

We use the SDK's types and routes, but not its default handler, stores or push sender. Those let anonymous
callers share an owner, keep waiting tasks in one server's memory, start a second execution for a message that
is sent again or reaches another server, try each push once, and show callers an exception's text.
"""

import logging
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.types import Message, SendMessageRequest, Task, TaskPushNotificationConfig
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length

from orchestrator.a2a.bulk import P, with_placeholders
from orchestrator.a2a.push import ConfigNotFound, PushConfigs
from orchestrator.a2a.request_state import visit_of
from orchestrator.a2a.server.jobs import Forbidden
from orchestrator.a2a.server.middleware import STORE_DOWN, refusal
from orchestrator.a2a.server.streams import Streams
from orchestrator.a2a.server.submit import Draining, Intake
from orchestrator.a2a.server.task_record import Record, state_name
from orchestrator.storage.tasks.records import END_OF_TIME
from orchestrator.tasks import (
    RUNNING,
    TERMINAL,
    Invalid,
    LimitReached,
    Query,
    TaskNotFound,
    View,
)
from supervisors.store import StoreError

_log = logging.getLogger("orchestrator.a2a")


def _as_sent(params: SendMessageRequest, context: ServerCallContext) -> SendMessageRequest:
    if isinstance(sent := visit_of(context).sent, Exception):
        raise sent
    return params if sent is None else sent


async def _reply(context: ServerCallContext, reply: P) -> P:
    return await with_placeholders(visit_of(context), reply)


class Handler(RequestHandler):
    def __init__(
        self, view: Callable[[str], View], intake: Intake, streams: Streams, push: PushConfigs
    ) -> None:
        self._view, self._intake, self._streams, self._push = view, intake, streams, push

    @contextmanager
    def _serving(self, params: object, context: ServerCallContext) -> Iterator[View]:
        """Gives the caller's view, and lets only errors that are fit for callers out."""
        visit = visit_of(context)
        try:
            if params is not visit.sent:
                validate_proto_required_fields(params)  # type: ignore[arg-type]
            yield self._view(visit.owner)
        except errors.A2AError as error:
            visit.error = type(error).__name__
            raise
        except (TaskNotFound, ConfigNotFound) as error:
            visit.error = type(error).__name__
            raise errors.TaskNotFoundError(str(error)) from None
        except Invalid as error:
            visit.error = type(error).__name__
            raise errors.InvalidParamsError(str(error)) from None
        except (Forbidden, LimitReached, Draining) as error:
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
        params = _as_sent(params, context)
        with self._serving(params, context) as view:
            stored = await self._intake.take(view, params, visit_of(context).traceparent)
            if stored.state in RUNNING and not params.configuration.return_immediately:
                await self._streams.wait(view, stored, visit_of(context))
                stored = await view.get(stored.id)
            return await _reply(context, apply_history_length(Record.of(stored).task, params.configuration))

    async def on_message_send_stream(
        self, params: SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        params = _as_sent(params, context)
        with self._serving(params, context) as view:
            stored = await self._intake.take(view, params, visit_of(context).traceparent)
            yield await _reply(context, apply_history_length(Record.of(stored).task, params.configuration))
            if stored.state in RUNNING:
                async with aclosing(self._streams.follow(view, stored, until_waiting=True)) as events:
                    async for event in events:
                        yield await _reply(context, event)

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with self._serving(params, context) as view:
            stored = await self._intake.reconciled(view, await view.get(params.id))
            if stored.state in TERMINAL:
                raise errors.UnsupportedOperationError(
                    f"The task has ended as {stored.state}. Get it instead."
                )
            yield await _reply(context, Record.of(stored).task)
            async with aclosing(self._streams.follow(view, stored, until_waiting=False)) as events:
                async for event in events:
                    yield await _reply(context, event)

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> Task:
        with self._serving(params, context) as view:
            validate_history_length(params)
            stored = await self._intake.reconciled(view, await view.get(params.id))
            return await _reply(context, apply_history_length(Record.of(stored).task, params))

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
            if not params.include_artifacts:
                for task in tasks:
                    task.ClearField("artifacts")
            listing = types.ListTasksResponse(
                tasks=tasks, next_page_token=page.next_token, page_size=size, total_size=page.total
            )
            return await _reply(context, listing)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> Task:
        with self._serving(params, context) as view:
            return await _reply(context, await self._intake.cancel(view, params.id))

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
