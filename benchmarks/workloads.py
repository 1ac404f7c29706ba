"""What is measured, what the right answer is, and what we aim for.

C is 780 delegations, and a sample is the mean of 10 trees. D is what `tracemalloc` sees held while 1,000
children wait. E runs from cancelling the parent until each child has seen that. G imports the main names
in a new interpreter, with bytecode compiled. H is the mean of 200 runs. A-spans records spans with the
OpenTelemetry SDK, and exports none. Slow peers make fewer passes, which `contenders/__init__.py` lists.
"""

import asyncio
import gc
import json
import sys
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from benchmarks.chat_server import chat_server
from benchmarks.contenders import CONTENDERS, Job, Setup
from benchmarks.environments import output_of
from benchmarks.room import room

DEPTH, WIDTH = 4, 5
STEP = 3
AGENTS = 5
FASTEST_PEER = "the fastest peer"
PATIENCE = 10  # seconds for cancelled children to stop


class WrongResult(Exception):
    pass


async def cpu_seconds(setup: Setup, expected: int, times: int = 1) -> float:
    """The CPU time of one job, over all threads. The collector stays on, as it is for users."""
    async with setup as job:
        gc.collect()
        start = time.process_time()
        answers = [await job() for _ in range(times)]
        seconds = time.process_time() - start
    if answers != [expected] * times:
        raise WrongResult(f"Expected {expected}, got {answers}.")
    return seconds / times


def total(count: int, step: int = 1) -> int:
    return sum(range(count)) + count * step


class SpanCounter(SpanProcessor):
    """The SDK calls this only for spans that it recorded."""

    count = 0

    def on_end(self, span: ReadableSpan) -> None:
        self.count += 1


def megabyte_context() -> dict[str, Any]:
    """Support tickets as an API returns them: 1 MB of JSON, in many small dicts and lists."""
    tickets: list[dict[str, Any]] = []
    size = 0
    while size < 1_000_000:
        number = len(tickets)
        ticket = {
            "id": number,
            "title": f"Checkout fails for order {number}",
            "open": number % 3 == 0,
            "tags": ["billing", f"region-{number % 7}"],
            "account": {"id": f"account-{number}", "plan": "team", "spend": number * 1.25},
            "comments": [
                {"at": 1_700_000_000 + number + n, "text": f"Attempt {n} on order {number} timed out again."}
                for n in range(3)
            ],
        }
        tickets.append(ticket)
        size += len(json.dumps(ticket, separators=(",", ":")))
    return {"step": STEP, "tickets": tickets}


async def sequence(contender: ModuleType, count: int) -> float:
    return await cpu_seconds(contender.sequence(count), total(count)) / count * 1e6


@cache
def recording() -> tuple[TracerProvider, SpanCounter]:
    """One for the process, since some peers use the global provider, which is set only once."""
    provider, spans = TracerProvider(shutdown_on_exit=False), SpanCounter()
    provider.add_span_processor(spans)
    return provider, spans


async def sequence_with_spans(contender: ModuleType, count: int) -> float:
    provider, spans = recording()
    spans.count = 0
    seconds = await cpu_seconds(contender.sequence(count, provider), total(count))
    if spans.count < count:
        raise WrongResult(f"Only {spans.count} spans were recorded for {count} delegations.")
    return seconds / count * 1e6


async def fan_out(contender: ModuleType, count: int) -> float:
    return await cpu_seconds(contender.fan_out(count), total(count)) * 1e3


async def tree(contender: ModuleType, times: int) -> float:
    return await cpu_seconds(contender.tree(DEPTH, WIDTH), WIDTH**DEPTH, times) * 1e3


async def with_context(contender: ModuleType, count: int) -> float:
    setup = contender.with_context(count, megabyte_context())
    return await cpu_seconds(setup, total(count, STEP)) / count * 1e6


async def context_once(contender: ModuleType, count: int) -> float:
    return await with_context(contender, count) * count / 1e3


async def seated(job: Job, count: int) -> asyncio.Future[int]:
    """Start the job, and return once all its children wait."""
    room.open(count)
    running, full = asyncio.ensure_future(job()), asyncio.ensure_future(room.full.wait())
    await asyncio.wait([running, full], return_when=asyncio.FIRST_COMPLETED)
    full.cancel()
    if running.done():
        raise WrongResult(f"Expected {count} children to wait, but the job gave {running.result()}.")
    return running


