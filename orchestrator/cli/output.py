"""A run's result as the text for standard output."""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import msgspec

from orchestrator import to_json
from orchestrator.cli.errors import Problem
from orchestrator.cli.process import print_result
from orchestrator.live.views import write
from orchestrator.runs.text import inert

# Spelling out an integer takes time that grows with the square of its length.
MOST_DIGITS = 100_000


def say(text: str) -> None:
    """For the person, on standard error."""
    write(sys.stderr, inert(text) + "\n")


def note(text: str) -> None:
    say(f"Note: {text}")


def print_value(stream: TextIO, value: Any) -> None:
    """A terminal gets nothing that it would act on. A pipe or a file gets a string unaltered, in UTF-8."""
    text = value if isinstance(value, str) else json_text(value, indent=True)
    if stream.isatty():
        text = inert(text)
    elif isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=_surrogate_handler(text), newline="")
    print_result(stream, text)


def print_report(as_json: bool, data: Any, lines: Iterable[str]) -> None:
    """What a command on the store has to say, in one form or the other."""
    try:
        write(sys.stdout, (json_text(data) if as_json else inert("\n".join(lines))) + "\n")
    except OSError as error:
        raise Problem(f"The output could not be written: {error.strerror}.") from None


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def json_text(value: Any, indent: bool = False) -> str:
    usual = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(MOST_DIGITS)
    try:
        text = to_json(value, strict=True)
        return inert(_indented(text) if indent else text)
    except (ValueError, TypeError, RecursionError) as error:
        why = str(error).partition("; use sys.")[0]
        raise Problem(f"The run has ended, but its result could not be written as JSON: {why}.") from None
    finally:
        sys.set_int_max_str_digits(usual)


def _indented(text: str) -> str:
    try:
        return msgspec.json.format(text, indent=2)
    except msgspec.DecodeError:  # it takes no lone surrogate, even an escaped one
        return json.dumps(json.loads(text), indent=2)


def _surrogate_handler(text: str) -> str:
    """A file name that is not UTF-8 gets its own bytes back. Other lone surrogates stand for none."""
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return "backslashreplace"
    return "surrogateescape"
