"""Running a program through the public API: one process after another, and the person beside them."""

import asyncio
import gc
import logging
import time
import warnings
from contextlib import contextmanager, suppress
from functools import partial

from orchestrator import BlockedRouteWarning, InputNeeded, Limits, Orchestrator, Policy, StoreError
from supervisors.store import Outage
from tests.simulation import tools
from tests.simulation.bodies import Cast
from tests.simulation.loop import Stuck, VirtualLoop
from tests.simulation.model import SimulatedModel
from tests.simulation.record import GOAL, RULE, TIMEOUT, Life, edition, site_number
from tests.simulation.store import MemoryStore
from tests.simulation.tracing import Tracing
from tests.simulation.world import World

RUN = "r"
MOST_LIVES = 100
UNFINISHED = "running", "needs_input", "interrupted"


def simulate(program, reopens=True):
    world = World(program)
    return live_out(world, Cast(world), TroubledProcess, reopens)


def live_out(world, cast, process, reopens=True):
    """The lives of the processes that it took. With `reopens`, the last resumes the run after its end."""
    store = MemoryStore(world) if world.program.store else None
    with _surroundings(world):
        while True:
            life = process(world, cast, store).live()
            if len(world.lives) == MOST_LIVES:
                life.stuck = "it is suspended again and again"
            if life.stuck or life.errors or life.had_ended or store is None:
                break
            if not reopens and store.status not in UNFINISHED:
                break
            was_stopped = life.died or life.gave_up or any(note.what == "interrupt" for note in life.notes)
            if store.status == "interrupted" and not was_stopped:
                break
    return world.lives


@contextmanager
def _surroundings(world):
    class Complaints(logging.Handler):
        def emit(self, record):
            if not world.silent:
                world.life.errors.append(self.format(record))

    logger, handler, clock = logging.getLogger("orchestrator"), Complaints(logging.ERROR), time.time
    logger.addHandler(handler)
    time.time = lambda: world.loop.now  # the journal takes durations from it
    gc.disable()  # nearly all that a run makes lives until its end, so collecting before then is wasted
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BlockedRouteWarning)
            yield
    finally:
        gc.enable()
        time.time = clock
        logger.removeHandler(handler)


