"""What the design allows at each site of a program, worked out from the program alone."""

from fnmatch import fnmatchcase
from functools import cached_property

from tests.simulation.program import TOOLS, walk
from tests.simulation.record import RULE, TIMEOUT

DEFAULTS = {"max_depth": 8, "max_calls": 1000, "timeout": TIMEOUT, "max_concurrency": 16}


def matches(name, globs):
    return any(fnmatchcase(name, glob) for glob in globs)


class Rules:
    def __init__(self, program):
        self.program = program
        self.definitions = {each.name: each for each in program.definitions}
        self.sites = {site.n: site for site in walk(program.root)}
        self.paths = {program.root.n: (program.root,)}
        self.steps = {}  # in which each site is called
        self.starters = {}
        for site in self.sites.values():
            for step in (*site.steps, *site.cleanup):
                if step.op == "start":
                    self.starters[step.n] = site
                for child in step.sites:
                    self.paths[child.n], self.steps[child.n] = (*self.paths[site.n], child), step

    def holder(self, site):
        """What lists the site's `uses`."""
        return site if site.kind == "agent" else self.definitions[site.name]

    def reach(self, name):
        names = [name]
        for each in names:
            names += (use for use in getattr(self.definitions.get(each), "uses", ()) if use not in names)
        return set(names) & set(TOOLS)

    def may_cause(self, site, tool):
        """A MiniAgent has the policy's grants to the nearest skill above it, and none of its own."""
        holder = self.holder(site)
        skill = next((each for each in reversed(self.paths[site.n]) if each.kind != "agent"), None)
        granted = (
            tools for glob, tools in self.program.indirect.items() if skill and matches(skill.name, [glob])
        )
        return (
            tool in holder.uses
            or any(tool in self.reach(name) for name in self.wide(site))
            or any(matches(tool, tools) for tools in granted)
        )

    def wide(self, site):
        """One that a model spawns has `with_tools` where its spawner has."""
        if self.by_model(site) and site.kind == "agent":
            return set(site.uses) & self.wide(self.paths[site.n][-2])
        return set(self.holder(site).wide) & set(self.holder(site).uses)

    def by_model(self, site):
        return [each.kind for each in self.paths[site.n][-2:-1]] == ["agent"]

    def against_start(self, starter, name):
        found = {"denied"} if matches(name, self.program.deny) else set()
        return found | ({"undeclared"} if name not in self.holder(starter).uses else set())

    def against(self, site):
        """The rules that forbid this call, whatever else is going on."""
        above, found = self.paths[site.n][:-1], set()
        if site.misspelt:
            found.add("invalid_arguments")
        if site.kind == "agent" and above and not set(site.uses) <= set(self.holder(above[-1]).uses):
            found.add("undeclared")
        if site.kind in ("skill", "tool") and matches(site.name, self.program.deny):
            found.add("denied")
        if site.kind in ("skill", "tool") and above and site.name not in self.holder(above[-1]).uses:
            found.add("undeclared")
        if site.kind == "skill" and any(each.kind == "skill" and each.name == site.name for each in above):
            found.add("cycle")
        if site.kind == "tool" and not all(self.may_cause(each, site.name) for each in above):
            found.add("indirect")
        if site.kind == "message":
            both = (*above, *self.paths[self.starters[site.to].n])
            tools = (tool for tool in self.reach(site.name) if not matches(tool, self.program.deny))
            if not all(self.may_cause(each, tool) for tool in tools for each in both):
                found.add("indirect")
        return found

    def is_held(self, site):
        return site.kind in ("skill", "tool", "message") and matches(site.name, self.program.approve)

    def depth(self, site):
        return sum(each.kind not in ("tool", "question") for each in self.paths[site.n]) - 1

    def inherited(self, site):
        """The sites whose constraints and presumptions hold here: its path, and its Actors' starters'."""
        path = self.paths[site.n]
        starters = (self.starters[each.to] for each in path if each.kind == "message")
        return [*path, *(each for starter in starters for each in self.inherited(starter))]

    def constraints(self, site):
        return {RULE, *(f"rule {each.n}" for each in self.inherited(site) if each.constrains)}

    @cached_property
    def run_limits(self):
        limits = self.program.limits
        # No program comes near the $10 that goes with this default.
        spending = {} if limits.keys() & {"max_tokens", "max_cost"} else {"max_tokens": 20_000_000}
        return DEFAULTS | spending | limits

    def own_limits(self, site):
        defined = self.definitions[site.name].limits if site.kind in ("skill", "message") else {}
        return defined | {name: min(value, defined.get(name, value)) for name, value in site.limits.items()}

    def restart(self, site):
        return site.restart or (
            self.definitions[site.name].restart if site.kind in ("skill", "message") else {}
        )

    def times(self, site):
        """How often one go through its caller's steps makes this call."""
        return 2 if site.kind == "tool" and self.steps[site.n].twice else 1
