"""When two pieces of text say the same words."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec

from actors.values.lazy_regex import lazy_regex

# Scripts that are written without spaces between words: Thai, Japanese and Chinese, as half-open ranges.
_UNSPACED = (0x0E00, 0x0E80, 0x3040, 0x3100, 0x3400, 0xA000, 0xF900, 0xFB00, 0x20000, 0x40000)
_ALIKE = str.maketrans(
    dict.fromkeys("'\"`\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u2032\xab\xbb\u2039\u203a", "")
    | dict.fromkeys("\u300c\u300d\u300e\u300f\xad\u200b\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys(map(chr, (*range(32), 0x85, 0x2028, 0x2029)), " ")
    | {"\u3002": ". ", "\u3001": ", ", "\uff0c": ", ", "\xb2": "^2", "\xb3": "^3"}
)
_MANY_MARKS = lazy_regex(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64})")
_EMPHASIS = lazy_regex(r"(?<!\d)\*+|\*+(?!\d)")
_ESCAPES = lazy_regex(r'(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))+')
# What makes the digit after it the middle of a number: a sign, a point, or a group of thousands.
_NUMBER_BEFORE = lazy_regex(r"(?:\d[.:]|(?<![\w.])[-.])$")
_GROUP_BEFORE = lazy_regex(r"(?<![\w-])[1-9]\d{0,2}(?:,\d{3})*,$")
_NUMBER_AFTER = lazy_regex(r"[.:]\d|,\d{3}(?!\d)")


def _in_word(character: str) -> bool:
    if not character or unicodedata.category(character)[0] not in "LMN":
        return False
    return bisect(_UNSPACED, ord(character)) % 2 == 0


def statement_key(statement: str) -> str:
    """Statements match apart from case and spacing. A space counts only where it parts two words."""
    words = statement.casefold().split()
    gaps = (" " if _in_word(a[-1]) and _in_word(b[0]) else "" for a, b in pairwise(words))
    return "".join(word + next(gaps, "") for word in words)


def normalized(text: str) -> str:
    """A long run of marks goes in pieces, since putting it in order takes the square of its length."""
    pieces = [text] if text.isascii() else _MANY_MARKS.split(text)
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces)


def unescaped(text: str) -> str:
    """With the characters that JSON's escapes stand for."""

    def decoded(match: re.Match[str]) -> str:
        with suppress(msgspec.DecodeError):  # half of a surrogate pair
            return msgspec.json.decode(f'"{match[0]}"', type=str)
        return " "

    return _ESCAPES.sub(decoded, text) if "\\" in text else text


def _readings(text: str) -> set[str]:
    """Without what models change as they copy: case, quote marks, emphasis, and perhaps JSON's escapes."""
    forms = {
        text,
        once := unescaped(text),
        unescaped(once),
    }  # a tool's JSON is escaped again for a model
    folded = (normalized(form.translate(_ALIKE)).casefold() for form in forms)
    return {" ".join(_EMPHASIS.sub("", form).split()) for form in folded}


def _splits(text: str, start: int, end: int) -> bool:
    """Whether the match is part of a longer word or number: "safe" of "unsafe", "200" of "1,200"."""
    before, after = text[max(start - 40, 0) : start], text[end : end + 5]
    first, last = text[start], text[end - 1]
    if first.isdigit():
        grouped = re.match(r"\d{3}(?!\d)", text[start : start + 4]) and _GROUP_BEFORE.search(before)
        if grouped or _NUMBER_BEFORE.search(before):
            return True
    if last.isdigit() and _NUMBER_AFTER.match(after):
        return True
    hyphenated = first.isalpha() and before[-1:] == "-" and _in_word(before[-2:-1])
    return (_in_word(first) and (_in_word(before[-1:]) or hyphenated)) or (
        _in_word(last) and _in_word(after[:1])
    )


class Quotation:
    def __init__(self, text: str) -> None:
        trimmed = (re.sub(r"^(?:[,;:!? ]|\.(?!\d))+", "", form).rstrip(".,;:!? ") for form in _readings(text))
        self._keys = {statement_key(form) for form in trimmed if any(map(str.isalnum, form))}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def stands_in(self, text: str) -> bool:
        return any(_stands(key, reading) for reading in _readings(text) for key in self._keys)


def _stands(key: str, reading: str) -> bool:
    """A space may come and go anywhere but inside a word or between two."""
    if key.replace(" ", "") not in reading.replace(" ", ""):
        return False
    words = reading.split(" ")
    pieces, length, closed = [words[0]], len(words[0]), []  # `closed` has the places where a space went
    for before, word in pairwise(words):
        if _in_word(before[-1]) and _in_word(word[0]):
            word = " " + word
        else:
            closed.append(length)
        pieces.append(word)
        length += len(word)
    return any(
        not _splits(reading, at + bisect(closed, at), at + len(key) + bisect(closed, at + len(key) - 1))
        for at in _occurrences(key, "".join(pieces))
    )


def _occurrences(part: str, text: str) -> Iterator[int]:
    """Overlapping ones too. Where `part` repeats itself, only the next repeat is compared, not all of it."""
    at, period = text.find(part), 0
    while at >= 0:
        yield at
        last = at
        repeats = period and text.startswith(part[-period:], at + len(part))
        at = at + period if repeats else text.find(part, at + 1)
        if 0 < at - last <= len(part) // 2:
            period = at - last
