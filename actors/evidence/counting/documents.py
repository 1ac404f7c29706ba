"""A document reduced to its wording, so that it can be compared with one in another format."""

import html
import re
import sys
import unicodedata
from array import array
from bisect import bisect, bisect_left
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, compress, count
from operator import add, not_
from zlib import crc32

from actors.evidence.text_matching import normalized, unescaped
from actors.values.lazy_regex import lazy_regex
from actors.values.masking import MASK, masked

SHINGLE = 3
"""Texts are compared by their runs of this many words."""
_KEYS, _SPAN_KEYS = 16, 4  # a document is indexed by about 16 of its five-word runs, or if long by one in 16
_LARGE = 2_000  # words; from here on, a set is worth its memory
_SHOWN = 300  # characters

_UNSEEN = lazy_regex(r"<(script|style)\b[^<]*+(?:<(?!/?\1)[^<]*+)*+</\1\s*>", re.IGNORECASE)
_BLOCK_TAG = lazy_regex(r"</?(?:p|div|br|li|tr|h[1-6]|title|blockquote|pre)\b[^<>]*>", re.IGNORECASE)
_CELL_TAG = lazy_regex(r"</?t[dh]\b[^<>]*>", re.IGNORECASE)
_TAG = lazy_regex(r"</?[a-zA-Z][\w:-]*+(?:\s[^<>=]*+=[^<>]*+|\s*/?)>")
_LINK_TARGET = lazy_regex(r"\]\([^()\s]*+\)")
_LIST_NUMBER = lazy_regex(r"\n[ \t]*+\d{1,3}[.)] ")
_WRAPPED_QUOTE = lazy_regex(r"^>.*+(?:\n>[> ]*+[a-z].*+)+", re.MULTILINE)
_SENTENCE_END = lazy_regex(r"([.!?\u3002\uff01\uff1f](?:(?<![.!?])|[ \t]+(?![a-z\d])))")
_WITHIN_FIGURE = lazy_regex(rb"[.,:/-](?<=\d.)(?=\d)")
_BEFORE_TIME = lazy_regex(r"T(?<=\dT)(?=\d\d:)")
_DIGIT = lazy_regex(rb"\d")
_WIDE_PUNCTUATION = lazy_regex(r"[^\w\x00-\x7f]")
# Thai, Japanese and Chinese are written without spaces between words.
_UNSPACED = lazy_regex("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
_SPACES = bytes(byte if byte > 127 or byte == 10 or chr(byte).isalnum() else 32 for byte in range(256))

Span = tuple[int, int]
"""Positions of words: the first, and the one after the last."""


def _plain(text: str) -> str:
    """Without JSON's escapes, HTML's tags, and Markdown's link targets and list numbers."""
    text = unescaped(text)
    if "<" in text:
        text = _TAG.sub("", _CELL_TAG.sub(" ", _BLOCK_TAG.sub("\n", _UNSEEN.sub(" ", text))))
    with suppress(ValueError):  # a character's number with thousands of digits
        text = html.unescape(text)
    return _LIST_NUMBER.sub("\n", _LINK_TARGET.sub("]", text))


def _sentences(plain: str) -> list[str]:
    """A line's end is a sentence's end too, as in logs, lists and headers, unless mail was wrapped there."""
    if ">" in plain:
        plain = _WRAPPED_QUOTE.sub(lambda match: re.sub(r"\r?\n[> ]+", " ", match[0]), plain)
    lines: list[str] = []
    for line in map(str.lstrip, plain.splitlines()):
        pieces = _SENTENCE_END.split(line)
        mark = "> " if line.startswith(">") else ""
        first, *rest = map(add, pieces[::2], [*pieces[1::2], ""])
        lines += first, *map(mark.__add__, rest)
    return lines


def _gap(match: re.Match[str]) -> str:
    """A vowel sign or a soft hyphen is part of its word."""
    return "" if unicodedata.category(match[0]) in ("Mn", "Mc", "Cf") else " "


def _spaced(match: re.Match[str]) -> str:
    """Each character stands with the next two for a word, so that a shingle is five characters."""
    run = match[0]
    return " ".join(["", *(run[at : at + 3] for at in range(len(run))), ""])


def _words(sentences: list[str]) -> list[list[bytes]]:
    """The words of each sentence. A date, a time or a number with separators is one word."""
    text = "\n".join(sentences)
    if not text.isascii():
        text = _UNSPACED.sub(_spaced, _WIDE_PUNCTUATION.sub(_gap, normalized(text)))
    folded = _WITHIN_FIGURE.sub(b"", _BEFORE_TIME.sub(" ", text).casefold().encode()).translate(_SPACES)
    return list(map(bytes.split, folded.split(b"\n")))


def _shingles(words: Sequence[int]) -> list[int]:
    # Unlike that of a string, the hash of a tuple of numbers is the same in every process.
    return list(map(hash, zip(words, words[1:], words[2:], strict=False)))


class Document:
    """Hashes of a text's words, shingles and figures. The shingle at a position starts with that word."""

    def __init__(self, text: str) -> None:
        self._text = text
        sentences = _sentences(_plain(text))
        by_sentence = _words(sentences)
        words = list(chain.from_iterable(by_sentence))
        hashes = list(map(crc32, words))
        shingles = _shingles(hashes)
        self.words, self.shingles = array("I", hashes), array("q", shingles)
        held = frozenset(shingles)
        self.distinct = len(held)
        self._wording = held if len(words) > _LARGE else None
        self._starts = array("I", accumulate(map(len, by_sentence), initial=0))
        self._unspaced = b"" if text.isascii() and "\\u" not in text else _marks_unspaced(sentences)

        marked = [at for at, each in enumerate(sentences) if each.startswith(">")]
        quoted = (shingles[self._starts[at] : self._starts[at + 1]] for at in marked)
        self.quoted = array("q", chain.from_iterable(quoted))
        """The shingles of the lines that start with `>`."""

        mixed = compress(count(), map(not_, map(bytes.isalpha, words)))
        self.figures = array("I", [at for at in mixed if _DIGIT.search(words[at])])
        """The positions of the words that have a digit."""
        wording = [0, *hashes, 0]
        for at in self.figures:
            wording[at + 1] = 1
        slots = [hash((wording[at], wording[at + 2])) for at in self.figures]
        self.slots = array("q", slots)
        """For each figure, the words around it."""
        self.values = array("q", map(hash, zip(slots, map(hashes.__getitem__, self.figures), strict=True)))
        """For each figure, the words around it and the figure itself."""

    def wording(self) -> frozenset[int]:
        """Its shingles, as a set."""
        return self._wording or frozenset(self.shingles)

    def keys(self, span: Span) -> Sequence[int]:
        """A sample of its wording, and of that within `span`, which a copy is likely to draw as well."""
        shingles = self.shingles[:-2]
        highest = sys.maxsize * (2 * max(1 / _KEYS, _KEYS / max(len(shingles), 1)) - 1)
        drawn = list(compress(count(), map(int(highest).__ge__, shingles)))
        drawn += sorted(range(len(shingles))[span[0] : span[1]], key=shingles.__getitem__)[:_SPAN_KEYS]
        return array("q", {hash((shingles[at], self.shingles[at + 2])) for at in drawn})

    def find(self, quote: "Document") -> Span | None:
        """The sentences that hold most of the quotation, if they hold at least half of it."""
        if len(quote.words) > SHINGLE and not any(quote._unspaced):
            return self.around(quote.shingles, SHINGLE) or self.around(quote.words, 1)
        return self.around(quote.words, 1)

    def around(self, hashes: Sequence[int], size: int, share: float = 0.5) -> Span | None:
        """The sentences where these words (of size 1) or shingles stand closest together."""
        own = self.words if size == 1 else self.shingles
        hits = list(compress(count(), map(set(hashes).__contains__, own)))
        reach = [bisect_left(hits, at + len(hashes)) - number for number, at in enumerate(hits)]
        if not hits or (most := max(reach)) < share * len(hashes):
            return None
        first = reach.index(most)
        return self.sentences(hits[first], hits[first + most - 1] + size)

    def sentences(self, start: int, end: int) -> Span:
        """These words, widened to whole sentences."""
        return self._starts[self._sentence_at(start)], self._starts[self._sentence_at(end - 1) + 1]

    def _sentence_at(self, position: int) -> int:
        return bisect(self._starts, position) - 1

    def is_unspaced(self, span: Span) -> bool:
        """Whether most of these sentences are in a script whose words are counted by the character."""
        marks = self._unspaced[self._sentence_at(span[0]) : self._sentence_at(span[1] - 1) + 1]
        return 3 * sum(marks) > len(marks)

    def excerpt(self, span: Span) -> str:
        """These sentences for a person to read, with secrets masked."""
        first, end = self._sentence_at(span[0]), self._sentence_at(span[1] - 1) + 1
        shown: str = masked("\n".join(_sentences(_plain(self._text))[first:end]))
        # Only its surroundings may show that a line is secret, as with a private key.
        safe = masked(self._text)
        if safe != self._text and shown not in "\n".join(_sentences(_plain(safe))):
            return MASK
        shown = " ".join(shown.split())
        return shown if len(shown) <= _SHOWN else shown[:_SHOWN] + "\u2026"


def _marks_unspaced(sentences: list[str]) -> bytes:
    return bytes(map(bool, map(_UNSPACED.search, sentences)))
