"""The sources behind everything that an actor has received."""

from __future__ import annotations

import os
from hashlib import blake2b

ExposureRoute = tuple[str, tuple[str, ...]]
"""How something arrived: a phrase, and the path that completes it."""


class Exposure:
    """An immutable set of sources: one source, or an `old` set and a `new` one that came by `route`.

    Sets share their parts, so a union costs the same at any size, and remembers how it came about.
    """

    __slots__ = ("content", "new", "old", "route", "source")

    def __init__(
        self,
        old: Exposure | None,
        new: Exposure | None,
        route: ExposureRoute | None,
        source: str | None = None,
        content: bytes | None = None,
    ) -> None:
        self.old, self.new, self.route = old, new, route
        self.source = source
        self.content = content  # a digest, where the content is long enough to identify the source

    def __repr__(self) -> str:
        return "<Exposure>"


def only(source: str, content: bytes | None = None) -> Exposure:
    return Exposure(None, None, None, source, content)


def union(old: Exposure | None, new: Exposure | None, route: ExposureRoute | None = None) -> Exposure | None:
    if new is None or new is old:
        return old
    return new if old is None and route is None else Exposure(old, new, route)


def source_name(name: str, folder: str) -> str:
    """One name for a file, however its path is spelt. It is relative within `folder`, where the run began."""
    return source_names(name, folder)[0]


def source_names(name: str, folder: str) -> list[str]:
    """Every source that a name may stand for, the likeliest first.

    Once the process is in another folder, a relative path has two readings: most tools open it from there,
    but one that has a root of its own means by it what it meant before.
    """
    if not name.startswith("file:"):
        return [name]
    path = name.removeprefix("file:")
    try:
        root = os.path.realpath(folder)
        readings = [os.path.realpath(os.path.join(root, path)), os.path.realpath(path)]
    except (OSError, ValueError):  # no path at all, as the tool itself will say
        return [name]
    if readings[0] != readings[1]:
        readings.sort(key=lambda reading: not os.path.exists(reading))
    # A link may have led elsewhere when the file was written.
    readings.append(os.path.normpath(os.path.join(root, path)))
    return ["file:" + each.removeprefix(os.path.join(root, "")) for each in dict.fromkeys(readings)]


def digest(text: str) -> bytes:
    """The same for a copy that was saved with other line ends, spacing or a byte-order mark."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return blake2b(words.encode(errors="surrogatepass"), digest_size=16).digest()
