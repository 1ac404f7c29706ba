"""A plan from a seed: one of the main generator's programs, a mishap, and up to three acts."""

import itertools
import random
from dataclasses import fields

from tests.simulation import generator
from tests.simulation.program import EFFECTS, Crash, Outage, Program, Stop, walk
from tests.simulation.reruns.plan import Act, Plan, path_to
from tests.simulation.reruns.repeatable import without_counting, without_own_races
from tests.simulation.reruns.scenes import SCENES

# The rest of a program's trouble is left to the main simulation.
KEPT = {
    "schedule",
    "root",
    "definitions",
    "limits",
    "indirect",
    "deny",
    "approve",
    "store_seconds",
    "suspends",
}
KEPT |= {"person_seconds", "crashes", "cancel_at", "cancel_by", "counts_tokens", "bytes_per_token"}
SEQUELS = [
    "retry",
    "retry",
    "retry retry",
    "retry replay",
    "retry fork",
    "replay",
    "replay",
    "replay replay",
    "fork",
    "fork replay",
    "fork fork",
    "fork fork",
    "fork fork fork",
    "fork retry",
]
OUTSIDE = "tool", "agent"  # the calls whose faults are no part of the code
LIMITS = {
    "max_calls": (0, 1, 2, 3, 5),
    "max_tokens": (400, 550, 700, 850, 1200, 2000),
    "max_cost": (0.005, 0.01),
}


def generate(seed):
    chance = random.Random(f"rerun {seed}")
    # A plan runs its program several times, so most are small.
    most = chance.choice((4, 5, 6, 6, 7, 9, 13))
    programs = (generator.generate(chance.randrange(10**9)) for _ in itertools.count())
    small = (each for each in programs if len(list(walk(each.root))) <= most)
    drawn = next(each for each in small if _has_effects(each) or chance.random() < 0.5)
    kept = {spec.name: getattr(drawn, spec.name) for spec in fields(Program) if spec.name in KEPT}
    plan = Plan(Program(**kept, store=True))
    plan.program.limits.setdefault("timeout", 15)  # to wait longer for one that hangs only costs time
    del plan.program.crashes[1:]
    if scene := SCENES.get(seed % 30):
        return scene(plan.program, chance, _crashes(chance, 20))
    kinds = chance.choice(SEQUELS).split()
    if "retry" in kinds:
        _add_mishap(plan, chance, changes_code=kinds[-1] == "retry")
    moments = 5 * len(list(walk(drawn.root)))
    for number, kind in enumerate(kinds, 1):
        act = Act(kind)
        if kind == "retry":
            act.cures = chance.random() < (0.3 if "retry" in kinds[number:] else 0.85)
        else:
            act.point = chance.randrange(100) if kind == "fork" else 0
            # A fork's own replay would need the same edit.
            if chance.random() < 0.35 and kinds[number:][:1] in ([], ["fork"], [kind]):
                act.edit, act.edited = chance.choice(("added", "dropped", "changed")), chance.randrange(100)
        act.crashes = _crashes(chance, moments) if kind != "replay" else []
        plan.acts.append(act)
    _add_trouble(plan, random.Random(f"trouble {seed}"), moments)
    if kinds[-1] != "retry" or "fork" in kinds:
        without_counting(plan.program)
    if "replay" in kinds:
        without_own_races(plan)
    return plan


def _crashes(chance, moments):
    count = chance.choice((0, 0, 1, 1, 2))
    return [Crash(chance.randint(1, moments), chance.random() < 0.15) for _ in range(count)]


def _add_trouble(plan, chance, moments):
    for part in (plan.program, *(act for act in plan.acts if act.kind != "replay")):
        if chance.random() < 0.2:
            part.stops = [Stop(chance.randint(2, moments), chance.choice((20, 20, 0.3, 0)))]
        if chance.random() < 0.1:
            seconds = chance.choice((0.5, 1, 3, 15))
            part.outages = [
                Outage(chance.randint(2, moments), seconds, chance.random() < 0.4, chance.random() < 0.3)
            ]


def _has_effects(program):
    return any(site.name in EFFECTS for site in walk(program.root))


def _add_mishap(plan, chance, changes_code):
    """Its cure may be a change of the code or of `max_calls`, unless the run is then replayed or forked."""
    program, sites = plan.program, list(walk(plan.program.root))
    culprit = chance.choice([each for each in sites if changes_code or each.kind in OUTSIDE] or sites)
    path, plan.culprit, plan.spreads = path_to(program.root, culprit.n), culprit.n, changes_code
    for step in (step for site in path for step in site.steps if step.op == "attempt"):
        if step.sites[0] in path and (not changes_code or chance.random() < 0.6):
            step.op = "call"
    faults = ["fails", "fails", "hangs"] if culprit.kind in OUTSIDE else ["fails"]
    faults += ["flaky"] * 2 * (culprit.kind == "agent") + ["unknown"] * (culprit.name in EFFECTS)
    plan.mishap, culprit.fault = chance.choice(faults), ""
    if changes_code and chance.random() < 0.25:
        has_agents = any(site.kind == "agent" for site in sites)
        plan.mishap = chance.choice(list(LIMITS)) if has_agents else "max_calls"
        plan.limit = chance.choice(LIMITS[plan.mishap])
        program.limits[plan.mishap] = LIMITS[plan.mishap][-1] * 100
        program.root.limits.pop(plan.mishap, None)  # a retry's limit replaces that of the root call too
        for site in (each for each in sites if each.kind == "agent" and not each.fault):
            site.fault = chance.choice(("", "wordy"))  # so that the limit may cut a reply off
