"""Connections that keep the server waiting: each has a deadline, and gives way when descriptors run short."""

import asyncio
import logging
import sys
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from orchestrator.a2a.server.request_log import Throttle

_log = logging.getLogger("orchestrator.a2a.server.connections")
_log.addFilter(Throttle())


def most_connections() -> int:
    """A quarter of the process's descriptors is left for the stores, the models and the tools."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit * 3 // 4


def guarded_protocol(read_timeout: float, most: int) -> type[asyncio.Protocol]:
    """Uvicorn itself waits for ever for a request's headers, and for a client to read a reply."""
    # The connections on which it is the client's turn, longest wait first, each with its deadline.
    waiting: dict[H11Protocol, asyncio.TimerHandle] = {}

    class Guarded(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._await_client()
            if len(self.connections) > most:
                _log.warning("All %d connections are in use. To allow more, raise `ulimit -n`.", most)
                oldest: Any = next(iter(waiting))
                oldest._drop()

        def handle_events(self) -> None:
            super().handle_events()
            if self._has_request() and not self.cycle.more_body:
                self._stop_waiting()

        def on_response_complete(self) -> None:
            if self in self.connections:
                self._await_client()
            super().on_response_complete()  # type: ignore[no-untyped-call,unused-ignore]

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_waiting()
            super().connection_lost(exc)

        def _has_request(self) -> bool:
            return self.cycle is not None and not self.cycle.response_complete

        def _await_client(self) -> None:
            self._stop_waiting()
            unsent = self.transport.get_write_buffer_size()
            waiting[self] = self.loop.call_later(read_timeout, self._overdue, unsent)

        def _overdue(self, unsent: int) -> None:
            # The gate times a body itself, and a client that is still reading a long reply may go on.
            if self._has_request() or 0 < self.transport.get_write_buffer_size() < unsent:
                self._await_client()
            else:
                self._drop()

        def _stop_waiting(self) -> None:
            if deadline := waiting.pop(self, None):
                deadline.cancel()

        def _drop(self) -> None:
            self._stop_waiting()
            self.connections.discard(self)
            self.transport.abort()

    return Guarded


def guarded_config(app: Any, read_timeout: float, **options: Any) -> uvicorn.Config:
    """How `serve` and the console listen."""
    return uvicorn.Config(
        app,
        http=guarded_protocol(read_timeout, most_connections()),
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        ws="none",
        **options,
    )
