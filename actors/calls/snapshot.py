"""The shared context: frozen once, then handed around by reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any

from actors.evidence.exposure import Exposure
from actors.values.copying import BadValue, Copier, Portable, exact
from actors.values.fingerprint import fingerprint
from actors.values.ids import Path
from actors.values.records import refuse_write


class SharedEntry:
    """One frozen value. `author` is empty for an entry that was given to the run."""

    def __init__(self, value: Any, author: Path, exposure: Exposure | None, found: list[Portable]) -> None:
        self.found = found
        self.value = value
        self.author = author
        self.exposure = exposure

    @cached_property
    def digest(self) -> str:
        return blake2b(fingerprint(self.value).encode(errors="surrogatepass"), digest_size=16).hexdigest()

    @cached_property
    def lasting_digest(self) -> str:
        """A digest that stays the same when a class in the value gains an optional field."""
        return fingerprint([self.value], defaults=False)


SharedSnapshot = Mapping[str, SharedEntry]


def extended(
    snapshot: SharedSnapshot,
    values: Mapping[str, Any],
    given: SharedSnapshot,
    author: Path = (),
    exposure: Exposure | None = None,
) -> SharedSnapshot:
    """A new version with these values. `given` is the run's own snapshot, whose keys are taken."""
    entries = dict(snapshot)
    holds_claims = any(entry.found for entry in entries.values())
    size = 0
    for key, value in values.items():
        if not isinstance(key, str):
            raise BadValue(f"The keys of the shared snapshot must be strings, not {type(key).__name__}.")
        if key in given:
            raise BadValue(
                f"The shared entry {key!r} was given to the run and cannot be replaced. Use another key."
            )
        try:
            found: list[Portable] = []
            copier = Copier(freezing=True, found=found)
            copier.reuse, copier.size = not holds_claims, size
            entries[exact(key)] = SharedEntry(copier(value), author, exposure, found)
            size = copier.size
        except BadValue as error:
            raise BadValue(f"The shared entry {key!r}: {error}.") from None
    return entries


class SharedView(Mapping[str, Any]):
    """A snapshot as one actor sees it. Reading an entry exposes the actor to what is behind it."""

    __slots__ = ("_entries", "_on_read")

    def __init__(self, entries: SharedSnapshot, on_read: Callable[[SharedEntry], SharedEntry]) -> None:
        self._entries = entries
        self._on_read = on_read

    def __getitem__(self, key: str) -> Any:
        return self._on_read(self._entries[key]).value

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<shared snapshot with {', '.join(self._entries) or 'no entries'}>"

    __setitem__ = __delitem__ = update = pop = clear = setdefault = refuse_write
