"""The runs that are kept in formats/, which every later release must open.

For a new format, add its file with `python -m tests.store.formats`. Never make an old one again,
and keep the skills here as they are: the stored runs are of this code.
"""

from dataclasses import dataclass
from pathlib import Path

from orchestrator import Actor, MiniAgent, Orchestrator, Policy, Price, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, verdict

FORMATS = Path(__file__).with_name("formats")
STATEMENT = "The outage began at 02:10"


@dataclass
class Report:
    to: str
    number: int
    independent: int


@tool(read_only=True, source="doc:{name}")
async def read(name: str) -> str:
    return f"{name}: {STATEMENT}"


@tool
async def publish(to: str) -> str:
    return to


@skill
class Tally(Actor):
    def __init__(self):
        self.total = 0

    async def receive(self, ctx, amount: int) -> int:
        self.total += amount
        return self.total


@skill(uses=[read, publish, Tally])
async def review(ctx, to: str) -> Report:
    tally = await ctx.start(Tally)
    await ctx.call(tally.message(40))
    await ctx.gather([MiniAgent(f"Check {name}", [read], judges=STATEMENT) for name in "ab"])
    ctx.decide(STATEMENT, require=2)
    published = await ctx.call(publish(to))
    return Report(published, await ctx.call(tally.message(2)), ctx.support(STATEMENT).independent)


def app_on(path, model):
    return Orchestrator([review], model=model, policy=Policy(approve=["publish"]), store=path)


async def make(path):
    scripts = {f"Check {name}": [call_tool(read, name=name), verdict("for", STATEMENT)] * 2 for name in "ab"}
    app = app_on(path, ScriptedModel(scripts, price=Price(3, 15)))
    [item] = (await app.run(review("staff"), goal="Review the outage", run_id="finished")).pending
    await app.approve("finished", item.id, by="reviewer")
    (await app.resume("finished")).unwrap()
    await app.run(review("customers"), goal="Review the outage", run_id="suspended")
