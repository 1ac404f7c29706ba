"""Time to find runs among many, and what waits in them: python -m benchmarks.finding"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import redis

from benchmarks.workloads import WrongResult
from orchestrator import Context, MiniAgent, Orchestrator, Price, skill
from orchestrator.runs.origin import OWNER
from orchestrator.runs.stored import StoredRuns
from orchestrator.storage.backends import store_at
from orchestrator.storage.redis import listing
from orchestrator.storage.sqlite import database, rows, summaries
from orchestrator.testing import ScriptedModel, say
from supervisors.journal import entries
from supervisors.store import RunStatus
from tests.services.valkey import valkey

OWNERS, PAGE = 100, 50  # and one run in OWNERS waits
GOAL = "Look into the customer's complaint about a late delivery, and draft a reply"
Journal = tuple[RunStatus, bytes]


@skill
async def support(ctx: Context, asks: bool) -> str:
    await ctx.call(MiniAgent("Draft a reply"))
    return await ctx.ask_user("Send it?") if asks else "Sent"


async def journals() -> list[Journal]:
    """A real run's journal for each owner. The first owner's waits for a person."""
    model = ScriptedModel(lambda _: say("Sorry"), price=Price(3, 15))
    app, made = Orchestrator([support], model=model, store=":memory:"), []
    async with app.runs.opened() as store:
        for number in range(OWNERS):
            result = await app.run(support(number == 0), goal=GOAL)
            lines = list(entries.decode((await store.read(result.run_id)).chunks))
            next(line for line in lines if isinstance(line, entries.Began)).origin[OWNER] = f"owner {number}"
            made.append((result.status, b"\n".join(map(entries.encode, lines))))
    return made


def run_id(number: int) -> str:
    return f"{number:032}"


def fill_sqlite(path: str, made: list[Journal], count: int) -> None:
    with closing(database.connect(Path(path))) as db, db:
        db.execute("BEGIN")
        for number in range(count):
            status, chunk = made[number % OWNERS]
            row = rows.add_run(db, run_id(number), "support", GOAL, time.time(), "")
            summaries.add(db, row, chunk)
            rows.add_chunk(db, row, chunk, status, row.created)


async def fill_redis(url: str, made: list[Journal], count: int) -> None:
    """The first runs are written by the store, and the server copies them."""
    async with StoredRuns(store_at(url)).opened() as store:
        for number, (status, chunk) in enumerate(made):
            first, _, last = chunk.rpartition(b"\n")
            await store.create(run_id(number), "support", GOAL, first)
            await store.append(run_id(number), last, status, sync=False)
            await store.release(run_id(number))
    copy = """
    for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
        local old, id = string.format('%032d', number % ARGV[3]), string.format('%032d', number)
        redis.call('COPY', ARGV[4] .. old, ARGV[4] .. id)
        redis.call('COPY', ARGV[4] .. old .. ':chunks', ARGV[4] .. id .. ':chunks')
        redis.call('HSET', ARGV[4] .. id, 'words', id .. redis.call('HGET', ARGV[4] .. old, 'words'):sub(33))
        redis.call('ZADD', KEYS[1], number + 1, id)
        if redis.call('ZSCORE', KEYS[2], old) then redis.call('ZADD', KEYS[2], 0, id) end
    end
    """
    with redis.Redis.from_url(url, socket_timeout=60) as client:
        for start in range(OWNERS, count, 5000):
            keys, last_number = (listing.index_key(""), listing.ASKING), min(start + 5000, count) - 1
            client.eval(copy, 2, *keys, start, last_number, OWNERS, listing.run_key(""))


async def measure(location: str, count: int, rounds: int) -> dict[str, float]:
    """Median seconds. Each sample opens the store anew."""
    runs, each = StoredRuns(store_at(location)), count // OWNERS

    async def owners() -> Any:
        return (await runs.costs()).by_owner

    cases: dict[str, tuple[Callable[[], Awaitable[Any]], int]] = {
        "The first page": (lambda: runs.runs(limit=PAGE), PAGE),
        "The last page": (lambda: runs.runs(limit=PAGE, after=run_id(PAGE)), PAGE),
        "One owner's page": (lambda: runs.runs(limit=PAGE, owner="owner 7"), min(PAGE, each)),
        "A status that no run has": (lambda: runs.runs(limit=PAGE, status="failed"), 0),
        "A search that finds one run": (lambda: runs.runs(limit=PAGE, search=run_id(1)), 1),
        "A page of the inbox": (lambda: runs.pending(limit=PAGE), min(PAGE, each)),
        "The whole inbox": (runs.pending, each),
        "The cost of all runs": (owners, OWNERS),
    }
    medians = {}
    for title, (find, expected) in cases.items():
        samples = []
        for _ in range(rounds):
            start = time.perf_counter()
            found = await find()
            samples.append(time.perf_counter() - start)
            if len(found) != expected:
                raise WrongResult(f"Expected {expected} from {title!r}, got {len(found)}.")
        medians[title] = statistics.median(samples)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.finding", description=__doc__)
    parser.add_argument("-n", "--runs", type=int, default=100_000)
    parser.add_argument("-r", "--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.runs < 1 or options.runs % OWNERS or options.rounds < 1:
        parser.error(f"--runs must be a multiple of {OWNERS}, and --rounds 1 or more.")
    made = asyncio.run(journals())
    with tempfile.TemporaryDirectory() as folder, valkey() as server:
        fill_sqlite(path := f"{folder}/runs.db", made, options.runs)
        asyncio.run(fill_redis(url := server.fresh_url(), made, options.runs))
        on_sqlite, on_valkey = (asyncio.run(measure(at, options.runs, options.rounds)) for at in (path, url))
    print("| What | SQLite, ms | Valkey, ms |\n| --- | --: | --: |")
    for title, seconds in on_sqlite.items():
        print(f"| {title} | {seconds * 1e3:,.0f} | {on_valkey[title] * 1e3:,.0f} |")


if __name__ == "__main__":
    main()
