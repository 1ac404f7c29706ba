"""One node of the live tree. This is the only module that starts and cancels an actor's task.

It uses asyncio directly: a task group for each call costs twice as much, and anyio cancels at every
await, which would abort a clean-up in `finally`.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from actors.call import Call, Target
from actors.envelope import Envelope
from actors.exposure import Exposure, union
from actors.limits import Restart, Usage
from actors.model import Message
from actors.result import CallId, Err, Error, Failure, Ok, Path, Result
from actors.values import copied
from supervisors.authority import Lineage
from supervisors.budget import Budget
from supervisors.events import CallEnded, CallKind, CallRestarted, CallStarted
from supervisors.failures import explain, with_note
from supervisors.restart import Place, restart_delay

if TYPE_CHECKING:
    from supervisors.hosting import Host
    from supervisors.supervisor import Supervisor

GRACE = 2.0
_NO_USAGE = Usage()


class Invocation:
    # Most calls never change these, so the class holds them and an instance stays small.
    target: Target
    body: Callable[[Invocation], Awaitable[Any]]
    arguments: dict[str, Any] = {}  # noqa: RUF012  # replaced, never changed
    tool_call_id: str | None = None
    limits: Budget | None = None  # the budget that this call itself carries
    restart: Restart | None = None
    place: Place | None = None
    messages: tuple[Message, ...] = ()
    calls = 0
    tokens = 0
    cost: float | None = 0.0
    submitted = 0
    started_at: float | None = None
    attempt = 0
    running = False  # its own code is running, as opposed to waiting for children
    result: Result[Any] | None = None
    abandoned = False
    verdict: tuple[Failure, str] | None = None  # why it was told to stop
    final = False  # a verdict from outside rules out a restart
    in_thread = False
    # Tools at or below this call whose outcome is unknown, each with whether it has an effect.
    doubts: tuple[tuple[Path, bool], ...] = ()
    holding: tuple[Host, ...] = ()  # the Actors that are busy until this call ends
    hosts: tuple[Host, ...] = ()  # the Actors that it started
    unawaited: dict[Invocation, None] | None = None
    on_abandon: Callable[[], None] | None = None  # gives back what its stuck code still holds
    _listeners: list[Callable[[Invocation], None]] | None = None
    _task: asyncio.Task[None] | None = None
    _timer: asyncio.TimerHandle | None = None
    _wake: asyncio.Future[None] | None = None

    def __init__(
        self,
        run: Supervisor,
        parent: Invocation | None,
        call_id: CallId,
        call: Call[Any],
        kind: CallKind,
        envelope: Envelope,
        budget: Budget,
    ) -> None:
        self.run = run
        self.parent = parent
        self.id = call_id
        self.call = call
        self.kind = kind
        self.envelope = envelope
        self.budget = budget
        self.lineage: Lineage = ()
        self.deadline = math.inf
        self.shared = envelope.shared
        self.exposure = envelope.exposure
        self.children: dict[Invocation, None] = {}

    def start(self, context: Context | None = None) -> None:
        if self.started_at is None:
            self._announce()
            self._task = self.run.loop.create_task(self._live(), context=context)

    def settle_at_once(self, result: Result[Any]) -> None:
        """End a call that never runs."""
        self.started_at = 0.0
        self.result = result

    def refuse(self, error: Error) -> None:
        self._announce()
        self._finish(None, error)

    def stop(self, status: Failure, why: str, final: bool = True) -> None:
        """Cancel this call and everything below it, all within one grace period."""
        waiting = [(self, final)]
        while waiting:
            node, final = waiting.pop()
            if node.result is not None:
                continue
            node.final = node.final or final
            if node.verdict is None:
                node._interrupt(status, why)
                waiting += ((child, True) for child in reversed(node.children))

    def on_end(self, listener: Callable[[Invocation], None]) -> None:
        if self.result is not None:
            listener(self)
        elif self._listeners is None:
            self._listeners = [listener]
        else:
            self._listeners.append(listener)

    def ended(self) -> Awaitable[None]:
        """Always yields to the loop, or a skill that spins on refused calls would starve its own timeout."""
        if self.result is not None:
            return asyncio.sleep(0)
        future = self.run.loop.create_future()
        self.on_end(lambda _: None if future.done() else future.set_result(None))
        return future

    def receive(self, exposure: Exposure | None) -> None:
        self.exposure = union(self.exposure, exposure)

    def charge(self, tokens: int, cost: float | None) -> None:
        node: Invocation | None = self
        while node is not None:
            node.tokens += tokens
            node.cost = None if cost is None or node.cost is None else node.cost + cost
            node = node.parent

    def take(self, child: Invocation) -> Result[Any]:
        """Hand over an ended child's result, and with it everything that the child had seen."""
        assert child.result is not None
        if child.result.exposure is not None:
            self.receive(child.result.exposure)
        return child.result

    def _announce(self) -> None:
        self.started_at = time.time()
        if self.run.observers:
            envelope = self.envelope
            self.run.emit(
                CallStarted(
                    id=self.id,
                    path=envelope.path,
                    time=self.started_at,
                    run_id=self.run.run_id,
                    kind=self.kind,
                    depth=envelope.depth,
                    goal=envelope.goal,
                    arguments=self.arguments,
                    tool_call_id=self.tool_call_id,
                )
            )

    async def _live(self) -> None:
        for observer in self.run.observers:
            observer.enter(self.id)
        restarts: list[float] = []
        while True:
            value, error = await self._attempt()
            if self.result is not None:
                return  # abandoned
            if error is None or self.restart is None or self.final:
                break
            now = self.run.loop.time()
            delay = restart_delay(self.restart, error, restarts, now)
            if delay is None or now + delay >= self._outer_deadline():
                break
            if any(has_effect for _, has_effect in self.doubts):
                error = with_note(error, "It was not restarted, because an effect might happen twice.")
                break
            restarts.append(now)
            await self._start_again(error, delay)
        self._finish(value, error)

    async def _attempt(self) -> tuple[Any, Error | None]:
        value, error = None, None
        if self.verdict is None:
            self._set_deadline()
        if self.verdict is None:
            self.running = True
            try:
                value = await self.body(self)
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as exception:
                error = self._verdict_error() if self.verdict else explain(exception, self.envelope.path)
            self.running = False
        # A thread that was left to finish has had its effect, so its result stands.
        stands = error is not None or (self.in_thread and not self.doubts)
        interrupted = self.verdict is not None and not (stands and error is None)
        if self.children:
            if error is not None:
                for child in list(self.children):
                    child.stop("cancelled", f"Its caller {self.call.name!r} had ended with an error.")
            while self.children:
                await self._pause()
        for host in self.hosts:
            host.stop(f"its starter {self.call.name!r} has ended")
        if interrupted or (self.verdict and not stands):
            return None, self._verdict_error()
        if error is None and self.unawaited:
            failure = next(iter(self.unawaited)).result
            assert isinstance(failure, Err)
            self.receive(failure.exposure)
            return None, failure.error
        return value, error

    async def _pause(self, seconds: float | None = None) -> None:
        """Wait until the last child ends, a verdict comes, or the time is up."""
        self._wake = self.run.loop.create_future()
        if seconds is not None:
            self._set_timer(seconds, self._nudge)
        try:
            await self._wake
        except asyncio.CancelledError:
            self.stop("cancelled", "Its task was cancelled.")

    def _nudge(self) -> None:
        if self._wake is not None and not self._wake.done():
            self._wake.set_result(None)

    async def _start_again(self, error: Error, delay: float) -> None:
        assert self._task is not None and self.place is not None
        while self._task.cancelling():
            self._task.uncancel()
        self.attempt += 1
        self.verdict, self.unawaited, self.hosts, self.doubts = None, None, (), ()
        self.shared = self.envelope.shared
        self.place.revisit()
        self.run.emit(CallRestarted(id=self.id, path=self.envelope.path, attempt=self.attempt, error=error))
        await self._pause(delay)

    def _outer_deadline(self) -> float:
        assert self.parent is not None
        group = self.budget.chain[1] if self.limits else self.budget
        # A clean-up call runs after its caller's deadline, and is bounded by the grace period instead.
        return math.inf if self.parent.verdict else min(self.parent.deadline, group.deadline)

    def _set_deadline(self) -> None:
        assert self.parent is not None
        now, outer = self.run.loop.time(), self._outer_deadline()
        timeout = self.limits.limits.timeout if self.limits else None
        self.deadline = outer if timeout is None else min(outer, now + timeout)
        if self.deadline <= now:
            self._time_out()
        elif self.deadline != self.parent.deadline:  # otherwise the parent's timer serves
            self._set_timer(self.deadline - now, self._time_out)

    def _time_out(self) -> None:
        node = self
        while node.parent is not None and node.deadline == node.parent.deadline:
            node = node.parent
        own = node.deadline < node._outer_deadline() and node.limits is not None
        budget = node.limits if own else next(b for b in node.budget.chain if b.deadline == node.deadline)
        assert budget is not None
        node.stop("timed_out", budget.exceeded("timeout", "It ran past"), final=not own)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None if seconds == math.inf else self.run.loop.call_later(seconds, callback)

    def _interrupt(self, status: Failure, why: str) -> None:
        self.verdict = status, why
        self.start()  # a call that still waits for its turn goes straight to its end
        self._set_timer(GRACE, self._abandon)
        self._nudge()
        # A thread cannot be cancelled. One with an effect gets the grace period, unless its time is up.
        patient = self.in_thread and status == "cancelled" and self.doubts[-1][1]
        if self.running and not patient and self._task is not None:
            self._task.cancel()

    def _abandon(self) -> None:
        subtree = [self]
        for node in subtree:
            subtree += node.children
        for node in reversed(subtree):
            node.verdict = node.verdict or self.verdict
            node.abandoned, node.running = node.running, False
            if node.started_at is None:
                node._announce()
        for node in reversed(subtree):
            if node._task is not None:
                node._task.cancel()
            if node.on_abandon is not None:
                node.on_abandon()
            for host in node.hosts:
                host.stop(f"its starter {node.call.name!r} has ended")
            note = f"It was still running {GRACE:g} s after it was told to stop, and was abandoned."
            error = node._verdict_error()
            node._finish(None, with_note(error, note) if node.abandoned else error)

    def _verdict_error(self) -> Error:
        assert self.verdict is not None
        error = Error.at(self.envelope.path, *self.verdict)
        for path, _ in self.doubts[:5]:
            error = with_note(error, f"The tool {' > '.join(path)} had started; its outcome is unknown.")
        return error

    def _finish(self, value: Any, error: Error | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        spent = self.calls or self.tokens or self.cost != 0
        fields: dict[str, Any] = {
            "usage": Usage(self.calls, self.tokens, self.cost) if spent else _NO_USAGE,
            "call": self.call,
            "path": self.envelope.path,
            "id": self.id,
            "run_id": self.run.run_id,
            "messages": self.messages,
            "exposure": self.exposure,
        }
        result: Result[Any]
        if error is None:
            result = Ok(value=value, **fields)
            if self.place is not None:
                self.place.result = copied(result)
        else:
            result = Err(status=error.status, error=error, **fields)
        self.result, self._task, self._timer = result, None, None
        if self.run.observers:
            self.run.emit(CallEnded(id=self.id, path=result.path, result=result, abandoned=self.abandoned))
        parent = self.parent
        assert parent is not None
        parent.children.pop(self, None)
        if self.doubts:
            parent.doubts += self.doubts
        if parent.unawaited and error is None:
            parent.unawaited.pop(self, None)
        if not parent.children:
            parent._nudge()
        listeners, self._listeners = self._listeners, None
        for listener in listeners or ():
            listener(self)
