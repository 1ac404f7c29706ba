"""What each skill gets: that part of its request which the operator has granted."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TypeAlias
from weakref import WeakValueDictionary

from msgspec.structs import replace

from actors.agent.toolbox import SPAWN
from actors.definitions.restrictions import Restriction, patterns_by_tool, split_pattern
from actors.definitions.skill import Narrowed, Use, Uses, WithTools, read_uses, without_patterns
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.options import suggestion
from orchestrator.skillfiles.skill import FileSkill
from orchestrator.workspace import TOOL_NAMES, commands
from supervisors.approval.middleware import ASK_USER
from supervisors.execution.abilities import ABILITIES
from supervisors.policy.authority import is_glob

Grant: TypeAlias = Uses | Mapping[str, Uses]

_COMMON = {
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
    "multiedit": "edit_file",
    "glob": "glob",
    "grep": "grep",
    "bash": "bash",
}
# These match in letter case too, since a user's own tool may well be called task or agent.
_ABILITIES = {"AskUserQuestion": ASK_USER.name, "Task": SPAWN, "Agent": SPAWN}
_MOST_COMPARED = 100  # looking for a near name costs every skill a pass over all the others
_LONGEST = 128
_NAME = re.compile(rf"[\w.:/*-]{{1,{_LONGEST}}}")
# The registry takes one object for a name, however many skills ask for it.
_members: WeakValueDictionary[tuple[Toolset, str], ToolsetMember] = WeakValueDictionary()


def registry_name(word: str) -> str:
    word = word.removesuffix("(*)")
    if (pattern := command_pattern(word)) is not None:
        return f"bash({pattern})"
    if word.startswith("mcp__"):
        server, _, tool = word.removeprefix("mcp__").partition("__")
        return f"{server}.{tool or '*'}"
    return _ABILITIES.get(word) or _COMMON.get(word.lower(), word)


def command_pattern(word: str) -> str | None:
    """The `git:*` of `Bash(git:*)`. No other tool takes patterns."""
    name, pattern = split_pattern(word)
    return pattern if name.lower() == "bash" else None


def restricted_names(word: str) -> list[str]:
    """What a restriction covers. `Bash` stands for both ways to run a program."""
    name = registry_name(word)
    return [name, "run_script"] if name == "bash" and word != "bash" else [name]


def name_of(use: Use) -> str:
    return use if isinstance(use, str) else use.skill.name if isinstance(use, WithTools) else use.name


def _within(name: str, glob: str) -> bool:
    """Whether all that `name` stands for fits `glob`. In doubt, no."""
    if not is_glob(name):
        return fnmatchcase(name, glob)
    return name == glob or (glob.endswith("*") and not is_glob(glob[:-1]) and name.startswith(glob[:-1]))


def _met(request: str, granted: Iterable[Use]) -> list[Use]:
    found: list[Use] = []
    for use in granted if _NAME.fullmatch(request) else ():
        if _within(name_of(use), request):
            found.append(use)
        elif isinstance(use, str) and _within(request, use):
            found.append(request)
        elif isinstance(use, Toolset) and _within(request, use.name):
            found.append(_members.setdefault((use, request), ToolsetMember(use, request)))
    return found


def _overlaps(name: str, other: str) -> bool:
    """Whether two names or globs could stand for one tool. In doubt, yes."""
    if is_glob(name) and is_glob(other):
        starts = [re.split(r"[*?[]", each)[0] for each in (name, other)]
        return max(starts, key=len).startswith(min(starts, key=len))
    return fnmatchcase(name, other) or fnmatchcase(other, name)


def _leads_to(use: Use) -> set[str]:
    """Its name and, if it comes with its tools, every name below it."""
    names, waiting = {name_of(use)}, [*use.skill.uses] if isinstance(use, WithTools) else []
    for each in waiting:
        if name_of(each) not in names:
            names.add(name_of(each))
            waiting += getattr(each.skill if isinstance(each, WithTools) else each, "uses", ())
    return names


def _disallowed(skill: FileSkill) -> list[str]:
    """A pattern that cannot be enforced takes the whole tool away."""
    whole = (word for word in skill.header.disallowed if command_pattern(word) is None)
    words = [word.partition("(")[0].strip()[:_LONGEST] for word in whole]
    return [name for word in words for name in (word, *restricted_names(word))]


def disallows(skill: FileSkill, name: str) -> bool:
    return any(_within(name, ban) for ban in _disallowed(skill))


def _permitted(skill: FileSkill, uses: Iterable[Use]) -> list[Use]:
    """Those that `disallowed-tools` leaves. A glob cannot have a hole, so it goes as a whole."""
    banned, kept = _disallowed(skill), []
    for use in uses:
        if not any(_overlaps(name, ban) for ban in banned for name in _leads_to(use)):
            kept.append(use)
        elif not disallows(skill, name_of(use)):
            cause = f"{name_of(use)!r} takes in a disallowed tool, so all of it is withheld."
            if not any(problem.cause.startswith(cause) for problem in skill.header.unheeded):
                skill.header.report(f"{cause} Grant its other tools by name.", skill.header.disallowed_line)
    return kept


def _restrictions(
    skill: FileSkill, given: Sequence[Use], granted: Sequence[Restriction]
) -> list[Restriction]:
    """What the patterns of its grants and its header leave it of the shell."""
    is_lent = any("bash" in _leads_to(use) for use in given if isinstance(use, WithTools))
    rules = [replace(rule, is_firm=not is_lent) for rule in granted]
    asked = [registry_name(word) for word in skill.header.allowed or ()]
    patterns = tuple(filter(None, map(command_pattern, asked)))
    if patterns and not any(_NAME.fullmatch(word) and _within("bash", word) for word in asked):
        rules.append(Restriction("bash", patterns, "requested"))
    if banned := tuple(filter(None, map(command_pattern, skill.header.disallowed))):
        rules.append(Restriction("bash", banned, "disallowed", is_firm=True))
    return rules


def _beyond_grant(skill: FileSkill) -> list[str]:
    """The patterns that it asks for, and that no granted pattern takes in."""
    granted = [p for rule in skill.restrictions if rule.kind == "granted" for p in rule.patterns]
    asked = patterns_by_tool(skill.requests).get("bash", ()) if granted else ()
    return [f"bash({pattern})" for pattern in asked if not commands.is_within(pattern, granted)]


class SkillGrants:
    def __init__(self, grant: Grant) -> None:
        by_glob = grant if isinstance(grant, Mapping) else {"*": grant}
        given = {glob: read_uses(uses) for glob, uses in by_glob.items()}
        objects = (use for uses in given.values() for use in uses if not isinstance(use, str))
        self.objects = [use.tool if isinstance(use, Narrowed) else use for use in objects]
        self.taken = {name_of(use) for use in self.objects}
        self._by_glob = {glob: [self._read(use) for use in uses] for glob, uses in given.items()}

    def _read(self, use: Use) -> Use:
        if isinstance(use, str) and "(" in registry_name(use) and command_pattern(use) is None:
            raise ValueError(
                f"Only bash takes a pattern, as in 'bash(git:*)'. For {use!r}, grant the whole tool."
            )
        return registry_name(use) if isinstance(use, str) and use not in self.taken else use

    def addresses(self, name: str) -> bool:
        """Whether a grant picks this skill out from the others."""
        return any(uses and glob != "*" and fnmatchcase(name, glob) for glob, uses in self._by_glob.items())

    def _to(self, name: str, contested: bool) -> list[Use]:
        if contested:
            return self._by_glob.get("*", [])
        return [use for glob, uses in self._by_glob.items() if fnmatchcase(name, glob) for use in uses]

    def apply(self, skills: Mapping[str, FileSkill], contested: Collection[str]) -> None:
        given: dict[str, list[Use]] = {}
        for name, skill in skills.items():
            uses, patterns = without_patterns(tuple(self._to(name, name in contested)))
            given[name], skill.restrictions = list(uses), tuple(_restrictions(skill, uses, patterns))
        held = {name: _permitted(s, self._held(s, given[name], skills)) for name, s in skills.items()}
        callees = {name: _callees(skill, skills) for name, skill in skills.items()}
        for name, skill in skills.items():
            reached = _reached(name, callees, held)
            below = [use for use in reached if not _holds(held[name], use)]
            granted = _permitted(skill, given[name]) if below else []
            refused = [use for use in below if not _holds(granted, use)]
            skill.uses = (*held[name], *(skills[callee] for callee in callees[name]))
            skill.indirect = tuple(granted)
            lacks = dict.fromkeys([*skill.lacks, *_beyond_grant(skill), *map(name_of, refused)])
            skill.lacks = tuple(each for each in lacks if not (disallows(skill, each) or each in ABILITIES))
            skill.banned = frozenset(each for each in ABILITIES if disallows(skill, each))

    def _held(self, skill: FileSkill, granted: list[Use], skills: Mapping[str, FileSkill]) -> list[Use]:
        """What it may call, other skill files aside. Notes what it requests and lacks."""
        header = skill.header
        tools = [word if word in self.taken else registry_name(word) for word in header.allowed or ()]
        named = [word for word in header.uses if not _files(word, skills)]
        met = {each: _met("bash" if command_pattern(each) else each, granted) for each in tools}
        # A bare name could be a tool's, so only an object is known to be no way past the ceiling.
        within = [use for use in granted if header.allowed is None or not isinstance(use, str | Tool)]
        within += (use for uses in met.values() for use in uses)
        over = [word for word in named if not _met(word, within) and _met(word, granted)]
        named = [word for word in named if word not in over]
        met |= {word: _met(word, within) for word in named if word not in met}
        if over:
            cause = f"metadata.uses cannot add to allowed-tools. List these there: {', '.join(over)[:200]}."
            header.warn(cause, header.uses_line)
        skill.requests = tuple(dict.fromkeys([*tools, *header.uses]))
        skill.lacks = tuple(request for request, uses in met.items() if not uses)
        if patterns := [request for request in tools if "(" in request and not command_pattern(request)]:
            cause = f"Only Bash takes patterns, so these give nothing: {', '.join(patterns)[:200]}."
            header.warn(f"{cause} Ask for the whole tool, or for a narrower one.", header.tools_line)
        for word in [word for word in named if not met[word]][:5]:
            hint = suggestion(word, skills) if len(skills) <= _MOST_COMPARED else ""
            header.warn(f"{word[:200]!r} is neither a loaded skill nor granted.{hint}", header.uses_line)
        known = [*map(str.title, _COMMON), *_ABILITIES, *map(name_of, granted)]
        for word in header.disallowed[:_MOST_COMPARED]:
            if command_pattern(word):
                continue
            if "(" in registry_name(word):
                cause = f"Only Bash takes patterns, so {word[:200]!r} disallows the whole tool."
                header.report(cause, header.disallowed_line)
            elif registry_name(word) == word and word not in (*known, *TOOL_NAMES, *ABILITIES):
                for near in get_close_matches(word, known, n=1, cutoff=0.75) if not is_glob(word) else ():
                    header.report(f"{word!r} disallows nothing. Did you mean {near}?", header.disallowed_line)
        if header.allowed is None:
            return list(dict.fromkeys(granted))
        # Files ask for the shell in order to run their scripts, which can be granted without it.
        scripts = _met("run_script", granted) if "bash" in tools else []
        return list(dict.fromkeys([*(use for uses in met.values() for use in uses), *scripts]))


def _files(word: str, skills: Mapping[str, FileSkill]) -> list[str]:
    if is_glob(word) and len(word) <= _LONGEST:  # reading a glob takes the square of its length
        return [name for name, skill in skills.items() if skill.model_invocable and fnmatchcase(name, word)]
    return [word] if word in skills else []


def _callees(skill: FileSkill, skills: Mapping[str, FileSkill]) -> list[str]:
    names = dict.fromkeys(name for word in skill.header.uses for name in _files(word, skills))
    banned = [skill.name, *_disallowed(skill)]
    return [name for name in names if not any(fnmatchcase(name, ban) for ban in banned)]


def _reached(
    start: str, callees: Mapping[str, Sequence[str]], held: Mapping[str, Sequence[Use]]
) -> list[Use]:
    """What the skills below this one hold."""
    seen, order = {start}, [start]
    for name in order:
        if len(seen) < len(callees):
            fresh = [callee for callee in callees[name] if callee not in seen]
            seen.update(fresh)
            order += fresh
    return list(dict.fromkeys(use for name in order[1:] for use in held[name]))


def _holds(uses: Sequence[Use], wanted: Use) -> bool:
    if isinstance(wanted, WithTools):
        return wanted in uses
    return any(_within(name_of(wanted), name_of(use)) for use in uses)
