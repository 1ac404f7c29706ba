"""Time to list one owner's page as other owners' tasks grow tenfold: python -m benchmarks.listing"""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
import uuid
from contextlib import AsyncExitStack

from benchmarks.workloads import WrongResult
from orchestrator.tasks import Query, Snapshot, TaskStore, View, task_store_at
from tests.services.valkey import valkey

OWN, OWNERS, PAGE = 200, 100, 50
QUERIES = {"none": Query(), "context and state": Query("context", "completed")}


async def fill(store: TaskStore, others: int) -> None:
    """Everyone has the same context and state, and the owner's tasks are spread evenly through time."""
    tasks = [(f"owner {number % OWNERS}", number * OWN) for number in range(others)]
    tasks += [("me", number * others) for number in range(OWN)]
    tasks.sort(key=lambda task: task[1])
    for start in range(0, len(tasks), 200):
        await asyncio.gather(
            *(
                store.view(owner).create(
                    uuid.uuid4().hex, "context", Snapshot("completed", at, bytes(500)), b"e"
                )
                for owner, at in tasks[start : start + 200]
            )
        )


async def second_page(view: View, query: Query) -> float:
    token = (await view.page(query, PAGE)).next_token
    start = time.perf_counter()
    page = await view.page(query, PAGE, token)
    seconds = time.perf_counter() - start
    if page.total != OWN or [task.owner for task in page.tasks] != ["me"] * PAGE:
        raise WrongResult(
            f"Expected {PAGE} of the owner's {OWN} tasks, got {len(page.tasks)} of {page.total}."
        )
    return seconds


async def measure(locations: list[str], others: int, rounds: int) -> dict[str, list[float]]:
    """Median seconds in the small and the large store. They take turns, so a busy machine slows both."""
    async with AsyncExitStack() as stack:
        views = []
        for location, count in zip(locations, (others, others * 10), strict=True):
            store = await stack.enter_async_context(task_store_at(location, [secrets.token_bytes(32)]))
            await fill(store, count)
            views.append(store.view("me"))
        medians = {}
        for title, query in QUERIES.items():
            samples = [[await second_page(view, query) for view in views] for _ in range(rounds)]
            medians[title] = [statistics.median(column) for column in zip(*samples, strict=True)]
        return medians


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.listing", description=__doc__)
    parser.add_argument("-n", "--others", type=int, default=5000, help="their tasks, before the growth")
    parser.add_argument("-r", "--rounds", type=int, default=300)
    options = parser.parse_args()
    if options.others < 1 or options.rounds < 1:
        parser.error("--others and --rounds must be 1 or more.")
    print(f"| Store | Filters | ms beside {options.others:,} | ms beside {options.others * 10:,} | Ratio |")
    print("| --- | --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder, valkey() as first, valkey() as second:
        for kind, locations in {
            "SQLite": [f"{folder}/small.db", f"{folder}/large.db"],
            "Valkey": [first.fresh_url(), second.fresh_url()],
        }.items():
            for title, (small, large) in asyncio.run(
                measure(locations, options.others, options.rounds)
            ).items():
                print(f"| {kind} | {title} | {small * 1e3:.2f} | {large * 1e3:.2f} | {large / small:.2f} |")


if __name__ == "__main__":
    main()
