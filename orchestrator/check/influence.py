"""The routes by which untrusted text can come into a run, and the effects that it could then steer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from supervisors.influence.values import only_reads
from supervisors.policy.authority import Authority
from supervisors.policy.routes import Path

Tools = Mapping[str, Tool[..., Any]]


class UntrustedEntry(Struct):
    path: Path
    fields: Sequence[str] | None  # None for the whole result


class EffectEntry(Struct):
    """`unlisted` stands for tools of a server that was not started, which may also turn out only to read."""

    path: Path
    targets: Sequence[str] | None
    exempt: bool
    unlisted: bool
    fix: str | None


class InfluenceEntry(Struct):
    """In a run of this skill, each of the untrusted tools has a route to each of the effects."""

    skill: str
    untrusted: list[UntrustedEntry]
    effects: list[EffectEntry]

    def covers(self, other: "InfluenceEntry") -> bool:
        return all(
            {each.path[-1] for each in ours} >= {each.path[-1] for each in theirs}
            for ours, theirs in ((self.untrusted, other.untrusted), (self.effects, other.effects))
        )


def influence_on(
    skill: str, paths: Iterable[Path], authority: Authority, listed: Tools
) -> InfluenceEntry | None:
    """`paths` are the skill's allowed routes, and `listed` has the tools of the servers that were started."""
    reached: dict[str, tuple[Path, Tool[..., Any]]] = {}
    for path in sorted(paths, key=len):
        for tool in _tools_named(path[-1], authority, listed):
            if not authority.policy.denial(tool.name):
                reached.setdefault(tool.name, ((*path[:-1], tool.name), tool))
    found = [reached[name] for name in sorted(reached)]
    untrusted = [
        UntrustedEntry(path, None if isinstance(tool.untrusted, bool) else tool.untrusted)
        for path, tool in found
        if tool.untrusted
    ]
    if not untrusted:
        return None
    effects = [_effect(path, tool, authority) for path, tool in found if not only_reads(tool)]
    return InfluenceEntry(skill, untrusted, effects) if effects else None


def _tools_named(name: str, authority: Authority, listed: Tools) -> Iterator[Tool[..., Any]]:
    tool, toolset = authority.find(name), authority.toolset_of(name)
    if toolset and any(each.startswith(toolset.prefix) for each in listed):
        yield from (each for each in listed.values() if fnmatchcase(each.name, name))
    elif isinstance(tool, Tool):
        yield tool


def _effect(path: Path, tool: Tool[..., Any], authority: Authority) -> EffectEntry:
    is_exempt = authority.policy.may_be_steered(tool.name)
    is_unlisted = isinstance(tool, Toolset | ToolsetMember)
    fix = None
    if tool.targets is None and not (is_exempt or is_unlisted):
        fix = tool.how_to_declare(tool.parameter_names)
    return EffectEntry(path, tool.targets, is_exempt, is_unlisted, fix)
