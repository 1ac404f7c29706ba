"""The skills that the workers of these tests load. Effects are lines of a file in the worker's folder."""

import asyncio
import os
import signal
import time
from pathlib import Path

from orchestrator import Context, Deps, skill, tool

deps = "from the worker"


def deps_for(owner):
    return f"for {owner}"


def note(file, line):
    with open(file, "a") as lines:
        lines.write(f"{line}\n")


async def opened(gate):
    while gate and not Path(gate).exists():
        await asyncio.sleep(0.1)


@tool
async def charge(name: str, gate: str = "", seconds: float = 0) -> str:
    note("ledger", name)
    await asyncio.sleep(seconds)
    await opened(gate)
    return name


@tool(read_only=True)
def whose(given: Deps[str]) -> str:
    return given


@skill(uses=[charge])
async def order(ctx: Context, name: str, between: str = "", during: str = "") -> list[str]:
    first = await ctx.call(charge(f"{name}/0", during))
    note("reached", f"{name} {os.getpid()}")
    await opened(between)
    return [first, await ctx.call(charge(f"{name}/1"))]


@skill(uses=[charge])
async def spend(ctx: Context, name: str, lag: float) -> list[str]:
    """Charges until its budget refuses. Each charge comes `lag` seconds after its gate opens."""
    charged = []
    while (result := await ctx.attempt(charge(f"{name}/{len(charged)}", seconds=0.05))).status == "ok":
        charged.append(result.value)
        note("reached", f"{name} {os.getpid()}")
        if not Path(gate := f"gate-{len(charged)}").exists():
            await opened(gate)
            await asyncio.sleep(lag)
    return [*charged, result.error.rule]


@skill(uses=[charge, whose])
async def invite(ctx: Context) -> str:
    note("reached", f"invite {os.getpid()}")
    guest = await ctx.ask_user("Who should come?")
    return f"{await ctx.call(charge(guest))} {await ctx.call(whose())}"


@skill
async def echo(ctx: Context, text: str, block: float = 0) -> str:
    note("reached", f"echo {os.getpid()}")
    time.sleep(block)
    return text


@skill
async def broken(ctx: Context) -> None:
    note("reached", f"broken {os.getpid()}")
    raise RuntimeError("out of stock")


@skill
async def poison(ctx: Context) -> None:
    os.kill(os.getpid(), signal.SIGKILL)
