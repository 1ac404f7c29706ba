"""Taking out of a program what no record could repeat. Each change here is a known limit of replays."""

from tests.simulation.generator import FOREVER
from tests.simulation.program import walk

PATIENCE = 5  # the seconds that a replay waits for a skill that sleeps
TOGETHER = "spawn", "gather", "as_completed", "cancel"


def steps_of(*sites):
    return [step for site in sites for step in (*site.steps, *site.cleanup)]


def without_counting(program):
    """A skill that counts its tries in the world is not the same code twice."""
    for site in walk(program.root):
        site.steps = [step for step in site.steps if step.op != "flaky"]


def without_own_races(plan):
    program, sites = plan.program, list(walk(plan.program.root))
    steps, holders = steps_of(*sites), [*sites, *program.definitions]
    is_retried = any(act.kind == "retry" for act in plan.acts)
    is_resumed = any(each.crashes or each.stops for each in (program, *plan.acts))
    # A skill's own timers take real time, and recorded results take none.
    asleep = _seconds_asleep(program.root)
    for step in steps:
        step.op = "attempt" if step.op == "give up" else step.op
        if step.seconds < FOREVER and asleep > PATIENCE:
            step.seconds *= PATIENCE / asleep
    # For the same reason a replay cannot tell that no time was left for a restart, or for a clean-up.
    for holder in holders:
        holder.restart = holder.restart and holder.restart | {"backoff": 0}
    for site in (below for each in sites if each.kind == "message" for below in walk(each)):
        site.steps, site.cleanup = [step for step in site.steps if step.op != "swallow"], []
    # The record does not say in which order calls were admitted, or which of them a process made in vain.
    if is_retried or any(step.op in TOGETHER for step in steps):
        for holder in (program, *holders, *steps):
            if holder.limits.get("max_calls"):  # a limit of 0 refuses them all, in any order
                del holder.limits["max_calls"]
    for site in sites if is_resumed else ():
        site.cleanup = []
    if (is_resumed or is_retried or program.suspends) and any(site.kind == "message" for site in sites):
        _without_stops(plan, sites, holders)
        for holder in holders if is_retried else ():
            holder.restart = {}  # a retry undoes all tries at an Actor's last message; a replay makes them


def _seconds_asleep(site):
    steps = steps_of(site)
    below = max((_seconds_asleep(each) for step in steps for each in step.sites), default=0)
    return below + sum(step.seconds for step in steps if step.seconds < FOREVER)


def _without_stops(plan, sites, holders):
    """A message that is stopped in one process, and again in the next, has two places in the order."""
    plan.mishap = plan.mishap.replace("hangs", "fails")
    plan.program.limits["timeout"] = 60
    for site in sites:
        site.fault = "" if site.fault in ("hangs", "never ends", "outage") else site.fault
        site.steps = [step for step in site.steps if step.op != "hang" and step.seconds < FOREVER]
    for step in steps_of(*sites):
        step.op, step.fail_fast = "attempt" if step.op in ("spawn", "cancel") else step.op, False
        step.count = 0 if step.op == "as_completed" else step.count
    for holder in (*holders, *steps_of(*sites)):
        holder.limits.pop("timeout", None)
