"""Values as text for the page, masked as on the terminal and of bounded length."""

import json
import re
from collections.abc import Iterator
from typing import Any

from actors.values.masking import masked
from orchestrator.runs.text import inert

MAX_TEXT = 20_000
# A line as models get it: a label, in which names are quoted, and then JSON.
_LABELLED = re.compile(r'^(?!\d*\|)((?:[^":\n]|"(?:[^"\\\n]|\\.)*+")++): (["{\[].*)$', re.MULTILINE)
_READS_AS_ANOTHER_TYPE = re.compile(r"|true|false|null|\[\]|\{\}|-?[\d.]+(e[+-]?\d+)?|\s.*|.*\s", re.DOTALL)


def text(whole: str, limit: int = MAX_TEXT) -> str:
    return _cut(masked(whole), limit)


def shown(plain: Any) -> str:
    """Data as an outline, in which text stands as it was written, with no escapes."""
    if isinstance(plain, str) and plain:
        return text(plain)
    try:
        return _cut("\n".join(_outline(masked(plain))), MAX_TEXT)
    except ValueError:
        return "<a number too long to show>"


def readable(message: str) -> str:
    """What a model was sent or wrote, with its JSON as an outline."""
    hidden = masked(message)
    whole = _unfolded(hidden, "") if hidden.startswith(("{", "[")) else None
    return _cut(whole or _LABELLED.sub(lambda m: _unfolded(m[2], f"{m[1]}:") or m[0], hidden), MAX_TEXT)


def _unfolded(source: str, label: str) -> str | None:
    try:
        value = json.loads(source)
        if isinstance(value, str) and value.startswith(("{", "[")) and (inner := _unfolded(value, label)):
            return inner
        return "\n".join(_entry(label, masked(value)) if label else _outline(masked(value)))
    except (ValueError, RecursionError):
        return None


def _outline(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, each in value.items():
            yield from _entry(f"{name if str(name).isprintable() else json.dumps(name)}:", each)
    elif isinstance(value, list | tuple) and value:
        for each in value:
            first, *rest = _outline(each)
            yield from (f"- {first}", *(f"  {line}" for line in rest))
    elif isinstance(value, str) and "\n" in value:  # the margin keeps a line from passing for another field
        yield from (f"| {line}" for line in re.split(r"\r?\n", value))
    elif isinstance(value, str):
        yield f'"{value}"' if _READS_AS_ANOTHER_TYPE.fullmatch(value) else value
    else:
        yield json.dumps(value)


def _entry(label: str, value: Any) -> list[str]:
    lines = list(_outline(value))
    if len(lines) > 1 or (isinstance(value, dict | list | tuple) and value):
        return [label, *(f"  {line}" for line in lines)]
    return [f"{label} {lines[0]}"]


def _cut(whole: str, limit: int) -> str:
    rest = f"\u2026 and {len(whole) - limit:,} more characters" if len(whole) > limit else ""
    return inert(whole[:limit]) + rest
