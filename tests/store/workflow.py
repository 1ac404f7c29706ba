"""A concurrent workflow to crash, and the person who sees it through."""

import asyncio

from msgspec.structs import replace

from orchestrator import Actor, Deps, MiniAgent, Orchestrator, Policy, Price, Restart, skill, tool
from orchestrator.storage.backends import store_at
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.store.processes import Ledger, die

STATEMENT = "The outage began at 02:10"


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return f"{name}: {STATEMENT}"


@tool
async def write(ledger: Deps[Ledger], what: str, ticket: int = 0) -> str:
    await asyncio.sleep(0.001)
    ledger.note(f"effect {what}")
    await asyncio.sleep(0.001)
    return what.upper()


@tool
def publish(ledger: Deps[Ledger], what: str) -> str:
    ledger.note(f"effect {what}")
    return what.upper()


@skill(uses=[write])
class Desk(Actor):
    """Numbers what it books. It turns "late" away once, which is what causes the restart."""

    def __init__(self):
        self.booked = []
        self.turned_away = False

    async def receive(self, ctx, what: str):
        if what == "list":
            return list(self.booked)
        if what == "late" and not self.turned_away:
            self.turned_away = True
            raise ConnectionError("Try again.")
        self.booked.append(what)
        await ctx.call(write(f"book {what}", len(self.booked)))
        return len(self.booked)


@skill(uses=[write, Desk], restart=Restart(times=1, backoff=0))
async def latecomer(ctx, desk):
    await ctx.call(write("knock"))
    return await ctx.call(desk.message("late"))


@skill(uses=[read, write])
async def investigate(ctx):
    judges = [MiniAgent(goal, [read], judges=STATEMENT) for goal in ("1 reads a", "2 reads a", "3 reads b")]
    *_, notes = await ctx.gather([*judges, MiniAgent("Take notes", [write])])
    ctx.decide(STATEMENT, require=2)
    return notes.unwrap()


@skill(uses=[investigate.with_tools, latecomer.with_tools, Desk, write, publish])
async def incident(ctx):
    desk = await ctx.start(Desk)
    calls = [investigate(), desk.message("one"), latecomer(desk), desk.message("two")]
    notes, *tickets = [result.unwrap() for result in await ctx.gather(calls)]
    published = await ctx.call(publish(f"report for {await ctx.ask_user('For whom?')}"))
    booked = await ctx.call(desk.message("list"))
    support = ctx.support(STATEMENT)
    return {
        "texts": [notes, published],
        "tickets": [booked[ticket - 1] for ticket in tickets],
        "booked": sorted(booked),
        "support": [support.independent, support.supporters, *sorted(support.sources)],
        "findings": sorted(finding.kind for finding in support.findings),
    }


def model(ledger):
    def script(request):
        turn = sum(hasattr(message, "tool_calls") for message in request.messages)
        ledger.note(f"request {request.goal}/{turn}")
        if request.goal == "Take notes":
            both = [call_tool(write, what="note 1"), call_tool(write, what="note 2")]
            return [both, call_tool(write, what="note 3"), say(request.messages[-1].text)][turn]
        step = [call_tool(read, name=request.goal[-1]), verdict("for", STATEMENT)][turn]
        return replace(step, delay=0.002 * int(request.goal[0]))

    return ScriptedModel(script, price=Price(3, 15))


class Doomed:
    """A store whose process is killed just "before" or "after" its write of that number."""

    def __init__(self, path, number, side):
        self._store, self._left, self._side = store_at(path), number, side

    def __getattr__(self, name):
        method = getattr(self._store, name)

        async def doomed(*arguments, **options):
            self._left -= 1
            last = not self._left
            if last and self._side == "before":
                die()
            await method(*arguments, **options)
            if last:
                die()

        return doomed if name in ("create", "append", "decide") else method


def app_on(store, ledger):
    return Orchestrator([incident], model=model(ledger), policy=Policy(approve=["publish"]), store=store)


async def decide(app, item, ledger):
    """The person looks in the ledger to see whether an effect happened."""
    if item.kind == "question":
        await app.answer("r", item.id, "Ann", by="ann")
    elif item.kind == "effect" and item.arguments["what"] in ledger.lines("effect "):
        await app.answer("r", item.id, item.arguments["what"].upper(), by="ann")
    else:
        await app.approve("r", item.id, by="ann")


async def see_through(folder, *doom):
    """Start the run or take it up, and play the person until it ends."""
    ledger, path = Ledger(folder), folder / "runs.db"
    ledger.note("up")
    async with app_on(Doomed(path, *doom) if doom else path, ledger) as app:
        begun = await app.runs.runs()
        result = await (
            app.resume("r", deps=ledger) if begun else app.run(incident(), run_id="r", deps=ledger)
        )
        while result.status == "needs_input":
            for item in result.pending:
                await decide(app, item, ledger)
            result = await app.resume("r", deps=ledger)
    return result.unwrap(), result.usage.calls, result.usage.tokens, round(result.usage.cost, 9)
