"""The report of `check` as a tree for people, and as a Mermaid flowchart."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import typer

from orchestrator.check.influence import EffectEntry, InfluenceEntry
from orchestrator.check.report import CheckReport, SkillEntry, some
from orchestrator.runs.text import counted, inert
from supervisors.policy.routes import Route

ROUTES_PER_SKILL = 30
Paint = Callable[[str, str], str]

_LISTINGS = {
    "shortest": "There are too many routes to list: each skill shows only its shortest ones to each tool.",
    "partial": "There are too many routes to list: only the shortest ones to some of the tools are shown.",
}
_TITLES = {
    "blocked": "blocked route",
    "unknown": "unknown name",
    "unmatched": "no match",
    "cycle": "possible cycle",
    "file": "skill file",
    "lacks": "not granted",
    "server": "MCP server",
    "settings": "not enforced",
    "rules": "project rules",
    "unread": "not read",
    "sandbox": "no sandbox",
}


def tree(report: CheckReport, colour: bool) -> str:
    def paint(text: str, shade: str) -> str:
        if not colour or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
            return inert(text)
        style: dict[str, Any] = {shade: True} if shade in ("bold", "dim") else {"fg": shade}
        return typer.style(inert(text), **style)

    by_skill: dict[str, list[Route]] = defaultdict(list)
    for route in report.routes:
        by_skill[route.path[0]].append(route)
    lines: list[str] = []
    if report.rules:
        lines.append(paint("Project rules", "bold"))
        for each in report.rules:
            scope = f", for {some(each.paths)}" if each.paths else ""
            lines.append(inert(f"  {each.file}") + paint(f"  {counted(each.bytes, 'byte')}{scope}", "dim"))
        lines.append("")
    if report.sandbox:
        lines += [f"{paint('Shell sandbox', 'bold')}  {report.sandbox}", ""]
    for skill in report.skills:
        lines += [*_skill(skill, by_skill[skill.name], paint), ""]
    if report.conditions:
        lines += [paint("Conditions", "bold"), *_conditions(report, paint), ""]
    for entry in report.influence:
        lines += [*_influence(entry, paint), ""]
    for server in report.servers:
        marks = ["MCP server", "enabled" if server.enabled else "not enabled", *["trusted"] * server.trusted]
        lines += [
            paint(server.name, "bold") + paint(f"  {', '.join(marks)}", "dim"),
            f"  {inert(server.summary)}",
        ]
        lines += (
            [""] if server.tools is None else [inert(f"  offers {some(server.tools, 40) or 'nothing'}"), ""]
        )
    for problem in report.problems:
        title = f"{problem.severity.capitalize()}, {_TITLES[problem.kind]}"
        path = f": {' > '.join(problem.path)}" if len(problem.path) > 1 else ""
        if problem.file:
            path = f": {problem.file}:{problem.line}" if problem.line else f": {problem.file}"
        lines.append(paint(title, "red" if problem.severity == "error" else "yellow") + inert(path))
        lines += [*(f"  {inert(text)}" for text in (problem.message, problem.fix) if text), ""]
    if report.routes_listed != "all":
        lines.append(f"{_LISTINGS[report.routes_listed]} The list of problems is complete.")
    totals = [
        counted(len(report.skills), "skill"),
        counted(len(report.tools), "tool"),
        counted(len(report.routes), "route"),
        counted(report.errors, "error") or "no errors",
        counted(len(report.problems) - report.errors, "note"),
    ]
    return "\n".join([*lines, " · ".join(filter(None, totals))])


def _conditions(report: CheckReport, paint: Paint) -> Iterator[str]:
    for each in report.conditions:
        names = paint(f"  ({some(each.names)})", "dim") if each.names not in ([], [each.glob]) else ""
        yield inert(f"  {each.option} {each.glob} when: {' '.join(each.condition.split())}") + names
        if each.note:
            yield paint(f"    {each.note}", "dim")


def _influence(entry: InfluenceEntry, paint: Paint) -> Iterator[str]:
    yield paint(f"Untrusted text in {entry.skill}", "bold")
    for source in entry.untrusted[:ROUTES_PER_SKILL]:
        fields = paint(f"  in {some(source.fields)}", "dim") if source.fields else ""
        yield inert(f"  from {' > '.join(source.path[1:])}") + fields
    for effect in entry.effects[:ROUTES_PER_SKILL]:
        yield inert(f"  to   {' > '.join(effect.path[1:])}  ") + paint(*_guard(effect))
        if effect.fix:
            yield paint(f"         To declare them, choose from: {effect.fix}", "dim")
    if rest := len(entry.untrusted[ROUTES_PER_SKILL:]) + len(entry.effects[ROUTES_PER_SKILL:]):
        yield paint(f"  … and {counted(rest, 'more tool')}, in --json", "dim")


def _guard(effect: EffectEntry) -> tuple[str, str]:
    """What stands between untrusted text and this effect, and the shade to say it in."""
    if effect.exempt:
        return "exempt by allow_steered", "yellow"
    if effect.targets is not None:
        return (f"targets: {some(effect.targets)}" if effect.targets else "has no targets"), "dim"
    if effect.unlisted:
        return "--start-mcp shows its effects and their targets", "dim"
    return "declares no targets, so every argument is one", "yellow"


def _skill(skill: SkillEntry, routes: list[Route], paint: Paint) -> Iterator[str]:
    marks = {"entry point": skill.entry_point, "Actor": skill.actor, "denied": skill.denied}
    tags = ", ".join(mark for mark, applies in marks.items() if applies)
    yield paint(skill.name, "bold") + (paint(f"  {tags}", "dim") if tags else "")
    if skill.file:
        yield paint(f"  from {skill.file}", "dim")
    if skill.requests:
        yield inert(f"  asks for {some(skill.requests, 20)}")
    if skill.lacks:
        yield paint(f"  lacks {some(skill.lacks, 20)}", "yellow")
    shown = sorted(routes, key=lambda route: (route.allowed, len(route.path)))[:ROUTES_PER_SKILL]
    shown.sort(key=lambda route: route.path)
    rows: list[tuple[int, str, str]] = []  # depth, text, and a line to go under it
    previous: tuple[str, ...] = (skill.name,)
    for route in shown:
        shared = next(at for at, name in enumerate(route.path) if previous[at : at + 1] != (name,))
        rows += [(depth, inert(route.path[depth]), "") for depth in range(shared, len(route.path) - 1)]
        rows.append((len(route.path) - 1, *_leaf(route, paint)))
        previous = route.path
    if len(routes) > len(shown):
        rows.append(
            (1, paint(f"… and {counted(len(routes) - len(shown), 'more route')}, in --json", "dim"), "")
        )
    drawn = {name for route in shown for name in route.path}
    for label, names in (("also uses", skill.direct), ("also reaches", skill.indirect)):
        if rest := [name for name in names if name not in drawn]:
            rows.append(
                (1, paint(f"{label if shown else label.removeprefix('also ')} {some(rest)}", "dim"), "")
            )
    yield from _branches(rows or [(1, paint("uses nothing else", "dim"), "")])


def _leaf(route: Route, paint: Paint) -> tuple[str, str]:
    tool = route.path[-1]
    if route.allowed:
        return f"{paint('✓', 'green')} {inert(tool)}", ""
    fix = paint(f"To allow it: {route.fix}", "dim")
    if route.rule == "denied":
        return paint(f"⊘ {tool}  denied", "yellow"), fix
    return paint(f"✗ {tool}", "red") + f"  {inert(route.reason or '')}", fix


def _branches(rows: list[tuple[int, str, str]]) -> list[str]:
    """Drawn from the bottom up, where it is known which levels go on."""
    lines: list[str] = []
    going_on: set[int] = set()
    for depth, text, under in reversed(rows):
        stem = "".join("│  " if level in going_on else "   " for level in range(1, depth))
        if under:
            lines.append(f"{stem}{'│' if depth in going_on else ' '}    {under}")
        lines.append(f"{stem}{'├─' if depth in going_on else '└─'} {text}")
        going_on = {level for level in going_on if level < depth} | {depth}
    return lines[::-1]


def mermaid(report: CheckReport) -> str:
    """Names appear only in quoted labels, never as ids."""
    ids = {skill.name: f"s{index}" for index, skill in enumerate(report.skills)}
    ids |= {tool.name: f"t{index}" for index, tool in enumerate(report.tools)}
    lines = [f"{ids[s.name]}[{_label(s.name)}]{':::denied' * s.denied}" for s in report.skills]
    lines += [f"{ids[t.name]}([{_label(t.name)}]){':::denied' * t.denied}" for t in report.tools]
    lines += [f"{ids[skill.name]} --> {ids[name]}" for skill in report.skills for name in skill.direct]
    for index, problem in enumerate(report.problems):
        if problem.kind == "blocked":
            lines += [f"{ids[problem.path[0]]} -. blocked .-x {ids[tool]}" for tool in problem.names]
        elif problem.kind in ("unknown", "unmatched"):
            source = f"{ids[problem.path[0]]} -. {_TITLES[problem.kind]} .-> " if problem.path else ""
            text = problem.names[0] if problem.path else problem.message
            lines.append(f"{source}p{index}[{_label(text)}]:::problem")
    lines += ["classDef denied stroke:#b80,stroke-dasharray:4", "classDef problem stroke:#d22,color:#d22"]
    return "\n    ".join(["flowchart LR", *lines])


def _label(text: str) -> str:
    """Mermaid reads HTML, Markdown and icons in a label, so punctuation goes in as character codes."""
    coded = re.sub(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", inert(text))
    return f'"{coded or " "}"'
