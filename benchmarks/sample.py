"""Take one sample in this process: python -m benchmarks.sample CONTENDER WORKLOAD [SIZE]"""

import asyncio
import sys
from importlib import import_module

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import WORKLOADS


async def sample(name: str, key: str, size: str | None = None) -> float:
    contender, workload = import_module(f"benchmarks.contenders.{name}"), WORKLOADS[key]
    if workload.warm_up:
        await workload.measure(contender, workload.warm_up)
    return await workload.measure(contender, int(size or CONTENDERS[name].sizes.get(key, workload.size)))


if __name__ == "__main__":
    print(asyncio.run(sample(*sys.argv[1:])))
