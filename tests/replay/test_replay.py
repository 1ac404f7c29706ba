"""Replays: what counts as the same run, and where a changed one first diverges."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest

from orchestrator import (
    Actor,
    Context,
    Limits,
    MCPServer,
    MiniAgent,
    ModelError,
    Orchestrator,
    Policy,
    Restart,
    StoreError,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.replay.kit import SERVER, Shop, clerk, plain
from tests.store.kept import FORMATS, app_on


async def replayed(app, result):
    replay = await app.replay(result.run_id)
    assert replay.same, str(replay.divergence)
    assert replay.not_compared == ()
    assert replay.result.status == result.status
    return replay.result


async def test_a_replay_needs_no_key_runs_no_tool_and_writes_nothing(store, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    first = await Shop(store, model=clerk()).record()
    today = Shop(store, model="anthropic:claude-sonnet-4-6")
    before = await today.app.runs.runs()
    result = await replayed(today.app, first)
    assert (result.value, result.usage, today.ran) == ("Done.", first.usage, [])
    assert await today.app.runs.runs() == before


async def test_changed_instructions_are_a_divergence(store):
    first = await Shop(store, model=clerk()).record()
    found = (await Shop(store, instructions="Be curt.").app.replay(first.run_id)).divergence
    assert (found.kind, found.path, found.call) == ("changed_prompt", ("refund", "agent"), "0.0")
    assert "Be kind." in found.recorded and "Be curt." in found.now


async def test_a_changed_description_of_a_tool_is_a_divergence(store):
    first = await Shop(store, model=clerk()).record()
    today = Shop(store)
    today.pay.description = "Pay anybody."
    assert "other tools" in (await today.app.replay(first.run_id)).divergence.now


async def adds(ctx, shop, item):
    await ctx.call(shop.price(item))
    await ctx.call(shop.pay(4))
    return await ctx.call(shop.pay(1))


async def drops(ctx, shop, item):
    await ctx.call(shop.price(item))
    return "paid 4"


async def doubles(ctx, shop, item):
    return await ctx.call(shop.pay(2 * await ctx.call(shop.price(item))))


async def shouts(ctx, shop, item):
    return (await plain(ctx, shop, item)).upper()


async def swaps(ctx, shop, item):
    paid = await ctx.call(shop.pay(4))
    await ctx.call(shop.price(item))
    return paid


@pytest.mark.parametrize(
    ("flow", "kind", "name", "recorded", "now"),
    [
        (adds, "new_call", "pay", "no such call", 'pay {"amount":1}'),
        (drops, "missing_call", "pay", 'pay {"amount":4}', "no such call"),
        (doubles, "changed_call", "pay", 'pay {"amount":4}', 'pay {"amount":8}'),
        (shouts, "changed_result", "refund", 'ok: "paid 4"', 'ok: "PAID 4"'),
        (swaps, "changed_call", "price", 'before pay {"amount":4}', "after it"),
    ],
)
async def test_the_first_divergence_says_what_was_and_what_is(store, flow, kind, name, recorded, now):
    first = await Shop(store, plain).record()
    today = Shop(store, flow)
    replay = await today.app.replay(first.run_id)
    found = replay.divergence
    assert (found.kind, found.path[-1], found.recorded, found.now) == (kind, name, recorded, now)
    assert (replay.same, today.ran) == (False, [])


async def test_an_edited_approval_is_replayed_and_a_dropped_rule_is_found(store):
    shop = Shop(store, model=clerk(), policy=Policy(approve=["pay"]))
    held = await shop.record()
    with pytest.raises(StoreError, match="has not ended"):
        await shop.app.replay(held.run_id)
    await shop.app.approve(held.run_id, held.pending[0].id, arguments={"amount": 3})
    await replayed(shop.app, await shop.app.resume(held.run_id))
    assert shop.ran == [("pay", 3)]
    assert "without approval" in (await Shop(store).app.replay(held.run_id)).divergence.now
    denied = await Shop(store, policy=Policy(deny=["pay"])).app.replay(held.run_id)
    assert not denied.same


async def test_answers_and_the_approval_of_a_skill_come_from_the_record(store):
    async def asks(ctx, shop, item):
        return await ctx.ask_user("How much?") + "!"

    shop = Shop(store, asks, policy=Policy(approve=["refund"]))
    held = await shop.record()
    await shop.app.approve(held.run_id, held.pending[0].id, arguments={"item": "desk"})
    held = await shop.app.resume(held.run_id)
    await shop.app.answer(held.run_id, held.pending[0].id, "Nine")
    assert (await replayed(shop.app, await shop.app.resume(held.run_id))).value == "Nine!"


async def test_a_run_that_was_cancelled_while_it_waited_is_the_same(store):
    shop = Shop(store, plain, policy=Policy(approve=["pay"]))
    held = await shop.record()
    await shop.app.cancel(held.run_id)
    await replayed(shop.app, await shop.app.resume(held.run_id))


async def test_results_and_messages_keep_their_first_order(store):
    @tool(read_only=True)
    async def wait(ms: int) -> int:
        await asyncio.sleep(ms / 1000)
        return ms

    @skill
    class Log(Actor[int, list[int]]):
        def __init__(self):
            self.seen = []

        async def receive(self, ctx, message: int) -> list[int]:
            self.seen.append(message)
            return self.seen

    @skill(uses=[wait])
    async def report(ctx: Context, log, ms: int):
        return await ctx.call(log.message(await ctx.call(wait(ms))))

    @skill(uses=[wait, Log, report])
    async def race(ctx: Context):
        log = await ctx.start(Log)
        async with ctx.as_completed([report(log, 150), report(log, 1), wait(60_000)]) as results:
            return [(await anext(results)).unwrap(), (await anext(results)).unwrap()]

    app = Orchestrator([race], store=store)
    assert (await replayed(app, await app.run(race()))).value == [[1], [1, 150]]


async def test_a_message_keeps_its_place_behind_one_from_a_sender_that_sleeps(store):
    @tool(read_only=True)
    async def wait() -> None:
        await asyncio.sleep(0.1)

    @skill
    class Log(Actor[str, list[str]]):
        def __init__(self):
            self.seen = []

        async def receive(self, ctx, message: str) -> list[str]:
            self.seen.append(message)
            return self.seen

    @skill(uses=[wait])
    async def report(ctx: Context, log, name: str, waits: bool, seconds: float):
        if waits:
            await ctx.call(wait())
        await asyncio.sleep(seconds)
        return await ctx.call(log.message(name))

    @skill(uses=[wait, Log, report])
    async def race(ctx: Context):
        log = await ctx.start(Log)
        results = await ctx.gather([report(log, "ann", False, 0.05), report(log, "bob", True, 0.01)])
        return [each.unwrap() for each in results]

    app = Orchestrator([race], store=store)
    assert (await replayed(app, await app.run(race()))).value == [["ann"], ["ann", "bob"]]


async def test_a_difference_in_a_masked_value_says_so(store):
    def signs_in(key):
        async def flow(ctx, shop, item):
            return await ctx.call(shop.price("sk-ant-api03-" + key * 40))

        return Shop(store, flow)

    first = await signs_in("a").record()
    found = (await signs_in("b").app.replay(first.run_id)).divergence
    assert "***" in found.recorded and found.now == "the same, except in a masked value"
    assert "aaaa" not in str(found) and "bbbb" not in str(found)


async def test_timeouts_and_restarts_come_from_the_record(store):
    def app_with(seconds):
        tries = iter([ValueError("no"), None])

        @tool(read_only=True)
        async def hang() -> None:
            await asyncio.Event().wait()

        @tool(read_only=True)
        async def flaky() -> str:
            if error := next(tries):
                raise error
            return "yes"

        @skill(uses=[hang])
        async def stuck(ctx: Context):
            await ctx.call(hang())

        @skill(uses=[flaky], restart=Restart(1, backoff=seconds))
        async def insists(ctx: Context):
            return await ctx.call(flaky())

        @skill(uses=[hang, stuck, insists.with_tools])
        async def main(ctx: Context):
            limits = Limits(timeout=seconds)
            results = await ctx.gather([hang().options(limits=limits), stuck().options(limits=limits)])
            return [each.error.status for each in results], await ctx.call(insists())

        return Orchestrator([main], store=store), main

    app, main = app_with(0.05)
    first = await app.run(main())
    # It would outlast the test if these times were really waited for.
    assert (await replayed(app_with(1000)[0], first)).value == (["timed_out", "timed_out"], "yes")


async def test_restarts_that_were_spread_over_time_or_cut_short_are_the_same(store):
    @tool(read_only=True)
    async def down() -> None:
        raise OSError

    tries = []

    @tool(read_only=True)
    async def slow_to_start() -> str:
        tries.append(await asyncio.sleep(0.03))
        return ["up"][len(tries) < 3]

    @skill(uses=[down, slow_to_start])
    async def main(ctx: Context):
        pausing = ctx.spawn(down().options(restart=Restart(3, backoff=1000)))
        value = await ctx.call(slow_to_start().options(restart=Restart(1, within=0.01)))
        pausing.cancel()
        return value, (await pausing.result()).status

    app = Orchestrator([main], store=store)
    assert (await replayed(app, await app.run(main()))).value == ("up", "cancelled")


async def test_a_failed_run_and_then_its_retry_are_the_same(store):
    steps = [call_tool("pay", amount=4), ModelError("down"), say("Done.")]
    shop = Shop(store, model=ScriptedModel(lambda _: steps.pop(0)))
    failed = await shop.record()
    assert "down" in (await replayed(shop.app, failed)).error.message
    assert (await replayed(shop.app, await shop.app.retry(failed.run_id))).value == "Done."


async def test_judges_and_decisions_are_replayed(store):
    @tool(read_only=True, source="page:{name}")
    async def read(name: str) -> str:
        return f"{name} says that the bridge is closed."

    @skill(uses=[read])
    async def check(ctx: Context):
        support = await ctx.verify("The bridge is closed", [read("Ann"), read("Bob")])
        return support, ctx.decide("The bridge is closed")

    judge = ScriptedModel(lambda _: verdict("for", "the bridge is closed."))
    first = await Orchestrator([check], store=store, model=judge).run(check())
    assert (await replayed(Orchestrator([check], store=store), first)).value[0].independent == 2


async def test_a_compacted_agent_is_replayed(store):
    @tool
    async def page(number: int) -> str:
        return f"Page {number}. " + "words " * 500

    steps, summaries = [*(call_tool(page, number=n) for n in range(14)), say("Read.")], []

    def model(request):
        if request.purpose == "summary":
            summaries.append(request)
            return say("Notes.")
        return steps.pop(0)

    app = Orchestrator([page], store=store, model=ScriptedModel(model, window=4000))
    first = await app.run(MiniAgent("Read", [page], settings={"max_tokens": 200}))
    assert any(type(each).__name__ == "Cut" for each in (await app.runs.history(first.run_id)).entries)
    assert (await replayed(Orchestrator([page], store=store), first)).messages == first.messages


async def test_a_run_of_the_first_release_says_what_could_not_be_compared(tmp_path):
    app = app_on(shutil.copy(FORMATS / "1.sqlite", tmp_path), ScriptedModel([]))
    replay = await app.replay("finished")
    assert replay.same, str(replay.divergence)
    assert "instructions and tools of review > " in replay.not_compared[0]


@pytest.mark.slow
async def test_no_mcp_server_is_started(store, tmp_path):
    def app_with(command, **options):
        server = MCPServer("sums", command, ["-c", SERVER])

        @skill(uses=[server])
        async def main(ctx: Context):
            return await ctx.call(MiniAgent("Double it", [server]))

        return Orchestrator([main], store=store, **options), main

    script = [call_tool("sums_double", n=[]), call_tool("sums_double", n="21"), say("42")]
    app, main = app_with(sys.executable, model=ScriptedModel(script))
    first = await app.run(main())
    assert (await replayed(app_with(tmp_path / "gone")[0], first)).value == "42"


async def test_an_export_is_private_and_whole_by_itself(store, tmp_path):
    app, file = Orchestrator(store=store, model=ScriptedModel(lambda _: say("Noted."))), tmp_path / "run.json"
    _, second, _ = [await app.run(MiniAgent(text, conversation="c")) for text in ("Earlier", "Now", "Later")]
    await replayed(app, second)
    assert len(await app.conversations.get("c")) == 6
    await app.export(second.run_id, file)
    text = file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert "holds a run's data" in json.loads(text)["notice"]
    assert "Earlier" in text and "Later" not in text
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    replay = await Orchestrator().replay(file)
    assert (replay.same, replay.not_compared, replay.result.value) == (True, (), "Noted.")
    with pytest.raises(StoreError, match="exists already"):
        await app.export(second.run_id, file)
    await app.conversations.delete("c")
    assert "has been deleted" in (await app.replay(second.run_id)).not_compared[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("paid 4", "paid 5"), "was edited"),
        (lambda text: text[:-40], "is damaged"),
        (lambda text: "[]", "not an exported run"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
    ],
)
async def test_a_spoilt_export_is_refused(store, tmp_path, spoil, message):
    shop, file = Shop(store, plain), Path(tmp_path, "run.json")
    await shop.app.export((await shop.record()).run_id, file)
    file.write_text(spoil(file.read_text()))
    with pytest.raises(StoreError, match=message):
        await shop.app.replay(file)


async def test_a_message_to_a_stopped_actor_is_held_to_todays_limits(store):
    @skill
    class Box(Actor[str, str]):
        async def receive(self, ctx: Context, message: str) -> str:
            return message

    @skill(uses=[Box])
    async def maker(ctx):
        return await ctx.start(Box)

    @skill(uses=[maker, Box])
    async def top(ctx):
        box = await ctx.call(maker())
        return (await ctx.attempt(box.message("Hello"))).status

    app = Orchestrator([top], store=store)
    assert (await replayed(app, await app.run(top(), run_id="r"))).value == "failed"
    replay = await Orchestrator([top], store=store, limits=Limits(max_calls=1)).replay("r")
    assert replay.divergence.path == ("top", "Box") and "max_calls=1" in replay.divergence.now


async def test_an_answer_that_was_cut_off_replays_the_same_without_its_model(store):
    model = ScriptedModel([say("word " * 5_000)])
    model.max_output = 4_096
    result = await Orchestrator(model=model, store=store).run(MiniAgent("Write"), run_id="r")
    assert "cut off at 4,096" in result.error.message
    assert (await Orchestrator(store=store).replay("r")).same
