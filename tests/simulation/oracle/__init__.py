"""Judges a simulation by the program and the record alone. It imports nothing of the product."""

from tests.simulation.oracle import (
    durability,
    evidence,
    interruptions,
    lifetime,
    limits,
    permission,
    stream,
    twin,
)
from tests.simulation.oracle.story import Story

# Each yields what it finds wrong. The later ones rely on the first three.
CHECKS = {
    "termination": stream.termination,
    "events": stream.events,
    "spans": stream.spans,
    "outages": interruptions.outages,
    "stops": interruptions.stops,
    "endings": interruptions.endings,
    "orphans": lifetime.orphans,
    "deadlines": lifetime.deadlines,
    "progress": lifetime.progress,
    "authority": permission.authority,
    "approval": permission.approval,
    "constraints": permission.constraints,
    "limits": limits.limits,
    "reservations": limits.reservations,
    "usage": limits.usage,
    "refusals": limits.refusals,
    "failures": lifetime.failures,
    "support": evidence.support,
    "effects": durability.effects,
    "questions": interruptions.questions,
    "edits": interruptions.edits,
    "resuming": durability.resuming,
    "undisturbed": twin.undisturbed,
}


def first_fault(story):
    """The name of a check and what it found, or None."""
    return next(((name, text) for name, check in CHECKS.items() for text in check(story)), None)


__all__ = ["CHECKS", "Story", "first_fault"]
