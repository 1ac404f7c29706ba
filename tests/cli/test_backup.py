"""`orchestrator backup`, and getting the runs and tasks back from what it wrote."""

import asyncio
import json
import shlex
import shutil
import stat
from pathlib import Path

import redis

from tests.cli.command import COMMAND, execute, write
from tests.cli.payroll import stored
from tests.services.process import eventually, require
from tests.services.valkey import valkey
from tests.serving.servers import pick, serving_process, state, value

SKILLS = """
    @skill
    async def echo(ctx: Context, number: int) -> int:
        return number

    @skill
    async def invite(ctx: Context) -> str:
        return await ctx.ask_user("Who?")
"""


async def test_a_backup_taken_while_a_server_writes_restores_its_runs_and_tasks(tmp_path):
    file, done = write("app.py", SKILLS).absolute(), []
    with serving_process(file, tmp_path / "runs.db") as server:
        waiting = await server.alice.send(pick("invite"))
        done.append(await server.alice.send(pick("echo", number=0)))
        words = COMMAND, "backup", "copy.db", "--store", "runs.db", "--json"
        backup = asyncio.create_task(asyncio.to_thread(execute, *words))
        while not backup.done():
            done.append(await server.alice.send(pick("echo", number=len(done))))
    count = json.loads(backup.result().stdout)["runs"]
    assert count > 2 and [path.name for path in Path().glob("*copy*")] == ["copy.db"]
    assert stat.S_IMODE(Path("copy.db").stat().st_mode) == 0o600

    with serving_process(file, shutil.copy("copy.db", tmp_path / "restored.db")) as server:
        # The newest run in the copy may have been under way.
        kept = done[: count - 2]
        assert [value(await server.alice.get(task)) for task in kept] == list(range(len(kept)))
        answered = await server.alice.send("Ann", taskId=waiting["id"])
        assert (state(answered), value(answered)) == ("completed", "Ann")


def test_a_backup_replaces_nothing_and_says_what_is_wrong():
    assert "There is no store" in execute(COMMAND, "backup", "copy.db").stderr
    execute(COMMAND, "run", f"{write('app.py', SKILLS)}:invite")
    for target, said in [(".orchestrator/runs.db", "exists already"), ("gone/copy.db", "No such file")]:
        done = execute(COMMAND, "backup", target)
        assert done.returncode == 1 and said in done.stderr
    assert execute(COMMAND, "backup", "copy.db", "--store", "app.py").returncode == 1
    assert not Path("copy.db").exists() and len(stored()) == 1


def test_the_advice_for_redis_backs_it_up_and_restores_it(tmp_path):
    client, restored = require("valkey-cli"), tmp_path / "restored"
    restored.mkdir()
    with valkey("--repl-diskless-sync-delay", 0, folder=tmp_path) as server:
        url = server.fresh_url()
        execute(COMMAND, "run", f"{write('app.py', SKILLS)}:invite", "--store", url)
        advice = execute(COMMAND, "backup", "restored/dump.rdb", "--store", url)
        assert advice.returncode == 2
        assert execute(client, *shlex.split(advice.stderr.splitlines()[1])[1:]).returncode == 0
    with valkey("--appendonly", "no", folder=restored, port=server.port), redis.Redis.from_url(url) as admin:
        admin.config_set("appendonly", "yes")
        eventually(lambda: not admin.info("persistence")["aof_rewrite_in_progress"])
    with valkey(folder=restored, port=server.port):
        assert [run["status"] for run in stored("--store", url)] == ["needs_input"]


def test_the_advice_for_redis_holds_no_password():
    said = execute(COMMAND, "backup", "copy.rdb", ORCHESTRATOR_STORE="redis://:hunter2@store.invalid").stderr
    assert '-u "$ORCHESTRATOR_STORE" --rdb copy.rdb' in said and "hunter2" not in said
