import asyncio
import sqlite3
from contextlib import closing

import pytest

from orchestrator import (
    File,
    InputNeeded,
    Limits,
    MiniAgent,
    ModelError,
    Orchestrator,
    Restart,
    RunActive,
    skill,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.conversations.kit import Shop, obey, takes_turns
from tests.files.samples import png


async def test_a_later_app_continues_where_the_last_one_stopped(store):
    await Shop(store).say("I am Ann")
    await Shop(store).say("Somebody else", "other")
    shop = Shop(store)
    result = await shop.say("Who am I?")
    assert shop.seen == "I am Ann\nYou said: I am Ann\nWho am I?"
    assert [message.text for message in result.messages] == ["Who am I?", "You said: Who am I?"]
    assert len(await shop.texts()) == 4
    listed = [(each.id, each.title, each.status) for each in await shop.app.conversations.list()]
    assert listed == [("chat", "I am Ann", "ok"), ("other", "Somebody else", "ok")]
    assert len(await shop.app.runs.runs()) == 3


async def test_each_request_begins_with_the_one_before(store):
    shop = Shop(store)
    for text in ("Hello", "read a", "Thanks"):
        await shop.say(text)
    for before, after in zip(shop.model.requests, shop.model.requests[1:], strict=False):
        assert after.instructions == before.instructions
        assert after.messages[: len(before.messages)] == before.messages


async def test_a_file_stays_in_the_conversation(store):
    shop = Shop(store)
    await shop.app.run(shop.turn("Look", input=png()))
    await (later := Shop(store)).say("Again")
    [image] = later.model.requests[0].messages[0].files
    assert isinstance(image, File) and image == png()


async def test_a_deleted_conversation_begins_again_in_every_process(store):
    shop, other = Shop(store), Shop(store)
    await shop.say("A secret")
    assert await other.app.conversations.delete("chat") and not await other.app.conversations.delete("chat")
    assert await other.texts() == [] == await other.app.conversations.list()
    await other.say("Hello")
    await shop.say("Again")
    assert "secret" not in shop.seen and "Hello" in shop.seen


async def test_a_turn_that_outlives_its_conversation_ends_and_does_not_bring_it_back(store):
    shop = Shop(store, approve=["refund"])
    waiting = await shop.say("refund 7")
    await shop.app.conversations.delete("chat")
    assert (await shop.decide(waiting)).status == "ok" and shop.paid == [7]
    assert await shop.app.conversations.list() == []


async def test_queued_turns_that_are_cancelled_do_not_bring_a_deleted_conversation_back(store, monkeypatch):
    monkeypatch.setattr("supervisors.conversation.keeper.FIRST_PAUSE", 60)
    shop, other = Shop(store), Shop(store)
    shop.may_finish.clear()
    first = asyncio.create_task(shop.say("refund 7"))
    await shop.paying.wait()
    async with other.app.start(other.turn("A secret")) as ahead, other.app.start(other.turn("Another")):
        await asyncio.sleep(0.3)  # the first finds the conversation taken, and does not look again
        shop.may_finish.set()
        await first
        assert await shop.app.conversations.delete("chat")
        ahead.cancel()
    assert await shop.app.conversations.list() == []


async def test_a_conversation_cannot_be_deleted_under_a_running_turn(store):
    shop = Shop(store)
    shop.may_finish.clear()
    async with shop.app.start(shop.turn("refund 7")):
        await shop.paying.wait()
        with pytest.raises(RunActive, match="A turn of the conversation 'chat' is running"):
            await shop.app.conversations.delete("chat")
        assert "is under way" in (await shop.texts())[-1]


async def test_owners_have_ids_of_their_own(store):
    shop = Shop(store)
    owners = [None, "ann", "null", "", 'ann"\x1f', "ann\x1fchat"]
    for number, owner in enumerate(owners):
        await shop.say(f"Number {number}", origin={"a2a_owner": owner})
    for number, owner in enumerate(owners):
        assert await shop.texts(owner=owner) == [f"Number {number}", f"You said: Number {number}"]
        assert [each.id for each in await shop.app.conversations.list(owner=owner)] == ["chat"]


async def test_turns_of_two_apps_run_one_at_a_time(store):
    shops = [Shop(store, script=lambda r: say(str(len(r.messages))).options(delay=0.01)) for _ in range(2)]
    results = await asyncio.gather(*(shops[n % 2].say(f"Turn {n}") for n in range(8)))
    assert sorted(int(result.unwrap()) for result in results) == list(range(1, 16, 2))


async def test_turns_of_one_gather_keep_their_order_at_any_depth(store):
    shop = Shop(store)

    @skill(uses=shop.tools)
    async def both(ctx):
        await ctx.gather(shop.turn(f"Turn {n}") for n in range(4))

    (await Orchestrator([both], model=shop.model, store=store).run(both())).unwrap()
    assert (await shop.texts())[1::2] == [f"You said: Turn {n}" for n in range(4)]


async def test_nesting_one_id_is_refused_as_a_cycle(tmp_path):
    @skill
    async def inner(ctx) -> str:
        result = await ctx.attempt(MiniAgent("Inner", conversation="chat"))
        return result.error.rule

    model = ScriptedModel([call_tool(inner), say("Done")])
    app = Orchestrator([inner], model=model, store=":memory:")
    result = await app.run(MiniAgent("Outer", [inner], conversation="chat"))
    assert result.messages[2].text.endswith('"cycle"')


async def test_mistakes_are_named():
    result = await Orchestrator(model=ScriptedModel([])).run(MiniAgent("Hi", conversation="chat"))
    assert "needs a store" in result.error.message
    for id, error in (("", ValueError), ("a\x1fb", ValueError), ("x" * 201, ValueError), (7, TypeError)):
        with pytest.raises(error, match="conversation="):
            MiniAgent("Hi", conversation=id)
        with pytest.raises(error, match="A conversation's id"):
            await Orchestrator(store=":memory:").conversations.get(id)
    history = (await Orchestrator(model=ScriptedModel(say("Hi"))).run(MiniAgent("Hi"))).messages
    with pytest.raises(ValueError, match="Leave out history="):
        MiniAgent("Hi", conversation="chat", history=history)


@pytest.mark.parametrize(
    ("step", "limits", "told"),
    [
        (ModelError("No such model."), None, "failed"),
        (say("Slowly").options(delay=60), Limits(timeout=0.3), "ran out of time"),
        (say("Too dear"), Limits(max_tokens=5), "was stopped by a limit"),
    ],
)
async def test_a_turn_that_gave_no_answer_is_kept(store, step, limits, told):
    assert (await Shop(store, script=[step]).say("First", limits=limits)).status != "ok"
    shop = Shop(store)
    expected = await shop.texts()
    await shop.say("Second")
    assert expected[0] == "First" and told in expected[1] and shop.seen == "\n".join([*expected, "Second"])


async def test_a_turn_that_failed_before_its_first_request_keeps_what_was_asked(store):
    shop = Shop(store)
    assert (await shop.app.run(shop.turn("Look", input=b"raw"))).status == "failed"
    assert await shop.texts() == ["Look", "[This turn failed.]"]


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
async def test_a_turn_that_is_stopped_while_it_queues_is_kept(store, how):
    shop = Shop(store)
    shop.may_finish.clear()
    async with shop.app.start(shop.turn("refund 7")) as first:
        await shop.paying.wait()
        async with shop.app.start(shop.turn("And my address has changed")) as queued:
            await anext(queued.events())
            await asyncio.sleep(0.05)
            getattr(queued, how)()
        shop.may_finish.set()
        await first.result()
    assert (await shop.texts())[-2] == "And my address has changed"
    assert list(await shop.app.conversations.unfinished("chat")) == [queued.run_id] * (how == "interrupt")
    await shop.say("Hello?")
    assert shop.seen.count("my address") == 1 and takes_turns(await shop.app.conversations.get("chat"))
    if how == "interrupt":
        answer = (await shop.app.resume(queued.run_id)).unwrap()
        assert (await shop.texts())[-1] == answer


async def test_a_retried_turn_goes_on_where_it_was(store):
    steps = iter([call_tool("refund", order=7), ModelError("Down."), say("Refunded")])
    shop = Shop(store, script=lambda _: next(steps))
    failed = await shop.say("Refund it")
    assert (await shop.app.retry(failed.run_id)).unwrap() == "Refunded" and shop.paid == [7]
    assert [text[:9] for text in await shop.texts()] == ["Refund it", "", "FACT from", "Refunded"]


async def test_a_restarted_turn_pays_once(store):
    faults = iter([ModelError("Down.")])
    shop = Shop(store, script=lambda r: (shop.paid and next(faults, None)) or obey(r))
    result = await shop.app.run(shop.turn("refund 7").options(restart=Restart(1)))
    assert result.status == "ok" and shop.paid == [7]


async def test_a_waiting_turn_that_is_resumed_next_is_one_turn(store):
    shop = Shop(store, approve=["refund"])
    waiting = await shop.say("refund 7")
    assert [each.status for each in await shop.app.conversations.list()] == ["needs_input"]
    assert (await Shop(store, approve=["refund"]).decide(waiting)).status == "ok"
    assert [text[:9] for text in await shop.texts()] == ["refund 7", "", "FACT from", "Got FACT "]


async def test_a_waiting_turn_does_not_block_the_next_and_its_ending_is_appended(store):
    shop = Shop(store, approve=["refund"])
    waiting = await shop.say("refund 7")
    await shop.say("Any news?")
    assert 'WAITING for a person, so do not ask again for "refund"' in shop.seen and "7" in shop.seen
    answer = (await shop.decide(waiting)).unwrap()
    *_, update, last = await shop.texts()
    assert last == answer and 'turn "refund 7" has finished' in update and "receipt-1" in update
    await shop.say("Thanks")
    assert shop.seen.count("UPDATE") == 1 and takes_turns(await shop.app.conversations.get("chat"))


async def test_a_live_turn_lets_go_while_it_waits_and_its_effect_waits_for_the_turn_between(store):
    shop = Shop(store, approve=["refund"])
    other = Shop(store)
    other.may_finish.clear()
    async with shop.app.start(shop.turn("refund 7")) as run:
        item = await anext(event.pending async for event in run.events() if isinstance(event, InputNeeded))
        between = asyncio.create_task(other.say("refund 8"))
        await other.paying.wait()
        await shop.app.approve(run.run_id, item.id)
        await asyncio.sleep(0.3)
        assert shop.paid == []
        other.may_finish.set()
        assert (await between).status == (await run.result()).status == "ok"
    assert shop.paid == [7] and "has finished" in (await shop.texts())[-2]


@pytest.mark.parametrize("how", ["cancel", "prune"])
async def test_the_next_turn_learns_that_a_waiting_run_is_gone(store, how):
    shop = Shop(store, approve=["refund"])
    waiting = await shop.say("refund 7")
    await (shop.app.cancel(waiting.run_id) if how == "cancel" else shop.app.runs.prune(0, unfinished=True))
    assert [each.status for each in await shop.app.conversations.list()] == ["cancelled"]
    again = await shop.say("refund 7")
    assert "was cancelled" in shop.seen and "WAITING" not in shop.seen
    assert [item.kind for item in again.pending] == ["approval"]


async def test_compaction_carries_over_from_turn_to_turn(store):
    summaries = requests = 0
    for number in range(40):
        shop = Shop(store, window=3_000)
        (await shop.app.run(shop.turn(f"{number} {'word ' * 100}", settings={"max_tokens": 200}))).unwrap()
        summaries += any(request.purpose == "summary" for request in shop.model.requests)
        requests += shop.model.rejected
    assert 2 <= summaries <= 12 and not requests
    assert "We talked." in shop.seen and len(await shop.texts()) == 80


async def test_a_resumed_turn_keeps_the_summary_that_an_earlier_turn_made(store):
    reads = [call_tool("read", name=f"long{n}") for n in range(6)]
    steps = iter([*reads, call_tool("refund", order=7), say("Done")])

    def script(request):
        return next(steps) if request.goal == "Work" and request.purpose == "turn" else obey(request)

    shop = Shop(store, ["refund"], script, window=3_000)
    while not any(request.purpose == "summary" for request in shop.model.requests):
        await shop.app.run(shop.turn("word " * 100, settings={"max_tokens": 200}))
    waiting = await shop.app.run(shop.turn("Work", settings={"max_tokens": 200}))
    before = shop.model.requests[-1].messages
    assert "was dropped to fit" in shop.seen and {r.purpose for r in shop.model.requests[-7:]} == {"turn"}
    assert (await shop.decide(waiting)).status == "ok"
    assert shop.model.requests[-1].messages[0] == before[0] and "We talked." in before[0].text


async def test_storage_grows_with_the_turns_and_no_faster(tmp_path):
    shop, sizes = Shop(tmp_path / "runs.db"), []
    async with shop.app:
        for number in range(100, 220):
            await shop.say(f"read {number}")
            with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
                sizes += db.execute("SELECT sum(length(data)) FROM chunks").fetchone()
    assert sizes[-1] - sizes[-21] < 1.1 * (sizes[21] - sizes[1])


async def test_a_turn_that_was_stopped_in_the_queue_and_its_fork_see_the_same_whole_history(store):
    shop = Shop(store)
    shop.may_finish.clear()
    async with shop.app.start(shop.turn("refund 1")) as first:
        await shop.paying.wait()
        async with shop.app.start(shop.turn("Next")) as queued:
            await asyncio.sleep(0.05)
            queued.interrupt()
            await queued.result()
        first.cancel()
    await shop.say("Later")
    assert (await shop.app.resume(queued.run_id)).unwrap() == "You said: Next"
    seen = shop.seen
    assert seen.endswith("[This turn was cancelled.]\nNext")
    assert (await shop.app.fork(queued.run_id, at="0")).unwrap() == "You said: Next"
    assert shop.seen == seen
