"""A stored run as a tree, read without any of the user's code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from actors.calls.limits import Usage
from actors.calls.result import Pending
from actors.evidence.claims import Claim, Goals
from actors.values.ids import CallId, Path
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.unpacking import Unpacker
from supervisors.journal.validation import Checker, require
from supervisors.store import UNFINISHED, Decision, Store, StoredRun


class StoredCall(Struct, eq=False):
    started: entries.Started
    parent: StoredCall | None
    path: Path
    goal: str
    children: list[StoredCall] = field(default_factory=list)
    restarts: list[entries.Restarted] = field(default_factory=list)
    requests: list[entries.Spent] = field(default_factory=list)
    ended: entries.Ended | None = None
    # Of the whole subtree, so far.
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0

    @property
    def usage(self) -> Usage:
        return Usage(self.calls, self.tokens, self.cost)


class History:
    def __init__(self, stored: StoredRun) -> None:
        self.decisions: dict[str, Decision] = {}
        self.unpacker = Unpacker(stored.info.run_id)
        self.entries: list[entries.Entry] = []
        self.definitions: dict[entries.ObjectId, entries.Definition] = {}
        self.calls: dict[CallId, StoredCall] = {}
        self.claimed: list[tuple[Claim, entries.Claimed]] = []
        self.asked: dict[str, entries.Asked] = {}
        self.suspended_on: dict[str, None] = {}  # the items of its last suspension
        self.retries: list[entries.Retried] = []
        self.chunks = 0
        self._open: dict[str, entries.Asked] = {}
        self._conversations: dict[entries.ObjectId, tuple[entries.ObjectId, ...]] = {}  # by last message
        self.extend(stored)

    def extend(self, stored: StoredRun) -> None:
        """Take in the chunks and decisions that follow those read so far."""
        self.info = stored.info
        self.decisions.update((decision.id, decision) for decision in stored.decisions)
        self.chunks += len(stored.chunks)
        checker = Checker(self.unpacker)
        try:
            for entry in entries.decode(stored.chunks):
                checker.check(entry)
                self._read(entry)
            self.began: entries.Began = next(e for e in self.entries if isinstance(e, entries.Began))
            require(not self.finished or self.calls[(0,)].ended, "its end is missing")
        except (LookupError, StopIteration):
            raise entries.damaged("a part is missing") from None
        except (ValueError, Unreadable) as error:
            raise entries.damaged(error) from None

    def _read(self, entry: entries.Entry) -> None:
        if isinstance(entry, entries.Definition):
            # Equal messages of two agents are still two, and a file's content is known by its digest.
            if not isinstance(entry, entries.MessageDef | entries.ContentDef):
                self.definitions[len(self.unpacker.objects)] = entry
            return self.unpacker.define(entry)
        self.entries.append(entry)
        match entry:
            case entries.Started():
                parent = self.calls[entry.id[:-1]] if len(entry.id) > 1 else None
                above = parent.goal if parent else self.info.goal
                path = (*parent.path, entry.name) if parent else (entry.name,)
                self.calls[entry.id] = StoredCall(
                    entry, parent, path, above if entry.goal is None else entry.goal
                )
                if parent:
                    parent.children.append(self.calls[entry.id])
                _spend(parent, int(entry.admitted), 0, 0.0)
            case entries.Ended(result=result):
                self.calls[result.id].ended = entry
                if entry.continues is not None:
                    result.messages = self._conversations[entry.continues] + result.messages
                if result.messages:
                    self._conversations.setdefault(result.messages[-1], result.messages)
            case entries.Wrote():
                entry.source = self.unpacker.source(entry.source)
            case entries.Named():
                self.unpacker.sources[entry.source] = entry.file
            case entries.Restarted():
                self.calls[entry.id].restarts.append(entry)
            case entries.Edited():
                require(entry.id in self.calls, "the call that was edited is missing")
            case entries.Spent():
                self.calls[entry.id].requests.append(entry)
                _spend(self.calls[entry.id], entry.calls, entry.usage.input + entry.usage.output, entry.cost)
            case entries.Claimed():
                self.claimed.append((claim := self.unpacker.get(entry.claim), entry))
                require(claim.call in self.calls, "the call that made a claim is missing")
            case entries.Asked():
                self.asked[entry.id] = self._open[entry.id] = entry
                self.calls[entry.call].ended = None  # one that had been stopped is running again
            case entries.Suspended() if entry.pending or entry.gone is not None:
                if entry.gone is None:
                    self.suspended_on.clear()
                for item in entry.gone or ():
                    del self.suspended_on[item]
                self.suspended_on.update(dict.fromkeys(entry.pending))
                self._open = {each: self.asked[each] for each in self.suspended_on}
            case entries.Retried():
                self.retries.append(entry)
                self.calls[(0,)].ended = None

    @property
    def finished(self) -> bool:
        return self.info.status not in UNFINISHED

    @property
    def cancel_id(self) -> str:
        """The id of a request to cancel. Each retry has its own, so a late request spares the next."""
        return f"cancel-{len(self.retries)}" if self.retries else "cancel"

    @property
    def cancellation(self) -> Decision | None:
        """The request to cancel the run, or its latest retry."""
        return self.decisions.get(self.cancel_id)

    @property
    def pending(self) -> list[Pending]:
        """What waits for a person now."""
        return list(map(self.item, self.all_waiting()))

    def all_waiting(self) -> list[entries.Asked]:
        return [asked for item in self._open if (asked := self.waiting(item))]

    def waiting(self, item: str) -> entries.Asked | None:
        """The entry that asked for this item, if it still waits."""
        asked = self._open.get(item)
        over = asked is None or self.finished or item in self.decisions or self.calls[asked.call].ended
        return None if over else asked

    @property
    def parked(self) -> bool:
        """It was put away to wait for people, and none of them has spoken since."""
        last = self.entries[-1]
        if not isinstance(last, entries.Suspended) or not (last.pending or last.gone is not None):
            return False
        return not self.cancellation and self.decisions.keys().isdisjoint(self.suspended_on)

    def item(self, asked: entries.Asked) -> Pending:
        call = self.calls[asked.call]
        defaults = {name: self.unpacker.plain(value) for name, value in asked.defaults.items()}
        return Pending(
            asked.id,
            asked.kind,
            call.path,
            Goals(*asked.goals),
            asked.question,
            self.arguments(call) | defaults | asked.edit,
        )

    def arguments(self, call: StoredCall) -> dict[str, Any]:
        return {name: self.unpacker.plain(value) for name, value in call.started.arguments.items()}


async def asks_to_cancel(store: Store, run_id: str, decisions: Iterable[Decision]) -> bool:
    """Whether one of these cancels the run as it is now. The journal is read only if one might."""
    requests = {each.id for each in decisions if each.action == "cancel"}
    return bool(requests) and History(await store.read(run_id)).cancel_id in requests


def _spend(call: StoredCall | None, calls: int, tokens: int, cost: float | None) -> None:
    while call is not None:
        call.calls += calls
        call.tokens += tokens
        call.cost = None if cost is None or call.cost is None else call.cost + cost
        call = call.parent
