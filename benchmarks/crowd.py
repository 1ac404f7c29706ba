"""100,000 waiting actors in one process: python -m benchmarks.crowd"""

import argparse
import asyncio
import gc
import time
from pathlib import Path

from benchmarks.contenders import ours
from benchmarks.environments import in_fresh_process
from benchmarks.room import room
from benchmarks.workloads import WrongResult, seated, total
from orchestrator import Actor, Context, skill


def resident_kib() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0])


@skill
class Keeper(Actor[int, int]):
    def __init__(self, number: int) -> None:
        self.number = number

    async def receive(self, ctx: Context, message: int) -> int:
        return self.number + message


@skill(uses=[Keeper])
async def start_then_ask(ctx: Context, count: int) -> int:
    keepers = [await ctx.start(Keeper, number) for number in range(count)]
    await room.wait(0)
    return sum(result.unwrap() for result in await ctx.gather(keeper.message(1) for keeper in keepers))


KINDS = {
    "skills": "Skills that wait, then return",
    "actors": "`Actor`s that idle, then each answer a message",
}


async def measure(kind: str, count: int) -> tuple[float, float, float]:
    """CPU seconds until all wait, the KiB that each adds by then, and CPU seconds until the run has ended."""
    setup = ours.waiting(count) if kind == "skills" else ours.running(start_then_ask, count, count)
    async with setup as job:
        gc.collect()
        before, start = resident_kib(), time.process_time()
        running = await seated(job, count if kind == "skills" else 1)
        waiting, held = time.process_time(), resident_kib()
        room.release()
        answer, end = await running, time.process_time()
    if answer != total(count):
        raise WrongResult(f"Expected {total(count)}, got {answer}.")
    return waiting - start, (held - before) / count, end - waiting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--count", type=int, default=100_000)
    parser.add_argument("--sample", choices=KINDS, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.count < 1:
        parser.error("--count must be 1 or more.")
    if asked.sample:
        return print(*asyncio.run(measure(asked.sample, asked.count)))
    print(f"| {asked.count:,} at once | To start, s | RSS added, MiB | KiB each | To finish, s |")
    print("| --- | --: | --: | --: | --: |")
    for kind, title in KINDS.items():
        start, each, end = map(
            float, in_fresh_process("crowd", "--sample", kind, "-n", str(asked.count)).split()
        )
        print(f"| {title} | {start:.1f} | {each * asked.count / 1024:,.0f} | {each:.1f} | {end:.1f} |")


if __name__ == "__main__":
    main()
