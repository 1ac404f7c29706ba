"""Who may call what. These are pure decisions over the registry and the policy."""

import fnmatch
import json
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.result import Fix
from actors.definitions.judge import SourceJudge
from actors.definitions.mini_agent import AgentSkill, AgentSpec
from actors.definitions.restrictions import Restriction
from actors.definitions.skill import Definition, Skill, Use, WithTools
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.options import suggestion
from supervisors.policy.graph import Graph
from supervisors.policy.policy import Policy, denied_by_name
from supervisors.policy.refusal import Refusal

Directory = Mapping[str, Definition]
"""Looks up what a name stands for."""


class Grants(Struct, frozen=True, eq=False, gc=False):
    """What one skill or MiniAgent may call, and which tools it may cause further down."""

    name: str
    direct: frozenset[str]
    with_tools: frozenset[str]
    by_policy: frozenset[str]
    is_agent: bool = False
    skill: AgentSkill | None = None
    restrictions: tuple[Restriction, ...] = ()

    @property
    def own(self) -> tuple[Tool[..., Any], ...]:
        return self.skill.own_tools if self.skill else ()

    def lists(self, name: str) -> bool:
        return name in self.direct or _covers(self.direct, name)

    def allows(self, tool: str) -> bool:
        exactly = tool in self.direct or tool in self.with_tools or tool in self.by_policy
        return exactly or any(
            _covers(names, tool) for names in (self.direct, self.with_tools, self.by_policy)
        )

    def permitted(self) -> frozenset[str]:
        """Every name that `allows` accepts."""
        return self.direct | self.with_tools | self.by_policy


Lineage = tuple[Grants, ...]
"""The grants of everyone on a path, root first. It is empty for the operator, who may call anything."""


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def _covers(names: frozenset[str], name: str) -> bool:
    """Globs stay unexpanded only within a toolset, whose tools are not known yet."""
    prefix, dot, _ = name.partition(".")
    return bool(dot) and any(
        fnmatch.fnmatchcase(name, glob) for glob in names if glob.startswith(prefix + dot)
    )


def covering(policy: Policy, directory: Directory) -> Policy:
    """Extend a policy to the tools that would be a way round it, as grep is for read_file."""
    tools = (each for each in directory.values() if isinstance(each, Tool))
    like = {tool.name: tool.restricted_like for tool in tools if tool.restricted_like}
    return policy.covering(like) if like else policy


