import subprocess

import anyio
import pytest

from orchestrator import Orchestrator, Workspace
from tests.workspace.kit import run


def test_a_command_gives_its_output_and_code_but_no_fact(root, workspace):
    result = run(workspace.bash("pwd; cat; echo oops >&2; exit 3"))
    assert (result.unwrap(), result.claims) == (f"{root}\noops\n\n[Exit code 3]", ())


def test_a_command_inherits_no_secrets(workspace, monkeypatch):
    monkeypatch.setenv("ANY_NAME", "SECRET")
    output = run(workspace.bash("env")).unwrap()
    assert "PATH=" in output and "SECRET" not in output


def test_long_output_keeps_its_start_and_end(workspace):
    output = run(workspace.bash("seq 500000")).unwrap()
    assert output.startswith("1\n2\n") and output.endswith("\n500000\n")
    assert "left out" in output and len(output) < 31_000


def test_endless_output_does_not_outlast_the_timeout(root):
    assert "stopped after 0.2 s" in run(Workspace(root, timeout=0.2).bash("yes")).error.message


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return state != "" and not state.startswith("Z")


@pytest.mark.parametrize("status", ["ok", "failed", "cancelled"])
async def test_background_jobs_die_however_the_call_ends(root, status):
    workspace = Workspace(root, timeout=1 if status == "failed" else 60)
    command = "sleep 60 & echo $! > new; mv new pid" + ("" if status == "ok" else "; wait")
    with anyio.fail_after(20):
        async with Orchestrator().start(workspace.bash(command)) as running:
            while not (root / "pid").exists():
                await anyio.sleep(0.01)
            if status == "cancelled":
                running.cancel()
            assert (await running.result()).status == status
        while alive((root / "pid").read_text().strip()):
            await anyio.sleep(0.01)
