"""What `check` finds in a registry and its policy. `--json` prints these as they are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Literal

from msgspec import Struct

from actors.values.options import suggestion
from orchestrator.check.influence import InfluenceEntry, Tools, influence_on
from supervisors.policy.authority import Authority, is_glob
from supervisors.policy.conditions import AssumedCondition
from supervisors.policy.graph import Graph
from supervisors.policy.routes import Path, Route, Routes, grant_line

MAX_SUGGESTIONS = 100  # each one compares a name with the whole registry
Listing = Literal["all", "shortest", "partial"]


class SkillEntry(Struct):
    name: str
    actor: bool
    entry_point: bool
    denied: bool
    direct: list[str]
    indirect: list[str]
    file: str | None = None
    requests: Sequence[str] = ()
    lacks: Sequence[str] = ()


class ServerEntry(Struct):
    name: str
    summary: str
    enabled: bool
    trusted: bool
    tools: list[str] | None = None


class RulesEntry(Struct):
    file: str
    bytes: int
    paths: Sequence[str]


class ToolEntry(Struct):
    name: str
    denied: bool


class ConditionEntry(Struct):
    option: str
    glob: str
    condition: str
    names: list[str]
    note: str = ""


class CheckFinding(Struct):
    kind: Literal[
        "blocked",
        "unknown",
        "unmatched",
        "cycle",
        "file",
        "lacks",
        "server",
        "settings",
        "rules",
        "unread",
        "sandbox",
    ]
    message: str
    fix: str
    path: tuple[str, ...] = ()
    names: Sequence[str] = ()
    severity: Literal["error", "note"] = "error"
    file: str | None = None
    line: int | None = None


class CheckReport(Struct):
    """The result of a check. A problem with the severity `error` makes the command exit with 1.

    `skills` and `problems` are always complete. Routes multiply in a dense app, so `routes_listed` says
    what `routes` holds:
    - `all`: every route on which no name repeats, up to 10,000.
    - `shortest`: for each skill and tool, a shortest route and a shortest allowed one, up to 100,000.
    - `partial`: the same, for the tools that fit.

    An Actor is assumed to be started by the skill that sends to it. A `Ref` that is passed on is checked
    only when it is used.
    """

    skills: list[SkillEntry]
    tools: list[ToolEntry]
    problems: list[CheckFinding]
    routes: list[Route]
    routes_listed: Listing
    servers: Sequence[ServerEntry] = ()
    rules: Sequence[RulesEntry] = ()
    conditions: Sequence[ConditionEntry] = ()
    sandbox: str | None = None
    """Whether the shell's sandbox works, if anybody has the shell."""
    influence: Sequence[InfluenceEntry] = ()

    @property
    def errors(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)


def report_on(
    authority: Authority, entry_points: Collection[str], offered: Tools | None = None
) -> CheckReport:
    """`offered` has the tools of the servers that were started."""
    routes, graph, denied = Routes(authority), authority.graph, authority.denied
    skills = [
        SkillEntry(
            name,
            name in routes.actors,
            name in entry_points,
            name in denied,
            sorted(graph.names(graph.direct[name])),
            sorted(graph.names(graph.below[name] & ~graph.direct[name] & ~graph.bit[name])),
        )
        for name in sorted(routes.skills, key=lambda name: (name not in entry_points, name))
    ]
    tools = sorted(graph.names(routes.tools))
    blocked = [routes.blocked(name) for name in sorted(routes.lacking)]
    problems = [*(_blocked(routes, path) for path in blocked), *_misnamed(routes, tools), *_cycles(routes)]
    listed: Listing = "all"
    if (paths := routes.every()) is None:
        paths, fitted = routes.shortest()
        listed = "shortest" if fitted else "partial"
    shown = [routes.judge(path) for path in sorted(paths)]
    entries = [ToolEntry(name, name in denied) for name in tools]
    report = CheckReport(
        skills, entries, problems, shown, listed, conditions=list(condition_entries(authority))
    )
    allowed: dict[str, list[Path]] = defaultdict(list)
    for route in shown:
        allowed[route.path[0]] += [route.path] if route.allowed else []
    found = (influence_on(name, allowed[name], authority, offered or {}) for name in sorted(entry_points))
    report.influence = list(filter(None, found))
    return report


