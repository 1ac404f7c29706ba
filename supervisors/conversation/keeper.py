"""An app's access to its conversations: who has which one now, and those that were read lately."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from supervisors.conversation import entries, reading
from supervisors.conversation.log import Log
from supervisors.journal.entries import encode
from supervisors.journal.write_buffer import PATIENCE
from supervisors.store import Decision, NotStored, Outage, RunActive, Store, StoreError

T = TypeVar("T")
REMEMBERED = 64  # conversations, so that the next turn of one reads only what is new
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.25


async def patiently(request: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of the store, for as long as a journal's writes do."""
    now = asyncio.get_running_loop().time
    give_up, pause = now() + PATIENCE, FIRST_PAUSE
    while True:
        try:
            return await request()
        except Outage:
            if now() >= give_up:
                raise
        await asyncio.sleep(pause := min(pause * 2, LONGEST_PAUSE))


class Queue(asyncio.Lock):
    """Turns in one process go in the order in which they came. The store knows no order."""

    has_existed = False  # the conversation, at some time since the queue was last empty


class Keeper:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.logs: dict[str, Log] = {}  # the last used is last
        self._queues = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], Queue]()

    def queue_for(self, key: str) -> Queue:
        queue = self._queues.setdefault((asyncio.get_running_loop(), key), Queue())
        queue.has_existed &= queue.locked()
        return queue

    def remember(self, log: Log) -> None:
        self.logs[log.key] = log
        for key in list(self.logs)[:-REMEMBERED]:
            self.logs.pop(key, None)


class Lease:
    """One turn's hold on a conversation. The store ends it if the process dies."""

    def __init__(self, keeper: Keeper, key: str) -> None:
        self._keeper, self._store, self._key = keeper, keeper.store, key
        self._queue = keeper.queue_for(key)
        self._is_next = self._may_own = False
        self._log: Log | None = None

    async def take(self, title: str | None) -> Log:
        """Wait for the conversation. Without a `title` for a new one, it may raise `NotStored`."""
        await self._queue_up()
        pause = FIRST_PAUSE
        while not await patiently(lambda: self._owns(title)):
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE)
        self._log = self._keeper.logs.pop(self._key, None)
        return await self.catch_up()

    async def leave(self, note: Decision, title: str) -> None:
        """Store a note. That needs no lease, only a conversation."""
        while True:
            with suppress(NotStored):
                return await self._store.decide(self._key, note)
            if self._queue.has_existed:
                return  # it was deleted while this turn waited
            if self._queue.locked() and not self._is_next:
                await asyncio.sleep(FIRST_PAUSE)  # the turn ahead is about to create it
            else:
                await self._queue_up()
                await self._owns(title)

    async def _queue_up(self) -> None:
        if not self._is_next:
            await self._queue.acquire()
            self._is_next = True

    async def _owns(self, title: str | None) -> bool:
        self._may_own = True  # if this wait is cancelled, the store may have given it to us all the same
        try:
            try:
                await self._store.acquire(self._key)
            except NotStored:
                if title is None:
                    raise
                await self._create(title)
        except StoreError as error:
            self._may_own = False
            if not isinstance(error, RunActive):
                raise
        self._queue.has_existed = True
        return self._may_own

    async def _create(self, title: str) -> None:
        try:
            await self._store.create(self._key, "conversation", title, encode(entries.Created()))
        except StoreError as error:
            try:
                await self._store.acquire(self._key)  # another process may have been quicker
            except NotStored:
                raise error from None

    async def catch_up(self) -> Log:
        return await patiently(self._read)

    async def _read(self) -> Log:
        known, self._log = self._log, None  # one that is read only in part is not kept
        self._log = await reading.read(self._store, self._key, known)
        return self._log

    async def give_up(self) -> None:
        try:
            if self._log is not None:
                self._keeper.remember(self._log)
            if self._may_own:
                # One that cannot be released now becomes free once the store is back.
                with suppress(StoreError):
                    await self._store.release(self._key)
        finally:
            if self._is_next:
                self._queue.release()
            self._is_next, self._may_own, self._log = False, False, None
