"""How long one owner's tasks take while another loads the server: python -m benchmarks.fairness

It exits with 1 if one of those tasks takes over 0.25 s.

The server has SQLite and 1,024 descriptors, and stalled connections are held for 2 s.
"""

import asyncio
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from tests.serving.servers import Served, message, pick, serving_process, stalled, upload

LONGEST, GIVE_UP = 0.25, 15
SKILLS = """
from typing import Any

from orchestrator import Context, skill

@skill
async def count(ctx: Context, items: list[Any]) -> int:
    return len(items)
"""


def stall(sent: bytes, served: Served) -> None:
    with ExitStack() as stack:
        for _ in range(1100):
            stack.enter_context(stalled(served.url, sent))
        time.sleep(2)


def send(body: str, served: Served) -> None:
    with httpx.Client(headers=served.alice.headers, timeout=120, trust_env=False) as http:
        reply = http.post(f"{served.url}/message:send", content=body)
    assert b"TASK_STATE_COMPLETED" in reply.content, reply.text[:500]


def body_with(items: list[Any]) -> str:
    return json.dumps({"message": message(pick("count", items=items))}, separators=(",", ":"))


async def waits_during(load: Callable[[Served], None], served: Served) -> list[float]:
    loading, waits = asyncio.create_task(asyncio.to_thread(load, served)), list[float]()
    while not loading.done():
        began = time.perf_counter()
        with suppress(TimeoutError, httpx.TransportError):
            await asyncio.wait_for(served.bob.send(pick("count", items=[])), GIVE_UP)
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(0.02)
            continue
        waits.append(math.inf)
    await loading
    return waits


def main() -> None:
    records = [{"id": n, "name": f"item {n}", "price": 9.5} for n in range(21_000)]
    loads: dict[str, Callable[[Served], None]] = {
        "nothing": lambda _: time.sleep(2),
        "1,100 stalled uploads": partial(stall, upload(1000)),
        "1,100 stalled headers": partial(stall, b"POST / HT"),
        "0.9 MB of records": partial(send, body_with(records)),
        "0.9 MB of digits": partial(send, body_with([1] * 450_000)),
    }
    worst = 0.0
    for name, load in loads.items():
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "shop.py")).write_text(SKILLS)
            with serving_process(file, Path(folder, "runs.db"), descriptors=1024) as served:
                asyncio.run(served.bob.send(pick("count", items=[])))  # the first task loads modules
                waits = asyncio.run(waits_during(load, served))
        median, longest = statistics.median(waits), max(waits)
        print(f"Beside {name}: median {median:.3f} s, longest {longest:.3f} s, of {len(waits)} tasks.")
        worst = max(worst, *waits)
    sys.exit(worst > LONGEST)


if __name__ == "__main__":
    main()
