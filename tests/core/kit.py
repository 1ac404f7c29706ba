"""Small skills and helpers that many tests share."""

import asyncio
import json

from orchestrator import CallEnded, Context, Orchestrator, skill


@skill
async def echo(ctx: Context, value=None):
    return value


@skill
async def nap(ctx: Context, seconds: float, fail: bool = False) -> float:
    await asyncio.sleep(seconds)
    if fail:
        raise ValueError("boom")
    return seconds


def now():
    return asyncio.get_running_loop().time()


async def run(body, uses=(), *, model=None, policy=None, **options):
    """Run `body(ctx)` as a root skill named main."""
    main = skill(uses=uses, name="main")(body)
    return await Orchestrator([main], model=model, policy=policy).run(main(), **options)


async def value_of(body, uses=(), **options):
    return (await run(body, uses, **options)).unwrap()


async def traced(app, call, **options):
    """The result, and the result of every call in the order of ending."""
    async with app.start(call, **options) as running:
        ends = [event.result async for event in running.events() if isinstance(event, CallEnded)]
        return await running.result(), ends


def content(message):
    """What a tool's answer holds behind its label."""
    _, *block = message.text.split("\n|")
    return "\n".join(block) if block else json.loads(message.text.partition(": ")[2])


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}
