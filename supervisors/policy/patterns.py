"""Whether a tool's arguments fit the patterns of everyone on the path."""

from collections.abc import Iterator, Mapping
from typing import Any

from actors.calls.result import Fix
from actors.definitions.restrictions import Restriction
from actors.definitions.tool import Tool
from supervisors.policy.authority import Grants, Lineage
from supervisors.policy.refusal import Refusal


def check_patterns(lineage: Lineage, tool: Tool[..., Any], arguments: Mapping[str, Any]) -> Refusal | None:
    for pattern, place in tool.denied_patterns:
        if tool.may_fit(arguments, pattern):
            return _denied(f"{place} denies", f"{tool.name}({pattern})", str(place))
    for grants in lineage:  # every tool call comes by here, and few have a pattern on their path
        if grants.restrictions:
            return _check_path(lineage, tool, arguments)
    return None


def _check_path(lineage: Lineage, tool: Tool[..., Any], arguments: Mapping[str, Any]) -> Refusal | None:
    for holder, rule in _binding(lineage, tool.name):
        if rule.kind == "disallowed":
            for pattern, word in zip(rule.patterns, rule.words, strict=True):
                if tool.may_fit(arguments, pattern):
                    return _denied(f"{holder.name!r} disallows", word, "its disallowed-tools")
        elif rule.kind != "favoured" and not tool.fits(arguments, rule.patterns):
            return _beyond(holder, rule, tool, arguments)
    return None


def is_granted_by_pattern(lineage: Lineage, tool: Tool[..., Any], arguments: Mapping[str, Any]) -> bool:
    """Whether the operator has named this very call. A pattern that a file only asks for does not count."""
    granted = (rule for _, rule in _binding(lineage, tool.name) if rule.kind in ("granted", "favoured"))
    return any(tool.fits(arguments, rule.patterns) for rule in granted)


def _binding(lineage: Lineage, tool: str) -> Iterator[tuple[Grants, Restriction]]:
    """An agent that is spawned has its spawner on its path, and so can do no more than that one."""
    for index, grants in enumerate(lineage):
        for rule in grants.restrictions:
            is_lent = tool in grants.by_policy or (tool in grants.with_tools and not rule.is_firm)
            if rule.tool == tool and not (is_lent and any(not g.is_agent for g in lineage[index + 1 :])):
                yield grants, rule


def _denied(who: str, word: str, place: str) -> Refusal:
    reason = f"{who} {word}, and this call does that, or is written so that it cannot be ruled out."
    return Refusal("denied", f"{reason}\nTo allow it: remove that entry from {place}")


def _beyond(holder: Grants, rule: Restriction, tool: Tool[..., Any], arguments: Mapping[str, Any]) -> Refusal:
    word = f"{tool.name}({tool.pattern_for(arguments)})"
    reason = f"{holder.name!r} may use only {', '.join(rule.words)[:1000]}. {tool.how_patterns_fit}".strip()
    if rule.kind == "requested":
        return Refusal("undeclared", f"{reason}\nTo allow it: add {word} to its allowed-tools")
    option = (
        "load_skills(grant=" if holder.skill else "MiniAgent(uses=" if holder.is_agent else "@skill(uses="
    )
    is_by_operator = holder.skill is not None or holder.is_agent
    return Refusal(
        "undeclared", reason, Fix("grant" if is_by_operator else "uses", word, f"{option}[..., {word!r}])")
    )
