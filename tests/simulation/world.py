"""All that lies outside the runtime, and outlasts its processes."""

import asyncio
import random
from collections import Counter, defaultdict
from functools import cached_property

from opentelemetry import trace

from tests.simulation.program import walk
from tests.simulation.record import Note


class Boom(Exception):
    """A failure that the program asked for."""


class World:
    def __init__(self, program):
        self.program = program
        self.chance = random.Random(program.schedule)
        self.lives, self.life, self.loop = [], None, None
        self.moments = 0
        self.triggers = {}  # what happens at a moment
        self.silent = False  # the process is dead or done, and what it still does is only tidying up
        self.instructions = ""  # of the MiniAgents in this process
        self.tries = Counter()
        self.written = {}
        self.effects = Counter()
        self.claims = {}  # the latest note for each claim's id
        self.seen = defaultdict(set)  # for each call's span, the sources that its earlier attempts saw
        self.asserted = {}  # for each site, what those above it had asserted when they made the call

    @cached_property
    def sites(self):
        return {site.n: site for site in walk(self.program.root)}

    def note(self, what, **fields):
        note = Note(
            what=what, at=self.moments + 1, time=self.loop.now, span=trace.get_current_span(), **fields
        )
        if not self.silent:
            self.moments += 1
            self.life.notes.append(note)
            for trigger in self.triggers.pop(self.moments, ()):
                trigger()
        return note

    def first_times(self, key, count):
        self.tries[key] += not self.silent
        return self.tries[key] <= count

    async def delay(self, seconds):
        """As input and output do, it takes an unforeseen number of the loop's turns."""
        if seconds:
            await asyncio.sleep(seconds)
        for _ in range(self.chance.choice((0, 0, 1, 2, 4))):
            await asyncio.sleep(0)

    async def work(self, seconds, swallows=False, **fields):
        until = self.loop.now + seconds
        while True:
            note = self.note("work", until=None, **fields)
            try:
                return await self.delay(max(until - self.loop.now, 0))
            except asyncio.CancelledError:
                self.note("stopped", **fields)
                if not swallows or self.silent:
                    raise
            finally:
                if not self.silent:
                    note.until = self.loop.now
