"""What a skill file says of itself. All of it is a request or a restriction; none of it grants."""

from __future__ import annotations

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from actors.calls.limits import Limits
from orchestrator.skillfiles import frontmatter
from orchestrator.skillfiles.problems import Broken, SkillProblem
from orchestrator.workspace import TOOL_NAMES
from orchestrator.workspace.boundary import AGENT_FOLDER

MAX_DESCRIPTION = 1_024
MAX_TURNS = 50
READER = "read_skill_file"
_MOST_STRAYS = 100
_MOST_ARGUMENTS = 20
_LIMITS = {name.replace("_", ""): name for name in (*Limits.__struct_fields__, "max_turns")}
# Each restriction by its plain key, and as it should be written.
_TOP = {
    "allowedtools": "allowed-tools",
    "disallowedtools": "disallowed-tools",
    "disablemodelinvocation": "disable-model-invocation",
}
_BELOW = {key: f"metadata.{name.replace('_', '-')}" for key, name in {"uses": "uses", **_LIMITS}.items()}
_RESTRICTIONS = _TOP | _BELOW
_MEANINGFUL = {"name", "description", "metadata", "tools", *_RESTRICTIONS}
# The same for a file in .claude/agents.
_OF_AGENTS = {"tools": "tools", "disallowedtools": "disallowedTools", "maxturns": "maxTurns"}
_USUAL = {"name", "description", "metadata", "license", "version", "author"}
# These only describe a skill, so there is nothing in them to carry out.
_DESCRIPTIVE = {*_USUAL, "compatibility", "tags", "keywords", "category", "homepage", "title", "color"}
_INSTEAD = {
    "hooks": "Hooks never run here, so what they guard is not enforced. Use policy.approve or deny.",
    "permissionmode": "permissionMode has no effect here. List its tools, or use policy.approve.",
    "skills": "Skills are not preloaded here. To let it call them, list them in metadata.uses.",
    "mcpservers": "A file cannot start servers here. Enable and grant them in orchestrator.toml.",
}
_UNFILLED = re.compile(r"(?<!\S)!`|^```!|\$\{CLAUDE_(?!SKILL_DIR|PROJECT_DIR)\w{1,40}\}", re.MULTILINE)
_RESERVED = {*TOOL_NAMES, READER}
# Brackets may hold spaces and commas. One that never closes takes the rest, so no part of it becomes a name.
_WORD = re.compile(r"(?:[^\s,(]|(?<!\s)\s*+\((?:[^()]|\([^()]*\))*+(?:\)|.*))++", re.DOTALL)


