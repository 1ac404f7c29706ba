"""A store in memory, with no thread. A dead process can write nothing to it."""

from orchestrator import RunActive, RunInfo, StoreError
from supervisors.store import StoredRun


class MemoryStore:
    def __init__(self, world):
        self._world = world
        self._writes = []  # each with its chunk, the run's status, and the life and moment at which it began
        self._synced = 0
        self._decisions = {}
        self._owner = None

    @property
    def status(self):
        return self._writes[-1][1] if self._writes else None

    def lose_power(self):
        for *_, writer, _ in self._writes[self._synced :]:
            writer.lost_writes = True
        del self._writes[self._synced :]

    def kept_of(self, life):
        return max((at for *_, writer, at in self._writes if writer is life), default=0)

    def _require_life(self):
        if self._world.silent:
            raise StoreError("The process is dead.")

    def open(self):
        pass

    async def close(self):
        pass

    async def acquire(self, run_id):
        if self._owner is self._world.life:
            raise RunActive(run_id)
        self._owner = self._world.life

    async def release(self, run_id):
        self._owner = None

    async def create(self, run_id, name, goal, chunk):
        await self.acquire(run_id)
        self._heading = run_id, name, goal
        self._writes.append((chunk, "running", None, 0))
        self._synced = 1

    async def append(self, run_id, chunk, status, sync):
        world = self._world
        began = world.note("append")
        await world.delay(world.program.store_seconds)
        self._require_life()
        self._writes.append((chunk, status, world.life, began.at))
        if sync:
            self._synced = len(self._writes)
        world.note("committed")
        await world.delay(0)
        self._require_life()

    async def info(self, run_id):
        return RunInfo(*self._heading, self.status, 0.0, 0.0, True)

    async def read(self, run_id, after=0, decisions_after=0):
        info = await self.info(run_id)
        return StoredRun(
            info, [chunk for chunk, *_ in self._writes[after:]], await self.decisions(run_id, decisions_after)
        )

    async def decide(self, run_id, decision):
        self._require_life()
        self._synced = len(self._writes)
        if self._decisions.setdefault(decision.id, decision) is decision:
            self._world.note("decision", item=decision.id, action=decision.action)

    async def decisions(self, run_id, after=0):
        return list(self._decisions.values())[after:]
