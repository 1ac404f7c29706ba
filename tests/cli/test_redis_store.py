"""The commands on a real Valkey that has a password."""

import json
import re
from pathlib import Path

import pytest
import redis

from orchestrator import Orchestrator, Workspace
from tests.cli.command import COMMAND, execute, write
from tests.cli.test_stored_runs import FLOW
from tests.config.project import configure
from tests.services.process import HOST
from tests.services.valkey import valkey

PASSWORD = "opensesame"


@pytest.fixture
def url(in_an_empty_folder):
    write("flow.py", FLOW)
    configure('[policy]\napprove = "send"')
    with valkey("--requirepass", PASSWORD) as server:
        yield f"redis://:{PASSWORD}@{HOST}:{server.port}/0"


def said(*words, code=0, **env):
    done = execute(*words, **env)
    text = done.stdout + done.stderr
    assert done.returncode == code and "Traceback" not in text and PASSWORD not in text, text
    return text


@pytest.mark.service
def test_printed_commands_carry_a_run_to_its_end_and_hold_no_password(url):
    def pasted(text, verb, code=0):
        line = re.search(rf"orchestrator ({verb} .*)", text)[1]
        return said("sh", "-c", f"{COMMAND} {line}", code=code, ORCHESTRATOR_STORE=url)

    asked = said(COMMAND, "run", "flow.py:invite", "--store", url, code=3)
    assert "First set ORCHESTRATOR_STORE" in asked
    waiting = pasted(pasted(asked, "answer"), "resume", code=3)
    assert "First set" not in waiting
    pasted(pasted(waiting, "approve"), "resume")
    assert Path("sent").read_text() == "TEXT\n" and not Path(".orchestrator").exists()
    with redis.Redis.from_url(url) as client:
        journal = b"".join(chunk for key in client.keys("*:chunks") for chunk in client.lrange(key, 0, -1))
    assert b"flow.py" in journal and PASSWORD.encode() not in journal


@pytest.mark.service
def test_runs_are_listed_explained_ended_and_pruned(url):
    def command(*words, code=0):
        return said(COMMAND, *words, code=code, ORCHESTRATOR_STORE=url)

    command("run", "flow.py:weigh", "--input", '{"paths": ["a", "b"]}')
    command("run", "flow.py:invite", code=3)
    waiting, weighed = (each["run_id"] for each in json.loads(command("runs", "--json")))
    assert "file:a" in command("why", weighed, "It rains")
    assert "Who?" in command("show", waiting)
    assert "Rejected" in command("reject", waiting, "0.0-q")
    assert "ended as cancelled" in command("cancel", waiting)
    assert "Deleted 2 runs, and kept 0" in command("prune", "--older-than", "0s")
    assert f"in redis://{HOST}" in command("show", waiting, code=2)
    assert "refused the user or password" in said(COMMAND, "runs", "--store", url.replace("@", "2@"), code=1)


async def test_file_tools_do_not_reach_the_servers_secret(tmp_path):
    (tmp_path / "runs.db-secret").mkdir()
    for name in "runs.db-secret/key", "key":
        (tmp_path / name).write_text("words")
    tools = {each.name: each for each in Workspace(tmp_path)}
    app = Orchestrator(store=tmp_path / "runs.db")
    assert (await app.run(tools["read_file"]("key"))).status == "ok"
    assert (await app.run(tools["read_file"]("runs.db-secret/key"))).status != "ok"