class Header:
    """Raises `Broken`, or notes in `problems` what is merely odd."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_agent = path, is_agent_file(path)
        self.problems: list[SkillProblem] = []
        self.unheeded: list[SkillProblem] = []
        """Those problems which say that something in the header does not take effect as written."""
        header, body = frontmatter.split(path)
        root, quoted = frontmatter.parse(header)
        for line in quoted:
            self.warn("This value is not valid YAML, and was read as plain text. Put it in quotes.", line)
        fields = self._fields(root)
        self.description = self._description(fields.get("description"))
        self.name_line = _line(fields.get("name"))
        self.name = self._name(_text(fields.get("name")))
        self.named_as_folder = self.name == plain_name(usual_name(path))
        tools = "tools" if self.is_agent and "tools" in fields else "allowed-tools"
        asked = fields.pop(tools.replace("-", ""), None)
        self.tools_line = _line(asked)
        self.allowed = None if asked is None else _words(asked, tools)
        if "allowedtools" in fields:
            raise Broken("Both tools and allowed-tools are given. Keep one.", _line(fields["allowedtools"]))
        self._read_arguments(fields, body)
        banned = fields.get("disallowedtools")
        self.disallowed_line = _line(banned)
        self.disallowed = () if banned is None else _words(banned, "disallowed-tools")
        self.model_invocable = not self._disabled(fields.get("disablemodelinvocation"))
        self.user_invocable = _text(fields.get("userinvocable")).lower() not in ("false", "no", "off", "0")
        metadata = self._fields(fields.get("metadata"))
        if self.is_agent and "maxturns" in fields:
            metadata["maxturns"] = fields.pop("maxturns")
        self._note_strays(fields, _TOP)
        self._note_strays(metadata, _BELOW)
        self.uses_line = _line(metadata.get("uses"))
        self.uses = _words(metadata["uses"], "metadata.uses") if "uses" in metadata else ()
        limits = self._limits(metadata)
        if self.is_agent and limits.get("max_turns", 0) > MAX_TURNS:
            self.report(
                f"It gets {MAX_TURNS} turns, the most that a file can have.", _line(metadata["maxturns"])
            )
        self.max_turns: int = min(limits.pop("max_turns", MAX_TURNS), MAX_TURNS)
        self.limits = Limits(**limits) if limits else None

    def warn(self, cause: str, line: int | None) -> None:
        self.problems.append(SkillProblem(self.path, line, cause, "warning"))

    def report(self, cause: str, line: int | None) -> None:
        """A warning that whoever runs the skill must hear too."""
        self.warn(cause, line)
        self.unheeded.append(self.problems[-1])

    def _read_arguments(self, fields: dict[str, Any], body: str) -> None:
        names, hint = fields.pop("arguments", None), fields.pop("argumenthint", None)
        self.arguments = tuple(" ".join(_texts(names)).replace(",", " ").split()[:_MOST_ARGUMENTS])
        if (
            names is not None
            and names.value
            and not (self.arguments and all(map(str.isidentifier, self.arguments)))
        ):
            self.report("arguments is ignored. It takes a list of plain names.", _line(names))
            self.arguments = ()
        # A hint is usually written [like this], which YAML reads as a list.
        self.argument_hint = " ".join(_texts(hint) or self.arguments)[:200]
        if found := _UNFILLED.search(body):
            what = f"{found[0]} is not filled in" if "$" in found[0] else "A command marked with ! is not run"
            self.warn(f"{what} here. The model reads it as text.", None)

    def _fields(self, node: Any) -> dict[str, Any]:
        """Keys match apart from case, hyphens and underscores."""
        if node is None or node.id != "mapping":
            if node is not None and node.value:
                self.report("This is ignored, since it is not a set of `key: value` lines.", _line(node))
            return {}
        fields: dict[str, Any] = {}
        for key, value in node.value:
            plain = re.sub(r"[-_ ]", "", _text(key).lower())
            if plain == "<<":  # what it merges in may be a restriction
                raise Broken("Fields cannot be merged in with <<. Write them out.", _line(key))
            if plain in fields and plain in _MEANINGFUL:
                raise Broken(f"{_text(key)!r} is given twice. Keep one.", _line(key))
            fields[plain] = value
        return fields

    def _note_strays(self, fields: dict[str, Any], known: dict[str, str]) -> None:
        """A restriction that is misspelt or misplaced restricts nothing, which its author must hear."""
        spellings = _RESTRICTIONS | _OF_AGENTS if self.is_agent else _RESTRICTIONS
        for key in [key for key in fields if key not in known and key not in _USUAL][:_MOST_STRAYS]:
            if nearest := get_close_matches(key, spellings, n=1, cutoff=0.85):
                near = nearest[0]
                where = ", outside metadata" if known is _BELOW and near in _TOP else ""
                cause = f"This field is ignored. Did you mean {spellings[near]}{where}?"
                self.report(cause, _line(fields[key]))
            elif (key, _text(fields[key])) in (("model", "inherit"), ("permissionmode", "default")):
                continue
            elif key in _INSTEAD and (known is _TOP or key == "hooks"):
                self.report(_INSTEAD[key], _line(fields[key]))
            elif known is _TOP and key not in (*_DESCRIPTIVE, "userinvocable"):
                self.report(f"The field {key[:40]!r} has no effect here.", _line(fields[key]))

    def _disabled(self, node: Any) -> bool:
        word = _text(node).lower()
        if node is None or (node.id == "scalar" and word in ("false", "no", "off", "0", "")):
            return False
        if word not in ("true", "yes", "on", "1"):
            self.warn("disable-model-invocation is taken as true. Write true or false.", _line(node))
        return True

    def _description(self, node: Any) -> str:
        text = _text(node)
        if not text:
            raise Broken("The header needs a description, as text: when to use the skill.", _line(node) or 1)
        if len(text) > MAX_DESCRIPTION:
            self.warn(f"The description was cut to {MAX_DESCRIPTION:,} characters. Shorten it.", _line(node))
        return text[:MAX_DESCRIPTION]

    def _name(self, written: str) -> str:
        folder = usual_name(self.path)
        name = plain_name(written or folder)
        if not name:
            raise Broken("The name needs letters or digits.", self.name_line)
        if name in _RESERVED:
            name += "-skill"
            self.warn(f"A built-in tool has this name, so the skill is called {name!r}.", self.name_line)
        elif name != (written or folder):
            self.warn(f"A name has up to 64 letters, digits, - and _, so this is {name!r}.", self.name_line)
        elif name != folder and not self.is_agent:
            self.warn(f"The name {name!r} differs from the folder's, {folder!r}.", self.name_line)
        return name

    def _limits(self, metadata: dict[str, Any]) -> dict[str, Any]:
        limits: dict[str, Any] = {}
        for key, name in _LIMITS.items():
            if key in metadata:
                text = _text(metadata[key])
                try:
                    value: Any = float(text) if name in ("max_cost", "timeout") else int(text)
                    Limits(**{"max_concurrency" if name == "max_turns" else name: value})
                except ValueError:
                    cause = f"{name} is ignored, since {text[:40]!r} is no limit. Write a number above 0."
                    self.report(cause, _line(metadata[key]))
                else:
                    limits[name] = value
        return limits


def is_agent_file(path: Path) -> bool:
    return path.name.lower() != "skill.md" and holds_agents(path.parent)


def holds_agents(folder: Path) -> bool:
    return f"/{AGENT_FOLDER}/" in f"{folder.as_posix()}/"


def usual_name(path: Path) -> str:
    """What a file is called if its header does not say."""
    return path.stem if is_agent_file(path) else path.parent.name


def plain_name(written: str) -> str:
    """No dots, so that a file cannot take the name of a server's tool."""
    return re.sub(r"[^\w-]+", "-", written).strip("-")[:64]


def _line(node: Any) -> int | None:
    return None if node is None else int(node.start_mark.line) + 1


def _text(node: Any) -> str:
    return str(node.value).strip() if node is not None and node.id == "scalar" else ""


def _texts(node: Any) -> list[str]:
    return list(
        filter(None, map(_text, node.value if node is not None and node.id == "sequence" else [node]))
    )


def _words(node: Any, label: str) -> tuple[str, ...]:
    items = node.value if node.id == "sequence" else [node]
    if any(item.id != "scalar" for item in items):
        raise Broken(f"{label} takes names, as text or a list. Quote any that hold a colon.", _line(node))
    return tuple(dict.fromkeys(word.strip() for item in items for word in _WORD.findall(item.value)))
