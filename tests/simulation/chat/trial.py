"""Trying a chat."""

from tests.simulation.chat.driver import simulate
from tests.simulation.chat.oracle import first_fault
from tests.simulation.chat.oracle.story import Story
from tests.simulation.chat.script import generate

__all__ = ["fault_of", "generate", "story_of"]


def story_of(chat):
    return Story(chat, *simulate(chat))


def fault_of(chat):
    """The name of a check and what it found, or None."""
    return first_fault(story_of(chat))
