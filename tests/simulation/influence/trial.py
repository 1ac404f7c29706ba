"""Trying a plot."""

from tests.simulation.influence.driver import simulate
from tests.simulation.influence.plot import generate
from tests.simulation.oracle.influence import faults

__all__ = ["fault_of", "fault_of_seed", "generate"]


def fault_of(plot):
    """The name of a check and what it found, or None."""
    return next(faults(plot, simulate(plot)), None)


def fault_of_seed(seed):
    return fault_of(generate(seed))
