"""What one run costs a worker, Valkey and Temporal: python -m benchmarks.fleet

Two batches of runs, one small and one large, are each held in a model turn and then let go. How much faster
the counters rise while the large one is held is the cost of being in progress. What is left of the large
batch's total, after that and the servers' own upkeep, is the cost of a run's work.
"""

import argparse
import asyncio
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import redis

from benchmarks import fleet_job
from benchmarks.cluster import new_fleet
from benchmarks.processes import cpu_seconds, resident_kib
from benchmarks.report import figure, table
from benchmarks.workloads import WrongResult
from tests.cluster.fleet import Fleet, until

JOB = Path(fleet_job.__file__)
PARTS = "Worker", "Valkey", "Temporal"
MINUTE, PATIENCE = 60, 600
_TRANSITIONS = re.compile(
    r'^persistence_requests\{.*"(?:Create|Update)WorkflowExecution".* (\S+)$', re.MULTILINE
)

Figures = dict[tuple[str, str], float]  # by what is counted, and the part that it is counted in


class Batch(NamedTuple):
    runs: int
    seconds: float
    run_seconds: float  # how long its runs were in progress, added up
    total: Figures
    held: Figures  # in each second for which all its runs were held
    memory: dict[str, float]  # KiB, meanwhile


class Meter:
    def __init__(self, fleet: Fleet, client: redis.Redis) -> None:
        self._fleet, self._client = fleet, client
        processes = fleet.workers[0], fleet.valkey.process, fleet.temporal.process
        self._pids = {part: process.pid for part, process in zip(PARTS, processes, strict=True)}

    def start(self) -> Callable[[], tuple[Figures, float]]:
        """Gives a function that says how far the counters have risen since, and in how many seconds."""
        # Asking a server for its counters takes its CPU time, so that is kept outside the interval.
        before, began = self._counts() | self._cpu(), time.perf_counter()

        def risen() -> tuple[Figures, float]:
            seconds, after = time.perf_counter() - began, self._cpu() | self._counts()
            return {key: after[key] - before[key] for key in before}, seconds

        return risen

    def _cpu(self) -> Figures:
        return {("cpu", part): cpu_seconds(pid) * 1e3 for part, pid in self._pids.items()}

    def _counts(self) -> Figures:
        with build_opener(ProxyHandler({})).open(self._fleet.temporal.metrics) as metrics:
            transitions = sum(map(float, _TRANSITIONS.findall(metrics.read().decode())))
        commands = self._client.info("stats")["total_commands_processed"]
        return {("count", "Valkey"): commands, ("count", "Temporal"): transitions}

    def memory(self) -> dict[str, float]:
        resident = {part: resident_kib(pid) for part, pid in self._pids.items()}
        return resident | {"Valkey": self._client.info("memory")["used_memory"] / 1024}

    async def stored(self, run_id: str) -> dict[str, float]:
        """KiB, for an ended run."""
        key = f"orchestrator:run:{run_id}"
        journal = sum(self._client.memory_usage(each, samples=0) for each in (key, f"{key}:chunks"))
        temporal = await self._fleet.cluster().temporal.client()
        workflow = temporal.get_workflow_handle(f"{self._fleet.queue}/{run_id}")
        await workflow.result()
        history = sum(event.ByteSize() for event in (await workflow.fetch_history()).events)
        return {"Valkey": journal / 1024, "Temporal": history / 1024}


