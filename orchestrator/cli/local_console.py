"""The console as a server of its own, for the person at this machine."""

import secrets
import signal
import socket
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import Any

import msgspec
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from orchestrator.a2a.identity import Identity
from orchestrator.a2a.request_state import visit_of
from orchestrator.a2a.server.connections import guarded_config
from orchestrator.a2a.server.middleware import Gate, refusal
from orchestrator.cli.project.assemble import Setup, workspace_of
from orchestrator.config.serving import ServeSettings
from orchestrator.console.endpoints import Endpoints
from orchestrator.console.host import Host
from orchestrator.console.routes import PREFIX, api_routes, page_routes
from orchestrator.runs.origin import SETUP, is_local_command
from orchestrator.runs.stored import StoredRuns, login_name
from orchestrator.workspace import Workspace
from supervisors.journal.history import History


class _LocalHost(Host):
    def tool_named(self, history: History, name: str) -> object:
        """Only a run with no Python file is known to use the working folder's own tools."""
        origin = history.began.origin
        if is_local_command(origin) and not origin[SETUP].get("file"):
            with suppress(ValueError, OSError):  # its folder or its configuration is gone
                return getattr(_workspace(history), name, None)
        return None


@lru_cache(16)
def _workspace(history: History) -> Workspace:
    return workspace_of(msgspec.convert(history.began.origin[SETUP], Setup))


class LocalConsole(uvicorn.Server):
    def __init__(self, runs: StoredRuns, on: socket.socket) -> None:
        address, port = on.getsockname()
        token, settings = secrets.token_urlsafe(32), ServeSettings()
        # A browser sends no fragment, so the token reaches no log or proxy.
        self.link = f"http://{address}:{port}{PREFIX}/#token={token}"
        self._socket, self._host, self._names = on, _LocalHost(runs), (address, "localhost")
        api = Router(api_routes(Endpoints(self._host), lambda request: visit_of(request).owner))
        gate = Gate(api, Identity(tokens={token: login_name()}).authenticate, settings)
        self._routes = Router([Route("/", RedirectResponse(f"{PREFIX}/")), *page_routes(), Mount("", gate)])
        super().__init__(guarded_config(self._respond, settings.read_timeout, interface="asgi3"))

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Any site can make its own name lead to loopback. The port may differ, as through an SSH tunnel.
        if Headers(scope=scope).get("host", "").partition(":")[0].lower() in self._names:
            await self._routes(scope, receive, send)
        else:
            await refusal(403, "Open the console by the link that it printed.")(scope, receive, send)

    async def listen(self, ready: Callable[[], None], signals: Iterable[signal.Signals]) -> None:
        for each in signals:
            signal.signal(each, self.handle_exit)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with self._host.runs.opened():
            try:
                ready()
                await self.serve([self._socket])
            finally:
                await self._host.resumer.close()

    def capture_signals(self) -> Any:
        """Uvicorn's own would raise the signal again, before the runs are put away."""
        return nullcontext()
