"""A server on a socket, under uvicorn."""

import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from orchestrator.a2a.server import A2AServer


class Listener(uvicorn.Server):
    """Drains while it still listens, so that callers can go on reading and cancelling their tasks."""

    def __init__(self, server: A2AServer) -> None:
        config = uvicorn.Config(
            server, lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=5, ws="none"
        )
        super().__init__(config)
        self._server = server

    async def listen(self, on: socket.socket, ready: Callable[[], None] = lambda: None) -> None:
        """Until SIGTERM or SIGINT, or until `should_exit` is set."""
        async with self._server.running():
            ready()
            await self.serve([on])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._server.drain()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own would raise it again before the stores are closed. A second signal kills."""
        self.should_exit = True
        signal.signal(sig, signal.SIG_DFL)
