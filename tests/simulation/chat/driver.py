"""Playing a chat through the public API: two apps on one store, and for each turn its user and a person."""

import asyncio
import contextvars
import gc
import itertools
import logging
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from unittest.mock import patch

from orchestrator import InputNeeded, Limits, MiniAgent, Orchestrator, RunActive, StoreError, TextDelta, skill
from supervisors.store import Outage
from tests.simulation.chat import tools
from tests.simulation.chat.guards import middleware_of, policy_of
from tests.simulation.chat.messages import plain
from tests.simulation.chat.model import StrictModel
from tests.simulation.chat.script import LONGEST_REPLY
from tests.simulation.chat.store import Connection, Disk
from tests.simulation.chat.world import ACTING, Acting, ChatWorld, note
from tests.simulation.loop import Stuck

MOST_LIVES = 30  # of one turn


def agent_for(turn, chat):
    settings = {"max_tokens": LONGEST_REPLY // chat.bytes_per_token}
    return MiniAgent(turn.message, tools.GRANTED, conversation=turn.conversation, settings=settings)


@skill(uses=tools.GRANTED)
async def desk(ctx) -> str:
    world, _, turn, _ = ACTING.get()
    return await ctx.call(agent_for(turn, world.program))


def simulate(chat):
    """The notes, the final messages of each conversation, and whatever escaped or was left behind."""
    play = Play(chat)
    loop = play.world.loop
    with _surroundings(play):
        try:
            loop.run_until_complete(play.main())
        except (Stuck, StoreError) as error:
            play.errors.append(repr(error))
        finally:
            play.tidy()
    return play.world.notes, play.transcripts, play.errors


@contextmanager
def _surroundings(play):
    loop, logger, handler = play.world.loop, logging.getLogger("orchestrator"), logging.Handler(logging.ERROR)
    handler.emit = lambda record: play.complain(handler.format(record))
    loop.set_exception_handler(lambda _, context: play.complain(repr(context), context.get("exception")))
    logger.addHandler(handler)
    gc.disable()  # nearly all that a chat makes lives until its end
    try:
        with patch("time.time", loop.time):
            yield
    finally:
        gc.enable()
        logger.removeHandler(handler)


class Process:
    def __init__(self, world, disk):
        self._chat, self.store = world.program, Connection(world, disk, self)
        self.is_dead = False
        self.drain = None  # once it is told to stop
        self.runs = {}  # by turn

    @cached_property
    def app(self):
        chat = self._chat
        return Orchestrator(
            [desk, tools.wipe],
            model=StrictModel(chat),
            policy=policy_of(chat),
            middleware=middleware_of(chat),
            store=self.store,
        )


class Play:
    def __init__(self, chat):
        self.chat, self.world, self.disk = chat, ChatWorld(chat), Disk()
        self.processes = [Process(self.world, self.disk) for _ in range(2)]
        self.replaced = []
        self.lives, self.helpers = itertools.count(1), []
        self.transcripts, self.errors, self.is_over = {}, [], False

    async def main(self):
        cues = self.world.cues
        for trouble in self.chat.troubles:
            cues.setdefault((0, trouble.moment), []).append(partial(self._strike, trouble))
        for turn in self.chat.turns:
            cues[turn.n, turn.cancel_at] = [partial(self._help, self._cancel, turn)]
        await asyncio.gather(*map(self._attend, self.chat.turns))
        cues.clear()
        await asyncio.gather(*self.helpers)
        await self._wait_for_store()
        for name in sorted({turn.conversation for turn in self.chat.turns}):
            self.transcripts[name] = plain(await self.processes[0].app.conversations.get(name))
        for _ in range(10):  # a task that was cancelled needs a few turns to end
            await asyncio.sleep(0)
        self.errors += (f"{key!r} is still owned." for key in self.disk.logs if self.disk.is_owned(key))
        left = asyncio.all_tasks() - {asyncio.current_task()}
        self.errors += sorted(f"{task.get_coro().__qualname__} is still running." for task in left)

    def complain(self, text, exception=None):
        acting = ACTING.get(None)
        if not (self.is_over or (acting and acting.process.is_dead) or "process is dead" in str(exception)):
            self.errors.append(text)

    def tidy(self):
        loop, self.is_over = self.world.loop, True
        for process in self.processes:
            process.is_dead = True
        for _ in range(20):
            if not (tasks := asyncio.all_tasks(loop)):
                break
            for task in tasks:
                task.cancel()
            with suppress(Stuck):
                loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        loop.close()

    def _strike(self, trouble):
        """A new process takes the place of each that dies or stops."""
        if trouble.kind == "outage":
            self.disk.back_at = self.world.loop.now + trouble.seconds
            note("outage", until=self.disk.back_at)
            return
        struck = [self.processes[trouble.app]]
        if trouble.kind == "power":
            struck = [*self.processes, *self.replaced]  # one that was told to stop may still be draining
        self.replaced += struck
        self.processes = [
            Process(self.world, self.disk) if each in struck else each for each in self.processes
        ]
        lives = {n.life for n in self.world.notes if n.what == "opening" and n.process in struck}
        note(trouble.kind, lives=lives, drain=trouble.drain)
        for process in struck:
            process.is_dead |= trouble.kind != "stop"
            process.drain = trouble.drain
            for run in process.runs.values():
                self.world.loop.call_soon(self._put_down, process, run, context=run.context)
        if trouble.kind == "power":
            self.disk.lose_power()

    def _put_down(self, process, run):
        if process.is_dead:
            run.cancel()
        else:
            run.interrupt(process.drain)

    def _help(self, job, *arguments):
        self.helpers.append(self.world.loop.create_task(job(*arguments)))

    def _act(self, turn, elsewhere, life=0):
        process = self.processes[turn.app ^ elsewhere]
        ACTING.set(Acting(self.world, process, turn, life))
        return process

    async def _attend(self, turn):
        await asyncio.sleep(turn.at)
        if turn.cancel_after:
            self._help(self._cancel, turn, turn.cancel_after)
        for count in range(MOST_LIVES):
            process = self._act(turn, turn.elsewhere and count > 0, next(self.lives))
            try:
                result = await self._live(process, turn)
            except Outage:  # a run does not start or resume meanwhile, and its user tries again
                await self._wait_for_store()
                continue
            except StoreError as error:
                if not (process.is_dead or isinstance(error, RunActive)):  # a cancel owns it for a moment
                    raise
                await asyncio.sleep(turn.pause or 0.01)
                continue
            error = getattr(result, "error", None)
            note(
                "result",
                status=result.status,
                text=error.message if error else result.value,
                rule=error and error.rule,
                tokens=result.usage.tokens,
            )
            if process.is_dead or result.status == "interrupted":
                await asyncio.sleep(turn.pause)
            elif result.status == "needs_input":
                await self._decide(turn, *result.pending)
            else:
                return
        self.errors.append(f"Turn {turn.n} is put away again and again.")

    async def _live(self, process, turn):
        run_id, app = f"r{turn.n}", process.app
        note("opening", process=process)
        if run_id in self.disk.logs:
            opening = app.reopen(run_id)
        else:
            call = desk() if turn.nested else agent_for(turn, self.chat)
            options = {"goal": turn.message, "constraints": turn.rule, "limits": Limits(**turn.limits)}
            opening = app.start(call, run_id=run_id, **options)
        async with opening as run:
            process.runs[turn.n], run.context = run, contextvars.copy_context()
            if process.drain is not None:
                self._put_down(process, run)
            if turn.suspends:
                run.suspend()
            async for event in run.events():
                if isinstance(event, TextDelta):
                    note("text", text=event.text)
                elif isinstance(event, InputNeeded):
                    item = event.pending
                    note("held", item=item.id, kind=item.kind, question=item.question, **item.arguments)
                    if not turn.suspends:
                        self._help(self._decide, turn, item)
            del process.runs[turn.n]
        return run.outcome

    async def _wait_for_store(self):
        await asyncio.sleep(max(self.disk.back_at - self.world.loop.now, 0) + 0.001)

    async def _through_an_app(self, turn, request):
        while True:
            process = self._act(turn, turn.elsewhere)
            try:
                await request(process.app)
            except Outage:
                await self._wait_for_store()
                continue
            except StoreError:
                pass  # it has ended or was decided meanwhile
            if not process.is_dead:
                return

    async def _cancel(self, turn, seconds=0):
        await asyncio.sleep(seconds)
        process = self._act(turn, False)
        note("cancel")
        if turn.n in process.runs and not turn.elsewhere:
            process.runs[turn.n].cancel()
        else:
            await self._through_an_app(turn, lambda app: app.cancel(f"r{turn.n}", by="ann"))

    async def _decide(self, turn, *items):
        await self.world.delay(turn.person_seconds)
        for item in items:
            await self._through_an_app(turn, partial(self._choose, turn, item))

    async def _choose(self, turn, item, app):
        wish, which = turn.wishes[item.arguments["key"]], (f"r{turn.n}", item.id)
        note("shown", item=item.id, kind=item.kind, **item.arguments)
        if wish.rejected:
            return await app.reject(*which, by="ann")
        if item.kind == "effect" and not wish.again:
            return await app.answer(*which, f"R{wish.key} as the person says. End.", by="ann")
        if item.kind == "approval" and wish.edit and "did not fit" not in item.question:
            with suppress(ValueError):  # the policy denies it, and the item still waits
                return await app.approve(*which, arguments={"amount": wish.edit}, by="ann")
        await app.approve(*which, by="ann")
