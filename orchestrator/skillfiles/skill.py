"""One SKILL.md or agent file in the registry. Its body and bundled files are read only when it is used."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from actors.agent.prompt import quoted
from actors.agent.toolbox import SPAWN
from actors.calls.result import Halt
from actors.definitions.mini_agent import AgentSkill, AgentSpec
from actors.definitions.tool import Tool
from actors.values.file import File
from orchestrator.skillfiles import frontmatter
from orchestrator.skillfiles.arguments import filled
from orchestrator.skillfiles.header import Header
from orchestrator.skillfiles.problems import Broken
from orchestrator.workspace.boundary import Boundary
from orchestrator.workspace.files import numbers_of, read_any
from supervisors.approval.middleware import ASK_USER

MAX_LISTED = 200


class FileSkill(AgentSkill):
    """`requests` is what the file asks for, by registry names, and `lacks` is what it did not get."""

    requests: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()

    def __init__(self, header: Header) -> None:
        super().__init__(header.name, header.description, limits=header.limits)
        self.header, self.path, self.model_invocable = header, header.path, header.model_invocable
        self.boundary = Boundary(self.path.parent, "the skill's folder", nested=True)
        self.workspace: Boundary | None = None
        self._reader = _Reader(self)
        if header.argument_hint:
            usual = self.signature.schema
            task = usual["properties"]["task"] | {"description": f"Its arguments: {header.argument_hint}"}
            self.signature.schema = usual | {"properties": usual["properties"] | {"task": task}}

    def keep_away_from(self, paths: Iterable[Path]) -> None:
        """Put these files out of the reach of `read_skill_file`. An app does so with its store."""
        self.boundary.protected.add(paths)

    @cached_property
    def own_tools(self) -> tuple[Tool[..., Any], ...]:  # type: ignore[override]
        """The tools that read this skill's own files. They need no grant."""
        return (self._reader,) if self.files(1) else ()

    @property
    def body(self) -> str:
        """The instructions: the text of the SKILL.md after its front matter, read from disk."""
        return frontmatter.split(self.path)[1]

    def files(self, most: int) -> list[str]:
        """The names of up to `most` files that are bundled with the SKILL.md."""
        if self.header.is_agent:  # the files beside it are other agents
            return []
        bundled = (file for file in self.boundary.files(self.boundary.root) if file != self.path.name)
        return list(islice(filter(str.isprintable, bundled), most))

    def spec(self, task: str, by_model: bool = False) -> AgentSpec:
        try:
            body = self.body
        except Broken as error:
            raise Halt("failed", f"{self.path} can no longer be read. {error}") from None
        header, folder = self.header, str(self.boundary.root)
        places = dict.fromkeys(("{baseDir}", "${CLAUDE_SKILL_DIR}", "$CLAUDE_SKILL_DIR"), folder)
        places["${CLAUDE_PROJECT_DIR}"] = str(self.workspace.root if self.workspace else Path.cwd())
        # A model writes its task in sentences, whose words are not what a shell snippet means by $1.
        numbered = not by_model or bool(header.argument_hint)
        text = body if header.is_agent else filled(body, task, header.arguments, places, numbered)
        if files := self.files(MAX_LISTED + 1):
            more = " and more" if files[MAX_LISTED:] else ""
            text += (
                f"\n\nThis is the skill {quoted(self.name)}. read_skill_file reads the files in its folder, "
                f"{quoted(folder)}: {quoted(files[:MAX_LISTED])}{more}"
            )
        spec = AgentSpec(self.uses, str, instructions=text, max_turns=self.header.max_turns, name=self.name)
        spec.reports_partial, spec.can_spawn = True, self._is_open_to(SPAWN)
        spec.can_ask = ASK_USER.name in self.requests or (None if self._is_open_to(ASK_USER.name) else False)
        return spec

    def _is_open_to(self, name: str) -> bool:
        return self.header.allowed is None or "*" in self.header.allowed or name in self.requests


class _Reader(Tool[..., str | File]):
    vouches = False

    def __init__(self, skill: FileSkill) -> None:
        super().__init__(self.read_skill_file, read_only=True, source="file:{path}")
        self._skill = skill

    def read_skill_file(self, path: str, offset: int = 1, limit: int | None = None) -> str | File:
        """Read a file that comes with this skill.

        Args:
            path: The file, relative to the skill's folder.
            offset: The first line to read, counted from 1.
            limit: How many lines to read. Default: all.
        """
        return read_any(self._skill.boundary.readable(path), path, offset, limit)

    @property
    def root(self) -> str | None:  # type: ignore[override]
        """So that a file has the name that read_file would give it."""
        return str(self._skill.workspace.root) if self._skill.workspace else None

    def line_numbers(self, arguments: Mapping[str, Any], text: str) -> range:
        return numbers_of(arguments, text)

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        return self._skill.boundary.absolute_source(arguments["path"])
