"""Word search over skills and tools that are too many to describe in every request."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from actors.definitions.skill import Definition

PAGE = 8
_NAME_WEIGHT = 3
_STEM = 6
# Scripts without spaces are matched a character at a time. Compiling this would slow every import.
_WORD = r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+"


def _words(text: str) -> list[str]:
    """Cut short, so that "invoices" finds "invoice" and "translating" finds "translate"."""
    words = re.findall(_WORD, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return [re.sub(r"(?<=...)(?:ing|e[ds]?|s)$", "", w)[:_STEM] if w.isalpha() else w for w in words]


class Catalogue:
    def __init__(self, entries: Mapping[str, Definition]) -> None:
        self.entries = entries

    @cached_property
    def _index(self) -> dict[str, dict[str, float]]:
        """For each word, its BM25 weight in each entry that has it."""
        counts = {
            label: Counter(_words(entry.name) * _NAME_WEIGHT + _words(entry.description))
            for label, entry in self.entries.items()
        }
        mean = sum(words.total() for words in counts.values()) / len(counts) or 1
        index: dict[str, dict[str, float]] = defaultdict(dict)
        for label, words in counts.items():
            damping = 0.3 + 0.9 * words.total() / mean
            for word, count in words.items():
                index[word][label] = count / (count + damping)
        return index

    def search(self, query: str, offset: int = 0) -> tuple[list[str], int]:
        """One page of labels, best first, and how many match in all. An empty query matches everything."""
        if not query.strip():
            return list(self.entries)[offset : offset + PAGE], len(self.entries)
        scores: dict[str, float] = defaultdict(float)
        for word in dict.fromkeys(_words(query)):
            having = self._index.get(word, {})
            for label, weight in having.items():
                scores[label] += weight * math.log(1 + len(self.entries) / len(having))
        for label, entry in self.entries.items():
            if query.strip() in (label, entry.name):
                scores[label] = math.inf
        best = heapq.nsmallest(offset + PAGE, scores, key=lambda label: (-scores[label], label))
        return best[offset:], len(scores)
