"""The world of a chat. Several processes share its loop, so each note says whose it is."""

from contextvars import ContextVar
from typing import NamedTuple

from tests.simulation.chat.script import Turn
from tests.simulation.loop import VirtualLoop
from tests.simulation.record import Note
from tests.simulation.world import World


class Acting(NamedTuple):
    """For whom the current task works. `life` numbers the times that any run was started or resumed."""

    world: "ChatWorld"
    process: object
    turn: Turn
    life: int


ACTING = ContextVar("acting")


class ChatWorld(World):
    def __init__(self, chat):
        super().__init__(chat)
        self.loop = VirtualLoop(self.chance, 0.0)
        self.notes = []
        self.cues = {}  # what happens at a moment of the chat, under (0, moment), or at one of a turn
        self.counts = dict.fromkeys((turn.n for turn in chat.turns), 0)

    def note(self, what, **fields):
        """What a dead process still does is only tidying up, and leaves no note."""
        _, process, turn, life = ACTING.get()
        note = Note(what=what, at=len(self.notes) + 1, time=self.loop.now, turn=turn.n, life=life, **fields)
        if not process.is_dead:
            self.notes.append(note)
            self.counts[turn.n] += 1
            for moment in (0, note.at), (turn.n, self.counts[turn.n]):
                for cue in self.cues.pop(moment, ()):
                    cue()
        return note


def note(what, **fields):
    return ACTING.get().world.note(what, **fields)
