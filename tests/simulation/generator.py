"""A program from a seed. Each seed turns only some themes on, so that they meet often and go deep."""

import itertools
import random

from tests.simulation import scenes
from tests.simulation.program import TOOLS, Crash, Definition, Outage, Program, Site, Step, Stop, walk

THEMES = {
    "agents": 0.5,
    "actors": 0.4,
    "evidence": 0.35,
    "writes": 0.4,
    "failures": 0.45,
    "restarts": 0.35,
    "timeouts": 0.35,
    "cancels": 0.35,
    "stubborn": 0.25,
    "budgets": 0.35,
    "slots": 0.3,
    "authority": 0.25,
    "people": 0.3,
    "crashes": 0.4,
}
# Every other seed has a focus: the themes that it always has, and the only others that it may have.
FOCUSES = [
    ("evidence", "agents actors writes restarts crashes"),
    ("evidence", "agents actors writes restarts crashes failures people"),
    ("agents budgets", "slots stubborn timeouts restarts crashes cancels"),
    ("authority", "agents actors people"),
    ("actors authority", "agents crashes"),
    ("actors", "authority cancels timeouts restarts crashes people"),
    ("crashes", "agents actors evidence writes failures restarts people"),
]
# By the seed's remainder of 20: a scene that is the whole program, since more would drown it, and its focus.
SOLOS = {
    3: (scenes.payday, "people", "agents slots timeouts restarts cancels crashes"),
    7: (scenes.second_try, "", "crashes people"),
    11: (scenes.vigil, "people timeouts", "actors agents slots restarts"),
    12: (scenes.mishap, "agents", "crashes"),
    18: (scenes.dialogue, "actors crashes", "people failures"),
    19: (scenes.handover, "actors crashes", "people"),
}
SECONDS = (0, 0, 0, 0.1, 0.5, 0.5, 1, 1, 2)  # few, so that things often happen at the same instant
FOREVER = 1e6
STATEMENTS = (scenes.STATEMENT,) * 5 + ("It is late",)
DOCUMENTS = ("a", "copy", "b", "c", "d", "e")  # "copy" has the content of "a"
WRITABLE = ("b", "c")


def generate(seed):
    return Generator(seed).program()


