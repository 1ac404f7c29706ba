"""Which sources, and which passages of a long one, bear on a statement. It goes by shared words."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from actors.evidence.keywords import UNSPACED, stems

GAP = "\n[...]\n"
_PASSAGE = 600  # characters
_COMMON = (
    "a an and are as at be by did do for from had has have in is it of on or that the this to was were with"
)
_DENIALS = r"\b(?:not?|never|false|untrue|wrong|den[iy]\w*|disput\w*)\b|n['\u2019]t\b"
_SENTENCE_END = r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n\s*\n"


class Match(NamedTuple):
    """The sentence of a text that has the most of a statement's keywords."""

    keywords: frozenset[str]
    denies: bool
    sentence: str


class Topic:
    """The keywords of a statement."""

    def __init__(self, statement: str) -> None:
        self.keywords = frozenset(stems(statement)) - frozenset(stems(_COMMON))
        longest_first = sorted(self.keywords, key=lambda word: (-len(word), word))
        # One pattern finds them all, since stemming every word of a long text takes many times longer.
        either = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._pattern = re.compile(rf"(?:(?<![^\W_{UNSPACED}])|(?=[{UNSPACED}]))(?:{either})")

    def found_in(self, text: str) -> frozenset[str]:
        return frozenset(self._pattern.findall(text.casefold()))

    def excerpt(self, text: str, size: int) -> str:
        """The text, or as many of its most telling passages as fit `size`, in order. Its start is kept."""
        if len(text) <= size:
            return text
        # Each ends with a sentence or a line if it can, and else between words.
        ends = r"[.!?]\s", r"[\n\u3002]", r"\s"
        cut = "|".join(rf".{{{_PASSAGE // 3},{_PASSAGE}}}{end}" for end in ends)
        passages = re.findall(rf"{cut}|.{{1,{_PASSAGE}}}", text, re.DOTALL)
        found = list(map(self.found_in, passages))
        having = Counter(word for words in found for word in words)
        weight = {word: math.log(1 + len(passages) / count) for word, count in having.items()}
        scores = [math.fsum(weight[word] for word in words) for words in found]
        scores[0] = math.inf
        # A passage's neighbours may say what it is about, or take it back.
        around = [0.0, 0.0, *scores[1:], 0.0]
        scores = [max(score, around[n] / 2, around[n + 2] / 2) for n, score in enumerate(scores)]
        kept = set()
        for number in sorted(range(len(passages)), key=lambda n: -scores[n]):
            if (size := size - len(passages[number]) - len(GAP)) < 0:
                break
            kept.add(number)
        return "".join(passages[n] + ("" if n + 1 in kept | {len(passages)} else GAP) for n in sorted(kept))

    def best_match(self, text: str) -> Match:
        sentence = max(re.split(_SENTENCE_END, text), key=lambda each: len(self.found_in(each)))
        words = " ".join(sentence.casefold().split())
        return Match(self.found_in(words), re.search(_DENIALS, words) is not None, words)


def most_relevant_first(matches: Mapping[str, Match]) -> list[str]:
    """Their names. What has been said already counts for less, so that many voices do not drown out one."""
    alike, same = Counter[object](), Counter[str]()
    worth = {}
    for name, match in matches.items():
        view = match.keywords, match.denies
        worth[name] = len(match.keywords) / (1 + alike[view] / 4 + 2 * same[match.sentence])
        alike[view] += not same[match.sentence]
        same[match.sentence] += 1
    return sorted(worth, key=lambda name: -worth[name])
