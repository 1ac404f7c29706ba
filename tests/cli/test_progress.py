"""Progress stays short off a terminal, and calls of one name can be told apart wherever they are listed."""

import asyncio
import re

import pytest

from orchestrator import Context, Orchestrator, skill, tool
from orchestrator.live import watch
from tests.cli.command import COMMAND, execute, on_terminal, run, write


@tool(read_only=True)
async def fetch(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("No such page")
    await asyncio.sleep(seconds)


@skill(uses=[fetch])
async def job(ctx: Context, times: list[float]) -> None:
    await ctx.gather(map(fetch, times))


@pytest.fixture
def progress(capsys):
    async def lines_for(*times):
        async with Orchestrator([job]).start(job(list(times))) as started:
            await watch(started)
        text = re.sub(r"  (\d+ms|[\d.]+s)$", "", capsys.readouterr().err, flags=re.MULTILINE)
        return [" ".join(line.split()) for line in text.splitlines()]

    return lines_for


@pytest.mark.looptime
async def test_many_quick_calls_share_one_line(progress):
    assert await progress(*[0] * 50) == ["started job", "ok job > fetch 50 calls", "ok job"]


@pytest.mark.looptime
async def test_a_slow_call_is_announced_and_ends_under_the_same_number(progress):
    assert await progress(0, 9, 5) == [
        "started job",
        "started job > fetch#2",
        "started job > fetch#3",
        "ok job > fetch",
        "ok job > fetch#3",
        "ok job > fetch#2",
        "ok job",
    ]


@pytest.mark.looptime
async def test_a_failure_among_many_successes_keeps_its_own_line(progress):
    lines = await progress(*[0.1] * 6, -1)
    failed = lines.index("failed job > fetch#7")
    assert lines[failed + 1 :] == ["ValueError: No such page", "ok job > fetch 6 calls", "ok job"]


ALIKE = """
    @tool(read_only=True)
    async def read(a: str, b: str = "", c: str = "") -> None: ...

    @skill(uses=[read])
    async def job(ctx: Context) -> None:
        long = "x" * 59
        await ctx.gather([read("one"), read("two"), read("one"), *(read(long, long, c) for c in "yz")])
"""


def names(tree):
    return re.findall(r"✓ (read\S*)", tree)


def test_the_tree_and_show_number_the_calls_that_would_read_alike():
    write("app.py", ALIKE)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        _, screen = terminal.finish()
    shown = execute(COMMAND, "show", re.search(r"Run (\w+)", terminal.raw)[1]).stdout
    assert names(screen) == names(shown) == ["read", "read", "read#3", "read", "read#5"]


def test_the_calls_to_fork_at_are_listed_with_their_arguments():
    write("app.py", ALIKE)
    listed = execute(COMMAND, "fork", run("app.py").stderr.split()[1]).stdout
    assert re.search(r"0\.1 +job > read +a=two\n", listed), listed
