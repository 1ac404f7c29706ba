"""What a replay and a fork share: a new run whose calls are paired with those of an earlier one."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, cast

import anyio
from msgspec.structs import replace

from actors.calls.result import CallFailed, Err, Error, Pending, Result
from actors.model.messages import Message
from actors.model.protocol import ModelResponse
from actors.values.copying import BadValue
from actors.values.ids import CallId, dotted
from supervisors.events import CallEdited
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History
from supervisors.policy.refusal import Refusal
from supervisors.replay.call_record import Reply
from supervisors.replay.identity import likeness
from supervisors.replay.journal_recorder import JournalRecorder
from supervisors.replay.memory_recorder import MARGIN
from supervisors.replay.pacing import Pacer
from supervisors.replay.recording import Attempt, RecordedCall, Recording
from supervisors.replay.recovered import Recovered
from supervisors.replay.sequencer import Sequencer
from supervisors.replay.turns import Turns
from supervisors.store import Decision, Store
from supervisors.tree.invocation import Body, Invocation
from supervisors.tree.recorder import Recall


class FollowingRecorder(JournalRecorder):
    """Skills and agents' loops run. Tools, models and people answer as they did before position `until`."""

    tell: Callable[[list[Decision]], None]  # gives decisions to the calls that wait

    def __init__(
        self,
        store: Store,
        run_id: str,
        recording: Recording,
        until: int,
        history: History | None = None,
        recovered: Recovered | None = None,
    ) -> None:
        super().__init__(store, run_id, history, recovered)
        self.recording, self.until = recording, until
        self.pairs: dict[CallId, RecordedCall] = {}
        for call in history.calls.values() if history else ():
            follows = call.started.follows
            if paired := recording.calls.get(follows) or recording.inherited.get(follows):
                self.pairs[call.started.id] = paired
        self._taken = set(self.pairs.values())
        self._over: set[RecordedCall] = set()
        root = recording.calls.get((0,))
        attempts = [attempt for call in (root.subtree() if root else ()) for attempt in call.attempts]
        live_stops = {attempt.stopped_at for attempt in attempts if not self._is_past(attempt)}
        expected = (at for at in _positions(attempts) if at < until and at not in live_stops)
        self._sequencer = Sequencer(expected, recording.times)
        self._sequencer.is_patient = history is None  # a resumed run does not ask again for what it has had
        self._pacer = Pacer(self._sequencer, recording.unpacker)
        self._end_turn: asyncio.Future[None] | None = None
        self._decided: list[Decision] = []
        self.said: dict[str, tuple[Message, ...]] = {}
        """By conversation: what this run's turns would have added to it."""

    def lookup(self, node: Invocation, well_formed: bool, stopping: bool) -> Recall | None:
        recall = super().lookup(node, well_formed, stopping)
        if node.result is not None:
            self._note_said(node, node.result)
        elif recall is None and node.record is not None and (call := self._pair(node)):
            self.pairs[node.id] = call
            self._taken.add(call)
            node.record.came_too_late = call.came_too_late and self._is_past(call.attempts[0])
        return recall

    def _pair(self, node: Invocation) -> RecordedCall | None:
        """The same call in the recording, even if its model or its instructions have changed."""
        if len(node.id) == 1:
            return self.recording.calls.get((0,))
        goal = None if node.kind == "tool" else node.envelope.goal
        return self._next(node, "key", node.record.key) or self._next(
            node, "likeness", likeness(node.target, node.arguments, goal)
        )

    def _next(self, node: Invocation, what: str, value: str) -> RecordedCall | None:
        parent = self.pairs.get(node.id[:-1])
        return self._first_left(self.recording.children_by(parent, what).get(value)) if parent else None

    def _first_left(self, calls: deque[RecordedCall] | None) -> RecordedCall | None:
        while calls and calls[0] in self._taken:
            calls.popleft()
        return calls[0] if calls else None

    def _followed(self, node: Invocation) -> CallId:
        return call.id if (call := self.pairs.get(node.id)) else ()

    def _attempt(self, node: Invocation) -> Attempt | None:
        call, number = self.pairs.get(node.id), node.task.attempt
        return call.attempts[number] if call and number < len(call.attempts) else None

    def _is_past(self, attempt: Attempt) -> bool:
        """Whether the part of the recording that is followed has its end."""
        return 0 <= attempt.ended_at < self.until

    def admitted(self, node: Invocation) -> None:
        super().admitted(node)
        if (call := self.pairs.get(node.id)) is None:
            return
        # One that was stopped from outside may have been in its pause then, so that is kept.
        if (restart := node.task.restart) and self._is_past(call.last) and call.last.stands:
            # No time passes here, so `within` would forget no restart.
            times = max(restart.times, len(call.attempts) - 1) if restart.within else restart.times
            node.task.restart = replace(restart, times=times, backoff=0)
        if node.kind != "tool":
            assert node.task.body is not None
            node.task.body = partial(self._paced, node.task.body)
        elif self._answers(node, call):
            node.task.body = self._recorded_tool

    def _answers(self, node: Invocation, call: RecordedCall) -> bool:
        """Whether this tool's result comes from the recording."""
        return self._is_past(call.last) and call.stored.started.admitted and not self._misfit(node, call)

    def _misfit(self, node: Invocation, call: RecordedCall) -> str | None:
        """Why today's code cannot take the tool's recorded value."""
        try:
            if call.succeeded:
                node.target.checked(self.recording.value_of(call))
        except (Unreadable, BadValue) as error:
            return str(error)
        return None

    async def _recorded_tool(self, node: Invocation) -> Any:
        call = self.pairs[node.id]
        attempt = (self._is_past(call.last) and self._attempt(node)) or call.last
        if call.edit:
            self.record(node, CallEdited(id=node.id, path=node.envelope.path, arguments=call.edit))
        end = attempt.end
        node.task.unknown_outcomes = end.doubts if isinstance(end, entries.Ended) else ()
        await self._end_of(node, attempt)
        kept = end.result if isinstance(end, entries.Ended) else end
        if kept is not None:
            node.provenance().receive(call.unpacker.get(kept.exposure))
            node.provenance().carry(call.unpacker.all(kept.claims))
        if end is None or attempt.error:
            self._fail_as(node, attempt)
        return node.target.checked(self.recording.value_of(call))

    async def _end_of(self, node: Invocation, attempt: Attempt) -> None:
        if self._is_past(attempt):
            await self._sequencer.turn(node, attempt.ended_at)
        if not attempt.stands:  # whatever stopped it should do so again
            began = self.pairs[node.id].stored.started.time
            await anyio.sleep((attempt.end.time - began if attempt.end else 0) + MARGIN)
        self._lead_up(node, attempt.lead_up)

    def _fail_as(self, node: Invocation, attempt: Attempt) -> NoReturn:
        assert attempt.error is not None
        stored = entries.StoredResult(node.id, node.envelope.path, node.usage(), error=attempt.error)
        raise CallFailed(cast(Err, self.recording.unpacker.result(stored, None)))

    async def _paced(self, body: Body, node: Invocation) -> Any:
        if (attempt := self._attempt(node)) is None:
            return await body(node)
        node.record.turns.before_retry = max(node.record.turns.before_retry, attempt.before_retry)
        self._sequencer.skip(node, ())  # so that it notices if this code goes to sleep
        if self._is_past(attempt):
            return await self._pacer.run(body, node, attempt)
        if attempt.taken_at is not None:  # a live message comes after all that are followed
            await self._sequencer.turn(node, min(attempt.taken_at, self.until))
        return await body(node)

    def postpones_stop(self, node: Invocation, stop: Callable[[], None]) -> bool:
        call, parent = self.pairs.get(node.id), node.parent
        if call is None or parent is None or len(node.id) == 1 or not self._is_past(call.last):
            return False
        is_over = node.result or node.task.stop_reason or parent.task.stop_reason
        return not is_over and self._pacer.postpone(node, call, stop)

    def stopping(self, node: Invocation) -> None:
        super().stopping(node)
        if (attempt := self._attempt(node)) and attempt.stopped_at:
            self._sequencer.skip(node, [attempt.stopped_at])

    def restarted(self, node: Invocation, error: Error) -> None:
        super().restarted(node, error)
        if call := self.pairs.get(node.id):
            self._sequencer.skip(node, _positions(call.attempts[: node.task.attempt]))

    async def recorded_reply(
        self, node: Invocation, turn: int, prompt: tuple[str, str], instructions: str
    ) -> Reply | None:
        if (attempt := self._attempt(node)) is None:
            return None
        if turn > len(attempt.replies):
            if not (attempt.error and self._is_past(attempt)):
                return None
            await self._end_of(node, attempt)
            self._fail_as(node, attempt)
        recorded = attempt.replies[turn - 1]
        if recorded.position >= self.until:
            return None
        await self._sequencer.turn(node, recorded.position)
        self._lead_up(node, recorded.lead_up)
        line = recorded.line
        response = ModelResponse(
            self.recording.unpacker.get(line.message), line.usage, cast(Any, line.finish)
        )
        cut_by = Refusal(*line.cut_by) if line.cut_by else None
        reply = Reply(response, cut_by, line.is_last, bool(line.key), line.prompt)
        reply.model = next((e.model for e in recorded.lead_up[::-1] if isinstance(e, entries.Spent)), None)
        return reply

    def _lead_up(self, node: Invocation, lines: list[entries.Spent | entries.Cut]) -> None:
        for line in lines:
            if isinstance(line, entries.Cut):
                Turns().cut(node.record, line)
                self._add(replace(line, id=node.id))

    def record(self, node: Invocation, happening: object) -> None:
        super().record(node, happening)
        if isinstance(happening, Pending) and (decision := self._decision_on(node, happening)):
            self._decided.append(replace(decision, id=happening.id))

    def _decision_on(self, node: Invocation, pending: Pending) -> Decision | None:
        """A tool that asks is about to run, and nobody has decided on that in this run."""
        call = self.pairs.get(node.id)
        if call is None or node.kind == "tool" or call.position >= self.until:
            return None
        item = dotted(call.stored.started.id) + pending.id.removeprefix(dotted(node.id))
        return self.recording.history.decisions.get(item)

    async def flushed(self, sync: bool = False) -> None:
        decided, self._decided = self._decided, []
        end_turn, self._end_turn = self._end_turn, None
        self.buffer.decisions += decided
        await super().flushed(sync)
        self.tell(decided)
        if end_turn is not None:
            await end_turn

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        super().ended(node, result)
        self._note_said(node, result)
        below = [self.pairs[node.id]] if node.id in self.pairs else []
        is_late = below and self._is_past(below[0].last) and below[0].last.ended_at > self._sequencer.position
        # One that was stopped may have taken a while to end. Its task goes straight on to `flushed`.
        if is_late and node.task.handle and node.task.handle is asyncio.current_task():
            self._end_turn = self._sequencer.turn(node, below[0].last.ended_at)
        for call in below:
            self._over.add(call)
            self._sequencer.skip(node, _positions(call.attempts))
            below += (child for child in call.children if child not in self._over)

    def _note_said(self, node: Invocation, result: Result[Any]) -> None:
        if result.messages and (name := getattr(node.target, "conversation", None)):
            self.said[name] = self.said.get(name, ()) + result.messages


def _positions(attempts: list[Attempt]) -> Iterator[float]:
    """Where their code got something from outside, or ended."""
    for attempt in attempts:
        yield from (reply.position for reply in attempt.replies)
        yield from filter(None, (attempt.taken_at, attempt.stopped_at, attempt.end and attempt.ended_at))
