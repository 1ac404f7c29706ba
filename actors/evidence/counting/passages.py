"""The passages that a claim relies on, and whether one of them stands in another document."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from weakref import WeakKeyDictionary
from zlib import crc32

from actors.evidence.claims import Claim, Kind
from actors.evidence.counting.documents import SHINGLE, Document, Span

NEAR, WIDE = 20, 100
"""A sentence is compared together with this many words on each side."""
COPIED = 0.3
"""The share of a sentence's shingles, and of those near it, that a copy has."""
FEWEST = 10
"""A copy shares at least this many shingles. Two people may well state one fact in the same few words."""
TELLING = 8
"""A sentence that shares fewer shingles may be a stock phrase, and boilerplate near it proves nothing."""
REWRITTEN, STRETCHES = 0.17, 7
"""A smaller share will do if it holds far and wide, in at least this many separate stretches."""
DOCUMENT_SHARE = 0.5
"""The share of a whole document that a copy has."""
MOST, FEWEST_MARKED = 0.8, 4
"""A sentence that is marked as quoted is a copy if most of it, and this many shingles, are the same."""
CHANGED_SHARE = 0.3
"""Wording is a template, and no copy, if this share of its figures differ, and at least two."""
UNBROKEN = 50
"""This many words in a row are a copy, whatever figures differ in a header."""
PREPARED = 64_000
"""The most characters that are fingerprinted when a claim is made. Longer documents wait for a count."""


class Passage:
    """What a claim relies on in a source: the sentences in `span`, or the `whole` document, or both."""

    __slots__ = ("document", "keys", "private", "rank", "scale", "seen", "source", "span", "whole")

    def __init__(self, fact: Claim, document: Document, span: Span | None, whole: bool) -> None:
        self.source, self.private = fact.source or "", fact.private
        self.document, self.span, self.whole = document, span, whole
        self.seen = fact.document if fact.surroundings else ""
        """The lines that a search gave, if the document has more than those."""
        size = len(document.words)
        self.scale = 2 if document.is_unspaced(span or (0, size)) else 1  # about two characters to a word
        self.keys = document.keys((max(span[0] - NEAR, 0), span[1] + NEAR) if span else (0, 0))
        self.rank = size, crc32(document.words), self.source, span or (0, 0), whole
        """Identifies it, and orders passages in a way that does not depend on who read them, or when."""

    def stands_in(self, other: "Passage", shared: frozenset[int]) -> bool:
        """Whether the other's document has it, nearly word for word."""
        if self.sentences_in(other.document, shared):
            return True
        # If each puts the statement in its own words, then what else they share is not what was relied on.
        if self.span and other.span and not (self.is_kept(shared) or other.is_kept(shared)):
            return False
        return self.whole and self._whole_in(other.document, shared)

    def _whole_in(self, other: Document, shared: frozenset[int]) -> bool:
        shingles = self.document.shingles
        if len(shared) < max(DOCUMENT_SHARE * self.document.distinct, FEWEST * self.scale):
            return False
        if not self._is_template(other, 0, len(self.document.words)):
            return True
        longest = max(map(len, bytes(map(shared.__contains__, shingles)).split(b"\0")))
        marked = shared.intersection(other.quoted)
        return longest >= max(UNBROKEN * self.scale, MOST * len(shingles)) or _share(shingles, marked) >= MOST

    def sentences_in(self, other: Document, shared: frozenset[int]) -> bool:
        if self.span is None:
            return False
        (start, end), scale = self.span, self.scale
        sentences, near, wide = (self._shingles(start - n * scale, end + n * scale) for n in (0, NEAR, WIDE))
        found = _share(sentences, shared)
        marked = shared.intersection(self.document.quoted + other.quoted)
        if marked and len(sentences) >= FEWEST_MARKED * scale and _share(sentences, marked) >= MOST:
            return True
        least = min(found, _share(near, shared))
        copied = least >= COPIED and self._is_copied(sentences, near, shared)
        if not (copied or self._is_rewritten(least, wide, shared)) or self._figures(other, start, end)[0]:
            return False
        if not any(self._is_template(other, start - n * scale, end + n * scale) for n in (NEAR, WIDE)):
            return True
        is_shared, shingles = shared.__contains__, self.document.shingles
        unbroken = [*takewhile(is_shared, shingles[:start][::-1]), *takewhile(is_shared, shingles[start:])]
        return found == 1 and len(unbroken) >= UNBROKEN * scale

    def _is_copied(self, sentences: Sequence[int], near: Sequence[int], shared: frozenset[int]) -> bool:
        if len(shared.intersection(sentences)) < TELLING * self.scale:
            shared = shared - self._boilerplate(shared).difference(sentences)
        return _share(near, shared) >= COPIED and len(shared.intersection(near)) >= FEWEST * self.scale

    def _boilerplate(self, shared: frozenset[int]) -> set[int]:
        """Long shared stretches that its sentences are no part of, such as a footer or a site's header."""
        assert self.span is not None
        start, end = self.span
        first = max(start - WIDE, 0)
        shingles = self.document.shingles[first : end + WIDE]
        is_kept, found = self.is_kept(shared), set[int]()
        for stretch in re.finditer(
            b"\1{%d,}" % (FEWEST * self.scale), bytes(map(shared.__contains__, shingles))
        ):
            if not (is_kept and stretch.start() <= end - SHINGLE - first and stretch.end() > start - first):
                found.update(shingles[stretch.start() : stretch.end()])
        return found

    def is_kept(self, shared: frozenset[int]) -> bool:
        """Whether the other document has most of its sentences' wording."""
        return self.span is not None and _share(self._shingles(*self.span), shared) >= MOST

    def _is_rewritten(self, share: float, wide: Sequence[int], shared: frozenset[int]) -> bool:
        """A rewrite keeps many short stretches of the wording, where boilerplate is a few long ones."""
        if share < REWRITTEN * self.scale or _share(wide, shared) < REWRITTEN * self.scale:
            return False
        return bytes(map(shared.__contains__, wide)).count(b"\0\1") >= STRETCHES * self.scale

    def excerpt(self, span: Span) -> str:
        """These sentences for a person or a model to read, or else the nearest that a search gave."""
        if not self.seen:
            return self.document.excerpt(span)
        seen = Document(self.seen)
        nearest = seen.around(self.document.words[span[0] : span[1]], 1, share=0)
        return seen.excerpt(nearest) if nearest else ""

    def _shingles(self, start: int, end: int) -> Sequence[int]:
        """Those that lie within these words, or else the one that starts there."""
        return self.document.shingles[max(start, 0) : max(end - SHINGLE, start) + 1]

    def _figures(self, other: Document, start: int, end: int) -> tuple[int, int]:
        """How many figures here are changed in the other document, and how many have their wording there."""
        own = self.document
        first, last = bisect_left(own.figures, start), bisect_left(own.figures, end)
        if first == last:
            return 0, 0
        worded = sum(map(set(other.slots).__contains__, own.slots[first:last]))
        return worded - sum(map(set(other.values).__contains__, own.values[first:last])), worded

    def _is_template(self, other: Document, start: int, end: int) -> bool:
        changed, worded = self._figures(other, start, end)
        return changed >= max(2, CHANGED_SHARE * worded)


