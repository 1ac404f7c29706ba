"""The program behind grep. It runs as a process, since nothing can interrupt a regular expression.

It prints a paragraph for each file: its path, and then its matching lines as `NUMBER: TEXT`.
"""

import json
import re
import sys

MOST_FILES = 200
MOST_LINES = 20
WIDTH = 300
_ROOM_FOR_NOTES = 200


def _lines(path: str, limit: int) -> list[str] | None:
    try:
        with open(path, "rb") as stream:
            data = stream.read(limit + 1)
        text = data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except (OSError, UnicodeDecodeError):
        return None
    # With a line break in its name, one file could pose as the lines of another.
    return None if len(data) > limit or "\n" in path else text.split("\n")


def _around(match: re.Match[str]) -> str:
    """Of a long line, the part with the match. It is cut between words, so "unsafe" never reads "safe"."""
    line = match.string
    start = max(0, min(match.start() - WIDTH // 3, len(line) - WIDTH))
    end = start + WIDTH
    if start and (space := line.find(" ", start - 1, match.start())) >= 0:
        start = space + 1
    if end < len(line) and (space := line.rfind(" ", match.end(), end + 1)) >= 0:
        end = space
    return ("… " if start else "") + line[start:end] + (" …" if end < len(line) else "")


def _paragraph(path: str, lines: list[str], pattern: re.Pattern[str]) -> str:
    found = [(number, match) for number, match in enumerate(map(pattern.search, lines), 1) if match]
    shown = [f"{number}: {_around(match)}" for number, match in found[:MOST_LINES]]
    more = [f"[{len(found) - MOST_LINES:,} more lines match]"] if found[MOST_LINES:] else []
    return "\n".join([path, *shown, *more]) if found else ""


def main() -> None:
    source, paths, limit, room = json.load(sys.stdin)
    try:
        pattern = re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        sys.exit(f"The pattern is no regular expression: {error}.")
    paragraphs: list[str] = []
    skipped = 0
    for path in paths:
        lines = _lines(path, limit)
        skipped += lines is None
        if paragraph := _paragraph(path, lines or [], pattern):
            room -= len(paragraph.encode()) + 2
            if room < _ROOM_FOR_NOTES or len(paragraphs) == MOST_FILES:
                paragraphs.append("[More files match. Narrow the search.]")
                break
            paragraphs.append(paragraph)
    notes = [f"[Files not searched, being too large, unreadable or not UTF-8: {skipped}]"] if skipped else []
    print("\n\n".join([*(paragraphs or ["No match."]), *notes]))


if __name__ == "__main__":
    main()
