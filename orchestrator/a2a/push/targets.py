"""Where a notification may go: over HTTPS to public addresses, and to the operator's exceptions."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx

from actors.values.keywords import checks_keywords

Resolver = Callable[[str], Awaitable[Sequence[str]]]
IPAddress = IPv4Address | IPv6Address

LONGEST_URL = 8192
RESOLVE_TIMEOUT = 5

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_UNICAST = IPv6Network("2000::/3")
_TRANSLATED = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))
# Global to some Python versions, yet they lead inside: two tunnels, and platform services of clouds.
_INSIDE = [ip_network(each) for each in ("2001::/32", "2002::/16", "192.0.0.0/24", "168.63.129.16/32")]
# Callers choose these names, so a slow name server must not take the threads that skills run in.
_lookups = ThreadPoolExecutor(32, "orchestrator-push-lookup")


class BadTarget(ValueError):
    """The message is fit for the caller and the log: it holds no more of the URL than its host."""


@dataclass(frozen=True)
class WebhookTarget:
    """A URL that passed, with the addresses that were checked. Connect to no others."""

    secure: bool
    host: str
    port: int
    authority: str
    path: str = field(repr=False)
    addresses: tuple[str, ...]


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().run_in_executor(
        _lookups, socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM
    )
    return [str(each[4][0]) for each in found]


@checks_keywords("targets")
class Targets:
    """`allow` lists host names, addresses and networks that may be private, and may take plain HTTP."""

    def __init__(self, allow: Iterable[str] = (), *, resolver: Resolver = resolve) -> None:
        self._resolver = resolver
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allow:
            try:
                self._networks.append(ip_network(entry.strip()))
            except ValueError:
                if not _NAME.fullmatch(name := entry.strip().lower().removesuffix(".")):
                    raise ValueError(
                        f"{entry!r} is no exception for webhooks. Give a host name, an address or a "
                        "network, with no scheme or port: hooks.internal, 127.0.0.1 or 10.1.0.0/16."
                    ) from None
                self._names.add(name)

    async def check(self, url: str) -> WebhookTarget:
        """Resolve a webhook's URL to the addresses to connect to. It raises if they are not allowed."""
        parts = _parse(url)
        host, secure = parts.raw_host.decode().removesuffix("."), parts.scheme == "https"
        addresses = await self._addresses(host)
        # One message for every case, or callers could map the names of the private network.
        if not addresses or not (host in self._names or all(self._fits(each, secure) for each in addresses)):
            raise BadTarget(
                f"A webhook needs https and a host with only public addresses, which {parts.scheme}://{host} "
                "does not meet. The server's operator can list an exception."
            )
        port = parts.port or (443 if secure else 80)
        return WebhookTarget(
            secure, host, port, parts.netloc.decode(), parts.raw_path.decode(), tuple(map(str, addresses))
        )

    def _fits(self, address: IPAddress, secure: bool) -> bool:
        return any(address in network for network in self._networks) or (secure and _is_public(address))

    async def _addresses(self, host: str) -> list[IPAddress]:
        try:
            return [ip_address(host)]
        except ValueError:
            if not _NAME.fullmatch(host):
                return []
        try:
            async with asyncio.timeout(RESOLVE_TIMEOUT):
                return [ip_address(each) for each in dict.fromkeys(await self._resolver(host))]
        except (OSError, ValueError):
            return []


def _parse(url: str) -> httpx.URL:
    if len(url) > LONGEST_URL:
        raise BadTarget(f"A webhook's URL may have {LONGEST_URL} characters at most.")
    try:
        parts = httpx.URL(url)
        valid = parts.scheme in ("http", "https") and parts.raw_host.decode("ascii")
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid or not (parts.port is None or 0 < parts.port < 65536):
        raise BadTarget("A webhook's URL must look like https://HOST/PATH.")
    if parts.userinfo:
        raise BadTarget("A webhook's URL may hold no user or password. Put them in 'authentication'.")
    return parts


def _is_public(address: IPAddress) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _TRANSLATED):
            return _is_public(IPv4Address(address.packed[-4:]))
        if address not in _UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _INSIDE)
