"""Values and figures in words, with nothing left in them that a terminal would act on."""

import re
from collections.abc import Mapping
from typing import Any

from actors.values import to_json

# Controls other than tabs and line ends, lone surrogates, and the marks that reorder a line.
_ACTIVE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")
_SECRET = re.compile(r"(?i)passw|secret|credential|authorization|(api|access|private)_?key|token$")


def inert(text: str) -> str:
    """Escapes are spelled as in JSON, so JSON keeps its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, limit: int = 200) -> str:
    line = inert(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 3] + "..."


def brief(value: Any, limit: int = 200) -> str:
    return one_line(value if isinstance(value, str) and value.strip() else to_json(value), limit)


def brief_arguments(arguments: Mapping[str, Any]) -> str:
    pairs = (f"{name}={'***' if _SECRET.search(name) else brief(arguments[name], 60)}" for name in arguments)
    return one_line(" ".join(pairs))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def dollars(cost: float | None) -> str:
    if not cost:
        return ""
    return "<$0.0001" if cost < 0.0001 else f"${cost:.4f}" if cost < 1 else f"${cost:,.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if number else ""