class Authority:
    def __init__(self, directory: Directory, policy: Policy) -> None:
        self.directory = directory
        self.policy = policy = covering(policy, directory)
        self.denied = {name: glob for name in directory if (glob := policy.denial(name))}
        self._grants: dict[str, Grants] = {}
        self._direct: dict[str, frozenset[str]] = {}
        self._reach: dict[str, frozenset[str]] = {}
        # Bounded, since a model that spawns agents may write globs too.
        self.matching = lru_cache(4096)(lambda glob: tuple(fnmatch.filter(directory, glob)))

    def toolset_of(self, name: str) -> Toolset | None:
        found = self.directory.get(name.partition(".")[0] + ".*") if "." in name else None
        return found if isinstance(found, Toolset) else None

    def find(self, name: str, lineage: Lineage = ()) -> Definition | None:
        """What a name means to the last of this lineage."""
        for tool in lineage[-1].own if lineage else ():
            if tool.name == name:
                return tool
        if (found := self.directory.get(name)) is None and (toolset := self.toolset_of(name)):
            return ToolsetMember(toolset, name)
        return found

    def names(self, uses: Iterable[Use]) -> frozenset[str]:
        names: set[str] = set()
        for use in uses:
            if isinstance(use, str):
                names.update(self.matching(use) if is_glob(use) else [use])
                if self.toolset_of(use):
                    names.add(use)
            elif isinstance(use, Toolset):
                names.update(self.matching(use.name))
            else:
                names.add(use.skill.name if isinstance(use, WithTools) else use.name)
        return frozenset(names)

    def direct(self, definition: Definition) -> frozenset[str]:
        if (known := self._direct.get(definition.name)) is None:
            known = self._direct[definition.name] = self.names(definition.uses)
        return known

    @cached_property
    def graph(self) -> Graph:
        return Graph({name: self.direct(definition) for name, definition in self.directory.items()})

    @cached_property
    def may_hold(self) -> bool:
        """Whether any call could need approval."""
        tools = (each for each in self.directory.values() if isinstance(each, Tool))
        return bool(self.policy.approve or self.policy.conditions) or any(
            tool.changes_files for tool in tools
        )

    def reach(self, name: str) -> frozenset[str]:
        """Every tool that `uses` leads to from this name, over any number of steps."""
        if name not in self._reach:
            below = self.graph.names(self.graph.below.get(name, 0))
            self._reach[name] = frozenset(n for n in below if isinstance(self.directory[n], Tool))
        return self._reach[name]

    def _wide(self, uses: Iterable[Use]) -> frozenset[str]:
        return frozenset().union(*(self.reach(u.skill.name) for u in uses if isinstance(u, WithTools)))

    def grants(self, skill: Definition) -> Grants:
        if (known := self._grants.get(skill.name)) is None:
            by_policy = self.names(self.policy.grants_to(skill.name))
            agent = skill if isinstance(skill, AgentSkill) else None
            lent = agent.indirect if agent else ()
            wide = self._wide([*skill.uses, *lent]) | self.names(lent)
            known = Grants(
                skill.name, self.direct(skill), wide, by_policy, restrictions=skill.restrictions, skill=agent
            )
            self._grants[skill.name] = known
        return known

    def agent_grants(self, spec: AgentSpec, lineage: Lineage) -> Grants:
        """Its name is only a label, so the policy grants that it holds are its spawner's."""
        direct = self.names(spec.uses)
        if lineage:  # a glob picks among what the spawner has
            narrower = (name for name in lineage[-1].direct if _covers(direct, name))
            direct = frozenset(filter(lineage[-1].lists, direct)).union(narrower)
        by_policy = lineage[-1].by_policy if lineage else frozenset()
        wide = self._wide(spec.uses)
        # An agent that a SKILL.md spawns does that skill's work, so it reads the skill's files too.
        skill = lineage[-1].skill if lineage and not isinstance(spec, SourceJudge) else None
        lent = lineage[-1].with_tools if skill else frozenset()
        return Grants(
            spec.name,
            direct,
            wide | lent,
            by_policy,
            is_agent=True,
            skill=skill,
            restrictions=spec.restrictions,
        )

    def check_call(self, lineage: Lineage, callee: Definition | str) -> Refusal | None:
        name = callee if isinstance(callee, str) else callee.name
        registered = self.find(name, lineage)
        if registered is not callee and (refusal := self._check_name(lineage, callee)):
            return refusal
        assert registered is not None
        unlisted = registered is not self.directory.get(name)
        if denial := self.policy.denial(name) if unlisted else self.denied.get(name):
            return denied_by_name(name, denial)
        if not lineage or registered in lineage[-1].own:
            return None
        # Actors are compared by instance, when a message is sent.
        if isinstance(registered, Skill) and self.grants(registered) in lineage:
            return Refusal(
                "cycle",
                f"{name!r} is already on this path, so the call could loop for ever.\n"
                "Return to it with a result instead, or move the shared step into a skill of its own.",
            )
        if not lineage[-1].lists(name):
            return _undeclared(lineage[-1], name)
        return _check_tool(lineage, name) if isinstance(registered, Tool) else None

    def check_agent(self, lineage: Lineage, spec: AgentSpec) -> Refusal | None:
        for use in spec.uses:
            callee = use.skill if isinstance(use, WithTools) else use
            name = callee if isinstance(callee, str) else callee.name
            if is_glob(name) or (lineage and any(tool.name == name for tool in lineage[-1].own)):
                continue
            if refusal := self._check_name(lineage, callee):
                return refusal
            if lineage and not lineage[-1].lists(name):
                refusal = _undeclared(lineage[-1], name)
                return replace(
                    refusal, reason=f"A MiniAgent gets only what its spawner has. {refusal.reason}"
                )
        return None

    def check_message(self, sender: Lineage, starter: Lineage, actor: Definition) -> Refusal | None:
        """An Actor remembers, so what one party tells it could be acted on with the other's rights."""
        for tool in sorted(self.reach(actor.name) - self.denied.keys()):
            for lineage in (sender, starter):
                if refusal := _check_tool((*lineage, self.grants(actor)), tool):
                    return replace(
                        refusal, reason=f"The Actor {actor.name!r} reaches {tool!r}. {refusal.reason}"
                    )
        return None

    def _check_name(self, lineage: Lineage, callee: Definition | str) -> Refusal | None:
        name = callee if isinstance(callee, str) else callee.name
        registered = self.find(name)
        if registered is not None:
            twins = isinstance(callee, ToolsetMember) and callee.toolset is self.toolset_of(name)
            if isinstance(callee, str) or callee is registered or twins:
                return None
            return Refusal(
                "undeclared", f"Another object is registered as {name!r}.\nGive this one its own name=."
            )
        if lineage and name not in lineage[-1].direct and not isinstance(callee, str):
            return _undeclared(lineage[-1], name)
        known = self.directory.keys() & lineage[-1].direct if lineage else self.directory
        reason = f"No skill or tool named {name!r} is registered.{suggestion(name, known)}"
        if lineage and lineage[-1].skill:
            return _not_granted(reason, name)
        fix = Fix("uses", name, "list the object in uses=, or pass it to Orchestrator([...])")
        return Refusal("undeclared", reason, fix)


def _not_granted(reason: str, name: str) -> Refusal:
    """For a SKILL.md skill, which has no `uses` to edit."""
    rule = "A skill file gets only what it is granted. If it lists its tools, it must list this one too."
    return Refusal(
        "undeclared", f"{reason} {rule}", Fix("grant", name, f"load_skills(grant=[..., {name!r}])")
    )


def _undeclared(caller: Grants, name: str) -> Refusal:
    if caller.skill:
        return _not_granted(f"{caller.name!r} may not call {name!r}.", name)
    where = "MiniAgent" if caller.is_agent else "@skill"
    fix = Fix("uses", name, f"{where}(uses=[..., {name}])")
    return Refusal("undeclared", f"{caller.name!r} does not list {name!r} in its uses.", fix)


def indirect_fix(tools: Mapping[str, Iterable[str]]) -> Fix:
    grants = {skill: sorted(names) for skill, names in tools.items()}
    return Fix("indirect", grants, f"Policy(indirect={json.dumps(grants, ensure_ascii=False)})")


def _check_tool(lineage: Lineage, tool: str) -> Refusal | None:
    lacking = [index for index, grants in enumerate(lineage[:-1]) if not grants.allows(tool)]
    if not lacking:
        return None
    # A MiniAgent holds the policy grants of the nearest skill above it.
    holders = [next((g.name for g in lineage[index::-1] if not g.is_agent), None) for index in lacking]
    first, through = lineage[lacking[0]], lineage[lacking[0] + 1]
    if None in holders:
        delegate = next(grants.name for grants in lineage if not grants.is_agent)
        fix = Fix("uses", f"{delegate}.with_tools", f"MiniAgent(uses=[{delegate}.with_tools])")
    else:
        fix = indirect_fix({holder: [tool] for holder in holders if holder})
    return Refusal("indirect", f"{first.name!r} may not cause {tool!r}, even through {through.name!r}.", fix)