async def memory(contender: ModuleType, count: int) -> float:
    async with contender.waiting(count) as job:
        gc.collect()
        tracemalloc.start()
        try:
            running = await seated(job, count)
            gc.collect()
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        room.release()
        if (answer := await running) != total(count):
            raise WrongResult(f"Expected {total(count)}, got {answer}.")
    return held / count / 1024


async def cancel(contender: ModuleType, count: int) -> float:
    async with contender.cancellable(count) as job:
        running = await seated(job, count)
        gc.collect()
        start = time.process_time()
        running.cancel()
        emptied = asyncio.ensure_future(room.emptied.wait())
        await asyncio.wait([running, emptied], timeout=PATIENCE)
        seconds = time.process_time() - start
        emptied.cancel()
        if not running.cancelled() or room.cancelled != count:
            raise WrongResult(f"Expected the job and {count} children to be cancelled, got {room.cancelled}.")
    return seconds * 1e3


async def importing(contender: ModuleType, _: int) -> float:
    statement = CONTENDERS[contender.__name__.rpartition(".")[2]].imports
    code = f"from time import process_time as now; start = now(); {statement}; print(now() - start)"
    return float(output_of([sys.executable, "-c", code])) * 1e3


async def agent(contender: ModuleType, count: int) -> float:
    return await cpu_seconds(contender.agent(count), total(count)) / count * 1e3


async def model_turn(contender: ModuleType, turns: int, stream: bool) -> float:
    with chat_server(turns) as url:
        seconds = await cpu_seconds(contender.over_http(url, AGENTS, turns, stream), AGENTS * (turns - 1))
    return seconds / (AGENTS * turns) * 1e3


class Target(NamedTuple):
    """Our figure may be at most `limit` times that of `contender` on `workload`, by default the same one.

    With no contender, `limit` is in the workload's unit.
    """

    limit: float
    contender: str = ""
    workload: str = ""


class Workload(NamedTuple):
    title: str
    unit: str
    measure: Callable[[ModuleType, int], Awaitable[float]]
    size: int
    warm_up: int
    targets: tuple[Target, ...]


WORKLOADS = {
    "A": Workload(
        "10,000 no-op delegations in turn",
        "µs each",
        sequence,
        10_000,
        100,
        (Target(0.3, "autogen"), Target(2, "bare")),
    ),
    "A-spans": Workload(
        "A, with spans recorded", "µs each", sequence_with_spans, 10_000, 100, (Target(0.75, "autogen", "A"),)
    ),
    "B": Workload(
        "Fan out 10,000 and collect",
        "ms",
        fan_out,
        10_000,
        100,
        (Target(0.2, "autogen"), Target(2.5, "bare")),
    ),
    "B-100k": Workload(
        "Fan out 100,000 and collect", "ms", fan_out, 100_000, 100, (Target(12, "ours", "B"),)
    ),
    "C": Workload("Tree, 5 wide and 4 deep", "ms", tree, 10, 1, (Target(0.2, "autogen"),)),
    "D": Workload("Memory per waiting child", "KiB", memory, 1_000, 10, (Target(0.6, "langgraph"),)),
    "E": Workload("Cancel 1,000 waiting children", "ms", cancel, 1_000, 10, (Target(0.5, "langgraph"),)),
    "F": Workload(
        "A, with 1 MB of context, freeze included",
        "µs each",
        with_context,
        10_000,
        100,
        (Target(1.2, "ours", "A"), Target(1, "agent_framework_step")),
    ),
    "F-once": Workload(
        "One delegation with that context: the freeze", "ms", context_once, 1, 1, (Target(5),)
    ),
    "G": Workload("Import", "ms", importing, 1, 0, (Target(1, "autogen"),)),
    "H": Workload(
        "Agent: one tool call, one answer",
        "ms",
        agent,
        200,
        20,
        (Target(0.25, "langgraph"), Target(1, "autogen")),
    ),
    "I": Workload(
        "A model turn over HTTP, streamed",
        "ms",
        partial(model_turn, stream=True),
        40,
        3,
        (Target(0.75, FASTEST_PEER),),
    ),
    "I-whole": Workload(
        "I, where only we stream",
        "ms",
        partial(model_turn, stream=False),
        40,
        3,
        (Target(0.75, FASTEST_PEER),),
    ),
}
