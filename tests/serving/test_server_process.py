import asyncio
import re
import resource
import signal
import subprocess
import sys

import pytest

from tests.serving.servers import Caller, RpcError, pending, pick, serving_process, state, value

SKILLS = """
import asyncio
from pathlib import Path

from orchestrator import Context, skill, tool

async def released():
    while not Path("go").exists():
        await asyncio.sleep(0.02)

@tool
async def charge(name: str, hang: bool) -> None:
    with open(name, "a") as ledger:
        ledger.write("x")
    if hang:
        await released()

@skill(uses=[charge])
async def order(ctx: Context, name: str, hang: bool = False) -> str:
    await ctx.call(charge(name, hang))
    Path(f"{name}-recorded").touch()
    await released()
    return name

@skill(uses=[charge])
async def two_orders(ctx: Context) -> None:
    await ctx.call(charge("a", True))
    await ctx.call(charge("b", False))

@tool
async def step(name: str, number: int) -> None:
    with open(name, "a") as ledger:
        ledger.write(str(number))
    await asyncio.sleep(0.3)

@skill(uses=[step])
async def row(ctx: Context, name: str) -> None:
    for number in range(10):
        await ctx.call(step(name, number))
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "shop.py").write_text(SKILLS)
    return tmp_path / "shop.py"


async def appears(path):
    async with asyncio.timeout(60):
        while not path.exists():
            await asyncio.sleep(0.02)


async def test_after_a_kill_tasks_go_on_and_no_effect_repeats(file, location, tmp_path):
    with serving_process(file, location) as served:
        between = await served.alice.send(pick("order", name="a"), wait=False)
        during = await served.alice.send(pick("order", name="b", hang=True), wait=False)
        await appears(tmp_path / "a-recorded")
        await appears(tmp_path / "b")
        served.process.kill()
        served.process.wait()
    (tmp_path / "go").touch()
    with serving_process(file, location) as served:
        assert value(await served.alice.until(between, "completed")) == "a"
        (item,) = pending(await served.alice.until(during, "input-required"))
        assert item["kind"] == "effect"
        with pytest.raises(RpcError, match="Only an approver"):
            await served.alice.send({"id": item["id"], "action": "approve"}, taskId=during["id"])
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() == "x"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
async def test_a_stop_refuses_new_tasks_records_the_effect_in_flight_and_starts_no_other(file, tmp_path, how):
    with serving_process(file, tmp_path / "runs.db") as served:
        waiting = asyncio.create_task(served.alice.send(pick("two_orders")))
        await appears(tmp_path / "a")
        served.process.send_signal(how)
        while (await served.alice.request("GET", "/health")).status_code != 503:
            await asyncio.sleep(0.02)
        with pytest.raises(RpcError, match="stopping"):
            await served.alice.send(pick("order", name="c"))
        (tmp_path / "go").touch()
        task = await waiting
        assert state(task) == "working"
        assert served.process.wait(60) == 0 and not (tmp_path / "b").exists()
    with serving_process(file, tmp_path / "runs.db") as served:
        await served.alice.until(task, "completed")
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() == "x"


async def test_ten_busy_tasks_finish_after_a_stop_and_nobody_is_asked(file, location, tmp_path):
    (tmp_path / "orchestrator.toml").write_text("[serve]\ndrain = 2")
    with serving_process(file, location) as served:
        tasks = [await served.alice.send(pick("row", name=f"t{n}"), wait=False) for n in range(10)]
        await appears(tmp_path / "t9")
        served.process.terminate()
        assert served.process.wait(60) == 0
    assert (tmp_path / "t9").read_text() != "0123456789"
    with serving_process(file, location) as served:
        for task in tasks:
            await served.alice.until(task, "completed")
    assert {(tmp_path / f"t{n}").read_text() for n in range(10)} == {"0123456789"}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_running_server_takes_over_the_tasks_of_one_that_stops(file, location, tmp_path, how):
    with serving_process(file, location) as old, serving_process(file, location) as new:
        task = await old.alice.send(pick("order", name="a"), wait=False)
        await appears(tmp_path / "a-recorded")
        old.process.send_signal(how)
        old.process.wait(60)
        (tmp_path / "go").touch()
        assert value(await new.alice.until(task, "completed")) == "a"
    assert (tmp_path / "a").read_text() == "x"


@pytest.mark.skipif(sys.platform != "linux", reason="It changes another process's limits.")
async def test_health_is_503_while_the_store_cannot_be_written(file, tmp_path):
    async def health_becomes(code):
        async with asyncio.timeout(20):
            while (await served.alice.request("GET", "/health")).status_code != code:
                await asyncio.sleep(0.05)

    with serving_process(file, tmp_path / "runs.db") as served:
        usual = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        await health_becomes(503)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, usual)
        await health_becomes(200)


@pytest.mark.boundary("api")
async def test_by_default_it_is_on_loopback_with_a_made_token_and_no_private_skills(
    file, tmp_path, monkeypatch
):
    for folder, name in (".claude/skills", "private"), ("public", "public"):
        (place := tmp_path / folder / name).mkdir(parents=True)
        (place / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Does it.\n---\nDo it.")
    (place := tmp_path / "public" / "manual").mkdir()
    (place / "SKILL.md").write_text(
        "---\nname: manual\ndescription: X.\ndisable-model-invocation: true\n---\nX"
    )
    (tmp_path / "orchestrator.toml").write_text(
        'store = "kept.db"\n[serve]\nversion = "7"\napprovers = "local"'
    )
    for name in "ORCHESTRATOR_TOKENS", "ORCHESTRATOR_SECRET":
        monkeypatch.delenv(name, raising=False)
    start = "from orchestrator.cli import main; main()"
    command = [sys.executable, "-c", start, "serve", file, "--port", "0", "--skills", "public"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "token" not in said and (line := process.stderr.readline()):
                said += line
            caller = Caller(re.search(r"http://127\.0\.0\.1:\d+", said)[0], said.split()[-1])
            card = (await caller.request("GET", "/.well-known/agent-card.json")).json()
            assert [each["id"] for each in card["skills"]] == ["order", "two_orders", "row", "public"]
            assert card["version"] == "7" and (tmp_path / "kept.db").exists()
            with pytest.raises(RpcError, match="no skill 'private'"):
                await caller.send(pick("private"))
        finally:
            process.terminate()
