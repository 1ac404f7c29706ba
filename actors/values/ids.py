"""How a call is identified: by the names above it, and by its position."""

from typing import TypeAlias

Path: TypeAlias = tuple[str, ...]
"""The names of the calls from the root down to one call."""
CallId: TypeAlias = tuple[int, ...]
"""A call's position: its parent's id and its number among that parent's calls. The root is (0,)."""


def dotted(id: CallId) -> str:
    """A call's id as people see it, such as 0.2.1."""
    return ".".join(map(str, id))
