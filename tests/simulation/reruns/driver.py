"""Carrying a plan out: the first run and then each act, all in one world."""

from dataclasses import replace

from orchestrator import Limits
from orchestrator.app.replaying import forked
from supervisors.event_log import EventLog
from tests.simulation.bodies import Cast
from tests.simulation.driver import RUN, UNFINISHED, TroubledProcess, live_out, simulate
from tests.simulation.oracle import Story
from tests.simulation.record import Life
from tests.simulation.reruns.plan import Act, with_edit, with_mishap
from tests.simulation.reruns.record import Chapter
from tests.simulation.store import MemoryStore
from tests.simulation.world import World

RETRIABLE = "max_calls", "max_tokens", "max_cost", "max_depth"


def carry_out(plan):
    """The chapters. An act that the run gives no occasion for is left out."""
    program = with_mishap(plan)
    world = World(program)
    store = RunStore(world, None)
    chapters = [_live(Chapter(Act("run")), program, world, store, TroubledProcess)]
    for act in plan.acts:
        before = next(each for each in reversed(chapters) if each.act.kind != "replay")
        if any(life.stuck or life.errors for life in chapters[-1].story.lives):
            break
        chapter = Chapter(act, before)
        if act.kind == "retry":
            if not _can_be_retried(before.result):
                continue
            program = plan.program if act.cures else program
            if act.cures and plan.mishap in program.limits:
                chapter.raised = {plan.mishap: program.limits[plan.mishap]}
        elif act.kind == "fork":
            chapter.point = before.recorded[act.point % len(before.recorded)]
            store = RunStore(world, store)
        today = program
        if editable := act.edit and before.editable(act.edit, program):
            chapter.edited = editable[act.edited % len(editable)]
            today = with_edit(program, act.edit, chapter.edited)
        crashes, stops, outages = (
            _later(each, world.moments) for each in (act.crashes[:1], act.stops, act.outages)
        )
        cancel_at = act.cancel_at and act.cancel_at + world.moments
        today = replace(
            today, crashes=crashes + act.crashes[1:], cancel_at=cancel_at, stops=stops, outages=outages
        )
        chapters.append(_live(chapter, today, world, store, Replaying if act.kind == "replay" else GoingOn))
    return chapters


def _later(troubles, moments):
    return [replace(each, moment=each.moment + moments) for each in troubles]


def _can_be_retried(result):
    if result.status == "refused":
        return result.error.rule in RETRIABLE
    return result.status in ("failed", "timed_out")


def _live(chapter, program, world, store, process):
    world.program, world.lives, world.chapter = program, [], chapter
    vars(world).pop("sites", None)

    def next_process(world, cast, _):
        is_over = world.lives and not world.life.died and store.status not in UNFINISHED
        return Nobody() if is_over else process(world, cast, store)

    lives = live_out(world, Cast(world), next_process)
    chapter.story = Story(program, lives, simulate)
    return chapter


class Nobody:
    """In place of the process that resumes a run which has ended. The main simulation tries that."""

    def live(self):
        return Life(had_ended=True)


class RunStore(MemoryStore):
    """One run's journal. Those of the runs that it was forked from can be read, and a write is noted."""

    def __init__(self, world, earlier):
        super().__init__(world)
        self.world, self.earlier, self.run_id = world, earlier, None
        if earlier is not None:
            self.back_at = earlier.back_at  # a fork that is asked for during an outage is refused

    def _is_own(self, run_id):
        return run_id == self.run_id or self.earlier is None

    async def create(self, run_id, *rest):
        self.run_id = run_id
        await super().create(run_id, *rest)

    async def read(self, run_id, *rest, **more):
        return await (super() if self._is_own(run_id) else self.earlier).read(run_id, *rest, **more)

    async def append(self, run_id, *rest, **more):
        if not self._is_own(run_id):
            self.world.note("trespass")
        await super().append(run_id, *rest, **more)

    async def decide(self, run_id, decision):
        if not self._is_own(run_id):
            self.world.note("trespass")
        await super().decide(run_id, decision)


class LatestRun:
    """An app whose methods go to the store's run, since a fork chooses its own id."""

    def __init__(self, app, store):
        self.engine, self._app, self._store = app._engine, app, store

    def __getattr__(self, name):
        return lambda _, *rest, **more: getattr(self._app, name)(self._store.run_id, *rest, **more)


class GoingOn(TroubledProcess):
    """It begins as the commands do, since `app.retry` and `app.fork` give no events for the oracle."""

    def _app(self):
        return LatestRun(super()._app(), self.store)

    def _plan(self):
        super()._plan()
        earlier = (life for chapter in self.world.chapter.run[:-1] for life in chapter.story.lives)
        self.life.found |= {life: self.store.kept_of(life) for life in earlier}

    def _start(self):
        world, store, engine = self.world, self.store, self.app.engine
        if world.chapter.act.kind == "retry":
            return engine.reopened(store.run_id, EventLog(), deps=world, retry=Limits(**world.chapter.raised))
        return forked(engine, store.earlier.run_id, EventLog(), world.chapter.point.id, deps=world)


class Replaying(GoingOn):
    async def _main(self):
        self.life.had_ended = True
        self.world.chapter.replay = replay = await self._app().replay(RUN, deps=self.world)
        self.life.result = replay.result
