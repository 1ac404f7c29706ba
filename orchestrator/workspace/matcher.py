"""The program behind grep. It runs as a process, since nothing can interrupt a regular expression."""

import json
import re
import sys

MOST_FILES = 200
MOST_LINES = 20


def _lines(path: str, pattern: re.Pattern[str], limit: int) -> list[int] | None:
    try:
        with open(path, "rb") as stream:
            data = stream.read(limit + 1)
        text = data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except (OSError, UnicodeDecodeError):
        return None
    if len(data) > limit:
        return None
    return [number for number, line in enumerate(text.split("\n"), 1) if pattern.search(line)]


def main() -> None:
    source, paths, limit = json.load(sys.stdin)
    try:
        pattern = re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        sys.exit(f"The pattern is no regular expression: {error}.")
    matched = skipped = 0
    for path in paths:
        lines = _lines(path, pattern, limit)
        skipped += lines is None
        if lines and matched == MOST_FILES:
            print(f"[More than {MOST_FILES} files match. Narrow the search.]")
            return
        if lines:
            matched += 1
            more = f" and {len(lines) - MOST_LINES} more" if lines[MOST_LINES:] else ""
            print(f"{path}: {', '.join(map(str, lines[:MOST_LINES]))}{more}")
    if not matched:
        print("No match.")
    if skipped:
        print(f"[Files not searched, being too large, unreadable or not UTF-8: {skipped}]")


if __name__ == "__main__":
    main()
