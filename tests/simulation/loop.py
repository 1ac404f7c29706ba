"""An event loop on virtual time, whose schedule comes from a seed.

Ready callbacks run first in, first out, as asyncio promises. What varies is what a real loop does not
promise: how long a turn takes, and how late each timer fires. So timers that are due at the same instant
fire in any order, in one turn or with any number of turns between them.
"""

import asyncio

LATE = 1e-5  # the most by which a timer is late
MOST_TURNS = 50_000


class Stuck(Exception):
    pass


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self, chance, now):
        super().__init__()
        self.now, self.turns = now, 0
        self._chance, self._selector = chance, self

    def time(self):
        return self.now

    def call_at(self, when, callback, *args, context=None):
        return super().call_at(when + self._chance.random() * LATE, callback, *args, context=context)

    def select(self, timeout):
        self.turns += 1
        if timeout is None or self.turns > MOST_TURNS:
            self.turns = 0
            raise Stuck("nothing is left to wake it" if timeout is None else "it never comes to rest")
        self.now += timeout + self._chance.random() * (LATE if timeout else LATE / 10)
        return ()

    def timers(self):
        return [timer for timer in self._scheduled if not timer.cancelled()]

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
