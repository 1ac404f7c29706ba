"""A journal as the stream of events that its run had. Each read gives only what is new."""

from collections.abc import Iterator, Sequence
from typing import Any

from actors.evidence.exposure import Exposure
from actors.values.ids import CallId
from orchestrator.runs.details import (
    CallsAdjusted,
    Detail,
    EffectStarted,
    InputAsked,
    InputWithdrawn,
    JudgeStarted,
    Mark,
    ReplyRecorded,
    RequestSent,
    RunDescribed,
    SourceRead,
    StatusRead,
)
from orchestrator.runs.view import RunView
from supervisors.events import (
    CallEdited,
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
)
from supervisors.journal import entries
from supervisors.journal.history import History


def view_of(history: History) -> RunView:
    """A stored run as it stands. To follow it further, keep a `JournalEvents` and apply each `read()`."""
    view = RunView()
    for event in JournalEvents(history).read():
        view.apply(event)
    return view


class JournalEvents:
    """A position in a `History`, which `StoredRuns.catch_up` extends.

    Values are plain data, so none of the user's code is needed. A call that was carried on after it had
    ended can end again.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        self._entries_read = self._objects_read = self._decisions_read = 0
        self._restarts: dict[CallId, int] = {}
        self._claims: set[object] = set()
        self._asked: set[str] = set()
        self._waiting: set[str] = set()

    def read(self) -> list[Event | Detail]:
        """What the history has gained since the last read, in the journal's order."""
        history = self.history
        lines = history.entries[self._entries_read :]
        objects = history.unpacker.objects[self._objects_read :]
        decided = list(history.decisions)[self._decisions_read :]
        self._entries_read += len(lines)
        self._objects_read += len(objects)
        self._decisions_read += len(decided)

        events: list[Event | Detail] = [
            SourceRead(each.source, each.content)
            for each in objects
            if isinstance(each, Exposure) and each.source is not None and each.content
        ]
        events += (self._given(item) for item in decided if item in self._asked)
        claims = self._new_claims(lines)
        for line in lines:
            events += self._events_of(line, claims)
        events += self._changes_in_waiting()
        events.append(StatusRead(history.info, [history.decisions[item] for item in decided]))
        return events

    def _events_of(self, line: entries.Entry, claims: dict[int, ClaimMade]) -> Iterator[Event | Detail]:
        history, unpacker = self.history, self.history.unpacker
        match line:
            case entries.Began():
                limits = {name: unpacker.plain(v) for name, v in line.limits.items() if v is not None}
                yield RunDescribed(line.constraints, limits)
            case entries.Started() if (call := history.calls[line.id]).started is line:
                yield call_started(history, line.id)
                if line.judges is not None:
                    yield JudgeStarted(line.id, line.judges)
                if call.parent and not line.admitted:
                    yield CallsAdjusted(line.id[:-1], -1)
            case entries.Spent():
                instructions = None if line.instructions is None else unpacker.get(line.instructions)
                yield RequestSent(line.id, line.model, line.started, instructions, line.fault)
                at = self._at(line.id, line.time)
                yield ModelEnded(**at, response=None, usage=line.usage, cost=line.cost, error=line.error)
                if line.calls:
                    yield CallsAdjusted(line.id, line.calls)
            case entries.Replied():
                yield ReplyRecorded(line.id, unpacker.get(line.message))
            case entries.Cut(tokens=(before, after)):
                notes = line.summary[0] if line.summary else None
                at = self._at(line.id, line.time)
                yield Compacted(**at, tokens_before=before, tokens_after=after, summary=notes)
            case entries.Edited():
                yield CallEdited(**self._at(line.id, line.time), arguments=line.arguments)
            case entries.Effect():
                yield EffectStarted(line.id)
            case entries.Restarted():
                attempt = self._restarts[line.id] = self._restarts.get(line.id, 0) + 1
                at = self._at(line.id, line.time)
                yield CallRestarted(**at, attempt=attempt, error=unpacker.error(line.error))
            case entries.Claimed() if id(line) in claims:
                yield claims[id(line)]
            case entries.Asked():
                yield InputAsked(line.call, history.item(line), line.time)
                if line.id in history.decisions and line.id not in self._asked:
                    yield self._given(line.id)
                self._asked.add(line.id)
            case entries.Ended(result=stored) if history.calls[stored.id].ended is line:
                result = unpacker.result(stored, unpacker.plain(stored.value))
                yield CallEnded(**self._at(stored.id, line.time), result=result)
            case entries.Suspended():
                yield Mark("suspended", line.time)
            case entries.Resumed():
                yield Mark("resumed", line.time)
            case entries.Retried():
                yield Mark("retried", line.time)
            case entries.Ended() | entries.Claimed() | entries.HeldUp():
                yield Mark("active", line.time)

    def _new_claims(self, lines: Sequence[entries.Entry]) -> dict[int, ClaimMade]:
        """By the id of the entry that first has each. A resumed skill makes its claims again."""
        unpacker = self.history.unpacker
        first: dict[object, entries.Claimed] = {}
        claims = {}
        for line in lines:
            if isinstance(line, entries.Claimed):
                claim, support = unpacker.get(line.claim), unpacker.value(line.support)
                counts = support and (support.independent, support.supporters, support.opposed)
                if (key := (claim.call, claim.number, claim.key, counts)) not in self._claims:
                    # The first time, but the latest version, which later claims cite.
                    original = first.setdefault(key, line)
                    claims[id(original)] = ClaimMade(
                        id=claim.call, path=claim.author, time=original.time, claim=claim, support=support
                    )
        self._claims.update(first)
        return claims

    def _given(self, item: str) -> InputGiven:
        asked, decision = self.history.asked[item], self.history.decisions[item]
        self._waiting.discard(item)
        at = self._at(asked.call, decision.time)
        return InputGiven(**at, pending=self.history.item(asked), decision=decision)

    def _changes_in_waiting(self) -> Iterator[Event | Detail]:
        """Whether an item waits depends on what follows it, so this is told after the entries."""
        history, before = self.history, self._waiting
        waiting = history.all_waiting()
        self._waiting = {asked.id for asked in waiting}
        for item in before - self._waiting:
            yield InputWithdrawn(history.asked[item].call, item)
        for asked in waiting:
            if asked.id not in before:
                yield InputNeeded(**self._at(asked.call, asked.time), pending=history.item(asked))

    def _at(self, call: CallId, time: float) -> dict[str, Any]:
        return {"id": call, "path": self.history.calls[call].path, "time": time}


def call_started(history: History, call_id: CallId) -> CallStarted:
    call = history.calls[call_id]
    return CallStarted(
        id=call_id,
        path=call.path,
        time=call.started.time,
        run_id=history.info.run_id,
        kind=call.started.kind,
        depth=call.started.depth,
        goal=call.goal,
        arguments=history.arguments(call),
    )
