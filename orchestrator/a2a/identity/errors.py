"""What may be an owner's name, and the ways in which finding a caller's goes wrong."""

import re

UNKNOWN_TOKEN = "The bearer token is not valid here."


class IdentityError(ValueError):
    """The settings are wrong, so the server must not start. The message holds no token."""


class Unauthenticated(Exception):
    """No token, or a bad one: HTTP 401. The message is fit for the caller."""


class NotAdmitted(Unauthenticated):
    """The token is sound, but its subject may not call: HTTP 403. The message is fit for the caller."""


class IssuerDown(Exception):
    """The token may be good, but cannot be checked now: HTTP 503. The message is fit for the caller."""


def is_name(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which no store can keep."""
    return bool(text.strip()) and not re.search("[\ud800-\udfff]", text)
