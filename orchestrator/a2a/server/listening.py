"""A server on a socket, under uvicorn."""

import signal
import socket
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from types import FrameType
from typing import Any

import uvicorn

from orchestrator.a2a.server.app import A2AServer
from orchestrator.a2a.server.connections import guarded_config

BACKLOG = 2048
ACCEPTED_AT_ONCE = 16


class Listener(uvicorn.Server):
    """Drains while it still listens, so that callers can go on reading and cancelling their tasks."""

    def __init__(self, server: A2AServer) -> None:
        super().__init__(guarded_config(server, server.settings.read_timeout, backlog=ACCEPTED_AT_ONCE))
        self._server = server

    async def listen(
        self,
        on: socket.socket,
        ready: Callable[[], None] = lambda: None,
        signals: Iterable[signal.Signals] = (),
    ) -> None:
        """Until one of `signals` arrives, or `should_exit` is set."""
        # Before any task is carried on, so that a signal during the start is graceful too.
        for each in signals:
            signal.signal(each, self.handle_exit)
        async with self._server.running():
            ready()
            await self.serve([on])

    def capture_signals(self) -> Any:
        return nullcontext()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Asyncio has one number for the kernel's queue and for how many connections it accepts in one step.
        # A long step would use up the descriptors before any connection could give way.
        await super().startup(sockets)
        for each in sockets or ():
            each.listen(BACKLOG)
            # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._server.drain()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own would raise it again before the stores are closed. A second signal kills."""
        self.should_exit = True
        if signal.Signals(sig).name != "SIGHUP":  # a terminal that closes may send two
            signal.signal(sig, signal.SIG_DFL)
