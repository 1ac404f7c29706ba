"""The routes from skills to tools, and what admission says of each. Nothing here runs a skill."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct

from actors.calls.result import Rule
from actors.definitions.skill import ActorDefinition
from actors.definitions.tool import Tool
from supervisors.policy.authority import Authority, Lineage, indirect_fix
from supervisors.policy.graph import Graph

MAX_EVERY, MAX_SHORTEST = 10_000, 100_000
_MAX_STEPS = 2_000_000  # judging a route costs its length squared, which a count of routes does not bound

Path = tuple[str, ...]


class BlockedRouteWarning(UserWarning):
    """A skill's `uses` leads to a tool that the skill may not cause."""


class Route(Struct, frozen=True, gc=False):
    path: Path
    allowed: bool
    rule: Rule | None = None
    reason: str | None = None
    fix: str | None = None


def grant_line(tools: Mapping[str, Iterable[str]]) -> str:
    return indirect_fix(tools).text


class Routes:
    """The searches here only pick the routes to show. Every verdict comes from `judge`."""

    def __init__(self, authority: Authority) -> None:
        self.authority, self.graph = authority, authority.graph
        directory = authority.directory
        self.skills = [name for name, found in directory.items() if not isinstance(found, Tool)]
        self.actors = {name for name in self.skills if isinstance(directory[name], ActorDefinition)}
        self.tools = self.graph.mask(directory.keys() - self.skills)
        self._denied = self.graph.mask(authority.denied)

    def judge(self, path: Path) -> Route:
        """Ask admission about each step, with an Actor started by the skill that sends to it."""
        authority, lineage = self.authority, Lineage()
        for name in path:
            callee = authority.directory[name]
            refusal = authority.check_call(lineage, callee)
            if refusal is None and lineage and name in self.actors:
                refusal = authority.check_message(lineage, lineage, callee)
            if refusal:
                # Admission stops at the first obstacle, and behind an Actor there may be more.
                fix = (
                    self._fix(path) if refusal.rule == "indirect" else refusal.fix.text if refusal.fix else ""
                )
                return Route(path, False, refusal.rule, refusal.reason, fix)
            lineage += (authority.grants(callee),)
        return Route(path, True)

    def _fix(self, path: Path) -> str:
        needed, lacking = 0, {}
        for name, callee in zip(path[-2::-1], path[:0:-1], strict=True):
            needed |= self._asks(callee)
            if missing := needed & ~self._allowed[name]:
                lacking[name] = self.graph.names(missing)
        return grant_line(dict(reversed(lacking.items())))

    def _asks(self, name: str) -> int:
        """The tools that everyone above a call to this name must be allowed."""
        reached = self.graph.below[name] if name in self.actors else self.graph.bit[name]
        return reached & self.tools & ~self._denied

    @cached_property
    def _allowed(self) -> dict[str, int]:
        grants = (self.authority.grants(self.authority.directory[name]) for name in self.skills)
        return {each.name: self.graph.mask(each.permitted()) for each in grants}

    @cached_property
    def open(self) -> Graph:
        """The graph without what `deny` closes."""
        denied = self.authority.denied
        if not denied:
            return self.graph
        return Graph(
            {
                name: () if name in denied else self.authority.direct(found).difference(denied)
                for name, found in self.authority.directory.items()
            }
        )

    @cached_property
    def lacking(self) -> dict[str, int]:
        """The tools that each skill needs a grant for. Every `indirect` block comes down to one of these."""
        # An Actor asks for all that it reaches, even by way of a denied skill.
        beyond = {a: more for a in self.actors if (more := self._asks(a) & ~self.open.below[a])}
        found = {}
        for name in self.skills:
            below = self.open.below[name]
            needed = below & self.tools
            for actor, more in beyond.items():
                needed |= more if below & self.graph.bit[actor] else 0
            if missing := needed & ~self._allowed[name]:
                found[name] = missing
        return found

    def blocked(self, skill: str) -> Path:
        """A shortest route that this skill's lack of a grant blocks."""
        missing = self.lacking[skill]
        if self.open.below[skill] & missing:
            return self.open.path(skill, missing)
        path = self.open.path(skill, self.graph.mask(a for a in self.actors if self._asks(a) & missing))
        return path + self.graph.path(path[-1], missing)[1:]

    def every(self) -> list[Path] | None:
        """Every route on which no name repeats, or None if there are too many."""
        graph, found, steps = self.graph, list[Path](), 0
        useful = self.tools | graph.mask(name for name in self.skills if graph.below[name] & self.tools)
        waiting: list[tuple[Path, int]] = [((name,), graph.bit[name]) for name in self.skills]
        while waiting:
            path, on_path = waiting.pop()
            for name in graph.names(graph.direct[path[-1]] & useful & ~on_path):
                steps += (len(path) + 1) ** 2
                if graph.bit[name] & self.tools:
                    found.append((*path, name))
                else:
                    waiting.append(((*path, name), on_path | graph.bit[name]))
            if len(found) > MAX_EVERY or steps > _MAX_STEPS:
                return None
        return found

    def shortest(self) -> tuple[list[Path], bool]:
        """For each skill and tool, a shortest route and a shortest allowed one; and whether all fitted."""
        found: list[Path] = []
        steps = 0
        for tool in self.graph.names(self.tools):
            allowed = self._towards(tool, self.open, granted=True)
            paths = dict.fromkeys([*self._towards(tool, self.graph, granted=False), *allowed])
            for path in sorted(paths, key=len):
                steps += len(path) ** 2
                if len(found) == MAX_SHORTEST or steps > _MAX_STEPS:
                    return found, False
                found.append(path)
        return found, True

    def _towards(self, tool: str, graph: Graph, granted: bool) -> Iterator[Path]:
        """Search backwards. An Actor asks more of those above it, so each demand has its own visits."""
        waiting = deque[tuple[Path, int]]([((tool,), self._asks(tool))])
        seen: dict[int, int] = {}
        answered: set[str] = set()
        while waiting:
            path, needed = waiting.popleft()
            fresh = graph.callers[path[0]] & ~seen.get(needed, 0)
            seen[needed] = seen.get(needed, 0) | fresh
            for name in graph.names(fresh):
                if granted and needed & ~self._allowed[name]:
                    continue
                if name not in answered:
                    answered.add(name)
                    yield (name, *path)
                waiting.append(((name, *path), needed | self._asks(name) if granted else needed))


def blocked_route_warning(authority: Authority) -> BlockedRouteWarning | None:
    routes = Routes(authority)
    if not routes.lacking:
        return None
    route = routes.judge(routes.blocked(next(iter(routes.lacking))))
    more = sum(missing.bit_count() for missing in routes.lacking.values()) > 1
    return BlockedRouteWarning(
        f"Blocked route: {' > '.join(route.path)}\n{route.reason}\nTo allow it: {route.fix}"
        + ("\nTo list every blocked route: orchestrator check FILE.py" if more else "")
    )
