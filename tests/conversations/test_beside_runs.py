"""Conversations share the store with runs, and nothing that is done to runs reaches them."""

import pytest

from orchestrator import StoreError
from orchestrator.storage.sqlite.backup import back_up
from tests.conversations.kit import Shop


async def test_listing_and_pruning_runs_leaves_conversations_alone(store):
    shop = Shop(store, approve=["refund"])
    turns = [await shop.say("hello"), await shop.say("refund 7")]
    assert [each.run_id for each in await shop.app.runs.runs()] == [each.run_id for each in turns[::-1]]
    assert len(await shop.app.runs.prune(0, unfinished=True)) == 2
    assert await shop.app.conversations.unfinished("chat") == {}
    assert (await Shop(store).say("again")).status == "ok"
    texts = await shop.texts()
    assert texts[:2] == ["hello", "You said: hello"] and "This turn was cancelled" in texts[-3]


async def test_a_backup_has_a_conversation_and_what_waits_in_it(tmp_path):
    async with (shop := Shop(tmp_path / "runs.db", approve=["refund"])).app:
        held = await shop.say("refund 7")
        back_up(tmp_path / "runs.db", tmp_path / "copy.db")
    restored = Shop(tmp_path / "copy.db", approve=["refund"])
    assert await restored.app.conversations.unfinished("chat") == {held.run_id: list(held.pending)}
    await restored.decide(held)
    assert (await restored.texts())[-1].startswith("Got") and restored.paid == [7]
    assert await restored.app.conversations.unfinished("chat") == {}


async def test_no_run_id_names_a_conversation(store):
    shop = Shop(store)
    await shop.say("hello")
    app = shop.app
    async with app.runs.opened() as opened:
        [log] = await opened.runs("\x1fnull\x1f")
    for use in app.resume, app.retry, app.cancel, app.runs.history, lambda id: app.approve(id, "item"):
        with pytest.raises(StoreError, match="There is no run"):
            await use(log.run_id)
    with pytest.raises(ValueError, match="printable"):
        await shop.say("hello", run_id=log.run_id + "2")
    assert (await shop.say("again", run_id="chat")).status == "ok" and len(await shop.texts()) == 4
