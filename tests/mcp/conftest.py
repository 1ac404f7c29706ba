import json
import os
import sys
from pathlib import Path

import anyio
import pytest

from orchestrator import MCPServer
from tests.services.process import HOST, free_port, running

SHOP = Path(__file__).with_name("shop.py")


class Shop:
    """Ways to reach the server in shop.py or another beside it, and what it has noted."""

    def __init__(self, folder, script=SHOP):
        self.script = script
        self.log = folder / "shop.log"
        self.log.touch()
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}/mcp"

    def stdio(self, env=None, **options):
        env = {"LOG": str(self.log), **(env or {})}
        return MCPServer(self.script.stem, sys.executable, [self.script], env=env, **options)

    def listening(self, env=None):
        command = [sys.executable, self.script, self.port]
        return running(command, ready=self.port, env={"LOG": str(self.log), **(env or {})})

    def noted(self, event):
        return [note for note in map(json.loads, self.log.read_text().splitlines()) if note["event"] == event]

    async def until(self, event):
        await until(lambda: self.noted(event))


async def until(check):
    with anyio.fail_after(30):
        while not check():
            await anyio.sleep(0.02)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def desk(tmp_path):
    return Shop(tmp_path, SHOP.with_name("desk.py"))


@pytest.fixture(params=[{}, {"LEGACY": "1"}], ids=["stateless", "handshake"])
def era(request):
    return request.param
