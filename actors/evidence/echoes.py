"""Whether a quotation is only a request coming back, as in "Results for: the outage began at 02:10"."""

import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from actors.evidence.keywords import stems
from actors.evidence.relevance import Topic
from actors.evidence.text_matching import unescaped

_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_NAME = re.compile(r"[!-~]+|.*\.[A-Za-z]\w{1,4}")  # a single word or a file's name
_LONG = 12  # words in a row, which two texts do not share by chance


def is_echo(quote: str, statement: str, asked: str, text: str) -> bool:
    """`asked` is a tool's arguments as JSON, and `text` its result, in which the quotation stands."""
    phrases = [words for words in map(stems, _phrases(asked)) if len(words) >= 3]
    result = stems(text) if phrases else []
    # A page that merely has some of a question's words is no echo of it.
    echoed = set().union(*(_runs(words, 3) for words in phrases if _comes_back(words, result)))
    words, keywords = stems(quote), Topic(statement).keywords
    borrowed = {n + step for n in range(len(words)) if tuple(words[n : n + 3]) in echoed for step in range(3)}
    says_it = keywords and len(keywords & {words[n] for n in borrowed}) >= 0.8 * len(keywords)
    return bool(says_it) or len(borrowed) >= len(words) * 2 / 3


def _phrases(asked: str) -> Iterator[str]:
    """Names are left out, since the address of a page may well spell out its headline."""
    for text in map(unescaped, _STRING.findall(asked)):
        is_url = re.fullmatch(r"\w+://\S+", text)
        parts = map(unquote_plus, re.split("[/?&=#]", text)) if is_url else [text]
        yield from (part for part in parts if not _NAME.fullmatch(part))


def _comes_back(words: list[str], result: list[str]) -> bool:
    length = min(len(words), len(result), _LONG)
    return not _runs(words, length).isdisjoint(_runs(result, length))


def _runs(words: list[str], length: int) -> set[tuple[str, ...]]:
    return set(zip(*(words[n:] for n in range(length)), strict=False))
