"""The A2A requests that a delegation needs, over JSON-RPC or HTTP+JSON.

The SDK's client is not used: it reads replies of any size, takes the token wherever a card points, and puts
spans of its own, with the other side's error texts, into the trace.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from actors.calls.result import Halt, OutcomeUnknown
from orchestrator.a2a.parts import Json
from orchestrator.a2a.wire import CARD
from orchestrator.urls import is_loopback

MAX_REPLY = 32 * 1024 * 1024
PATIENCE = 60  # seconds, for one reply, and for an agent that asks us to come back later
_TLS = httpx.create_ssl_context()  # slow to make, so it is shared
_INVALID_PARAMS = -32602
# The errors of JSON-RPC and A2A that turn a request down. After any other, the work may have begun.
_REJECTIONS = {-32700, -32600, -32601, _INVALID_PARAMS, *range(-32009, -32000)} - {-32006}

S = TypeVar("S", bound="Shape")


class Shape(Struct, rename="camel"):
    """As much of A2A's types as we read."""


class WireMessage(Shape):
    message_id: str = ""
    parts: list[Json] = []
    metadata: Json | None = None


class WireStatus(Shape):
    state: str = ""
    message: WireMessage | None = None
    timestamp: str | None = None


class Task(Shape):
    id: str
    context_id: str = ""
    status: WireStatus = msgspec.field(default_factory=WireStatus)
    artifacts: tuple[WireMessage, ...] = ()
    history: tuple[WireMessage, ...] = ()
    metadata: Json | None = None


class Sent(Shape):
    task: Task | None = None
    message: WireMessage | None = None


class _Listing(Shape):
    tasks: tuple[Task, ...] = ()


class _Interface(Shape):
    url: str = ""
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str = ""


class _Card(Shape):
    supported_interfaces: tuple[_Interface, ...] = ()


class AgentUnreachable(Halt):
    """The request was not taken, so it cannot have had an effect."""


class Oversized(OutcomeUnknown):
    """The reply is too large to read, and would be so again."""


