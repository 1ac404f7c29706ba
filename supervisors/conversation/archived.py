"""Conversations in a replay or a fork, which read them as they were and never append."""

from contextlib import suppress
from typing import cast

from msgspec.structs import replace

from actors.values.ids import dotted
from supervisors.conversation import entries, reading
from supervisors.conversation.keeper import Keeper
from supervisors.conversation.log import Log
from supervisors.conversation.turn import Turn
from supervisors.evidence.writes import Writes
from supervisors.journal import entries as journal
from supervisors.journal.history import History
from supervisors.replay.archive import Archive, archive_from
from supervisors.replay.following_recorder import FollowingRecorder
from supervisors.store import NotStored, Store, StoredRun
from supervisors.tree.invocation import Invocation


async def archive_of(store: Store, run_id: str) -> Archive:
    """A run with its conversations, as far as it saw them. One that was deleted is left out."""
    stored = await store.read(run_id)
    history = History(stored)
    recalled: dict[str, Log | None] = {}
    await reading.bind(store, history.unpacker, recalled)
    joined = {entry.conversation for entry in history.entries if isinstance(entry, journal.Joined)}
    conversations = {}
    for key in sorted({*joined, *recalled}):
        with suppress(NotStored):
            log = await store.read(key)
            begun = _beginnings(log, f"{history.began.nonce}/")
            conversations[key] = _up_to(log, max(begun.values())) if begun else log
    for entry in history.entries:  # a fork's turns are in no conversation
        if isinstance(entry, journal.Forked):
            conversations = archive_from(entry.archive).conversations | conversations
    return Archive(stored, conversations)


async def history_of(archive: Archive) -> History:
    """Raises `StoreError` if any part of it is damaged."""
    history = History(archive.run)
    await reading.bind(cast(Store, archive), history.unpacker, {})
    for key in archive.conversations:
        await reading.read(cast(Store, archive), key)
    return history


def _beginnings(log: StoredRun, prefix: str) -> dict[str, int]:
    """The chunk in which each turn got its place whose name starts so. See `TurnState.is_unheard`."""
    begun: dict[str, int] = {}
    heard: set[str] = set()
    for number, chunk in enumerate(log.chunks):
        for entry in journal.decode([chunk], entries.decoder):
            if isinstance(entry, entries.Opened | entries.Told) and entry.turn not in heard:
                begun |= {entry.turn: number} if entry.turn.startswith(prefix) else {}
            if isinstance(entry, entries.Said | entries.Told):
                heard.add(entry.turn)
    return begun


def _up_to(log: StoredRun, chunk: int) -> StoredRun:
    return replace(log, chunks=log.chunks[: chunk + 1], decisions=[])


class ArchivedTurn(Turn):
    """It has the history that the recorded turn had. A later turn has this run's own earlier ones instead."""

    def __init__(
        self, node: Invocation, keeper: Keeper, key: str, writes: Writes, recorder: FollowingRecorder
    ) -> None:
        super().__init__(node, keeper, key, writes)
        self._recorder, self._may_begin, self._is_over = recorder, False, True

    async def begin(self) -> None:
        recorder, node = self._recorder, self._node
        archive, nonce = recorder.recording.archive, recorder.recording.history.began.nonce
        call, stored = recorder.pairs.get(node.id), archive.conversations.get(self.key)
        begun = _beginnings(stored, f"{nonce}/") if stored else {}
        name = f"{nonce}/{dotted(call.stored.started.id)}/{node.task.attempt}" if call else ""
        is_recorded = call is not None and name in begun and call.position <= recorder.until
        self.log = log = Log(self.key, stored.info.created if stored else 0.0)
        if stored:
            last = begun[name] if is_recorded else min(begun.values(), default=len(stored.chunks))
            log.extend(_up_to(stored, last))
            await reading.bind(cast(Store, archive), log.unpacker, {self.key: log})
        elif recorder.holds_effects:  # a fork is live, and the first run had no turn in this conversation
            with suppress(NotStored):
                self.log = log = await reading.read(self._store, self.key)
        log.follow(entries.Opened(self.name, node.run.run_id, "", 0.0))
        if is_recorded:  # its chunk may go on with messages that it never saw
            self.state.base = log.turns[name].base
        await super().begin()
        if not is_recorded:
            self.history += recorder.said.get(log.name, ())
        if call and call.conversation and not stored:
            self.is_deleted = True
