"""A process that dies, as seen from its store."""

import asyncio

from orchestrator import Orchestrator, StoreError
from orchestrator.storage.backends import store_at


class Mortal:
    """A store that takes no more writes from the moment `die()` is called."""

    def __init__(self, path):
        self._store = store_at(path)
        self.dead = False

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def append(self, *args, **options):
        if self.dead:
            raise StoreError("The process is dead.")
        await self._store.append(*args, **options)


class Machine:
    """Each app that it makes is a new process on the same store."""

    def __init__(self, path):
        self.path = path
        self.store = None
        self.deaths = 0

    def app(self, *skills, **options):
        self.store = Mortal(self.path)
        return Orchestrator(skills, store=self.store, **options)

    async def die(self, times=1):
        """Ends the process here, the first few times that it is reached."""
        if self.deaths < times:
            self.deaths += 1
            self.store.dead = True
            raise asyncio.CancelledError
