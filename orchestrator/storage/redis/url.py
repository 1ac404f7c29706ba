"""A Redis store's URL: what goes to the client, what may be shown, and the risks that it accepts."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis

OPTION = "accept_risk"
NO_AOF, EVICTION = "no-aof", "eviction"


class RedisUrl(NamedTuple):
    url: str
    """For the client: with the password, and without our own option."""
    summary: str
    """Without secrets, for messages."""
    accepted_risks: frozenset[str]


def parse_url(url: str) -> RedisUrl:
    """Raises a ValueError that quotes nothing, since a parser's own could hold a part of the password."""
    if (parsed := _parsed(url)) is None:
        raise ValueError(
            "store= is not a valid Redis URL. Write redis://USER:PASSWORD@HOST:PORT/NUMBER, "
            "with any / ? # @ in the password percent-encoded."
        )
    if parsed.accepted_risks - {NO_AOF, EVICTION}:
        raise ValueError(f"In a Redis URL, {OPTION}= takes {NO_AOF}, {EVICTION}, or both with a comma.")
    return parsed


def _parsed(url: str) -> RedisUrl | None:
    with suppress(ValueError, TypeError):
        parts = urlsplit(url)
        if parts.hostname and re.fullmatch(r"/?\d*", parts.path) and "@" not in parts.query + parts.fragment:
            options = parse_qsl(parts.query)
            risks = frozenset(risk for name, value in options if name == OPTION for risk in value.split(","))
            url = parts._replace(query=urlencode([each for each in options if each[0] != OPTION])).geturl()
            redis.ConnectionPool.from_url(url).make_connection()  # checks the options, and does not connect
            return RedisUrl(url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", risks)
    return None
