"""A program and what is done with its run afterwards, as plain data."""

import copy
from dataclasses import dataclass, field

from tests.simulation.program import Program, Site, Step, walk

ADDED = 9999  # the number of a site that an edit adds


@dataclass
class Act:
    """It applies to the latest run, which after a fork is the fork."""

    kind: str  # retry, replay or fork
    cures: bool = False  # of a retry: the mishap is over
    point: int = 0  # of a fork: which of the run's calls, counted round
    edit: str = ""  # added, dropped or changed, for this act alone
    edited: int = 0  # which of the calls that could be edited, counted round
    crashes: list = field(default_factory=list)
    stops: list = field(default_factory=list)
    outages: list = field(default_factory=list)
    cancel_at: int = 0  # of a retry: so many moments after it begins


@dataclass
class Plan:
    program: Program  # as it is without the mishap
    mishap: str = ""  # a fault of the culprit, or the name of a limit of the run
    culprit: int = 0  # a site
    limit: float = 0
    spreads: bool = False  # the skills above the culprit fail in the end, even if they get past its failure
    acts: list = field(default_factory=list)


def path_to(site, number):
    below = (child for step in (*site.steps, *site.cleanup) for child in step.sites)
    rest = [] if site.n == number else next(filter(None, (path_to(each, number) for each in below)), None)
    return None if rest is None else [site, *rest]


def with_mishap(plan):
    if not plan.mishap:
        return plan.program
    program = copy.deepcopy(plan.program)
    path = path_to(program.root, plan.culprit) or [program.root]
    if plan.mishap.startswith("max_"):
        program.limits[plan.mishap] = plan.limit
    else:
        path[-1].fault = plan.mishap
    for site in path if plan.spreads else ():
        if site.kind == "message":
            break  # an Actor that is rebuilt has to do as it did
        if site.kind == "skill":
            site.steps.append(Step("fail"))
    return program


def with_edit(program, edit, number):
    """`number` is that of a skill to add a call to, or of a tool to drop or change."""
    program = copy.deepcopy(program)
    site = path_to(program.root, number)[-1]
    if edit == "added":
        site.steps.insert(0, Step("attempt", sites=[Site(ADDED, "tool", "send")]))
        definition = next(each for each in program.definitions if each.name == site.name)
        definition.uses = sorted({*definition.uses, "send"})
    elif edit == "changed":
        site.n = ADDED
    else:
        for step in (step for each in walk(program.root) for step in (*each.steps, *each.cleanup)):
            step.sites = [each for each in step.sites if each is not site]
    return program