def _share(shingles: Sequence[int], shared: frozenset[int]) -> float:
    return sum(map(shared.__contains__, shingles)) / max(len(shingles), 1)


def are_copies(one: Passage, other: Passage, shared: frozenset[int]) -> bool:
    """`shared` are the shingles that both documents have."""
    if len(shared) < FEWEST_MARKED:
        return False
    return one.stands_in(other, shared) or other.stands_in(one, shared)


def side_by_side(one: Passage, other: Passage) -> tuple[str, ...]:
    """The copied passage as each of the two has it. Nothing, if a tool's result is not for showing."""
    if one.private or other.private:
        return ()
    shared = one.document.wording() & other.document.wording()
    for copied, copy in (one, other), (other, one):
        if copied.span and copied.sentences_in(copy.document, shared):
            here = copied.span
            break
    else:
        here = _likest(copied.document, shared)
    there = copy.document.around(copied.document.words[here[0] : here[1]], 1, share=0)
    shown = copied.excerpt(here), copy.excerpt(there or _likest(copy.document, shared))
    return shown if copied is one else shown[::-1]


def _likest(document: Document, shared: frozenset[int]) -> Span:
    """The sentence at the start of the longest run of shared shingles."""
    matches = bytes(map(shared.__contains__, document.shingles))
    longest = max(matches.split(b"\0"), key=len)
    start = matches.find(longest) + min(len(longest) // 2, SHINGLE)
    return document.sentences(start, start + 1)


# A claim never changes, so what is made of it is kept as long as it is. Two threads at worst both make it.
_documents: WeakKeyDictionary[Claim, Document] = WeakKeyDictionary()
_passages: WeakKeyDictionary[Claim, list[Passage]] = WeakKeyDictionary()
_statement = lru_cache(maxsize=16)(Document)


def passages_of(claim: Claim) -> list[Passage]:
    """What it relies on in the facts that it cites directly."""
    if claim not in _passages:
        _passages[claim] = [each for fact in _facts(claim) for each in _in(fact, claim)]
    return _passages[claim]


def prepare(claim: Claim) -> None:
    """Fingerprint a new claim's documents, unless they are long, so that no count has to do them all."""
    if sum(len(fact.surroundings or claim.document or fact.document) for fact in _facts(claim)) <= PREPARED:
        passages_of(claim)


def _facts(claim: Claim) -> list[Claim]:
    return [cited for cited in claim.depends_on if cited.kind is Kind.FACT]


def _in(fact: Claim, claim: Claim) -> list[Passage]:
    holder = claim if claim.document and not fact.surroundings else fact
    if (document := _documents.get(holder)) is None:
        document = _documents[holder] = Document(holder.surroundings or holder.document)
    if len(document.shingles) < FEWEST_MARKED:
        return []
    if claim.quote and (span := document.find(Document(claim.quote))):
        return [Passage(fact, document, span, whole=False)]
    # With no quotation, any of it may matter, and above all a sentence that reads like the statement.
    statement = _statement(claim.statement[:1_000])
    span = document.around(statement.shingles, SHINGLE) or document.around(statement.words, 1, MOST)
    return [Passage(fact, document, span, whole=True)]
