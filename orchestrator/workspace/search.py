"""Finding files by name and by content."""

import json
import re
import sys
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path

from actors.definitions.tool import Excerpt
from actors.evidence.relevance import GAP
from actors.values.masking import masked
from orchestrator.workspace.boundary import Boundary
from orchestrator.workspace.files import MAX_FILE, as_shown, read_text
from orchestrator.workspace.patterns import alternatives, fits
from orchestrator.workspace.processes import MAX_OUTPUT, run_process

MAX_SEARCHED = 100_000
MAX_PATTERN = 1_000
_REACH, _ALL_REACH = 1_000, 100_000  # characters kept on each side of a match, and of all in one search
_NUMBERED = re.compile(r"^(\d+): (.*)", re.MULTILINE)


def find(boundary: Boundary, path: str, pattern: str) -> list[str]:
    if len(pattern) > MAX_PATTERN:
        raise ValueError(f"The pattern is longer than {MAX_PATTERN:,} characters. Shorten it.")
    start = boundary.readable(path)
    if not start.exists():
        raise FileNotFoundError(f"There is no file or folder {path!r}.")
    base = start if start.is_dir() else start.parent
    pattern = pattern.removeprefix(f"{base}/")
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise ValueError("A pattern is relative to `path`, and cannot leave it.")
    patterns = {_parts(each) for each in alternatives(pattern)}
    depth = len(base.relative_to(boundary.root).parts)
    found = []
    for count, file in enumerate(boundary.files(start)):
        if count == MAX_SEARCHED:
            raise ValueError(f"{path!r} holds more than {MAX_SEARCHED:,} files. Give a subfolder as `path`.")
        # A name that is not Unicode could not be sent to a model, or back.
        if file.isprintable() or file.encode(errors="replace").decode() == file:
            names = file.split("/")[depth:]
            found += [file] if any(fits(names, each) for each in patterns) else []
    return found


def _parts(pattern: str) -> tuple[str, ...]:
    """A run of ** means no more than one, and each would cost every file a step."""
    return tuple(part for before, part in pairwise(("", *Path(pattern).parts)) if not before == part == "**")


async def matching_lines(root: Path, files: list[str], pattern: str, timeout: float) -> str:
    matcher = str(Path(__file__).with_name("matcher.py"))
    with tempfile.TemporaryFile() as request:
        request.write(json.dumps([pattern, files, MAX_FILE, MAX_OUTPUT]).encode())
        request.seek(0)
        command = [sys.executable, "-I", "-S", "-Wignore", "-Xutf8", matcher]
        code, output = await run_process(command, root, timeout, request)
    if code is None:
        raise ValueError(f"The search took over {timeout:g} s. Use a simpler pattern or a smaller folder.")
    if code:
        raise ValueError(output.strip())
    return output.removesuffix("\n")


def excerpts_in(output: str, boundary: Boundary) -> list[Excerpt]:
    """Each file's lines in what `matching_lines` gave, without their numbers, which the file does not say."""
    excerpts = []
    reach = min(_REACH, _ALL_REACH // (len(_NUMBERED.findall(output)) or 1))
    for paragraph in output.split("\n\n"):
        path, _, numbered = paragraph.partition("\n")
        if lines := [(int(number), line) for number, line in _NUMBERED.findall(numbered)]:
            # The mark keeps a quotation from joining lines that stand apart.
            rest = (f"\n{line}" if b == a + 1 else f"\n[…]\n{line}" for (a, _), (b, line) in pairwise(lines))
            text, around = lines[0][1] + "".join(rest), _surroundings(boundary, path, lines, reach)
            excerpts.append(Excerpt(f"file:{boundary.root / path}", paragraph, text, around))
    return excerpts


def _surroundings(boundary: Boundary, path: str, lines: list[tuple[int, str]], reach: int) -> str:
    """These lines with what stands around them, or nothing if the file has changed since it was searched."""
    try:
        text = as_shown(read_text(boundary.reachable(str(boundary.root / path)), path))
    except (OSError, ValueError):
        return ""
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n", lines[-1][0]))]
    spans: list[list[int]] = []
    for number, line in lines:
        shown = line.removeprefix("… ").removesuffix(" …")
        if number >= len(starts) or (at := text.find(shown, starts[number - 1], starts[number])) < 0:
            return ""
        if not spans or at - reach > spans[-1][1]:
            spans.append([max(at - reach, 0), 0])
        spans[-1][1] = at + len(shown) + reach
    # Nobody asked for these lines, so a secret among them must not reach the journal.
    return str(masked(GAP.join(text[start:end] for start, end in spans)))
