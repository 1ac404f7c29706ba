"""What a request passes before the protocol sees it: who sends it, and whether they send too much."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import cast

from a2a.server.context import ServerCallContext
from a2a.server.routes import ServerCallContextBuilder
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.a2a.identity import IssuerDown, Unauthenticated
from orchestrator.config.settings import ServeSettings
from orchestrator.tasks.records import MAX_OWNER

BURST_SECONDS = 5
_A2A_JSON = "application/a2a+json"
_VISIT = "orchestrator.visit"
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


@dataclass
class Visit:
    """One authenticated request."""

    owner: str
    traceparent: str | None
    refusal: Response | None = None
    """Sent in place of the SDK's reply, which has no way to say 403, 413, 429 or 503."""


def visit_of(where: Request | ServerCallContext) -> Visit:
    return cast(Visit, (where.scope if isinstance(where, Request) else where.state)[_VISIT])


def refusal(code: int, why: str) -> Response:
    extra = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    error = {"code": code, "status": _STATUSES.get(code, "UNKNOWN"), "message": why}
    return JSONResponse({"error": error}, code, extra.get(code))


class Contexts(ServerCallContextBuilder):
    """The SDK's own builder would copy the credentials too."""

    def build(self, request: Request) -> ServerCallContext:
        version = request.headers.get("a2a-version") or request.query_params.get("A2A-Version")
        return ServerCallContext(state={_VISIT: visit_of(request), "headers": {"a2a-version": version}})


class Gate:
    def __init__(
        self, app: ASGIApp, authenticate: Callable[[str | None], Awaitable[str]], settings: ServeSettings
    ) -> None:
        self._app, self._authenticate, self._settings = app, authenticate, settings
        self._open = Counter[str]()
        self._paid_until: dict[str, float] = {}
        self._swept = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        headers = Headers(scope=scope)
        try:
            owner = await self._authenticate(headers.get("authorization"))
            if len(owner) > MAX_OWNER:
                raise Unauthenticated(f"An owner's name may have {MAX_OWNER:,} characters.")
        except (Unauthenticated, IssuerDown) as error:
            return await refusal(503 if isinstance(error, IssuerDown) else 401, str(error))(
                scope, receive, send
            )
        if why := self._too_much(owner):
            return await refusal(429, why)(scope, receive, send)
        visit = scope[_VISIT] = Visit(owner, headers.get("traceparent"))
        begun, largest = False, self._settings.max_body
        received, declared = 0, headers.get("content-length", "")
        too_large = f"A request's body may have {largest:,} bytes."
        if declared.isdecimal() and int(declared) > largest:
            return await refusal(413, too_large)(scope, receive, send)

        async def read() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > largest:
                visit.refusal = refusal(413, too_large)
                raise HTTPException(413)
            return message

        async def reply(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start" and _A2A_JSON not in headers.get("accept", ""):
                sent = MutableHeaders(scope=message)
                if sent.get("content-type") == _A2A_JSON:  # version 1.0.0 says application/json
                    sent["content-type"] = "application/json"
            if begun or visit.refusal is None:
                begun = True
                await send(message)
            elif message["type"] == "http.response.start":
                await visit.refusal(scope, receive, send)

        self._open[owner] += 1
        try:
            await self._app(scope, read, reply)
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, reply)
        finally:
            self._open[owner] -= 1
            if not self._open[owner]:
                del self._open[owner]

    def _too_much(self, owner: str) -> str | None:
        now, rate, most = (
            time.monotonic(),
            self._settings.requests_per_second,
            self._settings.max_open_requests,
        )
        if now > self._swept + BURST_SECONDS:
            self._paid_until = {who: until for who, until in self._paid_until.items() if until > now}
            self._swept = now
        if self._open[owner] >= most:
            return f"You may have {most} requests and streams open at once. Close one."
        until = max(self._paid_until.get(owner, now), now) + 1 / rate
        if until > now + BURST_SECONDS:
            return f"You may send {rate} requests a second. Slow down."
        self._paid_until[owner] = until
        return None
