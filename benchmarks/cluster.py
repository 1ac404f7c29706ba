"""A cluster on one machine, with real Temporal, Valkey and worker processes: python -m benchmarks.cluster

Every run's value and effects are checked. It exits with 1 if a takeover takes longer than 20 s.
"""

import argparse
import asyncio
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.workloads import WrongResult
from tests.cluster import shop
from tests.cluster.fleet import SHOP, Fleet, until
from tests.services.temporal import temporal
from tests.services.valkey import valkey

TARGET = 20


@contextmanager
def new_fleet(file: Path = SHOP) -> Iterator[Fleet]:
    with (
        temporal() as server,
        tempfile.TemporaryDirectory() as folder,
        valkey(folder=folder) as store,
        Fleet(server.address, store.fresh_url(), Path(folder), file) as fleet,
    ):
        fleet.temporal, fleet.valkey = server, store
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
    return slowest <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    sys.exit(0 if asyncio.run(measure(asked.runs, asked.repeats)) else 1)


if __name__ == "__main__":
    main()
