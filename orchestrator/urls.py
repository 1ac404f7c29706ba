"""What a URL says about its own safety."""

import ipaddress
from base64 import b64encode
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote, urlsplit


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def secrets_in(url: str) -> Iterator[str]:
    """Its login and query, in each form in which a server or an HTTP library may quote them."""
    parts = urlsplit(url)
    user, password = parts.username or "", parts.password or ""
    yield from (user, password, unquote(user), unquote(password), parts.query)
    if user or password:
        yield b64encode(unquote(f"{user}:{password}").encode()).decode()
    yield from (value for _, value in parse_qsl(parts.query))
