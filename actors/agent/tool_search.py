"""Word search over skills and tools that are too many to describe in every request."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from actors.definitions.skill import Definition
from actors.evidence.keywords import stems

PAGE = 8
_NAME_WEIGHT = 3


class Catalogue:
    def __init__(self, entries: Mapping[str, Definition]) -> None:
        self.entries = entries

    @cached_property
    def _index(self) -> dict[str, dict[str, float]]:
        """For each word, its BM25 weight in each entry that has it."""
        counts = {
            label: Counter(stems(entry.name) * _NAME_WEIGHT + stems(entry.description))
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
        for word in dict.fromkeys(stems(query)):
            having = self._index.get(word, {})
            for label, weight in having.items():
                scores[label] += weight * math.log(1 + len(self.entries) / len(having))
        for label, entry in self.entries.items():
            if query.strip() in (label, entry.name):
                scores[label] = math.inf
        best = heapq.nsmallest(offset + PAGE, scores, key=lambda label: (-scores[label], label))
        return best[offset:], len(scores)
