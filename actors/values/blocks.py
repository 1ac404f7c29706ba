"""Text of several lines under a label. Each line stands as it is behind a margin: `|`, or `12|` in a file.

No line of a block starts with anything else, so none can pass for a label.
"""

import re
from collections.abc import Callable, Iterable
from itertools import chain, repeat

from actors.values.lazy_regex import lazy_regex

# Control characters, among them every line break but \n, and halves of surrogate pairs, which are no UTF-8.
_UNPRINTABLE = lazy_regex("[\x00-\x08\x0b-\x1f\x85\u2028\u2029\ud800-\udfff]")
_BLOCK = lazy_regex(r"(?<=:\n)\d*\|.*(?:\n\d*\|.*)*+")
_MARGIN = lazy_regex(r"^\d*\|", re.MULTILINE)
_NEXT_LABEL = lazy_regex(r"\n(?!\d*\|)")


def block(text: str, numbers: Iterable[int] = ()) -> str:
    """The first lines get the `numbers`."""
    text = text.replace("\r\n", "\n").removesuffix("\n")
    lines = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).split("\n")
    margins: Iterable[object] = chain(numbers, repeat(""))
    return "\n".join([f"{margin}|{line}" for margin, line in zip(margins, lines, strict=False)])


def entries(text: str) -> list[str]:
    """Each line that starts with a label, together with its block."""
    return _NEXT_LABEL.split(text)


def bare(lines: str) -> str:
    """Lines of a block, without their margins."""
    return _MARGIN.sub("", lines)


def without_margins(text: str) -> str:
    return _BLOCK.sub(lambda found: bare(found[0]), text)


def within_blocks(change: Callable[[str], str], text: str) -> str:
    """Apply `change` to each block's own text. One whose count of lines changes loses its numbers."""

    def changed(found: re.Match[str]) -> str:
        margins, lines = _MARGIN.findall(found[0]), change(bare(found[0])).split("\n")
        if len(margins) != len(lines):
            margins = ["|"] * len(lines)
        return "\n".join(margin + line for margin, line in zip(margins, lines, strict=True))

    return _BLOCK.sub(changed, text)
