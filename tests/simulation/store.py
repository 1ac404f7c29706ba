"""A store in memory, with no thread. A dead process can write nothing to it."""

import asyncio

from orchestrator import RunActive, RunInfo, StoreError
from supervisors.store import Outage, StoredRun
from tests.simulation.record import STORE_TIMEOUT


class MemoryStore:
    def __init__(self, world):
        self._world = world
        self._writes = []  # each with its chunk, the run's status, and the life and moment at which it began
        self._synced = 0
        self._decisions = {}
        self._owner = None
        self._outage, self.back_at = None, 0.0
        self._unconfirmed = None  # the life, chunk and note of a write that its sender has to send again

    @property
    def status(self):
        return self._writes[-1][1] if self._writes else None

    @property
    def is_away(self):
        return self._world.loop.now < self.back_at

    def go_away(self, outage):
        self._outage, self.back_at = outage, max(self.back_at, self._world.loop.now + outage.seconds)
        self._world.note("outage", until=self.back_at)

    async def come_back(self):
        while self.is_away:
            await asyncio.sleep(self.back_at - self._world.loop.now)

    def lose_power(self):
        for *_, writer, _ in self._writes[self._synced :]:
            writer.lost_writes = True
        del self._writes[self._synced :]

    def kept_of(self, life):
        return max((at for *_, writer, at in self._writes if writer is life), default=0)

    def _require_life(self):
        if self._world.silent:
            raise StoreError("The process is dead.")

    def _require_presence(self):
        if self.is_away:
            raise Outage("The store is away.")

    def open(self):
        pass

    async def close(self):
        pass

    async def acquire(self, run_id):
        if self._owner is self._world.life:
            raise RunActive(run_id)
        self._owner = self._world.life

    async def release(self, run_id):
        self._require_presence()
        self._owner = None

    async def create(self, run_id, name, goal, chunk):
        await self.acquire(run_id)
        self._heading = run_id, name, goal
        self._writes.append((chunk, "running", None, 0))
        self._synced = 1

    async def append(self, run_id, chunk, status, sync):
        world = self._world
        if not self._unconfirmed or self._unconfirmed[:2] != (world.life, chunk):
            note = world.note("append", until=None, failed=None, landed=False, confirmed=False)
            self._unconfirmed = world.life, chunk, note
        write = self._unconfirmed[2]
        await world.delay(world.program.store_seconds)
        self._require_life()
        if self.is_away:
            await self._miss(write, chunk, status, sync)
        self._keep(write, chunk, status, sync)
        self._unconfirmed, write.until, write.confirmed = None, world.loop.now, True
        world.note("committed")
        await world.delay(0)
        self._require_life()

    async def _miss(self, write, *content):
        """It returns only if the store is back before a silent request times out."""
        world = self._world
        if self._outage.lands:
            self._keep(write, *content)
        if self._outage.silent:
            await asyncio.sleep(min(self.back_at - world.loop.now, STORE_TIMEOUT))
            self._require_life()
        if self.is_away:
            write.until = world.loop.now
            write.failed = write.failed or world.note("write failed")
        self._require_presence()

    def _keep(self, write, chunk, status, sync):
        if not write.landed:
            write.landed = True
            self._writes.append((chunk, status, self._world.life, write.at))
        if sync:
            self._synced = len(self._writes)

    async def info(self, run_id):
        self._require_presence()
        return RunInfo(*self._heading, self.status, 0.0, 0.0, True)

    async def read(self, run_id, after=0, decisions_after=0):
        info = await self.info(run_id)
        return StoredRun(
            info, [chunk for chunk, *_ in self._writes[after:]], await self.decisions(run_id, decisions_after)
        )

    async def decide(self, run_id, decision):
        self._require_life()
        self._require_presence()
        self._synced = len(self._writes)
        if self._decisions.setdefault(decision.id, decision) is decision:
            self._world.note("decision", item=decision.id, action=decision.action)

    async def decisions(self, run_id, after=0):
        self._require_presence()
        return list(self._decisions.values())[after:]
