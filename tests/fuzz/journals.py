"""Real journals to damage, and everything that reads one."""

import asyncio
import io
import json
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache

import looptime
import typer

from orchestrator import Actor, MiniAgent, Orchestrator, Policy, Price, Restart, StoreError, skill, tool
from orchestrator.cli.commands.resume import resume
from orchestrator.cli.commands.show import show
from orchestrator.cli.commands.why import why
from orchestrator.cli.errors import Problem
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from supervisors.store import RunInfo, StoredRun

STATEMENT = "The outage began at 02:10"


@dataclass
class Note:
    to: str
    numbers: set[int]


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return f"{name}: {STATEMENT}"


@tool(source="doc:{to}")
async def publish(to: str, text: str = "draft") -> Note:
    return Note(to, {1, 2})


@skill
class Tally(Actor):
    def __init__(self):
        self.total = 0

    async def receive(self, ctx, amount: int) -> int:
        self.total += amount
        if self.total == 1:
            raise ConnectionError("Try again.")
        return self.total


@skill(uses=[Tally], restart=Restart(times=1))
async def count(ctx, tally):
    return await ctx.call(tally.message(1))


@skill(uses=[read, publish, Tally, count.with_tools])
async def review(ctx, to: str):
    tally = await ctx.start(Tally)
    await ctx.call(count(tally))
    verdicts = await ctx.gather(
        [MiniAgent(f"Check {name}", [read], judges=STATEMENT) for name in ("a", "1a", "b")]
    )
    decision = ctx.decide(STATEMENT, require=2)
    answer = await ctx.ask_user("Which text?")
    notes = await ctx.gather([publish(to, answer)])
    await ctx.call(publish(to))
    return notes, verdicts, decision, answer, await ctx.call(tally.message(2))


def script(request):
    if len(request.messages) > 1 and request.messages[-1].text:
        return verdict("for", STATEMENT) if request.goal.startswith("Check") else say("Done")
    return call_tool(read, name=request.goal[-1]) if "Check" in request.goal else call_tool(publish, to="all")


class OneRun:
    """A store without checksums or threads, so that damage gets through and time can be virtual."""

    def __init__(self, lines=(), status="interrupted", decisions=(), name="review"):
        self.chunks, self.status, self.decided, self.name = list(lines), status, list(decisions), name

    def open(self): ...
    async def close(self): ...
    async def acquire(self, run_id): ...
    async def release(self, run_id): ...

    async def create(self, run_id, name, goal, chunk):
        self.name, self.chunks = name, [chunk]

    async def append(self, run_id, chunk, status, sync):
        self.chunks.append(chunk)
        self.status = status

    async def decide(self, run_id, decision):
        self.decided.append(decision)

    async def decisions(self, run_id):
        return self.decided

    async def runs(self):
        return [RunInfo("r", self.name, "Review", self.status, 1e9, 1e9, False)]

    async def find(self, query):
        return await self.runs()

    async def read(self, run_id):
        return StoredRun((await self.runs())[0], list(self.chunks), list(self.decided))

    def copy(self, lines=None):
        return OneRun(lines or self.chunks, self.status, self.decided, self.name)

    @property
    def entries(self):
        return [json.loads(line) for chunk in self.chunks for line in chunk.split(b"\n")]

    def holding(self, entries):
        """Each line in the form that can hold any text or number."""
        return self.copy([b"!" + json.dumps(entry).encode() for entry in entries])


def app_on(store):
    model = ScriptedModel(script, price=Price(3, 15))
    return Orchestrator([review], model=model, policy=Policy(approve=["publish"]), store=store)


def virtually(work):
    loop = looptime.patch_event_loop(asyncio.new_event_loop(), _enabled=True)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(asyncio.wait_for(work, 10_000))


async def _stages(call):
    store, stages = OneRun(), []
    result = await (app := app_on(store)).run(call, goal="Review", shared={"rules": ["be brief"]}, run_id="r")
    while result.status == "needs_input":
        [item] = result.pending
        await (app.answer("r", item.id, "This") if item.kind == "question" else app.approve("r", item.id))
        stages.append(store.copy())
        result = await app.resume("r")
    result.unwrap()
    return [*stages, store]


@cache
def samples():
    """A skill's run and a MiniAgent's: at each decision of a person, and at the end."""
    calls = review("staff"), MiniAgent("Review", [publish])
    return [stage for call in calls for stage in virtually(_stages(call))]


def commands(store, page):
    yield lambda: show("r")
    yield lambda: show("r", as_json=True)
    yield lambda: show("r", html=str(page))
    yield lambda: why("r", STATEMENT)
    yield lambda: why("r", STATEMENT, as_json=True)
    if store.status == "ok":
        yield lambda: resume("r")


def read_everywhere(store, page, monkeypatch):
    """Gives the refusals. Any other exception is a fault."""
    monkeypatch.setattr("orchestrator.cli.store.located", lambda _: store)
    monkeypatch.setattr("orchestrator.cli.store.Shelf.exists", True)
    refusals = []
    for command in *commands(store, page), lambda: virtually(app_on(store.copy()).resume("r")):
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), suppress(typer.Exit):
                command()
        except (StoreError, Problem) as error:
            refusals.append(str(error))
    return refusals