class Generator:
    def __init__(self, seed):
        self.seed, self.chance = seed, random.Random(seed)
        self.on = {theme for theme, share in THEMES.items() if self.chance.random() < share}
        self.solo, *focus = SOLOS.get(seed % 20, [None])
        if focus or self.maybe(0.5):
            always, others = focus or self.pick(*FOCUSES)
            self.on = {*always.split(), *(theme for theme in others.split() if self.maybe(0.5))}
        self.documents = self.pick(DOCUMENTS, DOCUMENTS, DOCUMENTS[:3], DOCUMENTS[2:5])
        self.numbers = itertools.count(1)
        self.room = self.chance.randint(3, 16)
        self.starts = []

    def maybe(self, share, theme=None):
        return (theme is None or theme in self.on) and self.chance.random() < share

    def pick(self, *options):
        return self.chance.choice(options)

    def weighted(self, table):
        """From rows of an option, its weight, and the themes that it needs."""
        rows = [row for row in table if self.on.issuperset(row[2:])]
        return self.chance.choices([row[0] for row in rows], [row[1] for row in rows])[0]

    def program(self):
        root = self.site("agent" if not self.solo and self.maybe(0.15, "agents") else "skill", (), ())
        program = Program(self.seed, root, limits=self.limits(0.3))
        self.grant(program)
        names = [*TOOLS, *(each.name for each in program.definitions), "s[ae]*"]
        if self.maybe(0.3, "authority"):
            program.deny = [self.pick(*names)]
        if self.maybe(0.8, "people"):
            program.approve = self.chance.sample(names, 2)
        if self.solo is scenes.vigil:
            program.approve = ["send"]
        program.store = bool(self.on & {"people", "crashes"}) or self.maybe(0.2)
        moments = 9 * len(list(walk(root)))
        if program.store:
            program.store_seconds = self.pick(0, 0, 0, 0.001, 0.1)
            program.suspends, program.person_elsewhere = self.maybe(0.5), self.maybe(0.2)
            program.person_seconds = self.pick(0, 0.5, 1, 5)
        if "crashes" in self.on:
            for number in range(1, self.pick(2, 2, 3, 4)):
                program.crashes.append(Crash(self.chance.randint(1, moments // number), self.maybe(0.15)))
        if self.maybe(0.3, "cancels"):
            program.cancel_at = self.chance.randint(1, moments // 2)
            program.cancel_by = self.pick("run", "leaving", "store" if program.store else "run")
        program.counts_tokens, program.bytes_per_token = self.maybe(0.5), self.pick(1, 1, 4)
        if program.store:
            self.disturb(program, moments * 2 // 3)
        return program

    def disturb(self, program, moments):
        stops, outages = (0.7, 0.5) if self.solo is scenes.payday else (0.2, 0.12)
        for _ in range(self.pick(1, 1, 2) if self.maybe(stops) else 0):
            drain = self.pick(20, 20, 20, 0.7, 0.3, 0)
            program.stops.append(Stop(self.chance.randint(2, moments), drain, self.maybe(0.3)))
        for _ in range(self.pick(1, 1, 2) if self.maybe(outages) else 0):
            seconds = self.pick(0.03, 0.5, 0.5, 1, 1, 3, 3, 3, 15, 70, 400)
            silent = self.maybe(0.8 if seconds > 60 else 0.3)  # which takes fewer tries to simulate
            program.outages.append(Outage(self.chance.randint(2, moments), seconds, self.maybe(0.4), silent))
        program.edits = self.maybe(0.5, "agents")

    def limits(self, share):
        table = (
            ("max_depth", "budgets", 0.4, (0, 1, 2, 3)),
            ("max_calls", "budgets", 0.8, (0, 1, 2, 3, 5, 8)),
            ("max_tokens", "budgets", 1.2, (300, 700, 1200, 2000, 4000)),
            ("max_cost", "budgets", 0.8, (0.002, 0.005, 0.01, 0.02)),
            ("timeout", "timeouts", 2, (0.1, 0.5, 1, 1, 2, 3)),
            ("max_concurrency", "slots", 2.5, (1, 1, 2)),
        )
        return {
            name: self.pick(*some) for name, theme, more, some in table if self.maybe(share * more, theme)
        }

    def restart(self, share):
        if not self.maybe(share, "restarts"):
            return {}
        return {"times": self.pick(1, 1, 2), "backoff": self.pick(0, 0, 0.5)}

    def bare(self, kind, above, actors):
        """A site with no steps yet. `above` is its path, and `actors` the steps whose Refs it should have."""
        self.room -= 1
        site = Site(next(self.numbers), kind, kind)
        site.rejected = self.maybe(0.15, "people")
        if not above or above[-1].kind != "agent":  # a model cannot set options
            site.limits, site.restart = self.limits(0.12), self.restart(0.15 if kind == "tool" else 0.45)
            site.constrains = self.maybe(0.25)
            site.presumes = self.pick(*STATEMENTS) if self.maybe(0.05, "evidence") else ""
            if kind != "tool" and above:
                site.blind, site.handed = self.maybe(0.4, "evidence"), self.maybe(0.2, "evidence")
        if kind == "message":
            start = self.pick(*(self.starts if self.maybe(0.1) else actors))
            site.name, site.to = start.name, start.n
        elif kind == "skill":
            site.name = f"s{len(above)}{self.pick('a', 'b')}"
            skills = [each.name for each in above if each.kind == "skill"]
            if skills and self.maybe(0.08, "authority"):
                site.name = self.pick(*skills)
        site.misspelt = kind in ("tool", "skill") and bool(above) and self.maybe(0.03, "authority")
        return site

    def site(self, kind, above, actors):
        site = self.bare(kind, above, actors)
        if kind == "tool":
            self.tool(site)
        elif kind == "agent":
            self.agent(site, above)
        else:
            self.body(site, (*above, site), list(actors))
        if site.fault == "never ends" and above and above[-1].kind != "agent" and self.maybe(0.7):
            site.limits["timeout"] = self.pick(0.5, 1)  # so that the run goes on after abandoning it
        return site

    def reader(self, above, name="read"):
        site = self.bare("tool", above, ())
        site.name, site.seconds = name, self.pick(*SECONDS)
        site.key = self.pick(*(self.documents if name == "read" else WRITABLE))
        return site

    def start(self, name=None):
        self.starts.append(Step("start", next(self.numbers), name or self.pick("za", "zb")))
        return self.starts[-1]

    def tool(self, site):
        reads = 8 if "evidence" in self.on else 2
        site.name = self.weighted(
            [("read", reads), ("look", 0.5), ("send", 3), ("put", 1.5, "writes"), ("save", 1.5, "writes")]
        )
        if site.name in ("read", "put", "save"):
            site.key = self.pick(*(self.documents if site.name == "read" else WRITABLE))
        site.seconds = self.pick(*SECONDS)
        site.fault = self.weighted(
            [
                ("", 10),
                ("fails", 1, "failures"),
                ("flaky", 3, "restarts"),
                ("unknown", 0.7, "failures"),
                ("hangs", 1, "timeouts"),
                ("swallows", 1.5, "stubborn"),
                ("never ends", 0.5, "stubborn"),
            ]
        )

    def agent(self, site, above):
        site.name = self.pick("agent", "s0a", "s1a")  # a label that is also a skill's name grants nothing
        site.seconds = self.pick(*SECONDS)
        if self.maybe(0.7, "evidence"):
            site.judges = self.pick(*STATEMENTS)
            site.verdict = self.pick("for", "for", "for", "for", "against", "unknown", "invented")
        if not above or above[-1].kind != "agent":
            site.max_turns, site.cap = self.pick(20, 20, 20, 20, 2), self.pick(200, 200, 8192)
        site.fault = self.weighted(
            [
                ("", 8),
                ("wordy", 4, "budgets"),
                ("no usage", 1),
                ("rate limit", 1.5),
                ("cut short", 1.5, "failures"),
                ("outage", 0.3, "failures"),
                ("fails", 1, "failures"),
                ("flaky", 2, "restarts"),
                ("hangs", 1, "timeouts"),
                ("swallows", 3, "stubborn"),
                ("never ends", 3, "stubborn"),
            ]
        )
        deeper = len(above) < 4
        kinds = [("tool", 6), ("skill", deeper), ("agent", 2 * (deeper and not site.judges))]
        for _ in range(1 if site.judges else self.pick(0, 1, 1, 2) if self.room > 0 else 0):
            count = self.pick(1, 1, 2, 3) if self.room > 0 else 1
            sites = [self.site(self.weighted(kinds), (*above, site), ()) for _ in range(count)]
            site.steps.append(Step("gather", sites=sites))

    def children(self, count, path, actors):
        deeper = len(path) < 4 and self.room > 0
        kinds = [
            ("tool", 3),
            ("skill", 3 * deeper),
            ("agent", 3 * deeper, "agents"),
            ("message", 6 * bool(actors) * (len(path) < 5 and self.room > -3)),
        ]
        return [self.site(self.weighted(kinds), path, actors) for _ in range(count)]

    def body(self, site, path, actors):
        root = len(path) == 1
        if root and self.solo:
            site.steps = self.solo(self, path)
            return
        for _ in range(self.pick(0, 1, 1, 2) if root else self.maybe(0.12)) if "actors" in self.on else ():
            actors.append(self.start())
            site.steps.append(actors[-1])
        if len(path) < 3 and self.room > 0:
            share = 1 if root else 0.15
            if self.maybe(0.7 * share, "evidence"):
                site.steps += scenes.inquiry(self, path, actors)
            elif actors and self.maybe(0.3 * share):
                site.steps += scenes.loan(self, path, actors)
            elif "agents" in self.on and self.maybe(0.4 * share, "budgets"):
                site.steps += scenes.rush(self, path, actors)
        for _ in range(
            self.pick(2, 3, 4) - 2 * (self.room < 3 and bool(site.steps))
            if root
            else self.pick(0, 1, 1, 2, 3)
        ):
            site.steps += self.steps(site, path, actors)
        if "evidence" in self.on:
            if self.maybe(0.3 if root else 0.75):
                if self.maybe(0.7):
                    site.steps.append(Step("attempt", sites=[self.site("tool", path, actors)]))
                site.steps.append(self.claim())
            if root or self.maybe(0.25):
                given = self.pick("", "", "", "doc:b", "doc:d")
                op = self.pick("support", "support", "decide")
                site.steps.append(Step(op, name=STATEMENTS[0], count=self.pick(1, 2), given=given))
        if self.maybe(0.4 if self.on & {"timeouts", "cancels"} else 0.08):
            for op in self.chance.sample(("sleep", "attempt", "attempt", "spawn"), self.pick(1, 1, 2)):
                if op == "sleep":
                    site.cleanup.append(Step(op, seconds=self.pick(0.1, 1, 2, 3)))
                else:
                    kind = "tool" if self.maybe(0.8) or self.room < 0 or len(path) > 3 else "skill"
                    site.cleanup.append(Step(op, sites=[self.site(kind, path, actors)]))

    def claim(self):
        return Step(
            "claim",
            name=self.pick(*STATEMENTS),
            cites=self.pick("all", "all", "all", "tools", "tools", "tools", "nothing"),
            hypothesis=self.maybe(0.1),
            against=self.maybe(0.1),
        )

    def steps(self, site, path, actors):
        calls = 1 if self.room > 0 else 0.15
        op = self.weighted(
            [
                ("call", 2 * calls),
                ("attempt", 3 * calls),
                ("spawn", 2 * calls),
                ("gather", (8 if len(path) == 1 else 3) * calls),
                ("as_completed", 1.5 * calls),
                ("give up", calls, "cancels"),
                ("cancel", 2 * calls, "cancels"),
                ("ask", 1.5, "people"),
                ("sleep", 1),
                ("hang", 0.5, "timeouts"),
                ("swallow", 1.5, "stubborn"),
                ("fail", 0.8, "failures"),
                ("stray", 0.15, "failures"),
                # An Actor has to do the same when it is rebuilt.
                ("flaky", 3 * (site.kind != "message"), "restarts"),
                ("claim", 1, "evidence"),
                ("share", 1.5, "evidence"),
                ("peek", 1.5, "evidence"),
            ]
        )
        step = Step(op)
        match op:
            case "call" | "attempt" | "spawn" | "give up" | "cancel":
                step.sites = self.children(1, path, actors)
                step.seconds = self.pick(*SECONDS) if op in ("give up", "cancel") else 0
                if op == "spawn" and self.maybe(0.5):
                    return [step, *self.steps(site, path, actors), Step("join")]
            case "gather" | "as_completed":
                step.sites = self.children(self.pick(2, 2, 3, 4), path, actors)
                step.concurrency, step.twice = self.pick(0, 0, 0, 1, 2), self.maybe(0.1)
                if op == "gather":
                    step.limits, step.fail_fast = self.limits(0.15), self.maybe(0.4, "cancels")
                elif self.maybe(0.7, "cancels"):
                    step.count = self.pick(1, 1, 2)
            case "ask":
                step.sites = [Site(next(self.numbers), "question", "ask_user", rejected=self.maybe(0.15))]
            case "sleep":
                step.seconds = self.pick(*SECONDS)
            case "swallow":
                step.seconds = self.pick(1, 2, 3, 5, FOREVER)
            case "flaky":
                step.n, step.count = next(self.numbers), self.pick(1, 1, 2)
                step.sites = self.children(self.maybe(0.3), path, actors)
            case "claim":
                return [self.claim()]
        return [step]

    def grant(self, program):
        """Give everyone what they need, in one of the ways that there are, and then forget a little."""
        sites = list(walk(program.root))
        needs = {step.name: set() for step in self.starts}
        for site in reversed(sites):  # children first
            wanted = {step.name for step in site.steps if step.op == "start"}
            for child in (child for step in (*site.steps, *site.cleanup) for child in step.sites):
                if child.kind in ("skill", "tool", "agent"):
                    wanted.update(child.uses if child.kind == "agent" else [child.name])
            if site.kind == "agent":
                site.uses = self.most(wanted)
                site.wide = [name for name in site.uses if name not in TOOLS and self.maybe(0.8)]
            elif site.kind in ("skill", "message"):
                needs.setdefault(site.name, set()).update(wanted)
        for name, wanted in sorted(needs.items()):
            definition = Definition(name, self.most(wanted), [], self.limits(0.04), self.restart(0.15))
            program.definitions.append(definition)
            way = (
                self.pick("wide", "wide", "wide", "policy", "policy", "glob", "listed", "")
                if "authority" in self.on
                else ""
            )
            if way == "wide":
                definition.wide = [use for use in definition.uses if use not in TOOLS and use > name]
            elif way == "listed":
                definition.uses = sorted({*definition.uses, *self.most(TOOLS)})
            elif way:
                program.indirect[name] = self.most(TOOLS) if way == "policy" else ["s[ae]*", "read"]
        if "authority" not in self.on:
            program.indirect = {"*": ["*"]}

    def most(self, names):
        return [name for name in sorted(names) if not self.maybe(0.08, "authority")]