def condition_entries(authority: Authority) -> Iterator[ConditionEntry]:
    for each in authority.policy.conditions:
        note = f"Always true, since {each.why}." if isinstance(each, AssumedCondition) else ""
        yield ConditionEntry(each.option, each.glob, str(each), sorted(authority.matching(each.glob)), note)


def some(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def _blocked(routes: Routes, path: Path) -> CheckFinding:
    skill = path[0]
    tools = sorted(routes.graph.names(routes.lacking[skill]))
    message = f"{skill!r} may not cause {some([repr(tool) for tool in tools])}, which its uses lead to."
    return CheckFinding("blocked", message, f"To allow it: {grant_line({skill: tools})}", path, tools)


def _misnamed(routes: Routes, tools: list[str]) -> Iterator[CheckFinding]:
    authority, policy = routes.authority, routes.authority.policy
    known = {"skill": routes.skills, "tool": tools, "skill or tool": list(authority.directory)}
    written = [
        (f"The uses of {name!r}", (name,), use, "skill or tool")
        for name in sorted(routes.skills)
        for use in authority.directory[name].uses
        if isinstance(use, str)
    ]
    checks: list[tuple[str, tuple[str, ...], str, str]] = [
        *written,
        *(("Policy(indirect=)", (), key, "skill") for key in policy.indirect),
        *(("Policy(indirect=)", (), glob, "tool") for globs in policy.indirect.values() for glob in globs),
        *(
            (f"Policy({key}=)", (), glob, "skill or tool")
            for key, glob in policy.entries()
            if key != "indirect"
        ),
    ]
    members = {kind: set(names) for kind, names in known.items()}

    @cache
    def nearest(name: str, kind: str) -> str:
        return suggestion(name, known[kind]) if nearest.cache_info().currsize < MAX_SUGGESTIONS else ""

    for where, path, name, kind in dict.fromkeys(checks):
        on_server = kind != "skill" and authority.toolset_of(name)  # only the server knows
        if not on_server and members[kind].isdisjoint(authority.names([name])):
            name = name.encode(errors="backslashreplace").decode()  # JSON cannot hold a lone surrogate
            verb = "matches" if is_glob(name) else "is the name of"
            yield CheckFinding(
                "unmatched" if is_glob(name) or not path else "unknown",
                f"{where}: {name!r} {verb} no {kind}.{nearest(name, kind)}",
                f"Correct it, remove it, or pass the {kind} to Orchestrator([...]).",
                path,
                [name],
            )


def _cycles(routes: Routes) -> Iterator[CheckFinding]:
    """A circle written out by name is an error. One that a glob or an Actor closes is often meant."""
    authority = routes.authority
    plain = [name for name in routes.skills if name not in routes.actors and name not in authority.denied]
    named = Graph(
        {
            name: authority.names(
                use for use in authority.directory[name].uses if not (isinstance(use, str) and is_glob(use))
            )
            for name in plain
        }
    )
    written = named.circles()
    for group in written:
        path = named.path(group[0], named.bit[group[0]])
        fix = "Remove one of these from uses=, or move the shared step into a skill of its own."
        yield CheckFinding("cycle", _circle(group), fix, path, group)
    graph = routes.open
    for group in graph.circles():
        if len(group) > 1 and group not in written:
            first = group[0]
            second = next(graph.names(graph.direct[first] & graph.mask(group[1:])))
            fix = "Nothing needs to change unless they do: a call that closes the circle is refused."
            path = (first, *graph.path(second, graph.bit[first]))
            yield CheckFinding("cycle", _circle(group), fix, path, group, "note")


def _circle(group: list[str]) -> str:
    who = some([repr(name) for name in group])
    return f"{who} can call each other." if len(group) > 1 else f"{who} lists itself in its uses."
