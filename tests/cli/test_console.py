"""`orchestrator console` as a real process, on runs that the command line began."""

import json
import socket
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from orchestrator import Orchestrator, Policy, Workspace
from tests.cli.command import COMMAND, execute, run, started, write
from tests.services.process import eventually

SHOP = """
    from orchestrator import Orchestrator

    @tool
    def refund(amount: int) -> None:
        Path("refunded").write_text(str(amount))

    @skill(uses=[refund])
    async def support(ctx) -> None:
        Path("stock").read_text()
        await ctx.call(refund(250))

    app = Orchestrator([support], policy=Policy(approve="refund"))
"""


@contextmanager
def console(*flags):
    """A client that has opened the printed link."""
    with started(COMMAND, "console", *flags) as process:
        heading = process.stderr.readline()
        address, _, token = process.stderr.readline().strip().partition("#token=")
        assert token, heading
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{address}api/", headers=headers, trust_env=False, timeout=60) as client:
            yield client
        process.terminate()
        assert process.wait(30) == 0
        assert token not in process.stderr.read()


def until(client, run_id, status):
    eventually(lambda: client.get("run", params={"id": run_id}).json()["run"]["status"] == status)


@pytest.mark.slow
def test_a_run_of_the_command_line_is_retried_and_goes_on_after_an_edit():
    file = write("shop.py", SHOP)
    run_id = json.loads(execute(COMMAND, "run", "shop.py", "--json").stdout)["run_id"]
    Path("stock").touch()
    with console() as client:
        file.rename("moved.py")
        stuck = client.post("retry", json={"run": run_id}).json()
        assert not stuck["goes_on"] and "shop.py is gone" in stuck["next"]
        Path("moved.py").rename(file)
        assert client.post("retry", json={"run": run_id}).json()["goes_on"]
        [item] = eventually(lambda: client.get("inbox").json()["items"])
        decision = {"run": run_id, "id": item["id"], "action": "approve", "arguments": {"amount": 50}}
        assert client.post("decide", json=decision).json()["goes_on"]
        until(client, run_id, "ok")
    assert Path("refunded").read_text() == "50"


def test_it_shows_a_diff_but_only_to_its_own_pages_with_its_token(tmp_path):
    Path("notes.md").write_text("old\n")
    write_file = Workspace().write_file
    app = Orchestrator([write_file], policy=Policy(approve="write_file"), store="runs.db")
    app.run_sync(write_file("notes.md", "new\n"), origin={"setup": {"local": True, "folder": str(tmp_path)}})
    with console("--store", "runs.db") as client:
        [item] = client.get("inbox").json()["items"]
        assert item["change"]["diff"][1:] == ["-old", "+new"]
        assert client.base_url.host == "127.0.0.1"
        for headers, status in (
            ({"Authorization": "Bearer another"}, 401),
            ({"Host": f"shop.example:{client.base_url.port}"}, 403),
            ({"Origin": "http://shop.example"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ):
            assert client.get("inbox", headers=headers).status_code == status


def test_a_missing_store_or_a_port_in_use_is_named():
    assert "There is no store at" in execute(COMMAND, "console").stderr
    run(str(write("one.py", "@skill\nasync def one(ctx) -> int:\n    return 1\n")))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = execute(COMMAND, "console", "--port", str(taken.getsockname()[1]))
    assert "Cannot listen on" in refused.stderr and "Try another --port." in refused.stderr
