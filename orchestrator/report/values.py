"""Values as text for the page, masked as on the terminal and of bounded length."""

import json
import re
from typing import Any

from orchestrator.live.text import inert, masked

MAX_TEXT = 20_000

# A model is shown each thing as a line of JSON, which may follow a label.
_JSON_LINE = re.compile(r'^((?:[^\n"{\[]|"(?:[^"\\\n]|\\.)*+"|\[\d+\] )*+)([{\[].*)$', re.MULTILINE)
_NAME = re.compile(r'"([\w-]+)"\s*:')


def text(whole: str, limit: int = MAX_TEXT) -> str:
    rest = f"\u2026 and {len(whole) - limit:,} more characters" if len(whole) > limit else ""
    return inert(whole[:limit]) + rest


def shown(plain: Any) -> str:
    if isinstance(plain, str) and plain:
        return said(plain)
    try:
        return text(json.dumps(masked(plain), ensure_ascii=False, indent=2))
    except ValueError:
        return "<a number too long to show>"


def said(whole: str) -> str:
    """Text with JSON in it, which repeats the arguments and results that are masked elsewhere."""
    return text(_JSON_LINE.sub(lambda line: line[1] + _masked_json(line[2]), whole))


def requested(arguments: str) -> str:
    return text(_masked_json(arguments))


def _masked_json(source: str) -> str:
    try:
        plain = json.loads(source)
        hidden = masked(plain)
    except (ValueError, RecursionError):  # where the value ends is unknown, so all the rest goes
        secret = next((name for name in _NAME.finditer(source) if masked({name[1]: None})[name[1]]), None)
        return source[: secret.end()] + " ***" if secret else source
    return source if hidden == plain else json.dumps(hidden, ensure_ascii=False)
