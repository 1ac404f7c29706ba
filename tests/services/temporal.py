"""A real Temporal server on loopback, with its state in memory."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from types import SimpleNamespace

from tests.services.process import HOST, eventually, free_ports, require, running


@contextmanager
def temporal(*namespaces):
    """Yield its `address`, `process` and `metrics` URL. It has the namespace `default`, and these."""
    program, (port, http, metrics) = require("temporal"), free_ports(3)
    command = [program, "server", "start-dev", "--headless", "--ip", HOST, "--port", port]
    command += ["--http-port", http, "--metrics-port", metrics, "--log-level", "error"]
    command += [f"--namespace={name}" for name in namespaces]
    address = f"{HOST}:{port}"
    listing = [program, "workflow", "list", "--address", address]
    with running(command, ready=port, env={"TEMPORAL_VERSION_CHECK_DISABLED": "1"}, timeout=120) as process:
        eventually(lambda: subprocess.run(listing, capture_output=True).returncode == 0, 60)
        yield SimpleNamespace(address=address, process=process, metrics=f"http://{HOST}:{metrics}/metrics")


@asynccontextmanager
async def relay(address):
    """Yield another `address` for the server. Nothing passes through it while the event `open` is clear."""
    passing, copies = asyncio.Event(), []

    async def copy(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                await passing.wait()
                writer.write(data)

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
        copies.extend(map(asyncio.create_task, (copy(reader, far_writer), copy(far_reader, writer))))

    passing.set()
    with closing(await asyncio.start_server(connect, HOST, 0)) as server:
        try:
            yield SimpleNamespace(address=f"{HOST}:{server.sockets[0].getsockname()[1]}", open=passing)
        finally:
            for each in copies:
                each.cancel()
            await asyncio.gather(*copies, return_exceptions=True)
