"""A task in the form in which the store keeps it, and the changes that it goes through."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, cast

import msgspec
from a2a.types import (
    Artifact,
    Message,
    Part,
    Role,
    StreamResponse,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatusUpdateEvent,
)
from a2a.utils.errors import InvalidParamsError
from google.protobuf.message import DecodeError
from msgspec import Struct

from orchestrator.tasks import Snapshot, State, StoredTask
from supervisors.store import Decision


class Record(Struct):
    """Enough for any server to carry the task on. Callers see only `task`."""

    task: Task
    traceparent: str | None = None
    decisions: tuple[Decision, ...] = ()
    """From the latest follow-up. They are kept with the change of state, so a crash loses neither."""
    senders: tuple[str, ...] = ()
    """Of each message in the history, since a message id is unique only for its sender."""

    @classmethod
    def of(cls, stored: StoredTask) -> "Record":
        task, traceparent, decisions, senders = _DECODER.decode(stored.data)
        return cls(Task.FromString(task), traceparent, decisions, senders)

    def snapshot(self) -> Snapshot:
        fields = self.task.SerializeToString(), self.traceparent, self.decisions, self.senders
        data = msgspec.msgpack.encode(fields)
        return Snapshot(state_name(self.task.status.state), self.task.status.timestamp.ToMicroseconds(), data)

    def received(self, message_id: str, sender: str) -> Message | None:
        sent = (each for each, by in zip(self.task.history, self.senders, strict=False) if by == sender)
        return next((each for each in sent if each.message_id == message_id), None)

    def receive(self, message: Message, sender: str) -> None:
        self.senders += (sender,)
        kept = self.task.history.add()
        kept.CopyFrom(message)
        kept.task_id, kept.context_id = self.task.id, self.task.context_id
        try:
            # Protobuf writes more levels than it reads, and one unreadable task would spoil a listing.
            StreamResponse.FromString(StreamResponse(task=self.task).SerializeToString())
        except DecodeError:
            raise InvalidParamsError(
                "The message is nested too deeply. Send such data as a text part of type application/json."
            ) from None

    def move(
        self, state: State, parts: Iterable[Part] = (), metadata: Mapping[str, Any] | None = None
    ) -> bytes:
        """Gives the event that tells of it."""
        task, status = self.task, self.task.status
        status.Clear()
        status.state = cast(TaskState, TaskState.Value(f"TASK_STATE_{state.upper().replace('-', '_')}"))
        status.timestamp.GetCurrentTime()
        status.timestamp.nanos -= status.timestamp.nanos % 1000  # as exact as the index, for filters
        if parts := list(parts):
            said = Message(message_id=uuid.uuid4().hex, role=Role.ROLE_AGENT, parts=parts, metadata=metadata)
            said.task_id, said.context_id = task.id, task.context_id
            status.message.CopyFrom(said)
        update = TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=status)
        return StreamResponse(status_update=update).SerializeToString()

    def attach(self, artifact: Artifact) -> bytes | None:
        """A task that was carried on after a crash may have it already."""
        if artifact in self.task.artifacts:
            return None
        self.task.artifacts.append(artifact)
        update = TaskArtifactUpdateEvent(
            task_id=self.task.id, context_id=self.task.context_id, artifact=artifact, last_chunk=True
        )
        return StreamResponse(artifact_update=update).SerializeToString()


_DECODER = msgspec.msgpack.Decoder(tuple[bytes, str | None, tuple[Decision, ...], tuple[str, ...]])


def state_name(state: int | str) -> State:
    name = state if isinstance(state, str) else TaskState.Name(state)
    return cast(State, name.removeprefix("TASK_STATE_").lower().replace("_", "-"))
