"""What a simulation leaves for the oracle: notes of what really happened, beside the events and spans."""

from dataclasses import dataclass, field
from types import SimpleNamespace

# What every run is given.
GOAL, RULE, TIMEOUT = "The user's goal", "The user's rule", 60
PATIENCE = 300  # the seconds for which a write waits for the store
STORE_TIMEOUT = 10  # the seconds after which a write to a silent store fails


def edition(number):
    """The instructions in a process of that number. All are of one length, so that they cost the same."""
    return f"Edition {number:03}."


def site_number(arguments):
    if "question" in arguments:
        return int(arguments["question"][1:])
    return arguments.get("message", arguments).get("site")


class Note(SimpleNamespace):
    """Has `what`, `at` (its rank among all moments), the virtual `time`, and the `span` that was current."""

    replay = False  # made by an Actor that is being rebuilt


@dataclass(eq=False)
class Life:
    """One process's part of a run."""

    notes: list = field(default_factory=list)
    spans: list = field(default_factory=list)
    events: list = field(default_factory=list)
    heard: list = field(default_factory=list)  # the virtual time of each event
    result: object = None
    died: bool = False
    lost_writes: bool = False  # to a loss of power
    # For each earlier life, the moment at which the last write began that the store still had for this one.
    found: dict = field(default_factory=dict)
    had_ended: bool = False  # the store held the run's end when this one began
    stuck: str = ""
    errors: list = field(default_factory=list)  # that reached the loop, the log or the caller
    tasks_left: list = field(default_factory=list)
    timers_left: int = 0

    @property
    def gave_up(self):
        """It stopped waiting for a store that was away."""
        lost = (note for note in self.notes if note.what == "append" and not note.confirmed)
        return any(not self.died or (note.until or 0) >= note.time + PATIENCE for note in lost)
