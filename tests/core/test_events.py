import asyncio
from collections import Counter

import pytest

from orchestrator import (
    AssistantMessage,
    Call,
    CallEnded,
    CallStarted,
    MiniAgent,
    Model,
    ModelResponse,
    Orchestrator,
    TextDelta,
    skill,
)
from tests.core.kit import echo, nap, now, other_tasks

pytestmark = pytest.mark.looptime


class Typist(Model):
    name = "typist"

    async def request(self, request, on_text):
        for letter in "abc":
            await asyncio.sleep(1)
            on_text(letter)
        return ModelResponse(AssistantMessage("abc"))


@skill(uses=[nap, echo])
async def mixed(ctx):
    ctx.spawn(nap(9)).cancel()
    await ctx.gather([nap(2), nap(1, fail=True), Call("nowhere"), MiniAgent("Type")])


async def test_every_call_starts_and_ends_once_inside_its_parent():
    async with Orchestrator(model=Typist()).start(mixed(), run_id="r1") as run:
        events = [event async for event in run.events()]
    live = set()
    for event in events:
        if isinstance(event, CallStarted):
            assert event.id not in live and (event.id == (0,) or event.id[:-1] in live)
            live.add(event.id)
        elif isinstance(event, CallEnded):
            live.remove(event.id)
            assert not any(other[:-1] == event.id for other in live) and event.result.run_id == "r1"
    statuses = Counter(event.result.status for event in events if isinstance(event, CallEnded))
    assert not live and statuses == {"ok": 3, "failed": 1, "refused": 1, "cancelled": 1}


async def test_text_arrives_as_it_is_written():
    async with Orchestrator(model=Typist()).start(MiniAgent("Type")) as run:
        texts = [(event.text, now()) async for event in run.events() if isinstance(event, TextDelta)]
    assert texts == [("a", 1), ("b", 2), ("c", 3)]


async def test_a_slow_reader_stalls_nothing_and_gets_the_text_joined():
    async with Orchestrator(model=Typist()).start(MiniAgent("Type")) as run:
        events = run.events()
        await anext(events)
        await run.result()
        assert now() == 3
        rest = [event async for event in events]
    assert [type(event).__name__ for event in rest] == [
        "ModelStarted",
        "TextDelta",
        "ModelEnded",
        "CallEnded",
    ]
    assert rest[1].text == "abc"


async def test_events_show_values_as_they_were():
    @skill(uses=[echo])
    async def main(ctx, items: list[int]):
        items.append(2)
        (await ctx.call(echo(items))).append(3)

    async with Orchestrator().start(main([1])) as run:
        await run.result()
        events = [event async for event in run.events()]
    assert events[0].arguments == {"items": [1]} and events[2].result.value == [1, 2]


async def test_the_stack_is_the_live_tree():
    async with Orchestrator(model=Typist()).start(mixed()) as run:
        await asyncio.sleep(1.5)
        frames = run.stack()
        await run.result()
        assert run.stack() == []
    assert [(frame.path[-1], frame.kind, frame.depth) for frame in frames] == [
        ("mixed", "skill", 0),
        ("nap", "skill", 1),
        ("agent", "agent", 1),
    ]
    assert frames[0].usage.calls == 4


async def test_a_generator_that_is_closed_from_another_task_cancels_its_run():
    runs = []

    async def stream():
        async with Orchestrator().start(nap(50)) as run:
            runs.append(run)
            async for event in run.events():
                yield event

    generator = stream()
    await asyncio.ensure_future(anext(generator))
    await generator.aclose()
    assert (await runs[0].result()).status == "cancelled" and now() == 0 and not other_tasks()


async def test_one_app_serves_concurrent_runs_apart():
    @skill(uses=[nap])
    async def greet(ctx):
        await ctx.call(nap(1))
        return ctx.shared["user"]

    app = Orchestrator([greet])
    results = await asyncio.gather(*(app.run(greet(), shared={"user": n}) for n in range(50)))
    assert [result.value for result in results] == list(range(50)) and now() == 1
    assert len({result.run_id for result in results}) == 50
