"""What a request passes before the protocol sees it: who sends it, and whether they send too much."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.a2a import bulk
from orchestrator.a2a.identity.errors import IssuerDown, NotAdmitted, Unauthenticated
from orchestrator.a2a.request_state import VISIT, Visit
from orchestrator.a2a.server import validation as requests
from orchestrator.config.settings import ServeSettings
from orchestrator.storage.tasks.records import MAX_OWNER

BURST_SECONDS = 5
LONGEST_CANCEL = 4096  # bytes that are read before a request is counted, to see whether it is a cancel
STORE_DOWN = "The server cannot reach its store. Try again shortly, with the same message id."
_A2A_JSON = "application/a2a+json"
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def refusal(code: int, why: str) -> Response:
    extra = {
        401: {"WWW-Authenticate": "Bearer"},
        408: {"Connection": "close"},
        429: {"Retry-After": "1"},
        503: {"Retry-After": "1"},
    }
    error = {"code": code, "status": _STATUSES.get(code, "UNKNOWN"), "message": why}
    return JSONResponse({"error": error}, code, extra.get(code))


class Gate:
    def __init__(
        self, app: ASGIApp, authenticate: Callable[[str | None], Awaitable[str]], settings: ServeSettings
    ) -> None:
        self._app, self._authenticate, self._settings = app, authenticate, settings
        self._usual = _Allowance(settings)
        self._cancels = _Allowance(settings)  # an owner who is at a limit must still be able to stop work
        self._unsorted = _Allowance(settings)  # short requests, until their bodies show which they are

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        headers = Headers(scope=scope)
        try:
            owner = await self._authenticate(headers.get("authorization"))
            if len(owner) > MAX_OWNER:
                raise Unauthenticated(f"An owner's name may have {MAX_OWNER:,} characters.")
        except (Unauthenticated, IssuerDown) as error:
            code = {IssuerDown: 503, NotAdmitted: 403}.get(type(error), 401)
            return await refusal(code, str(error))(scope, receive, send)
        visit = scope[VISIT] = Visit(owner, headers.get("traceparent"))
        try:
            await self._admit(Request(scope, receive), visit, send)
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _admit(self, request: Request, visit: Visit, send: Send) -> None:
        declared = request.headers.get("content-length", "")
        size = int(declared) if declared.isdecimal() else None
        body = b""
        if size and size <= LONGEST_CANCEL:
            with self._unsorted.held(visit.owner):
                body = await self._body(request, size)
        allowance = self._cancels if requests.is_cancel(request, body) else self._usual
        with allowance.held(visit.owner):
            allowance.charge(visit.owner)
            body = body or await self._body(request, size)
            try:
                body = await bulk.convert(visit.owner, len(body), requests.prepared, request, body, visit)
            except requests.Malformed as error:
                return await _malformed(request, error)(request.scope, request.receive, send)
            await self._pass_on(request, body, visit, send)

    async def _body(self, request: Request, size: int | None) -> bytes:
        body, largest = bytearray(), self._settings.max_body
        too_large = HTTPException(413, f"A request's body may have {largest:,} bytes.")
        if size and size > largest:
            raise too_large
        try:
            async with asyncio.timeout(seconds := self._settings.read_timeout):
                async for piece in request.stream():
                    body += piece
                    if len(body) > largest:
                        raise too_large
        except TimeoutError:
            raise HTTPException(408, f"A request's body must arrive within {seconds:g} s.") from None
        return bytes(body)

    async def _pass_on(self, request: Request, body: bytes, visit: Visit, send: Send) -> None:
        scope, receive, headers = request.scope, request.receive, request.headers
        begun, unread = False, [{"type": "http.request", "body": body}]

        async def hang_up() -> Message:
            message = await receive()  # after the body, only a disconnect can come
            visit.gone = True
            if visit.wait:
                visit.wait.cancel()
            return message

        async def read() -> Message:
            return unread.pop() if unread else await asyncio.shield(hanging_up)

        async def reply(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start" and _A2A_JSON not in headers.get("accept", ""):
                sent = MutableHeaders(scope=message)
                if sent.get("content-type") == _A2A_JSON:  # version 1.0.0 says application/json
                    sent["content-type"] = "application/json"
            if visit.rendered and "body" in message:
                message["body"] = bulk.filled_in(visit, message["body"])
            elif visit.rendered and "headers" in message:
                del MutableHeaders(scope=message)["content-length"]
            if begun or visit.refusal is None:
                begun = True
                await send(message)
            elif message["type"] == "http.response.start":
                await visit.refusal(scope, receive, send)

        hanging_up = asyncio.create_task(hang_up())
        try:
            await self._app(scope, read, reply)
        finally:
            hanging_up.cancel()


def _malformed(request: Request, error: requests.Malformed) -> Response:
    if not requests.is_rpc(request):
        return refusal(400, str(error))
    reply = {"jsonrpc": "2.0", "id": None, "error": {"code": error.code, "message": str(error)}}
    return JSONResponse(reply, 200 if error.is_syntax else 400)


class _Allowance:
    """Each owner's rate and open requests."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._open = Counter[str]()
        self._paid_until: dict[str, float] = {}
        self._swept = 0.0

    @contextmanager
    def held(self, owner: str) -> Iterator[None]:
        if self._open[owner] >= (most := self._settings.max_open_requests):
            raise HTTPException(429, f"You may have {most} requests and streams open at once. Close one.")
        self._open[owner] += 1
        try:
            yield
        finally:
            self._open[owner] -= 1
            if not self._open[owner]:
                del self._open[owner]

    def charge(self, owner: str) -> None:
        now, rate = time.monotonic(), self._settings.requests_per_second
        if now > self._swept + BURST_SECONDS:
            self._paid_until = {who: until for who, until in self._paid_until.items() if until > now}
            self._swept = now
        until = max(self._paid_until.get(owner, now), now) + 1 / rate
        if until > now + BURST_SECONDS:
            raise HTTPException(429, f"You may send {rate} requests a second. Slow down.")
        self._paid_until[owner] = until
