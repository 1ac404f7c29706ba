"""One POST to a webhook.

This speaks HTTP/1.1 on a socket of its own. An HTTP client would look the name up a second time, and
would bring proxies, cookies, connections shared between owners and a log line with the whole URL.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property

import h11

from actors.values.keywords import checks_keywords
from orchestrator.a2a.push.targets import BadTarget, Targets, WebhookTarget

SocketPair = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[str, int], Awaitable[SocketPair]]

LONGEST_REPLY = 65_536


class NotDelivered(Exception):
    """The message is fit for the log: it holds no token, path or query, and none of the reply's text."""


@checks_keywords("sender")
class Sender:
    """`timeout` bounds one whole attempt, in seconds. `connect` is given only addresses that passed."""

    def __init__(
        self,
        targets: Targets | None = None,
        *,
        timeout: float = 10,
        tls: ssl.SSLContext | None = None,
        connect: Connect = asyncio.open_connection,
    ) -> None:
        self.targets = targets or Targets()
        self.timeout = timeout
        self._given_tls = tls
        self._connect = connect

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return self._given_tls or ssl.create_default_context()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> None:
        """Returns once the webhook has answered with success. Otherwise raises `NotDelivered`."""
        where = "The webhook"
        try:
            async with asyncio.timeout(self.timeout):
                target = await self.targets.check(url)
                where = target.authority
                status = await self._exchange(target, headers, body)
        except BadTarget as error:
            raise NotDelivered(str(error)) from None
        except TimeoutError:
            raise NotDelivered(f"{where} did not answer within {self.timeout:g} s.") from None
        except h11.ProtocolError:
            raise NotDelivered(f"The exchange with {where} was not valid HTTP.") from None
        except OSError as error:
            raise NotDelivered(f"{where} cannot be reached: {error}.") from None
        if not 200 <= status < 300:
            note = " Redirects are not followed." if 300 <= status < 400 else ""
            raise NotDelivered(f"{where} answered {status}.{note}")

    async def _exchange(self, target: WebhookTarget, headers: Mapping[str, str], body: bytes) -> int:
        http = h11.Connection(h11.CLIENT, max_incomplete_event_size=LONGEST_REPLY)
        fields = {"Host": target.authority, "Connection": "close", "Content-Length": str(len(body))}
        head = http.send(
            h11.Request(method="POST", target=target.path, headers=[*(fields | {**headers}).items()])
        )
        reader, writer = await self._open(target)
        try:
            if target.secure:
                await writer.start_tls(self._tls, server_hostname=target.host)
            writer.write(head + http.send(h11.Data(body)))
            await writer.drain()
            # The status is all that matters, so the body is never waited for.
            left = LONGEST_REPLY
            while not isinstance(event := http.next_event(), h11.Response):
                if event is h11.NEED_DATA and left:
                    data = await reader.read(left)
                    left -= len(data)
                    http.receive_data(data)
                elif not isinstance(event, h11.InformationalResponse):
                    raise h11.RemoteProtocolError("no status")
            return event.status_code
        finally:
            writer.transport.abort()

    async def _open(self, target: WebhookTarget) -> SocketPair:
        *earlier, last = target.addresses
        for address in earlier:
            # An address that drops packets must leave time for the next.
            with suppress(OSError):
                async with asyncio.timeout(self.timeout / 4):
                    return await self._connect(address, target.port)
        return await self._connect(last, target.port)
