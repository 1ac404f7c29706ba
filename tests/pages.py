"""The manual's pages, read as code blocks, headings, links and table rows."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
_FENCED = re.compile(r"^(?:<!-- not run: (.+) -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)


@dataclass
class Block:
    language: str
    text: str
    lines_before: int
    excuse: str | None  # from a comment above it: <!-- not run: REASON -->

    @property
    def file(self):
        """The name in a first line such as `# app.py` or `# app.py, continued`."""
        named = re.match(r"# ([\w/]+\.(?:py|toml))(, continued)?\n", self.text)
        return named and named[1]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [Block(m[2], m[3], text.count("\n", 0, m.start(3)), m[1]) for m in _FENCED.finditer(text)]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a path and an anchor."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def sections(page):
    """The text under each second-level heading."""
    _, *parts = re.split(r"^## (.+)$", prose(page), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def rows(text):
    """For each row in the body of a table, the code in its first cell and then its other cells."""
    found = re.findall(r"^\| (.+) \|\n(?!\| ?-)", text, re.MULTILINE)
    return [(re.findall(r"`([^`]+)`", first), *rest) for first, *rest in (row.split(" | ") for row in found)]
