"""The runs and tasks that are kept in formats/, which every later release must open.

For a new format, add its files with `python -m tests.store.formats`. Never make an old one again,
and keep the skills here as they are: the stored runs are of this code.
"""

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

from orchestrator import Actor, MiniAgent, Orchestrator, Policy, Price, skill, tool
from orchestrator.a2a.push import Sender, Targets
from orchestrator.tasks import task_store_at
from orchestrator.testing import ScriptedModel, call_tool, verdict
from tests.serving.push_listener import resolver
from tests.serving.servers import pick, serving

FORMATS = Path(__file__).with_name("formats")
STATEMENT = "The outage began at 02:10"
SECRET = "the-secret-of-the-kept-push-configurations"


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


async def make_runs(path):
    scripts = {f"Check {name}": [call_tool(read, name=name), verdict("for", STATEMENT)] * 2 for name in "ab"}
    app = app_on(path, ScriptedModel(scripts, price=Price(3, 15)))
    [item] = (await app.run(review("staff"), goal="Review the outage", run_id="finished")).pending
    await app.approve("finished", item.id, by="reviewer")
    (await app.resume("finished")).unwrap()
    await app.run(review("customers"), goal="Review the outage", run_id="suspended")


@skill
async def greet(ctx, greeting: str) -> str:
    return f"{greeting}, {await ctx.ask_user('Whom?')}"


def server_on(location, connect):
    """Its tasks never expire, and its pushes go where `connect` leads. It needs SECRET to be set."""
    targets = Targets(["hooks.test"], resolver=resolver(hooks=["127.0.0.1"]))
    sender = Sender(targets, connect=connect, timeout=600)
    return serving(Orchestrator([greet]), location, sender=sender, settings={"expire_after": math.inf})


async def make_tasks(location):
    """Alice has a completed task, and a waiting one that Bob may read. Her pushes are still in the outbox."""
    hers = {"url": "http://hooks.test/alice", "token": "alice-token"}
    his = {"url": "http://hooks.test/bob", "authentication": {"scheme": "Bearer", "credentials": "bob-key"}}
    async with server_on(location, lambda *_: asyncio.Event().wait()) as served:
        done = await served.alice.send(pick("greet", greeting="Hello"), messageId="first")
        await served.alice.send("Ada", taskId=done["id"])
        waiting = await served.alice.send(
            pick("greet", greeting="Grüß dich"),
            contextId="org:café",
            configuration={"taskPushNotificationConfig": hers},
        )
        await served.alice.share(waiting, "bob")
        await served.bob.rpc("CreateTaskPushNotificationConfig", taskId=waiting["id"], id="his", **his)
    async with task_store_at(location, [SECRET.encode()]) as tasks:
        [delivery] = await tasks.dispatch.claim(10, 60)
        await tasks.retry.later(delivery, 86_400 - time.time())  # due in 1970, so under any clock
