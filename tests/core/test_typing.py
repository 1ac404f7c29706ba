import subprocess
import sys
from pathlib import Path

# With --strict, an ignore that is not needed is an error, so each marks a line that must fail.
PROGRAM = """
from dataclasses import dataclass
from typing import assert_type

from orchestrator import Actor, Context, Deps, Err, MiniAgent, Ok, Orchestrator
from orchestrator import Ref, Result, Verdict, skill, tool

@dataclass
class Pool:
    size: int

@tool(read_only=True)
def read(path: str) -> bytes: return b""

@tool
async def query(pool: Deps[Pool], sql: str) -> list[int]:
    pool.sise  # type: ignore[union-attr]
    return [pool.size]

@skill
class Tally(Actor[int, float]):
    def __init__(self, start: int) -> None: ...
    async def receive(self, ctx: Context, message: int) -> float: return 1.0

@skill
async def count(ctx: Context, word: str) -> int: return 1

@skill(uses=[read, query, count.with_tools, Tally, "mcp_*"])
async def main(ctx: Context) -> str:
    assert_type(await ctx.call(count("a").options(goal="Count")), int)
    assert_type(await ctx.call(query("select")), list[int])
    assert_type(read.fn("a"), bytes)
    assert_type(await ctx.call(MiniAgent("Greet")), str)
    assert_type(await ctx.call(MiniAgent("Size", [read], output=Pool)), Pool)
    assert_type(await ctx.gather((count("a"), read("a"))), tuple[Result[int], Result[bytes]])
    assert_type(await ctx.gather(count(word) for word in "ab"), list[Result[int]])
    assert_type(await ctx.call(MiniAgent("Judge", [read], judges="It rains")), Verdict)
    tally = await ctx.start(Tally, 1)
    assert_type(tally, Ref[int, float])
    result = await ctx.spawn(tally.message(1)).result()
    if result.status == "ok":
        assert_type(result, Ok[float])
    else:
        assert_type(result, Err)
    count(1)  # type: ignore[arg-type]
    count()  # type: ignore[call-arg]
    read(path=1)  # type: ignore[arg-type]
    query(Pool(1), "select")  # type: ignore[call-overload]
    tally.message("one")  # type: ignore[arg-type]
    await ctx.start(Tally, "one")  # type: ignore[arg-type]
    await count("a")  # type: ignore[misc]
    return ""

assert_type(Orchestrator([main]).run_sync(main()).unwrap(), str)
"""


def test_wrong_arguments_fail_mypy_and_results_are_inferred(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", str(tmp_path / "program.py")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
