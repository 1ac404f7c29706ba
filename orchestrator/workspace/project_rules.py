"""A project's rules for agents: AGENTS.md, CLAUDE.md and their kin, with the files that they import."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from orchestrator.workspace.boundary import Boundary, real
from orchestrator.workspace.files import read_text
from orchestrator.workspace.project import project_folders, repository_root
from orchestrator.workspace.secrets import folded

MAX_BYTES = 100_000
MAX_FILES = 200
MAX_HOPS = 4
RULE_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md")
_FOLDED = {folded(name): name for name in RULE_NAMES}
_HEADER = re.compile(r"---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)")
# Code comes first, since nothing in it is a comment or an import.
_MARKUP = re.compile(
    r"^[ \t]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
    r"|(?<!`)(?P<ticks>`++)[^\n]*?(?<!`)(?P=ticks)(?!`)"
    r"|(?P<comment>^[ ]{0,3}<!--(?:(?!<!--).)*?-->\n?)"
    r"|(?<![^\s(*])@(?P<path>(?:\\ |[^\s`])++)",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class RuleFile:
    path: Path
    name: str
    """Its path as seen from the working folder."""
    text: str
    applies_to: tuple[str, ...] = ()
    """The globs of its `paths` field."""


@dataclass
class ProjectRules:
    """The files in the order in which a model reads them, so the nearest come last."""

    files: list[RuleFile] = field(default_factory=list)
    problems: list[tuple[Path, str]] = field(default_factory=list)
    paths: set[Path] = field(default_factory=set)
    """Where every file that the rules name really is, even one that is empty or missing."""


def is_rule_file(path: Path) -> bool:
    """Whether a run in some folder would read this path as rules, once it exists."""
    if (".claude", "rules") in pairwise(map(folded, path.parts)):
        return True
    if (name := _FOLDED.get(folded(path.name))) is None:
        return False
    # An existing agents.md is an ordinary page, unless the file system ignores letter case.
    return not os.path.lexists(path) or os.path.lexists(path.with_name(name))


def changes_rules(boundary: Boundary, path: str) -> bool:
    """Whether a write to this path would change the rules of a later run. Raises as `writable` does."""
    spelt, found = boundary.root / path, real(boundary.root / path)
    linked = {real(boundary.root / name) for name in RULE_NAMES}
    if is_rule_file(spelt) or is_rule_file(found) or found in linked or boundary.rule_files.covers(found):
        boundary.writable(path)  # nobody is asked about a write that will be refused
        return True
    return False


def read_project_rules(folder: Path, like: Boundary) -> ProjectRules:
    """Those from the repository's root down to `folder`. What `like` protects is not read."""
    folder = real(folder)
    reader = _Reader(folder)
    for each in reversed(project_folders(folder)):
        boundary = Boundary(repository_root(each) or each, "the project")
        boundary.protect_like(like)
        boundary.allowed_ignored.add(like.allowed_ignored.paths)
        for path in _rule_files(each):
            reader.add(path, boundary)
        reader.note_misspelt(each)
    return reader.rules


def _rule_files(folder: Path) -> Iterator[Path]:
    override = folder / "AGENTS.override.md"
    replaces = os.path.isfile(override) and os.path.getsize(override) > 0
    shared = (
        override if replaces else folder / "AGENTS.md",
        folder / "CLAUDE.md",
        folder / ".claude/CLAUDE.md",
    )
    yield from filter(os.path.lexists, shared)
    yield from _pages_in(folder / ".claude/rules")
    yield from filter(os.path.lexists, [folder / "CLAUDE.local.md"])


