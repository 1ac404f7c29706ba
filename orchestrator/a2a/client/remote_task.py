"""One delegation, from its first message until the remote task ends or is cancelled.

The task's id is recorded as soon as the agent names it, so a resume polls that task and sends nothing. A send
that has to be repeated keeps its message id. If a stopped call never got the reply to its send, the task to
cancel is looked for among the agent's 100 latest.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from actors.agent.prompt import quoted
from actors.calls.result import Halt, OutcomeUnknown
from actors.evidence.exposure import digest
from actors.values.encoding import as_text
from orchestrator.a2a import wire
from orchestrator.a2a.client.transport import (
    PATIENCE,
    AgentUnreachable,
    Oversized,
    Peer,
    Sent,
    Task,
    WireStatus,
)
from orchestrator.a2a.parts import UNWRITABLE, Json, part_for, value_of
from supervisors.execution.remote_call import Delegation

FIRST_POLL, SLOWEST_POLL = 0.05, 1.0
FAREWELL = 1.5  # seconds to cancel the remote task in, within a stopped call's grace period
PERSISTENCE = 30  # seconds for which it is still tried after that, behind the scenes
MAX_QUESTION = 4_000
_ENDED = {f"TASK_STATE_{state}" for state in ("COMPLETED", "FAILED", "REJECTED", "CANCELED")}
_COMPLETED = "TASK_STATE_COMPLETED"
_log = logging.getLogger("orchestrator.a2a")
_farewells: set["asyncio.Task[bool]"] = set()  # the loop holds tasks only weakly


class TaskFollower:
    def __init__(
        self, url: str, token: str | None, delegation: Delegation, trusted: bool, to_a_model: bool
    ) -> None:
        trace: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(trace)
        self._delegation = delegation
        self._caller = delegation.as_caller(trusted, to_a_model, trace.get("traceparent"))
        try:
            self._metadata = wire.metadata_for(self._caller)
        except wire.BadMetadata as error:
            raise Halt("refused", str(error), "invalid_arguments") from None
        self._peer = Peer(url, token, self._caller.traceparent)
        self._task: Task | None = None
        self._out_of_touch = False  # the task cannot be read, which is no reason to end it

    async def run(self, parts: list[Json]) -> Any:
        opening = farewell = None
        try:
            await self._read_card()
            self._caller = replace(self._caller, limits=await self._delegation.reserve())
            self._metadata = wire.metadata_for(self._caller)
            # Shielded, since the reply names the task that a cancellation has to stop.
            opening = asyncio.create_task(self._open(parts))
            sent = await asyncio.shield(opening)
            if sent.task is None and sent.message is not None:
                return self._value(sent.message.parts)
            assert self._task is not None
            await self._delegation.record_task(self._task.id)
            await self._follow()
        except BaseException as error:
            if opening is None or self._out_of_touch or self._delegation.will_resume:
                raise
            self._peer.stopping.set()
            _farewells.add(farewell := asyncio.create_task(self._call_off(opening, self._delegation.key)))
            farewell.add_done_callback(_farewells.discard)
            await asyncio.wait([farewell], timeout=FAREWELL)
            if farewell.done() and farewell.result():
                raise
            why = f"{self._peer.url} has not confirmed the cancel, so its task may still be running."
            _log.warning("%s: %s", " > ".join(self._delegation.path), why)
            raise OutcomeUnknown(f"{error}\n{why}".strip()) from None
        finally:
            if report := self._report:
                self._delegation.charge(report.usage, self._caller.limits)
            if self._task and self._task.status.state in _ENDED - {_COMPLETED}:
                self._delegation.record_failure()
            if farewell is None:
                await self._close(opening)
        return self._outcome()

    async def _read_card(self) -> None:
        """An agent that has our task is waited for, as it would be for a poll."""
        give_up = time.monotonic() + PATIENCE
        while True:
            try:
                return await self._peer.read_card()
            except Halt:
                if self._delegation.task is None or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(SLOWEST_POLL)

    async def _open(self, parts: list[Json]) -> Sent:
        if (begun := self._delegation.task) is None:
            return await self._send(parts, self._delegation.key)
        self._task = Task(begun)  # the first poll tells its state
        return Sent(task=self._task)

    async def _close(self, opening: "asyncio.Task[Sent] | None") -> None:
        if opening is not None:
            opening.cancel()
            await asyncio.gather(opening, return_exceptions=True)
        await self._peer.close()

    async def _send(self, parts: list[Json], message_id: str) -> Sent:
        message = {"messageId": message_id, "role": "ROLE_USER", "parts": parts, "metadata": self._metadata}
        if self._task is not None:
            message |= {"taskId": self._task.id, "contextId": self._task.context_id}
        sent = await self._peer.send(message)
        self._task = sent.task or self._task
        if self._task is None and sent.message is None:
            raise OutcomeUnknown(f"{self._peer.url} answered with neither a task nor a message.")
        return sent

    async def _call_off(self, opening: "asyncio.Task[Sent]", message_id: str) -> bool:
        """Whether it is certain that no task goes on. This may outlast the call, so it closes the peer."""
        pause = FIRST_POLL
        try:
            async with asyncio.timeout(FAREWELL + PERSISTENCE):
                await asyncio.wait([opening], timeout=FAREWELL / 3)
                while True:
                    with suppress(Halt, OutcomeUnknown, TimeoutError):
                        async with asyncio.timeout(PERSISTENCE / 3):
                            if await self._stopped(opening, message_id):
                                return True
                    await asyncio.sleep(pause := min(pause * 2, SLOWEST_POLL))
        except TimeoutError:
            task = repr(self._task.id[:200]) if self._task else f"of the message {message_id}"
            _log.warning("Gave up cancelling the task %s at %s. Cancel it there.", task, self._peer.url)
            return False
        finally:
            await self._close(opening)

    async def _stopped(self, opening: "asyncio.Task[Sent]", message_id: str) -> bool:
        if self._task is None:
            if opening.done() and not isinstance(opening.exception(), OutcomeUnknown):
                return True  # it was turned away, or answered without a task
            self._task = await self._peer.find(message_id) or self._task
        if (task := self._task) and task.status.state not in _ENDED:
            try:
                self._task = await self._peer.cancel(task.id)
            except AgentUnreachable:
                raise
            except Halt:  # it may have ended meanwhile
                self._task = await self._peer.get(task.id)
        return self._task is not None and self._task.status.state in _ENDED

    async def _follow(self) -> None:
        answered: WireStatus | None = None  # a task may still show a question just after its answer
        pause, heard = FIRST_POLL, time.monotonic()
        while (task := self._task) and task.status.state not in _ENDED:
            if task.status.state == "TASK_STATE_AUTH_REQUIRED":
                raise Halt("failed", f"{self._peer.url} asks for more credentials than the token gives.")
            held = (report := self._report) and report.held
            if task.status.state == "TASK_STATE_INPUT_REQUIRED" and task.status != answered and not held:
                await self._answer(task.status)
                answered, pause, heard = task.status, FIRST_POLL, time.monotonic()
                continue
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, SLOWEST_POLL)
            try:
                self._task, heard = await self._peer.get(task.id), time.monotonic()
            except (Halt, OutcomeUnknown) as error:  # it may only be restarting
                if isinstance(error, Oversized) or time.monotonic() > heard + PATIENCE:
                    self._out_of_touch = True
                    raise OutcomeUnknown(
                        f"{error}\nIts task {task.id[:200]!r} may still be running."
                    ) from None

    async def _answer(self, status: WireStatus) -> None:
        parts = status.message.parts if status.message else []
        text = as_text(self._value([part for part in parts if "text" in part] or parts))
        question = f"The remote agent {self._delegation.path[-1]!r} asks: {quoted(text[:MAX_QUESTION])}"
        asking = digest(repr((status.message and status.message.message_id, status.timestamp, text))).hex()[
            :8
        ]
        answer = await self._delegation.ask(question, asking)
        # Named after the question, so that after a resume a later answer is not taken for a resend.
        await self._send([part_for(answer)], f"{self._delegation.key}-{asking}")

    @property
    def _report(self) -> wire.Report | None:
        if (task := self._task) is None:
            return None
        return wire.report_from(task.status.message.metadata if task.status.message else None, task.metadata)

    def _value(self, parts: list[Json]) -> Any:
        try:
            return value_of(parts)
        except UNWRITABLE as error:
            raise OutcomeUnknown(f"{self._peer.url} sent a file that cannot be read: {error}") from None

    def _outcome(self) -> Any:
        task, report, url = self._task, self._report, self._peer.url
        assert task is not None
        if task.status.state == _COMPLETED:
            said = task.artifacts or ([task.status.message] if task.status.message else [])
            values = [self._value(each.parts) for each in said]
            return values[0] if len(values) == 1 else values or None
        if report and report.status in ("refused", "timed_out", "insufficient_evidence", "failed"):
            why = f"That is how the task ended at {url}, whose operator can see the details."
            above, own = self._delegation.above.path, self._caller.path
            if report.rule == "cycle" and len(report.loop) > len(own) and report.loop[: len(own)] == own:
                why = f"The call could loop for ever through {url}: {' > '.join(report.loop)}"
                raise Halt(report.status, why, "cycle", report.loop[len(above) :])
            raise Halt(report.status, why, report.rule)
        if task.status.state == "TASK_STATE_REJECTED":
            raise Halt("refused", f"{url} rejected the task.", "denied")
        how = "was cancelled" if task.status.state == "TASK_STATE_CANCELED" else "failed"
        raise Halt("failed", f"The task {how} at {url}.")
