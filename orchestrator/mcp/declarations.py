"""What the operator says of MCP tools: which results are untrusted, and which arguments are targets."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self, TypeVar

from actors.values.options import strings, suggestion

T = TypeVar("T")
Untrusted = bool | Mapping[str, bool | Sequence[str]]
Targets = Sequence[str] | Mapping[str, Sequence[str]]


class Shape(NamedTuple):
    """The names of a tool's parameters and of its result's fields. Empty where a schema leaves them open."""

    parameters: Collection[str]
    fields: Collection[str]


@dataclass(frozen=True)
class Declarations:
    """Keys are a server's own names for its tools, or globs. `in_toml` is where the operator writes them."""

    server: str
    untrusted: Mapping[str, bool | tuple[str, ...]]
    targets: Mapping[str, tuple[str, ...] | None]
    in_toml: bool = False

    def with_added(self, untrusted: Untrusted | None, targets: Targets | None) -> Self:
        """Raises `TypeError`."""
        if not isinstance(untrusted, bool | Mapping | None):
            raise TypeError(
                "untrusted is true, false, or a mapping from tools to that or to a list of fields"
            )
        results = {
            tool: each if isinstance(each, bool) else strings(f"untrusted for {tool!r}", each)
            for tool, each in _by_tool("untrusted", untrusted).items()
        }
        named = {
            tool: strings(f"targets for {tool!r}", each)
            for tool, each in _by_tool("targets", targets).items()
        }
        return replace(self, untrusted={**self.untrusted, **results}, targets={**self.targets, **named})

    @property
    def has_untrusted(self) -> bool:
        return "*" not in self.untrusted or any(self.untrusted.values())

    def untrusted_of(self, tool: str) -> bool | tuple[str, ...]:
        return next(_entries_for(tool, self.untrusted), True)

    def targets_of(self, tool: str, parameters: Collection[str] | None = None) -> tuple[str, ...] | None:
        """A glob that names none of a tool's parameters was written for other tools, and is passed over."""
        for names in _entries_for(tool, self.targets):
            if not names or parameters is None or tool in self.targets:
                return names
            if own := tuple(name for name in names if name in parameters):
                return own
        return None

    def checked(self, tools: Mapping[str, Shape]) -> tuple[Self, list[str]]:
        """These with each mistaken entry at its default, so that a typo opens nothing, and the mistakes."""
        mistakes: list[str] = []
        untrusted, targets = dict(self.untrusted), dict(self.targets)
        for key, fields in self.untrusted.items():
            known = {name: shape.fields for name, shape in tools.items()}
            if found := list(_mistakes(key, () if isinstance(fields, bool) else fields, known, "field")):
                untrusted[key] = True
                mistakes += (f"{self._place('untrusted')}: {each}" for each in found)
        for key, names in self.targets.items():
            known = {name: shape.parameters for name, shape in tools.items()}
            if found := list(_mistakes(key, names or (), known, "parameter")):
                targets[key] = None
                mistakes += (f"{self._place('targets')}: {each}" for each in found)
        return replace(self, untrusted=untrusted, targets=targets), mistakes

    def _place(self, option: str) -> str:
        return f"mcp.{self.server}.{option}" if self.in_toml else f"MCPServer({self.server!r}, {option}=)"

    def line_for(self, tool: str, targets: Sequence[str]) -> str:
        """What would declare these targets."""
        if self.in_toml:
            key, names = (json.dumps(part, ensure_ascii=False) for part in (tool, list(targets)))
            return f"{key} = {names} under [mcp.{self.server}.targets] in orchestrator.toml"
        return f"MCPServer({self.server!r}, ..., targets={ {tool: list(targets)}!r})"


def _by_tool(option: str, given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return dict(zip(strings(f"A key of {option}", given), given.values(), strict=True))
    return {} if given is None else {"*": given}


def _entries_for(tool: str, entries: Mapping[str, T]) -> Iterator[T]:
    """Its own name first, then the globs as they were written, and the whole server last."""
    keys = sorted(entries, key=lambda key: (key != tool, key == "*"))
    return (entries[key] for key in keys if key == tool or fnmatchcase(tool, key))


def _mistakes(
    key: str, names: Iterable[str], tools: Mapping[str, Collection[str]], kind: str
) -> Iterator[str]:
    matched = [known for tool, known in tools.items() if fnmatchcase(tool, key)]
    if not matched and key != "*":
        yield f"the server has no tool {key!r}.{suggestion(key, tools)}"
    known = list(dict.fromkeys(name for each in matched for name in each))
    is_open = not known or (kind == "field" and not all(matched))
    for name in () if is_open else names:
        if name not in known:
            hint = suggestion(name, known) or f" There are: {', '.join(known[:20])}."
            yield f"{key!r} has no {kind} {name!r}.{hint}"