class Peer:
    def __init__(self, url: str, token: str | None, traceparent: str | None) -> None:
        self.url = url
        self.stopping = asyncio.Event()
        """Once set, a request that was turned away is not sent again."""
        headers = {"A2A-Version": "1.0", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {"traceparent": traceparent} if traceparent else {}
        local = is_loopback(httpx.URL(url).host)  # a proxy would see the token, and is not this machine
        self._http = httpx.AsyncClient(headers=headers, verify=_TLS, timeout=PATIENCE, trust_env=not local)

    async def close(self) -> None:
        await self._http.aclose()

    async def read_card(self) -> None:
        try:
            card = self._shaped(await self._fetch("GET", self.url + CARD), _Card)
        except OutcomeUnknown:
            raise Halt(
                "failed", f"No A2A Agent Card could be read at {self.url}{CARD}. Check the url."
            ) from None
        usable = [
            each
            for each in card.supported_interfaces
            if each.protocol_binding in ("JSONRPC", "HTTP+JSON")
            and each.protocol_version.split(".")[0] == "1"
        ]
        if not usable:
            raise Halt("failed", f"The card of {self.url} offers no A2A 1.0 over JSON-RPC or HTTP+JSON.")
        if not (own := [each for each in usable if _origin(each.url) == _origin(self.url)]):
            raise Halt(
                "failed",
                f"The card of {self.url} points to {usable[0].url[:200]!r}, and work goes only to the host "
                "that you named.\nIf you trust that one, give it as the url.",
            )
        self._interface = own[0]

    async def send(self, message: Json) -> Sent:
        request = {"message": message, "configuration": {"returnImmediately": True, "historyLength": 0}}
        return self._shaped(await self._ask("SendMessage", "POST", "/message:send", request), Sent)

    async def get(self, task: str) -> Task:
        path = f"/tasks/{quote(task, safe='')}?historyLength=0"
        return self._shaped(await self._ask("GetTask", "GET", path, {"id": task, "historyLength": 0}), Task)

    async def cancel(self, task: str) -> Task:
        path = f"/tasks/{quote(task, safe='')}:cancel"
        return self._shaped(await self._ask("CancelTask", "POST", path, {"id": task}), Task)

    async def find(self, message_id: str) -> Task | None:
        """The recent task that this message made. Sending it again to find out might start the work."""
        reply = await self._ask("ListTasks", "GET", "/tasks?pageSize=100", {"pageSize": 100})
        tasks = self._shaped(reply, _Listing).tasks
        return next((task for task in tasks if any(m.message_id == message_id for m in task.history)), None)

    async def _ask(self, method: str, verb: str, path: str, request: Json) -> Any:
        url, tenant = self._interface.url, self._interface.tenant
        if self._interface.protocol_binding == "HTTP+JSON":
            base = url.rstrip("/") + (f"/{quote(tenant, safe='')}" if tenant else "")
            return await self._fetch(verb, base + path, request if verb == "POST" else None)
        request |= {"tenant": tenant} if tenant else {}
        reply = await self._fetch(
            "POST", url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": request}
        )
        match reply:
            case {"error": {"code": int(code)}} if code not in _REJECTIONS:
                raise OutcomeUnknown(f"{self.url} answered with error {code}.")
            case {"error": {"code": int(code)}}:
                raise self._declined(f"error {code}", code == _INVALID_PARAMS)
            case {"result": result}:
                return result
        return None

    async def _fetch(self, verb: str, url: str, body: Json | None = None) -> Any:
        give_up = time.monotonic() + PATIENCE
        while True:
            response, content = await self._exchange(verb, url, body)
            code, later = response.status_code, response.headers.get("Retry-After", "")
            if code != 429 and not (code == 503 and later):
                break
            wait = max(float(later), 0.1) if later.isdecimal() else 1
            if patient := time.monotonic() + wait <= give_up:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.stopping.wait(), wait)
            if not patient or self.stopping.is_set():
                raise AgentUnreachable("failed", f"{self.url} is too busy to take the request (HTTP {code}).")
        if code in (401, 403):
            raise Halt(
                "failed", f"{self.url} refused our identity (HTTP {code}). Check token= or token_env=."
            )
        if code in (408, 500) or code > 501:  # these do not tell what became of the request
            raise OutcomeUnknown(f"{self.url} answered with HTTP {code}.")
        if code == 413:
            why = f"The request is too large for {self.url} (HTTP 413). Send less, or smaller files."
            raise Halt("refused", f"{why} On our server the limit is serve.max_body.", "invalid_arguments")
        if not response.is_success:
            raise self._declined(f"HTTP {code} at {httpx.URL(url).path[:200]!r}", code == 400)
        try:
            return msgspec.json.decode(content)
        except (ValueError, RecursionError):
            return None

    async def _exchange(self, verb: str, url: str, body: Json | None) -> tuple[httpx.Response, bytearray]:
        content = bytearray()
        try:
            async with self._http.stream(verb, url, json=body) as response:
                async for piece in response.aiter_raw():
                    content += piece
                    if len(content) > MAX_REPLY:
                        raise Oversized(f"The reply of {self.url} is over {MAX_REPLY:,} bytes.")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise AgentUnreachable(
                "failed", f"{self.url} cannot be reached: {str(error) or 'timed out'}"
            ) from None
        except httpx.TransportError as error:
            raise OutcomeUnknown(f"The connection to {self.url} was lost ({type(error).__name__}).") from None
        return response, content

    def _shaped(self, reply: Any, shape: type[S]) -> S:
        try:
            return msgspec.convert(reply, shape)
        except msgspec.ValidationError:
            raise OutcomeUnknown(f"The reply of {self.url} is not A2A 1.0.") from None

    def _declined(self, how: str, invalid: bool) -> Halt:
        """Its own words are left out, since they may be an exception's."""
        if invalid:
            why = f"{self.url} did not accept the request ({how}). Check the skill and its arguments."
            return Halt("refused", why, "invalid_arguments")
        return Halt("failed", f"{self.url} answered with {how}.")


def _origin(url: str) -> tuple[str, str, int | None] | None:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        return None
    return parts.scheme, "localhost" if parts.host == "127.0.0.1" else parts.host, parts.port
