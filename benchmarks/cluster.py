"""A cluster on one machine, with real Temporal, Valkey and worker processes: python -m benchmarks.cluster

Every run's value and effects are checked. It exits with 1 if a takeover takes longer than 20 s.
"""

import argparse
import asyncio
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis

from benchmarks.workloads import WrongResult
from tests.cluster import shop
from tests.cluster.fleet import Fleet, until
from tests.services.temporal import temporal
from tests.services.valkey import valkey

TARGET, HOLD = 20, 10


@contextmanager
def new_fleet() -> Iterator[Fleet]:
    with (
        temporal() as server,
        tempfile.TemporaryDirectory() as folder,
        valkey(folder=folder) as store,
        Fleet(server.address, store.fresh_url(), Path(folder)) as fleet,
    ):
        fleet.servers = {"Temporal": server.process, "Valkey": store.process}
        yield fleet


async def check(fleet: Fleet, names: list[str]) -> None:
    cluster = fleet.cluster()
    async with cluster.app:
        for name in names:
            if (value := (await cluster.resume(name)).unwrap()) != [f"{name}/0", f"{name}/1"]:
                raise WrongResult(f"{name} gave {value}")
    if len(fleet.lines("ledger")) != 2 * len(names):
        raise WrongResult(f"{len(fleet.lines('ledger'))} effects for {len(names)} runs")


async def submit(fleet: Fleet, names: list[str], gate: str = "") -> None:
    cluster, slots = fleet.cluster(), asyncio.Semaphore(8)

    async def one(name: str) -> None:
        async with slots:
            await cluster.submit(shop.order(name, between=gate), run_id=name)

    async with cluster.app:
        await asyncio.gather(*map(one, names))


async def takeover(fleet: Fleet, how: signal.Signals) -> float:
    """From the signal until the run is back where it was, on another worker."""
    await asyncio.gather(fleet.start(), fleet.start())
    await submit(fleet, ["run"], "go")
    (await fleet.holder("run")).send_signal(how)
    began = time.perf_counter()
    await fleet.holder("run", times=2)
    seconds = time.perf_counter() - began
    fleet.open("go")
    await check(fleet, ["run"])
    return seconds


async def throughput(fleet: Fleet, workers: int, count: int) -> float:
    """From the first submission until the store has every run as ended."""
    await asyncio.gather(*(fleet.start() for _ in range(workers)))
    names, runs, began = [f"run{n}" for n in range(count)], fleet.cluster().app.runs, time.time()
    await submit(fleet, names)
    await until(lambda: len(fleet.lines("ledger")) >= 2 * count, 600)
    await check(fleet, names)
    return count / (max(info.updated for info in await runs.runs()) - began)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def footprint(fleet: Fleet, count: int, hold: float = HOLD) -> dict[str, float]:
    """What each of many runs in progress adds. Memory and CPU time are read from /proc."""
    worker = await fleet.start("--max-runs", str(count))

    def resident() -> int:
        return int(Path(f"/proc/{worker.pid}/status").read_text().partition("VmRSS:")[2].split()[0])

    warm, names = [f"warm{n}" for n in range(10)], [f"run{n}" for n in range(count)]
    await submit(fleet, warm)
    await check(fleet, warm)
    with redis.Redis.from_url(fleet.store) as client:

        def scripts() -> int:
            return client.info("commandstats")["cmdstat_eval"]["calls"]

        before = resident()
        await submit(fleet, names, "go")
        await until(lambda: len(fleet.lines("reached")) >= len(warm) + count, 600)
        held, polled = resident(), scripts()
        spent = {name: cpu_seconds(process.pid) for name, process in fleet.servers.items()}
        await asyncio.sleep(hold)
        polls = (scripts() - polled) / hold
        cores = {name: (cpu_seconds(fleet.servers[name].pid) - was) / hold for name, was in spent.items()}
        fleet.open("go")
        await check(fleet, warm + names)
        keys = list(client.scan_iter("orchestrator:run:run*"))
        stored = sum(client.memory_usage(key, samples=0) for key in keys)
        chunks = sum(client.llen(key) for key in keys if key.endswith(b":chunks"))
    workflow = (await fleet.cluster().temporal.client()).get_workflow_handle(f"{fleet.queue}/run0")
    await workflow.result()
    events = (await workflow.fetch_history()).events
    return {
        "Worker memory for a run in progress, KiB": (held - before) / count,
        "Redis requests a second for a run in progress": polls / count,
        **{
            f"{name} CPU for a run in progress, \N{MICRO SIGN}s a second": 1e6 * used / count
            for name, used in cores.items()
        },
        "Redis memory for an ended run, KiB": stored / count / 1024,
        "Journal writes for a run": chunks / count,
        "Temporal events for a run": len(events),
        "Temporal history for a run, KiB": sum(event.ByteSize() for event in events) / 1024,
    }


async def measure(runs: int, repeats: int) -> bool:
    print("| Measure | Median | Range |\n|---|---|---|")

    async def row(label, job, *arguments) -> float:
        samples = []
        for _ in range(repeats):
            with new_fleet() as fleet:
                samples.append(await job(fleet, *arguments))
        print(f"| {label} | {statistics.median(samples):.1f} | {min(samples):.1f} to {max(samples):.1f} |")
        return max(samples)

    signals = signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM
    slowest = max([await row(f"Takeover after {how.name}, s", takeover, how) for how in signals])
    for workers in 1, 2:
        await row(f"Runs a second, {workers} worker{'s' * (workers > 1)}", throughput, workers, runs)
    with new_fleet() as fleet:
        for label, figure in (await footprint(fleet, runs)).items():
            print(f"| {label} | {figure:.1f} | |")
    return slowest <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    sys.exit(0 if asyncio.run(measure(asked.runs, asked.repeats)) else 1)


if __name__ == "__main__":
    main()
