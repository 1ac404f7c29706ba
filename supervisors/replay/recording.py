"""An earlier run, indexed so that another can follow it. A position is an entry's place in its journal."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.mailbox import Ref
from actors.calls.result import Failure
from actors.values.ids import CallId
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History, StoredCall
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.authority import Authority
from supervisors.replay.archive import Archive
from supervisors.replay.recovery import recover, stored_likeness
from supervisors.tree.admission import UnknownName


class RecordedReply(Struct):
    """With the requests that were paid for, and the compactions, since the reply before it."""

    position: int
    line: entries.Replied
    lead_up: list[entries.Spent | entries.Cut]


class Attempt(Struct):
    """One try at a call. Without an `end`, it was still under way when the journal ended."""

    replies: list[RecordedReply] = []
    lead_up: list[entries.Spent | entries.Cut] = []  # since its last reply
    before_retry: int = 0  # how many replies `max_turns` no longer counts
    end: entries.Ended | entries.Restarted | None = None
    ended_at: int = -1
    is_last: bool = True
    stop: tuple[int, Failure] | None = None  # where it was last told to stop, and how
    taken_at: float | None = None  # of a message: its Actor took it between these two positions

    @property
    def error(self) -> entries.StoredError | None:
        if isinstance(self.end, entries.Ended):
            return self.end.result.error
        return self.end.error if self.end else None

    @property
    def stands(self) -> bool:
        """Whether it came to its end by itself, and not because its caller was stopped or gave it up."""
        return self.end.stands if isinstance(self.end, entries.Ended) else self.end is not None

    @property
    def stopped_at(self) -> int | None:
        """None if it went on after a resume or a retry, and then ended in another way."""
        return self.stop[0] if self.stop and self.error and self.error.status == self.stop[1] else None

    @property
    def was_stopped(self) -> bool:
        is_root = isinstance(self.end, entries.Ended) and len(self.end.result.id) == 1
        # A run that is cancelled while no process has it is told nothing.
        is_cancelled = is_root and self.error is not None and self.error.status == "cancelled"
        return self.stopped_at is not None or not self.stands or is_cancelled

    def drop_cut_off(self) -> bool:
        """A retry asks again for a last reply that a limit cut off. Returns whether there was one."""
        line = self.replies[-1].line
        if is_cut_off := line.finish != "stop" or line.is_last:
            self.lead_up[:0] = self.replies.pop().lead_up
        return is_cut_off


class RecordedCall(Struct, eq=False):
    id: CallId  # its own, with a 1 in front for each fork that has inherited it
    stored: StoredCall
    unpacker: Unpacker
    position: int
    attempts: list[Attempt]
    children: list[RecordedCall] = []
    asked: list[entries.Asked] = []
    edit: dict[str, Any] = {}
    prompt: tuple[str, str] | None = None
    conversation: str | None = None
    began_effect: bool = False
    cleans_up: bool = False  # its caller had been told to stop
    is_optional: bool = False  # it dates from before a retry, after which its caller may not have made it
    was_reopened: bool = False  # by a retry, so its calls are not in the order in which it makes them

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def succeeded(self) -> bool:
        return self.last.end is not None and self.last.error is None

    @property
    def came_too_late(self) -> bool:
        """Whether it is a message that failed because its Actor had stopped."""
        first = self.attempts[0]
        is_undelivered = self.stored.started.delivery is not None and first.taken_at is None
        return is_undelivered and first.error is not None and first.error.status == "failed"

    def subtree(self) -> Iterator[RecordedCall]:
        calls = [self]
        for call in calls:
            calls += call.children
        return iter(calls)


class Recording:
    """That of a fork comes with the `earlier` one, of the run that it was forked from."""

    def __init__(
        self, archive: Archive, history: History, authority: Authority, earlier: Recording | None = None
    ) -> None:
        self.histories: list[History] = [*(earlier.histories if earlier else ()), history]
        self.archive, self.history, self.unpacker = archive, history, history.unpacker
        self._authority = authority
        self.unpacker.ref_to = lambda name, label: Ref(cast(Any, UnknownName(name)), label)  # only compared
        self.writes = recover(history, authority).writes  # which also checks that its calls fit together
        self.writes[:0] = earlier.writes if earlier else ()
        self.calls: dict[CallId, RecordedCall] = {}
        self.listings: dict[str, list[entries.ListedTool]] = {}
        self.times: list[float] = []  # by position
        self._retries: list[int] = []
        self._indexes: dict[tuple[RecordedCall, str], dict[str | None, deque[RecordedCall]]] = {}
        for position, entry in enumerate(history.entries):
            self.times.append(getattr(entry, "time", self.times[-1] if self.times else 0.0))
            self._follow(position, entry)
        for call in self.calls.values() if self._retries else ():
            self._drop_retried(call)
        self._order_messages()
        for call in self.calls.values() if history.finished else ():
            if call.last.end is None:
                call.last.ended_at = self.calls[(0,)].last.ended_at
        self.inherited: dict[CallId, RecordedCall] = self._inherit(earlier) if earlier else {}
        """The tool calls of the runs before it, except those whose result it has taken over."""

    def _inherit(self, earlier: Recording) -> dict[CallId, RecordedCall]:
        taken = {call.stored.started.follows for call in self.calls.values() if call.succeeded}
        left = (each for each in earlier.tool_calls() if each.id not in taken)
        # They have no position in this journal.
        moved = (replace(c, id=(1, *c.id), attempts=[replace(c.last, ended_at=-1)]) for c in left)
        return {call.id: call for call in moved}

    def tool_calls(self) -> list[RecordedCall]:
        """With those that it has inherited."""
        own = (call for call in self.calls.values() if call.stored.started.kind == "tool")
        return [*own, *self.inherited.values()]

    def _order_messages(self) -> None:
        """An Actor takes a message once it has been sent, and the one that it took before has ended."""
        handled = [
            (attempt, call, (to.starter, to.actor))
            for call in self.calls.values()
            for attempt in call.attempts
            if (to := call.stored.started.delivery) and attempt.end
            if (attempt.end.handled if isinstance(attempt.end, entries.Ended) else not attempt.end.missed)
        ]
        free_at: dict[tuple[int, int], int] = {}
        for attempt, call, actor in sorted(handled, key=lambda each: each[0].ended_at):
            attempt.taken_at = max(call.position, free_at.get(actor, 0)) + 0.5
            free_at[actor] = attempt.ended_at

    def _follow(self, position: int, entry: entries.Entry) -> None:
        calls = self.calls
        match entry:
            case entries.Started(id=id):
                calls[id] = RecordedCall(id, self.history.calls[id], self.unpacker, position, [Attempt()])
                if len(id) > 1 and entry.place is not None:
                    calls[id[:-1]].children.append(calls[id])
                    stop = calls[id[:-1]].last.stop
                    calls[id].cleans_up = stop is not None and stop[0] > max(self._retries, default=0)
            case entries.Spent() | entries.Cut():
                calls[entry.id].last.lead_up.append(entry)
            case entries.Replied(id=id):
                attempt = calls[id].last
                if attempt.replies and self._retries and attempt.replies[-1].position < self._retries[-1]:
                    attempt.before_retry = len(attempt.replies)
                    attempt.before_retry -= attempt.drop_cut_off()
                attempt.replies.append(RecordedReply(position, entry, attempt.lead_up))
                attempt.lead_up, calls[id].prompt = [], entry.prompt or calls[id].prompt
            case entries.Restarted(id=id):
                calls[id].last.end, calls[id].last.ended_at = entry, position
                calls[id].last.is_last = False
                calls[id].attempts.append(Attempt())
            case entries.Ended(result=result):
                calls[result.id].last.end, calls[result.id].last.ended_at = entry, position
            case entries.Stopped():
                calls[entry.id].last.stop = position, entry.status
            case entries.Asked():
                calls[entry.call].asked.append(entry)
            case entries.Edited():
                calls[entry.id].edit = entry.arguments
            case entries.Effect():
                calls[entry.id].began_effect = True
            case entries.Joined():
                calls[entry.id].conversation = entry.conversation
            case entries.Listed():
                self.listings[entry.toolset] = entry.tools
            case entries.Retried():
                self._retries.append(position)

    def _drop_retried(self, call: RecordedCall) -> None:
        """The run is followed as it went in the end, without the failures that a retry undid."""
        retry = max((each for each in self._retries if each < call.last.ended_at), default=-1)
        if call.last.replies and call.last.replies[-1].position < retry:
            call.last.drop_cut_off()  # even though the retry got no reply in its place
        replied = max((each.position for each in call.last.replies if each.position < retry), default=-1)
        restarted = call.attempts[-2].ended_at if call.attempts[1:] else -1
        call.was_reopened = call.position < retry
        if (call.last.stopped_at or 0) < retry:
            call.last.stop = None
        self._drop_refused(call)
        for child in list(call.children):
            # What a model or a restart had already acted on was not opened again.
            if child.position > max(replied, restarted) and child.last.ended_at < retry:
                child.is_optional = True
                if child.succeeded or getattr(child.last.end, "handled", False):
                    continue
                if call.last.was_stopped and call.last.stopped_at is None:
                    # The run was cancelled after its process had died, when this may have been under way.
                    child.last.end, child.last.ended_at = None, call.last.ended_at
                else:
                    call.children.remove(child)

    def _drop_refused(self, call: RecordedCall) -> None:
        """A retry makes a refused call again under a new id, and only the last of these counts."""
        latest: dict[int | None, RecordedCall] = {}
        for child in list(call.children):
            before, latest[child.stored.started.place] = latest.get(child.stored.started.place), child
            if before and not before.stored.started.admitted:
                between = range(before.position, child.position)
                is_retried = any(at in between for at in self._retries)
                if is_retried and not any(each.ended_at in between for each in call.attempts[:-1]):
                    call.children.remove(before)

    def children_by(self, parent: RecordedCall, what: str) -> dict[str | None, deque[RecordedCall]]:
        """By their "key", "name" or "likeness", in order. Each index is made on first use."""
        if (parent, what) not in self._indexes:
            index = self._indexes[parent, what] = defaultdict(deque)
            for child in parent.children:
                value = self.likeness(child) if what == "likeness" else getattr(child.stored.started, what)
                index[value].append(child)
        return self._indexes[parent, what]

    def likeness(self, call: RecordedCall, as_it_ran: bool = False) -> str | None:
        return stored_likeness(call.unpacker, self._authority, call.stored, call.edit if as_it_ran else None)

    def value_of(self, call: RecordedCall) -> Any:
        """Raises `Unreadable`."""
        if not isinstance(end := call.last.end, entries.Ended):
            raise Unreadable("it had not ended")
        return call.unpacker.value(end.result.value)
