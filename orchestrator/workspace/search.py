"""Finding files by name and by content."""

import json
import re
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from actors.definitions.tool import Excerpt
from orchestrator.workspace.boundary import Boundary
from orchestrator.workspace.files import MAX_FILE
from orchestrator.workspace.patterns import alternatives, fits
from orchestrator.workspace.processes import MAX_OUTPUT, run_process

MAX_SEARCHED = 100_000
MAX_PATTERN = 1_000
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


def excerpts_in(output: str, root: Path) -> list[Excerpt]:
    """Each file's lines in what `matching_lines` gave, without their numbers, which the file does not say."""
    excerpts = []
    for paragraph in output.split("\n\n"):
        path, _, numbered = paragraph.partition("\n")
        if lines := [(int(number), line) for number, line in _NUMBERED.findall(numbered)]:
            # The mark keeps a quotation from joining lines that stand apart.
            rest = (f"\n{line}" if b == a + 1 else f"\n[…]\n{line}" for (a, _), (b, line) in pairwise(lines))
            excerpts.append(Excerpt(f"file:{root / path}", paragraph, lines[0][1] + "".join(rest)))
    return excerpts