async def batch(fleet: Fleet, meter: Meter, gate: str, runs: int, turn: float, hold: float) -> Batch:
    cluster, slots, earlier = fleet.cluster(), asyncio.Semaphore(8), len(fleet.lines("lasted"))
    names = [f"{gate}{number}" for number in range(runs)]

    async def submit(name: str) -> None:
        async with slots:
            await cluster.submit(fleet_job.order(gate, turn), run_id=name)

    async with cluster.app:
        whole = meter.start()
        await asyncio.gather(*map(submit, names))
        await until(lambda: fleet.lines("reached").count(gate) >= runs, PATIENCE)
        await asyncio.sleep(turn)  # Temporal finishes some of its work on a start later
        holding = meter.start()
        await asyncio.sleep(hold)
        (held, held_for), memory = holding(), meter.memory()
        fleet.open(gate)
        await until(lambda: len(fleet.lines("lasted")) >= earlier + runs, PATIENCE)
        await asyncio.sleep(hold / 2)  # and on an end
        total, seconds = whole()
        answers = {(await cluster.resume(name)).unwrap() for name in names}
    lasted, effects = fleet.lines("lasted")[earlier:], len(fleet.lines("ledger")) - earlier
    if (answers, effects, fleet.lines("reached").count(gate)) != ({"Done"}, runs, runs):
        raise WrongResult(f"Expected {runs} undisturbed runs, got {effects} effects and {answers}.")
    rates = {key: risen / held_for for key, risen in held.items()}
    return Batch(runs, seconds, sum(map(float, lasted)), total, rates, memory)


def costs(small: Batch, large: Batch) -> tuple[Figures, Figures]:
    """For each second of a run in progress, and for a run's work."""
    waiting = {key: (large.held[key] - small.held[key]) / (large.runs - small.runs) for key in large.held}
    upkeep = {key: small.held[key] - small.runs * waiting[key] for key in waiting}
    rest = {
        key: total - upkeep[key] * large.seconds - waiting[key] * large.run_seconds
        for key, total in large.total.items()
    }
    return waiting, {key: each / large.runs for key, each in rest.items()}


async def measure(
    fleet: Fleet, loads: tuple[int, int], turn: float, hold: float
) -> dict[str, dict[str, float]]:
    """The table's rows, each by part."""
    await fleet.start("--max-runs", str(loads[1]))
    with redis.Redis.from_url(fleet.store) as client:
        meter = Meter(fleet, client)
        await batch(fleet, meter, "warm", min(loads[0], 5), 0, 0)
        small = await batch(fleet, meter, "small", loads[0], turn, hold)
        large = await batch(fleet, meter, "large", loads[1], turn, hold)
        stored = await meter.stored("large0")
    waiting, work = costs(small, large)

    def row(figures: Figures, counted: str, scale: float = 1) -> dict[str, float]:
        return {part: each * scale for (what, part), each in figures.items() if what == counted}

    return {
        "CPU for its work, ms": row(work, "cpu"),
        "CPU while in progress, \N{MICRO SIGN}s a second": row(waiting, "cpu", 1e3),
        "Commands or state transitions for its work": row(work, "count"),
        "The same while in progress, a second": row(waiting, "count"),
        "Memory while in progress, KiB": {
            part: (large.memory[part] - small.memory[part]) / (large.runs - small.runs) for part in PARTS
        },
        "Stored once it has ended, KiB": stored,
        "Extrapolated: one-minute runs at once that fill a core": {
            part: 1e3 / (waiting["cpu", part] + work["cpu", part] / MINUTE) for part in PARTS
        },
    }


def markdown(rows: dict[str, dict[str, float]]) -> str:
    cells = [
        [title, *(figure([row[part]]) if part in row else "" for part in PARTS)]
        for title, row in rows.items()
    ]
    return table(["One run", *PARTS], "lrrr", cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet", description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=[50, 300], help="at once (default: 50 300)")
    parser.add_argument("--turn", type=float, default=2, help="seconds for a model turn (default: 2)")
    parser.add_argument("--hold", type=float, default=12, help="seconds to hold the runs (default: 12)")
    options = parser.parse_args()
    few, many = options.runs
    if not 0 < few < many:
        parser.error("--runs takes two numbers from 1, the smaller first.")
    with new_fleet(JOB) as fleet:
        print(markdown(asyncio.run(measure(fleet, (few, many), options.turn, options.hold))))


if __name__ == "__main__":
    main()
