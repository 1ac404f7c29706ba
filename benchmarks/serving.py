"""Many owners' tasks at once on two servers and one Valkey: python -m benchmarks.serving

Each task waits until all are running. It exits with 1 if any is lost, repeated or seen by another owner.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.services.valkey import valkey
from tests.serving.servers import Caller, RpcError, Served, pick, serving_process, state, value

SKILLS = """
import asyncio
from pathlib import Path

from orchestrator import Context, Deps, skill, tool

def deps_for(owner):
    return owner

async def watch():
    while not Path("go").exists():
        await asyncio.sleep(0.1)

gate = []

@tool
async def charge(owner: Deps[str], number: int) -> str:
    with open("ledger", "a") as ledger:
        ledger.write(f"{owner}/{number}\\n")
    return f"{owner}/{number}"

@skill(uses=[charge])
async def order(ctx: Context, number: int) -> str:
    with open("begun", "a") as begun:
        begun.write("x")
    if not gate:
        gate.append(asyncio.create_task(watch()))
    await asyncio.shield(gate[0])
    return await ctx.call(charge(number))
"""


async def measure(nodes: list[Served], owners: list[str], each: int, folder: Path) -> bool:
    callers = {owner: [Caller(node.url, f"token-{owner}") for node in nodes] for owner in owners}
    total, begun = len(owners) * each, folder / "begun"

    async def submit(owner: str) -> list[Any]:
        return [await callers[owner][n % 2].send(pick("order", number=n), wait=False) for n in range(each)]

    async def collect(owner: str) -> list[Any]:
        while True:
            tasks = (await callers[owner][0].rpc("ListTasks", pageSize=100, includeArtifacts=True))["tasks"]
            if all(state(task) not in ("submitted", "working") for task in tasks):
                return list(tasks)
            await asyncio.sleep(1)

    async def peek(owner: str, tasks: list[Any]) -> int:
        seen = 0
        for number, task in enumerate(tasks):
            try:
                seen += bool(await callers[owner][number % 2].get(task))
            except RpcError as error:
                if error.code != -32001:
                    raise
        return seen

    async with asyncio.timeout(600):
        start = time.perf_counter()
        sent = await asyncio.gather(*map(submit, owners))
        while not begun.exists() or begun.stat().st_size < total:
            await asyncio.sleep(0.05)
        released = time.perf_counter()
        (folder / "go").touch()
        listed = await asyncio.gather(*map(collect, owners))
        ended = time.perf_counter()
        leaked = sum(await asyncio.gather(*map(peek, owners, [*sent[1:], sent[0]])))

    lost = 0
    for owner, own, found in zip(owners, sent, listed, strict=True):
        values = {task["id"]: value(task) if state(task) == "completed" else None for task in found}
        lost += sum(values.pop(task["id"], None) != f"{owner}/{n}" for n, task in enumerate(own))
        leaked += len(values)
    repeated = sum(count - 1 for count in Counter((folder / "ledger").read_text().split()).values())
    print(f"{total:,} tasks of {len(owners)} owners were all running after {released - start:.1f} s.")
    print(f"All had ended {ended - released:.1f} s after their release.")
    print(f"Lost or wrong: {lost}. Seen by another owner: {leaked}. Effects repeated: {repeated}.")
    return not (lost or leaked or repeated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owners", type=int, default=100, choices=range(2, 1001), metavar="2..1000")
    parser.add_argument("--each", type=int, default=10, choices=range(1, 65), metavar="1..64")
    asked = parser.parse_args()
    owners = [f"owner{number}" for number in range(asked.owners)]
    env = {"ORCHESTRATOR_TOKENS": json.dumps({f"token-{owner}": owner for owner in owners})}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "shop.py").write_text(SKILLS)
        store = stack.enter_context(valkey()).fresh_url()
        nodes = [stack.enter_context(serving_process(folder / "shop.py", store, env=env)) for _ in range(2)]
        sound = asyncio.run(measure(nodes, owners, asked.each, folder))
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
