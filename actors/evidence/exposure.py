"""The sources behind everything that an actor has received."""

from __future__ import annotations

from hashlib import blake2b
from typing import Literal

ExposureRoute = tuple[str, tuple[str, ...]]
"""How something arrived: a phrase, and the path that completes it."""

# What a set holds besides sources, as bits, so that asking costs the same at any size.
HEARD, UNTRUSTED, INFLUENCED = 1, 2, 4
Trust = Literal["user", "approved", "trusted", "neutral", "untrusted", "planted", "influenced"]


class Exposure:
    """An immutable set of sources: one source, or an `old` set and a `new` one that came by `route`.

    Sets share their parts, so a union costs the same at any size, and remembers how it came about.
    """

    __slots__ = ("content", "marks", "new", "old", "route", "source")

    def __init__(
        self,
        old: Exposure | None,
        new: Exposure | None,
        route: ExposureRoute | None,
        source: str | None = None,
        content: bytes | None = None,
    ) -> None:
        self.old, self.new, self.route = old, new, route
        self.marks: int = (old.marks if old else 0) | (new.marks if new else 0)
        self.source = source
        self.content = content  # a digest, where the content is long enough to identify the source

    def __repr__(self) -> str:
        return "<Exposure>"


class Recalled(Exposure):
    """All that a conversation had seen at one point, which is `kept` there: its key, birth and position.

    A journal holds only that reference, or each turn's would repeat the whole conversation's sources.
    Until it is bound, or if the conversation is gone, it is one source.
    """

    __slots__ = ("kept",)

    def __init__(self, name: str, kept: tuple[str, float, int], marks: int) -> None:
        super().__init__(None, None, None, f"conversation:{name}")
        self.kept, self.marks = kept, marks

    def bind(self, seen: Exposure) -> None:
        if self.source is not None:
            name = self.source.partition(":")[2]
            self.new, self.route, self.source = seen, ("the conversation", (name,)), None


class Heard(Exposure):
    """Text that was received from `origin`, and how far it is trusted. It is no source, so no count sees it.

    "planted" was written with untrusted text behind it, and "influenced" marks a model that has read some.
    A tool's result says nothing of the values in `unless`, which were its own arguments.
    """

    __slots__ = ("folded", "origin", "text", "time", "trust", "unless")

    def __init__(self, trust: Trust, origin: str, text: str = "", time: float = 0, unless: str = "") -> None:
        super().__init__(None, None, None)
        self.trust, self.origin, self.text, self.time, self.unless = trust, origin, text, time, unless
        self.marks = HEARD | {"untrusted": UNTRUSTED, "influenced": INFLUENCED}.get(trust, 0)
        self.folded: bytes | None = None  # made when it is first searched


class Veiled(Exposure):
    """A set whose sources are left out, as for a blind call. All that was heard in it still holds."""

    __slots__ = ("behind",)

    def __init__(self, behind: Exposure) -> None:
        super().__init__(None, None, None)
        self.behind, self.marks = behind, behind.marks


def without_sources(exposure: Exposure | None) -> Exposure | None:
    return Veiled(exposure) if exposure and exposure.marks else None


def has_mark(exposure: Exposure | None, mark: int) -> bool:
    return exposure is not None and bool(exposure.marks & mark)


def only(source: str, content: bytes | None = None) -> Exposure:
    return Exposure(None, None, None, source, content)


def union(old: Exposure | None, new: Exposure | None, route: ExposureRoute | None = None) -> Exposure | None:
    if new is None or new is old:
        return old
    return new if old is None and route is None else Exposure(old, new, route)


def sources_in(exposure: Exposure | None) -> list[str]:
    parts, seen = [exposure] if exposure else [], {exposure, None}
    for part in parts:
        for inner in (part.old, part.new):
            if inner is not None and inner not in seen:
                seen.add(inner)
                parts.append(inner)
    return [part.source for part in parts if part.source is not None]


def digest(text: str) -> bytes:
    """The same for a copy that was saved with other line ends, spacing or a byte-order mark."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return blake2b(words.encode(errors="surrogatepass"), digest_size=16).digest()
