"""Splitting a skill file, and reading its YAML header as people really write it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.skillfiles.problems import Broken, NoHeader
from orchestrator.workspace.files import read_text

if TYPE_CHECKING:
    from yaml import Node

MAX_BYTES = 1_000_000
MAX_HEADER = 64_000
MAX_NESTING = 20
MAX_ALIASES = 20
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\xa0\u200b\u3000\ufeff]")
_RESTRICTION = re.compile(
    r"\s*+((?:(?:dis)?allowed.?)?tools|max.?turns|hooks|disable.?model.?invocation|metadata|uses|max[-_]\w+):",
    re.I,
)
_ENTRY = re.compile(r"( *)([\w-]+):[ \t]+(\S.*)")


def split(path: Path) -> tuple[str, str]:
    """The header and the body. Blank lines stand in for what precedes the header, so line numbers hold."""
    try:
        text = read_text(path, path.name, MAX_BYTES)
    except (OSError, ValueError) as error:
        raise Broken(str(error)) from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    start = len(text) - len(text.lstrip())
    above = text.count("\n", 0, start)
    opening = _FENCE.match(text[start:])
    if opening is None:
        raise NoHeader(
            "There is no header. Start the file with ---, a name, a description and ---.", above + 1
        )
    rest = text[start + opening.end() :]
    closing = _FENCE.search(rest)
    if closing is None:
        raise Broken("The header that opens here never closes. End it with a line of ---.", above + 1)
    if closing.start() > MAX_HEADER:
        raise Broken(
            f"The header is longer than {MAX_HEADER:,} characters. Move text to the body.", above + 1
        )
    return "\n" * above + rest[: closing.start()], rest[closing.end() :].strip()


def parse(header: str) -> tuple[Node | None, list[int]]:
    """The header's nodes, in which every value is text, and the lines whose values had to be quoted."""
    import yaml

    try:
        return _compose(header), []
    except yaml.YAMLError:
        repaired, lines = _quoted(header)
    try:
        return _compose(repaired), lines
    except yaml.YAMLError as error:
        if odd := _UNSEEN.search(header):
            cause = f"The header is not valid YAML, and holds the unseen character U+{ord(odd[0]):04X}."
            raise Broken(f"{cause} Type this line again.", header.count("\n", 0, odd.start()) + 1) from None
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise Broken(f"The header is not valid YAML: {cause}.", mark.line + 1 if mark else None) from None


def _compose(text: str) -> Node | None:
    import yaml

    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    depth = aliases = 0
    for event in yaml.parse(text, loader):  # first as a stream, which a deep or explosive header cannot harm
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_NESTING or aliases > MAX_ALIASES:
            raise Broken(
                f"The header has over {MAX_NESTING} levels or {MAX_ALIASES} aliases. Write it out plainly.",
                event.start_mark.line + 1 if event.start_mark else None,
            )
    node: Node | None = yaml.compose(text, loader)
    return node


def _quoted(header: str) -> tuple[str, list[int]]:
    """Quote each value that is not YAML by itself, as in `description: Use for: reports`."""
    import yaml

    lines = [re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), line) for line in header.split("\n")]
    changed, end = [], 0
    for index, line in enumerate(lines):
        if index < end or not (entry := _ENTRY.fullmatch(line)) or entry[3].startswith("#"):
            continue
        indent, key, value = entry.groups()
        end = index + 1
        while end < len(lines) and (lines[end].startswith(indent + " ") or not lines[end].strip()):
            end += 1
        while not lines[end - 1].strip():
            end -= 1
        try:
            _compose("\n".join(lines[index:end]))
        except yaml.YAMLError:
            # An indented field would vanish into the text, and it may be the list of tools.
            if not any(map(_RESTRICTION.match, lines[index + 1 : end])):
                text = "\n".join([value, *lines[index + 1 : end]]).rstrip().replace("'", "''")
                lines[index:end] = f"{indent}{key}: '{text}'".split("\n")
                changed.append(index + 1)
    return "\n".join(lines), changed
