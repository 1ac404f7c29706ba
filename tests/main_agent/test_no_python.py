"""The example, through the real command, a scripted model server and the real time server."""

import json
import os
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, execute, run
from tests.models.server import Reply, ScriptedServer
from tests.services.process import require

pytestmark = pytest.mark.service
EXAMPLE = Path(__file__).parents[2] / "examples" / "no_python"


@pytest.fixture
def path(monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    return f"{Path(require('mcp-server-time')).parent}{os.pathsep}{os.environ['PATH']}"


def test_one_skill_file_delegates_to_another_that_uses_an_mcp_tool(path):
    zones = {"source_timezone": "UTC", "time": "01:00", "target_timezone": "Asia/Tokyo"}
    with ScriptedServer() as server:
        server.will(
            Reply(calls=[("plan-call", '{"task": "Invite Aiko"}')]),
            Reply(calls=[("local-time", '{"task": "01:00 UTC in Tokyo"}')]),
            Reply(calls=[("time_convert_time", json.dumps(zones))]),
            *(Reply([text]) for text in ("10:00", "Join at 10:00", "Aiko joins at 10:00")),
        )
        done = run("--goal", "Set up the call", ANTHROPIC_BASE_URL=server.url, PATH=path)
    assert (done.returncode, done.stdout) == (0, "Aiko joins at 10:00\n"), done.stderr
    assert "ok        main > plan-call > local-time > time.convert_time" in done.stderr
    assert "Note" not in done.stderr
    main, plan, local, converted = (request.body for request in server.requests[:4])
    assert "T10:00:00+09:00" in json.dumps(converted["messages"][-1])
    assert [[tool["name"] for tool in body["tools"]] for body in (plan, local)] == [
        ["local-time"],
        ["time_convert_time"],
    ]
    assert "IANA" not in json.dumps(main) and "Set up the call" in json.dumps(local["system"])


def test_it_passes_the_check_with_its_server_started(path):
    done = execute(COMMAND, "check", "--start-mcp", "--json", PATH=path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["problems"]) == (0, [])
    assert "time.convert_time" in report["servers"][0]["tools"]