class Process:
    def __init__(self, world, cast, store):
        self.world, self.cast, self.store, self.program = world, cast, store, world.program
        self.life, self.run = Life(), None
        self.loop = VirtualLoop(
            world.chance, max(world.loop.now if world.loop else 0.0, store.back_at if store else 0.0)
        )
        self.helpers = []

    def live(self):
        world, life, loop = self.world, self.life, self.loop
        world.life, world.loop, world.silent = life, loop, False
        life.found = {earlier: self.store.kept_of(earlier) for earlier in world.lives}
        world.lives.append(life)
        loop.set_exception_handler(self._complain)
        try:
            loop.run_until_complete(self._main())
        except Stuck as error:
            life.stuck = str(error)
        except Exception as error:
            life.errors.append(repr(error))
        finally:
            self._tidy()
        return life

    def _complain(self, _, context):
        if not self.world.silent:
            self.life.errors.append(f"{context['message']}: {context.get('exception')!r}")

    def _tidy(self):
        self.world.silent = True
        for _ in range(20):
            if not (tasks := asyncio.all_tasks(self.loop)):
                break
            for task in sorted(tasks, key=lambda task: task.get_name()):
                task.cancel()
            with suppress(Stuck):
                self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.loop.close()

    def _app(self):
        world, program = self.world, self.program
        return Orchestrator(
            [*tools.ALL, *self.cast.named.values()],
            model=SimulatedModel(world),
            limits=Limits(**{"timeout": TIMEOUT} | program.limits),
            policy=Policy(indirect=program.indirect, deny=program.deny, approve=program.approve),
            store=self.store,
            tracer_provider=Tracing(world),
        )

    def _start(self):
        call = self.cast.call(self.program.root)
        return self.app.start(call, goal=GOAL, constraints=RULE, deps=self.world, run_id=RUN)

    def _reopen(self):
        return self.app.reopen(RUN, deps=self.world)

    async def _main(self):
        world, program, life = self.world, self.program, self.life
        self.app = self._app()
        self.office = Orchestrator(store=self.store) if program.person_elsewhere else self.app
        self.over = asyncio.Event()
        running = self._start() if len(world.lives) == 1 else self._reopen()
        async with running as self.run:
            life.had_ended = self.store is not None and self.store.status not in UNFINISHED
            self._plan()
            if program.suspends:
                self.run.suspend()
            reader = asyncio.create_task(self._read())
            await self.over.wait()
        await reader
        world.triggers.clear()
        life.result = self.run.outcome
        for helper in self.helpers:
            helper.cancel()
        if not life.died:
            await self._look_for_leftovers()
            for item in getattr(life.result, "pending", ()):
                await self.store.come_back()
                await self._decide(item)

    def _plan(self):
        world, program = self.world, self.program
        if self.life.had_ended:
            return
        deaths = sum(life.died for life in world.lives)
        if self.store is not None and deaths < len(program.crashes):
            crash = program.crashes[deaths]
            # One that comes after a suspension still happens, in a later process.
            since = max((life.notes[-1].at for life in world.lives if life.died), default=0)
            moment = max(since + crash.moment, world.moments + 1)
            world.triggers[moment] = [lambda: self._die(crash)]
        if program.cancel_at > world.moments:
            world.triggers.setdefault(program.cancel_at, []).append(lambda: self._help(self._cancel()))

    def _help(self, coroutine):
        self.helpers.append(self.loop.create_task(coroutine))

    def _die(self, crash):
        self.life.died = self.world.silent = True
        if crash.power:
            self.store.lose_power()
        self.loop.call_soon(self.run.cancel)

    async def _cancel(self):
        self.world.note("cancel asked")
        if self.program.cancel_by == "leaving":
            self.over.set()
        elif self.program.cancel_by == "store" and self.store is not None:
            await self._insist(partial(self.office.cancel, RUN, by="ann"))
        else:
            self.run.cancel()
            self.world.note("cancel run")

    async def _read(self):
        async for event in self.run.events():
            self.life.events.append(event)
            self.life.heard.append(self.loop.now)
            if isinstance(event, InputNeeded) and not self.program.suspends:
                self._help(self._decide_soon(event.pending))
        self.over.set()

    async def _decide_soon(self, item):
        await self.world.delay(self.program.person_seconds)
        await self._insist(partial(self._decide, item))

    async def _insist(self, action):
        """The person tries again when the store is back."""
        with suppress(StoreError):  # the item no longer waits, or the run has ended
            while True:
                await self.store.come_back()
                with suppress(Outage):
                    return await action()

    async def _decide(self, item):
        world = self.world
        site = world.sites[site_number(item.arguments)]
        if item.kind == "effect":
            if world.effects[site.n] and site.fault != "unknown":
                await self.office.answer(RUN, item.id, tools.receipt(site), by="ann")
            else:
                await self.office.approve(RUN, item.id, by="ann")
        elif site.rejected:
            await self.office.reject(RUN, item.id, by="ann")
        elif item.kind == "question":
            await self.office.answer(RUN, item.id, tools.evidence("person"), by="ann")
        else:
            await self.office.approve(RUN, item.id, by="ann")

    async def _look_for_leftovers(self):
        self.world.note("over")
        for _ in range(10):  # a task that was cancelled needs a few turns to end
            await asyncio.sleep(0)
        left = asyncio.all_tasks() - {asyncio.current_task()}
        self.life.tasks_left = sorted(task.get_coro().__qualname__ for task in left)
        self.life.timers_left = len(self.loop.timers())
        self.world.note("counted")
        if left:
            await asyncio.sleep(10)  # to see what abandoned code gets to do


class TroubledProcess(Process):
    """It may also be stopped gracefully, lose its store, and have other prompts than the one before it."""

    def _app(self):
        if self.program.edits:
            self.world.instructions = edition(len(self.world.lives) - 1)
        return super()._app()

    def _reopen(self):
        root = self.program.root  # the store has a root MiniAgent as it was, so an edit has to be passed
        call = self.cast.call(root) if self.program.edits and root.kind == "agent" else None
        return self.app.reopen(RUN, deps=self.world, call=call)

    def _plan(self):
        super()._plan()
        if not self.life.had_ended:
            for stop in self.program.stops:
                self._at(stop.moment, partial(self.loop.call_soon, self._interrupt, stop))
            for outage in self.program.outages:
                self._at(outage.moment, partial(self.store.go_away, outage))

    def _at(self, moment, trigger):
        self.world.triggers.setdefault(moment, []).append(trigger)

    def _interrupt(self, stop):
        self.world.note("interrupt", drain=stop.drain)
        if not self.world.silent:
            self.run.interrupt(stop.drain)
            if stop.leaves:
                self.over.set()