def _pages_in(folder: Path) -> Iterator[Path]:
    seen = {real(folder)}
    for top, folders, names in os.walk(folder, followlinks=True):
        yield from (Path(top, name) for name in sorted(names) if name.lower().endswith(".md"))
        fresh = {real(Path(top, name)): name for name in folders}
        folders[:] = sorted(name for path, name in fresh.items() if path not in seen)
        seen.update(fresh)
        if len(seen) > MAX_FILES:
            return


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.rules = ProjectRules()
        self._folder, self._room = folder, MAX_BYTES

    def add(self, path: Path, boundary: Boundary, importers: tuple[RuleFile, ...] = ()) -> None:
        if real(path) in self.rules.paths:
            return
        self.rules.paths.add(real(path))
        try:
            if len(importers) > MAX_HOPS:
                raise ValueError(f"It is more than {MAX_HOPS} imports deep. Import it from a file higher up.")
            rule, imports = self._read(path, boundary, importers[-1].applies_to if importers else ())
            self._keep(rule)
        except (OSError, ValueError) as error:
            what = (
                f"Its import of {self._name(path)} is left out." if importers else "These rules are left out."
            )
            cause = " ".join(str(error).split())
            self.rules.problems.append((importers[-1].path if importers else path, f"{what} {cause}"))
            return
        for written in imports:
            target = rule.path.parent / os.path.expanduser(written)
            # Prose has other uses for the sign, such as @types/node and @someone.
            if os.path.isfile(target) or written.lower().endswith(".md"):
                self.add(target, boundary, (*importers, rule))

    def note_misspelt(self, folder: Path) -> None:
        for path in sorted(folder.glob("*.[Mm][Dd]")):
            if (name := _FOLDED.get(folded(path.name))) and not os.path.lexists(folder / name):
                self.rules.problems.append(
                    (path, f"It is not read as rules. If it holds them, name it {name}.")
                )

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()

    def _read(self, path: Path, boundary: Boundary, globs: tuple[str, ...]) -> tuple[RuleFile, list[str]]:
        name = self._name(path)
        spelt = os.path.relpath(real(path.parent) / path.name, boundary.root)
        found = boundary.reachable(spelt)
        if not is_rule_file(found):  # git often ignores a person's own rules, such as CLAUDE.local.md
            boundary.readable(spelt)
        text = re.sub(r"\r\n?", "\n", read_text(found, name, MAX_BYTES).removeprefix("\ufeff")).strip()
        if "\0" in text:
            raise ValueError(f"{name!r} is not UTF-8 text. Save it as UTF-8.")
        if ".claude/rules/" in path.as_posix() and (header := _HEADER.match(text)):
            text, globs = text[header.end() :], _globs(header[1]) or globs
        written = (each["path"] for each in _MARKUP.finditer(text) if each["path"])
        imports = [each.partition("#")[0].rstrip(".,;:!?)*").replace("\\ ", " ") for each in written]
        text = _MARKUP.sub(lambda each: "" if each["comment"] else each[0], text).strip()
        return RuleFile(found, name, text, globs), imports

    def _keep(self, rule: RuleFile) -> None:
        """One of AGENTS.md and CLAUDE.md is often a copy of the other."""
        kept = self.rules.files
        if not rule.text or any((rule.text, rule.applies_to) == (k.text, k.applies_to) for k in kept):
            return
        size = len(rule.text.encode()) + sum(map(len, rule.applies_to))
        if size > self._room or len(kept) == MAX_FILES:
            raise ValueError(
                f"All rules together may have {MAX_BYTES:,} bytes in {MAX_FILES} files. "
                "Shorten them, or move what few tasks need to a skill."
            )
        self._room -= size
        kept.append(rule)


def _globs(header: str) -> tuple[str, ...]:
    """The `paths` field. People leave globs unquoted, and one that starts with * is not YAML."""
    found = re.search(r"^paths[ \t]*:(.*(?:\n(?:[ \t-].*)?)*)", header, re.MULTILINE | re.IGNORECASE)
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in (found[1] if found else "").split("\n"))
    items = (item for line in lines for item in re.findall(r"(?:\{[^{}]*\}|[^,])+", line.removeprefix("- ")))
    return tuple(filter(None, (item.strip(" \t[]").strip("\"'") for item in items)))
