"""Runs and conversations in memory, shared by processes that each have a connection."""

from dataclasses import dataclass, field

from orchestrator import RunActive, RunInfo, StoreError
from supervisors.store import NotStored, Outage, StoredRun, group_of


@dataclass
class Log:
    name: str
    goal: str
    created: float
    writes: list = field(default_factory=list)  # each with its chunk and status
    decisions: dict = field(default_factory=dict)
    owner: object = None


class Disk:
    """Writes are in one order, as in SQLite's log, so a sync keeps all that came before it."""

    def __init__(self):
        self.logs = {}
        self.unsynced = []
        self.back_at = 0.0  # after an outage

    def lose_power(self):
        for log, note in self.unsynced:
            log.writes.pop()
            note.is_kept, note.is_lost = False, True
        self.unsynced.clear()

    def is_owned(self, key):
        return (owner := self.logs[key].owner) is not None and not owner.is_dead


class Connection:
    def __init__(self, world, disk, process):
        self._world, self._disk, self._process = world, disk, process
        self._first_tries = {}

    async def _travel(self, seconds=0):
        await self._world.delay(seconds)
        if self._process.is_dead:
            raise StoreError("The process is dead.")

    async def _reach(self, seconds=0):
        await self._travel(seconds)
        self._require_presence()

    def _require_presence(self):
        if self._world.loop.now < self._disk.back_at:
            raise Outage("The store is away.")

    async def _log(self, key):
        await self._reach()
        if key not in self._disk.logs:
            raise NotStored(key)
        return self._disk.logs[key]

    def open(self):
        pass

    async def close(self):
        pass

    async def create(self, key, name, goal, chunk):
        await self._reach(self._world.program.store_seconds)
        if key in self._disk.logs:
            raise StoreError(f"There is a run {key!r} already.")
        self._disk.logs[key] = Log(
            name, goal, self._world.loop.now, [(chunk, "running")], owner=self._process
        )
        self._disk.unsynced.clear()

    async def acquire(self, key):
        log = await self._log(key)
        if self._disk.is_owned(key):
            raise RunActive(key)
        log.owner = self._process

    async def release(self, key):
        """Nobody else can look during an outage, so it may as well be free before the store is back."""
        await self._travel()
        if (log := self._disk.logs.get(key)) and log.owner is self._process:
            log.owner = None
        self._require_presence()

    async def append(self, key, chunk, status, sync):
        world, log = self._world, self._disk.logs[key]
        since = self._first_tries.setdefault((key, chunk), len(world.notes))
        if world.loop.now < self._disk.back_at:
            await self._reach()
        note = world.note("write", of_run=not group_of(key), status=status, is_kept=False, is_lost=False)
        note.since = since  # it has what was recorded up to that moment
        self._first_tries.pop((key, chunk), None)
        await self._travel(world.program.store_seconds)
        if log.owner is not self._process:
            world.note("error", text=f"A process wrote to {key!r} without owning it.")
        log.writes.append((chunk, status))
        note.is_kept = True
        self._disk.unsynced.append((log, note))
        if sync:
            self._disk.unsynced.clear()
        await self._travel()

    def _info(self, key):
        log, active = self._disk.logs[key], self._disk.is_owned(key)
        status = log.writes[-1][1]
        status = "interrupted" if status == "running" and not active else status
        return RunInfo(key, log.name, log.goal, status, log.created, log.created, active)

    async def info(self, key):
        await self._log(key)
        return self._info(key)

    async def read(self, key, after=0, decisions_after=0):
        log = await self._log(key)
        chunks = [chunk for chunk, _ in log.writes[after:]]
        return StoredRun(self._info(key), chunks, list(log.decisions.values())[decisions_after:])

    async def decide(self, key, decision):
        log = await self._log(key)
        if log.decisions.setdefault(decision.id, decision) is not decision:
            raise StoreError(f"{decision.id} is already decided.")
        self._disk.unsynced.clear()
        if not group_of(key):
            self._world.note("decision", item=decision.id, action=decision.action, edit=decision.arguments)

    async def decisions(self, key, after=0):
        return list((await self._log(key)).decisions.values())[after:]
