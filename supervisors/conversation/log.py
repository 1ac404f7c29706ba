"""A conversation as its entries leave it: one list of messages, and how far each turn has got."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from actors.evidence.claims import Claim
from actors.evidence.exposure import Exposure, union
from actors.model.messages import BaseMessage, Message
from actors.values.ids import Path
from supervisors.conversation import entries
from supervisors.conversation.entries import Acted, Shortened, Waits
from supervisors.journal.entries import Definition, ObjectId, decode
from supervisors.journal.unpacking import Unpacker
from supervisors.journal.validation import Checker
from supervisors.store import GROUP_END, UNFINISHED, Decision, RunStatus, StoredRun, StoreError


class TurnState(Struct, eq=False):
    opened: entries.Opened
    rank: int  # its first entry's position in the log
    base: int  # how many messages came before its own
    compaction: Shortened | None  # as it was then
    status: RunStatus = "running"
    answer: str = ""
    said: int = 0
    waits: dict[str, Waits] = {}
    untold: dict[str, Acted] = {}  # its effects that no message shows yet
    told: tuple[RunStatus, frozenset[str]] | None = None  # its status and waits, as messages last gave them
    has_answered: bool = False  # it was stopped only after the messages had its answer

    @property
    def standing(self) -> tuple[RunStatus, frozenset[str]]:
        return self.status, frozenset(self.waits)

    @property
    def is_unheard(self) -> bool:
        """No message shows it yet, so its place in the conversation is still open."""
        return not self.said and self.told is None


class Log:
    def __init__(self, key: str, created: float) -> None:
        self.key, self.created = key, created
        self.name = key.rpartition(GROUP_END)[2]
        self.unpacker = Unpacker(key)
        self.chunks = self._entries = 0
        self.messages: list[Message] = []
        self.turns: dict[str, TurnState] = {}
        self.unsettled: dict[TurnState, None] = {}
        """The turns that have not ended, or whose ending no message shows."""
        self.left: list[Decision] = []
        """Notes from turns that were stopped while they queued, and so could write no entry."""
        self.compaction: Shortened | None = None
        self.exposures: list[Exposure] = []  # each includes those before it
        self.claims: list[Claim] = []
        self.writes: dict[tuple[str, bytes], Path] = {}
        self.periods: list[tuple[Path, int, int]] = []
        # By likeness, then by turn and call, each with the position of its entry.
        self._effects: dict[str, dict[tuple[str, str], tuple[Acted, int]]] = {}
        self._likeness: dict[tuple[str, str], str] = {}

    def extend(self, stored: StoredRun) -> None:
        """Take in the chunks that follow those read so far."""
        checker = Checker(self.unpacker)
        try:
            for entry in decode(stored.chunks, entries.decoder):
                checker.check(entry)
                self.follow(entry)
        except (LookupError, ValueError, StoreError) as error:
            why = f"The conversation {self.name!r} is damaged ({error!r:.200})."
            raise StoreError(f"{why} Restore the store from a backup.") from None
        self.chunks += len(stored.chunks)
        self.left += stored.decisions

    def follow(self, entry: entries.Entry) -> None:
        self._entries += 1
        if isinstance(entry, Definition):
            self.unpacker.define(entry)
        elif isinstance(entry, entries.Learnt):
            self._learn(entry)
        elif isinstance(entry, Shortened):
            self.compaction = entry
        elif not isinstance(entry, entries.Created):
            if isinstance(entry, entries.Opened) and entry.turn not in self.turns:
                self.turns[entry.turn] = TurnState(entry, self._entries, len(self.messages), self.compaction)
            turn = self.turns[entry.turn]
            if isinstance(entry, entries.Opened | entries.Told) and turn.is_unheard:
                # What closes the turns before it may have been added since it was first noted.
                turn.base, turn.compaction = len(self.messages), self.compaction
            self._move(turn, entry)
            if turn.status not in UNFINISHED and not self.has_news(turn):
                self.unsettled.pop(turn, None)
            else:
                self.unsettled[turn] = None

    def _move(self, turn: TurnState, entry: entries.Entry) -> None:
        match entry:
            case entries.Opened():
                turn.status = "running"
            case entries.Said():
                self.messages += self._all(BaseMessage, entry.messages)
                turn.said, turn.waits = entry.total, {}
                if entry.messages:  # the results show what their calls did
                    turn.untold = {}
            case Acted():
                turn.untold[entry.call] = entry
                turn.waits = {item: each for item, each in turn.waits.items() if each.call != entry.call}
                if entry.likeness is not None:
                    self._likeness[entry.turn, entry.call] = entry.likeness
                    self._effects.setdefault(entry.likeness, {})[entry.turn, entry.call] = (
                        entry,
                        self._entries,
                    )
            case Waits():
                turn.waits[entry.item] = entry
            case entries.Decided():
                turn.waits.pop(entry.item, None)
            case entries.Settled():
                self._effects[self._likeness[entry.turn, entry.call]].pop((entry.turn, entry.call), None)
            case entries.Stopped():
                turn.status, turn.answer = entry.status, entry.answer
                if entry.status not in UNFINISHED:
                    turn.waits = {}
            case entries.Told():
                self.messages += self._all(BaseMessage, entry.messages)
                turn.told, turn.untold = turn.standing, {}
                turn.has_answered |= not entry.messages

    def _learn(self, entry: entries.Learnt) -> None:
        for exposure in self._all(Exposure, () if entry.exposure is None else (entry.exposure,)):
            self.exposures.append(union(self.exposures[-1] if self.exposures else None, exposure) or exposure)
        self.claims += self._all(Claim, entry.claims)
        self.writes.update(((source, digest), path) for source, digest, path in entry.writes)
        self.periods += entry.periods

    def _all(self, kind: type, numbers: tuple[ObjectId, ...]) -> tuple[Any, ...]:
        Checker(self.unpacker).refer(kind, *numbers)
        return self.unpacker.all(numbers)

    def has_news(self, turn: TurnState) -> bool:
        """Whether the messages lack something that the next turn must know of this one."""
        if turn.told is None:
            return turn.status != "ok"
        return bool(turn.untold) or turn.told != turn.standing

    def position_of(self, effect: Acted) -> int:
        """Of the latest entry on its call. It moves on if that call is made once more, or gets an outcome."""
        return self._effects[effect.likeness or ""][effect.turn, effect.call][1]

    def last_made(self, likeness: str) -> tuple[TurnState, Acted] | None:
        made = (
            effect
            for effect, _ in reversed(self._effects.get(likeness, {}).values())
            if effect.state == "done"
        )
        return next(((self.turns[effect.turn], effect) for effect in made), None)

    def twins(self, mine: TurnState, likeness: str) -> Iterator[tuple[TurnState, Acted | Waits]]:
        """The same effect in other turns, where making it again may be a mistake."""
        for effect, position in self._effects.get(likeness, {}).values():
            turn = self.turns[effect.turn]
            # What happened after `mine` began is in no message that its model has.
            is_in_doubt = effect.state == "started" or turn.status != "ok" or position > mine.rank
            if turn is not mine and effect.state != "failed" and is_in_doubt:
                yield turn, effect
        for turn in self.unsettled:
            if turn.rank < mine.rank:
                yield from ((turn, held) for held in turn.waits.values() if held.likeness == likeness)
