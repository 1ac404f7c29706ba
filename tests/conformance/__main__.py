"""Run the A2A test kit against real skills, on loopback.

    git clone https://github.com/a2aproject/a2a-tck ../a2a-tck
    git -C ../a2a-tck checkout 357c4a8
    uv venv ../a2a-tck/.venv
    uv pip install -p ../a2a-tck/.venv -r ../a2a-tck/pyproject.toml
    uv run python -m tests.conformance ../a2a-tck

The reports go to reports/ in the kit. It exits with 1, because the server neither hosts files by URL
(DM-ART-001) nor replies without a task (DM-MSG-001).

Replies reach the kit unchanged, but its requests are adapted. Each gets one owner's token, since the kit
sends none, and a suffix on its message id, since the kit reuses them. A first message gets a data part that
picks the skill for its scenario. Webhooks go to 127.0.0.1.
"""

import argparse
import asyncio
import shutil
import socket
import tempfile
from pathlib import Path

import uvicorn

from orchestrator.a2a.identity import Identity
from orchestrator.a2a.server import A2AServer
from orchestrator.config.settings import ServeSettings
from tests.conformance.agent import TOKEN, ForTheKit, app
from tests.services.process import HOST


def copy_for_loopback(kit, copy, closed_port):
    """As it comes, the kit listens on every interface and has pushes sent to example.com."""
    shutil.copytree(kit, copy, ignore=shutil.ignore_patterns(".*"))
    for path in [*copy.glob("tck/**/*.py"), *copy.glob("tests/**/*.py")]:
        code = path.read_text().replace('"0.0.0.0"', f'"{HOST}"')
        path.write_text(code.replace("https://example.com", f"https://{HOST}:{closed_port}"))


async def run_kit(kit, scratch):
    settings = ServeSettings(drain=0, push_allow=[HOST])
    agent = A2AServer(app, scratch / "runs.db", settings, identity=Identity(tokens={TOKEN: "kit"}))
    server = uvicorn.Server(uvicorn.Config(ForTheKit(agent), log_level="warning", ws="none"))
    with socket.create_server((HOST, 0)) as listening, socket.socket() as closed:
        closed.bind((HOST, 0))
        copy_for_loopback(kit, scratch / "kit", closed.getsockname()[1])
        serving = asyncio.create_task(server.serve([listening]))
        try:
            process = await asyncio.create_subprocess_exec(
                kit / ".venv/bin/python",
                "run_tck.py",
                f"--sut-host=http://{HOST}:{listening.getsockname()[1]}",
                "--transport=jsonrpc,http_json",
                *("--", f"--webhook-host={HOST}", "-rfx"),
                cwd=scratch / "kit",
            )
            status = await process.wait()
        finally:
            server.should_exit = True
            await serving
    shutil.copytree(scratch / "kit/reports", kit / "reports", dirs_exist_ok=True)
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m tests.conformance", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kit", type=Path, help="a checkout of the kit, with its dependencies in .venv")
    kit = parser.parse_args().kit.absolute()
    if not (kit / "run_tck.py").exists() or not (kit / ".venv/bin/python").exists():
        parser.error(f"{kit} needs run_tck.py and a .venv. --help says how to get them.")
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(asyncio.run(run_kit(kit, Path(folder))))
