"""Take one sample in this process: python -m benchmarks.sample CONTENDER WORKLOAD [SIZE]"""

import asyncio
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.workloads import WORKLOADS


def in_fresh_process(module: str, *arguments: str) -> str:
    # The user's sampling, export and tracing settings would change what is measured.
    theirs = "OTEL_", "LANGSMITH_", "LANGCHAIN_"
    done = subprocess.run(
        [sys.executable, "-m", f"benchmarks.{module}", *arguments],
        cwd=Path(__file__).parent.parent,
        env={variable: value for variable, value in os.environ.items() if not variable.startswith(theirs)},
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        sys.exit(f"The sample failed: {' '.join(arguments)}")
    return done.stdout


async def sample(name: str, key: str, size: str | None = None) -> float:
    contender, workload = import_module(f"benchmarks.contenders.{name}"), WORKLOADS[key]
    await workload.measure(contender, workload.warm_up)
    return await workload.measure(contender, int(size or workload.size))


if __name__ == "__main__":
    print(asyncio.run(sample(*sys.argv[1:])))
