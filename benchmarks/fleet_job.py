"""What the workers of `benchmarks.fleet` run: an agent that reads 2 kB, causes an effect, and answers."""

import asyncio
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from orchestrator import (
    AssistantMessage,
    Context,
    MiniAgent,
    Model,
    ModelRequest,
    ModelResponse,
    Orchestrator,
    TokenUsage,
    ToolCall,
    skill,
    tool,
)


def note(file: str, line: object) -> None:
    with open(file, "a") as lines:
        lines.write(f"{line}\n")


@tool(read_only=True)
async def read() -> str:
    """Read the order."""
    return "The quarterly figures were in line with the plan. " * 40


@tool
async def charge() -> str:
    """Charge for the order."""
    note("ledger", "charged")
    return "Charged"


@cache
def opening(gate: str) -> asyncio.Task[None]:
    """One watcher for all the runs at a gate, so that waiting there costs a run nothing."""

    async def watch() -> None:
        while not Path(gate).exists():
            await asyncio.sleep(0.1)

    return asyncio.create_task(watch())


class Slow(Model):
    """Each turn takes its time, and the second also lasts until the gate that its goal names is opened."""

    name = "slow"

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        turn = len(request.messages) // 2
        if turn == 1:
            note("reached", request.goal)
            await asyncio.shield(opening(request.goal))
        await asyncio.sleep(request.settings["seconds"])
        calls = [ToolCall(f"call_{turn}", name, "{}") for name in ("read", "charge")][turn : turn + 1]
        return ModelResponse(AssistantMessage("" if calls else "Done", tuple(calls)), TokenUsage(600, 20))


@skill(uses=[read, charge])
async def order(ctx: Context, gate: str, seconds: float) -> str:
    began = time.monotonic()
    answer: str = await ctx.call(MiniAgent(gate, [read, charge], settings={"seconds": seconds}))
    note("lasted", time.monotonic() - began)
    return answer


app = Orchestrator([order], model=Slow())
