import os
import subprocess
import sys

import anyio
import pytest

from orchestrator import Orchestrator, Workspace
from tests.services.process import require_sandbox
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
    assert "stopped after 0.2 s" in run(Workspace(root, timeout=0.2, sandbox=False).bash("yes")).error.message


@pytest.fixture
def pipe(root):
    """A job opens it, and writes one byte. It reaches its end only when that job has died."""
    os.mkfifo(root / "pipe")
    with open(os.open(root / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reading:
        yield reading


async def comes(pipe, data):
    while pipe.read(1) != data:
        await anyio.sleep(0.01)


def job(start):
    return f"exec 3> pipe; {start} sleep 60 & echo >&3"


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("status", ["ok", "failed", "cancelled"])
async def test_background_jobs_die_however_the_call_ends(root, pipe, status, sandbox):
    if sandbox:
        require_sandbox()
    workspace = Workspace(root, timeout=1 if status == "failed" else 60, sandbox=sandbox)
    command = job("setsid" if sandbox else "") + ("" if status == "ok" else "; sleep 60")
    with anyio.fail_after(20):
        async with Orchestrator().start(workspace.bash(command)) as running:
            await comes(pipe, b"\n")
            if status == "cancelled":
                running.cancel()
            assert (await running.result()).status == status
        await comes(pipe, b"")


async def test_sandboxed_jobs_die_when_the_orchestrator_is_killed(root, pipe):
    require_sandbox()
    call = f"Workspace({str(root)!r}).bash({job('setsid') + '; sleep 60'!r})"
    code = f"from orchestrator import Orchestrator, Workspace; Orchestrator().run_sync({call})"
    with anyio.fail_after(30), subprocess.Popen([sys.executable, "-c", code]) as process:
        await comes(pipe, b"\n")
        process.kill()
        await comes(pipe, b"")
