"""Servers for tests, in this process or as a real one, and a plain client."""

import asyncio
import json
import socket
import sys
import uuid
from contextlib import asynccontextmanager, contextmanager

import httpx

from orchestrator.a2a.identity import Identity
from orchestrator.a2a.server import A2AServer
from orchestrator.a2a.server.listening import Listener
from orchestrator.config.settings import ServeSettings
from tests.services.process import HOST, QUICK_START, free_port, running

SECRET = "a-secret-for-tests-that-is-long-enough"
TOKENS = {f"token-{name}": name for name in ("alice", "bob", "carol")}


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        """JSON-RPC's code, or the HTTP status of a refusal."""


class Caller:
    """Speaks JSON-RPC with one token, and gives plain JSON."""

    def __init__(self, url, token="token-alice"):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}", "A2A-Version": "1.0"}

    def http(self):
        return httpx.AsyncClient(
            base_url=self.url, headers=self.headers, timeout=60, trust_env=False, verify=False
        )

    async def request(self, method, path, **options):
        async with self.http() as http:
            return await http.request(method, path, **options)

    async def rpc(self, method, **params):
        return _result((await self.request("POST", "/", json=_envelope(method, params))).json())

    async def stream(self, method, **params):
        async with self.http() as http, http.stream("POST", "/", json=_envelope(method, params)) as reply:
            if "event-stream" not in reply.headers["content-type"]:
                _result(json.loads(await reply.aread()))
            async for line in reply.aiter_lines():
                if line.startswith("data:"):
                    yield _result(json.loads(line[5:]))

    async def send(self, content, *, wait=True, configuration=None, **fields):
        configuration = {"returnImmediately": not wait} | (configuration or {})
        return (
            await self.rpc("SendMessage", message=message(content, **fields), configuration=configuration)
        )["task"]

    async def get(self, task):
        return await self.rpc("GetTask", id=task["id"])

    async def until(self, task, wanted):
        async with asyncio.timeout(60):
            while state(now := await self.get(task)) != wanted:
                await asyncio.sleep(0.05)
        return now

    async def share(self, task, owner, verb="share"):
        return await self.request("POST", f"/tasks/{task['id']}:{verb}", json={"owner": owner})


def _envelope(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _result(reply):
    if "error" in reply:
        raise RpcError(reply["error"])
    return reply["result"]


def message(content, **fields):
    part = {"text": content} if isinstance(content, str) else {"data": content}
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [part]} | fields


def pick(skill, **arguments):
    return {"skill": skill, "input": arguments}


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")


def value(task):
    (part,) = task["artifacts"][0]["parts"]
    return part.get("data", part.get("text"))


def pending(task):
    return task["status"]["message"]["parts"][1]["data"]["pending"]


class Served:
    def __init__(self, url, server=None, process=None):
        self.url, self.server, self.process = url, server, process
        self.alice, self.bob, self.carol = (Caller(url, token) for token in TOKENS)


@asynccontextmanager
async def serving(app, store=":memory:", *, port=0, settings=None, **options):
    """On a loopback port. `settings` is a dict, and `options` go to `A2AServer`."""
    settings = ServeSettings(**{"drain": 0} | (settings or {}))
    options.setdefault(
        "identity", Identity(tokens=TOKENS, approvers=settings.approvers, operators=settings.operators)
    )
    listener = Listener(server := A2AServer(app, store, settings, **options))
    with socket.create_server((HOST, port)) as listening:
        url = f"http://{HOST}:{listening.getsockname()[1]}"
        task = asyncio.create_task(listener.listen(listening))
        try:
            while not listener.started and not task.done():
                await asyncio.sleep(0.01)
            yield Served(url, server)
        finally:
            listener.should_exit = True
            await task


@contextmanager
def serving_process(file, store, *flags, port=None, env=None, descriptors=None):
    """`orchestrator serve FILE`, in that file's folder."""
    port = port or free_port()
    start = f"import os; os.chdir({str(file.parent)!r}); from orchestrator.cli import main; main()"
    if descriptors:
        start = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({descriptors},) * 2); {start}"
    command = [
        sys.executable,
        "-c",
        f"{QUICK_START}; {start}",
        "serve",
        file,
        "--store",
        store,
        "--port",
        port,
        *flags,
    ]
    env = {"ORCHESTRATOR_TOKENS": json.dumps(TOKENS), "ORCHESTRATOR_SECRET": SECRET} | (env or {})
    with running(command, ready=f"http://{HOST}:{port}/health", env=env, timeout=120) as process:
        yield Served(f"http://{HOST}:{port}", process=process)


def upload(size):
    """The start of a request of Alice's, whose body is to have `size` bytes."""
    head = f"POST / HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer token-alice\r\nContent-Length: {size}"
    return f"{head}\r\n\r\n{{".encode()


def stalled(url, sent):
    """A connection to a server of ours that has sent this much, and sends no more."""
    connection = socket.create_connection((HOST, httpx.URL(url).port), timeout=10)
    connection.sendall(sent)
    return connection
