"""Values as text for the page, masked as on the terminal and of bounded length."""

import json
from typing import Any

from actors.values.masking import masked
from orchestrator.runs.text import inert

MAX_TEXT = 20_000


def text(whole: str, limit: int = MAX_TEXT) -> str:
    return _cut(masked(whole), limit)


def shown(plain: Any) -> str:
    if isinstance(plain, str) and plain:
        return text(plain)
    try:
        return _cut(json.dumps(masked(plain), ensure_ascii=False, indent=2), MAX_TEXT)
    except ValueError:
        return "<a number too long to show>"


def _cut(whole: str, limit: int) -> str:
    rest = f"\u2026 and {len(whole) - limit:,} more characters" if len(whole) > limit else ""
    return inert(whole[:limit]) + rest
