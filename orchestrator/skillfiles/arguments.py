"""Filling in `$ARGUMENTS`, `$0` and the other placeholders of a skill's body, by Claude Code's rules."""

import re
import shlex
from collections.abc import Mapping, Sequence

from actors.agent.prompt import quoted
from actors.calls.result import Halt

MAX_EXPANDED = 2_000_000
MAX_SPLIT = 100_000
_WORD = re.compile(r'[^\s"]*')


def filled(body: str, task: str, names: Sequence[str], places: Mapping[str, str], numbered: bool) -> str:
    """`names` are those of the first arguments, and `places` other placeholders with their text.

    Without `numbered`, `$1` is ordinary text. What was filled in is not searched again.
    """
    kinds = [r"ARGUMENTS\[(?P<index>\d{1,9})\]", r"ARGUMENTS\b", *(rf"{re.escape(n)}\b" for n in names)]
    kinds.append(r"(?P<number>\d{1,9})\b")
    others = "|".join(re.escape(place) + r"\b" * place[-1].isalpha() for place in places)
    pattern = re.compile(rf"(?P<escape>(?<!\\)\\)?\$(?P<argument>{'|'.join(kinds)})|{others}")
    words, size = _words(task), 0

    def text_for(found: re.Match[str]) -> str:
        nonlocal size
        argument, index = found["argument"], found["index"] or found["number"]
        if argument is None:
            return places[found[0]]
        if found["escape"]:
            return found[0][1:]
        if index is None:
            value = task if argument == "ARGUMENTS" else "".join(words[names.index(argument) :][:1])
        elif int(index) >= len(words) or (found["number"] and not (numbered and _is_argument(found))):
            return found[0]
        else:
            value = words[int(index)]
        if (size := size + len(value)) > MAX_EXPANDED:
            raise Halt("failed", "The task is too long to stand for each $ARGUMENTS. Pass data as input.")
        return _as_data(value, body[found.start() - 1 : found.start()] + body[found.end() : found.end() + 1])

    return pattern.sub(text_for, body)


def _words(task: str) -> list[str]:
    """As a shell splits them, but a backslash stays, since it is more often part of a path."""
    lexer = shlex.shlex(task[:MAX_SPLIT], posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # a quotation mark that never closes, as in "don't"
        return task.split()


def _is_argument(found: re.Match[str]) -> bool:
    """`$1.50` and `$1,000` are prices."""
    return not re.fullmatch(r"[.,]\d", found.string[found.end() : found.end() + 2])


def _as_data(value: str, around: str) -> str:
    """A caller's text of several words goes in JSON quotes, so it cannot pose as the skill's own lines."""
    if _WORD.fullmatch(value) and value.isprintable():
        return value
    return quoted(value)[1:-1] if around == '""' else quoted(value)
