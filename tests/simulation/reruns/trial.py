"""Trying a plan, and making one that fails as small as it can be."""

from tests.simulation import trial
from tests.simulation.reruns.driver import carry_out
from tests.simulation.reruns.generator import generate
from tests.simulation.reruns.oracle import faults

__all__ = ["fault_of", "generate", "shrink", "timeline"]


def fault_of(plan):
    """The name of a check and what it found, or None."""
    return next(faults(plan, carry_out(plan)), None)


def shrink(plan, check):
    return trial.smallest(plan, check, _still_fails)


def _still_fails(plan, check, holder, name, simpler):
    """If not, the change is taken back. A fork's point is counted round, so it may have to move."""
    if name in ("store", "mishap", "culprit", "limit"):
        return False
    before, points = getattr(holder, name), [(act, act.point) for act in plan.acts]
    setattr(holder, name, simpler)
    moves = name in ("steps", "sites") and any(act.kind == "fork" for act in plan.acts)
    for shift in range(4 if moves else 1) if trial._is_whole(plan.program) else ():
        for act, point in points if shift else ():
            act.point = point + shift * (act.kind == "fork")
        if (fault := fault_of(plan)) and fault[0] == check:
            return True
    for act, point in points:
        act.point = point
    setattr(holder, name, before)
    return False


def timeline(plan):
    """What happened in the first run and in each act, line by line."""
    for chapter in carry_out(plan):
        yield f"The {chapter.act.kind}" + (f" at {chapter.point}" if chapter.point else "")
        yield from trial.timeline(chapter.story)
