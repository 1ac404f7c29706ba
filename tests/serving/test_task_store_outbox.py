"""Push configurations and their outbox, on both stores."""

import asyncio

import pytest

from orchestrator.storage.tasks.records import MAX_CONFIGS
from orchestrator.tasks import Conflict, Event, LimitReached, PushConfig, Subscriber
from tests.serving.task_store_kit import *  # noqa: F403
from tests.serving.task_store_kit import SOON, add, asleep, move

pytestmark = pytest.mark.boundary("preloaded_store")

HOOK, BOBS = PushConfig("p:1", b"alice's"), PushConfig("p:1", b"bob's")


async def drain(store):
    sent = {}
    while deliveries := await store.dispatch.claim(10, 60):
        for delivery in deliveries:
            sent.setdefault(delivery.subscriber.owner, []).append(delivery.event.version)
            assert await store.dispatch.done(delivery)
    return sent


async def shared_with_bob(store):
    await add(store, config=HOOK)
    await store.view("alice").share("t", "bob")
    await store.view("bob").set_config("t", BOBS)


async def test_each_caller_reads_its_own_configurations_and_dispatch_reads_all(store):
    await shared_with_bob(store)
    await add(store, "carol", "another", config=HOOK)
    assert await store.view("alice").configs("t") == [HOOK]
    assert await store.view("bob").configs("t") == [BOBS]
    assert await store.dispatch.subscribers("t") == [Subscriber("alice", HOOK), Subscriber("bob", BOBS)]
    assert await store.dispatch.subscribers("missing") == []


async def test_each_subscriber_gets_the_events_since_it_registered_in_order(store):
    await shared_with_bob(store)
    await move(store)
    await move(store, event=None)
    assert await drain(store) == {"alice": [1, 2], "bob": [2]}
    await move(store, "canceled")
    with pytest.raises(Conflict):
        await move(store, "completed")
    assert await drain(store) == {"alice": [4], "bob": [4]}


async def test_a_reader_cannot_use_up_the_owners_configurations(store):
    await shared_with_bob(store)
    for number in [*range(MAX_CONFIGS - 1), 0]:
        await store.view("bob").set_config("t", PushConfig(str(number), b""))
    with pytest.raises(LimitReached, match="10 push configurations"):
        await store.view("bob").set_config("t", PushConfig("one more", b""))
    await store.view("alice").set_config("t", PushConfig("second", b""))
    assert len(await store.dispatch.subscribers("t")) == MAX_CONFIGS + 2


async def test_two_nodes_never_claim_the_same_configuration(store, other_node):
    for number in range(20):
        await add(store, task_id=f"t{number}", config=HOOK)
        await move(store, task_id=f"t{number}")
    batches = await asyncio.gather(*(node.dispatch.claim(3, 60) for node in [store, other_node] * 5))
    claimed = [(each.task_id, each.event.version) for batch in batches for each in batch]
    assert sorted(claimed) == sorted((f"t{number}", 1) for number in range(20))
    await move(store, task_id="t0")
    assert await other_node.dispatch.claim(10, 60) == []


async def test_a_lease_that_runs_out_passes_on_and_its_old_holder_can_change_nothing(store, other_node):
    await add(store, config=HOOK)
    (stale,) = await store.dispatch.claim(10, 0)
    (fresh,) = await other_node.dispatch.claim(10, 60)
    assert (fresh.event, fresh.attempt) == (Event(1, "working", b"1"), 2)
    assert not await store.dispatch.done(stale)
    assert not await store.retry.later(stale, 0)
    assert not await store.retry.abandon(stale)
    assert await store.dispatch.claim(10, 60) == []
    assert await other_node.dispatch.done(fresh)


async def test_a_retry_holds_back_its_own_later_events_only(store):
    await shared_with_bob(store)
    (failed,) = await store.dispatch.claim(10, 60)
    assert await store.retry.later(failed, 600)
    await move(store, "completed")
    assert await drain(store) == {"bob": [2]}


async def test_attempts_are_counted_for_each_event(store):
    await add(store, config=HOOK)
    await move(store)
    seen = []
    for fails in True, True, False, False:
        (delivery,) = await store.dispatch.claim(10, 60)
        seen.append((delivery.event.version, delivery.attempt))
        await (store.retry.later(delivery, 0) if fails else store.dispatch.done(delivery))
    assert seen == [(1, 1), (1, 2), (1, 3), (2, 1)]


@pytest.mark.parametrize("how", ["revoked", "deleted", "abandoned"])
async def test_a_removed_configuration_leaves_no_dispatch_reference(store, how):
    await shared_with_bob(store)
    await drain(store)
    await move(store)
    await move(store)
    claimed = {each.subscriber.owner: each for each in await store.dispatch.claim(10, 0)}
    if how == "revoked":
        await store.view("alice").revoke("t", "bob")
        await store.view("alice").share("t", "bob")
    elif how == "deleted":
        await store.view("bob").delete_config("t", BOBS.id)
    else:
        assert await store.retry.abandon(claimed["bob"])
    assert not await store.retry.later(claimed["bob"], 0)
    await move(store, "completed")
    assert await store.dispatch.subscribers("t") == [Subscriber("alice", HOOK)]
    assert await drain(store) == {"alice": [2, 3, 4]}


@pytest.mark.parametrize("when", ["in flight", "backing off"])
async def test_a_mended_configuration_gets_the_queue_with_a_clean_record(store, when):
    await add(store, config=HOOK)
    (failing,) = await store.dispatch.claim(10, 60)
    mended = PushConfig(HOOK.id, b"mended")
    if when == "backing off":
        await store.retry.later(failing, 600)
    await store.view("alice").set_config("t", mended)
    if when == "in flight":
        assert await store.dispatch.claim(10, 60) == []
        assert not await store.retry.abandon(failing)
    (again,) = await store.dispatch.claim(10, 60)
    assert (again.subscriber.config, again.event.version, again.attempt) == (mended, 1, 1)


@pytest.mark.parametrize("where", ["store", "other_node"])
async def test_an_idle_dispatcher_wakes_for_a_new_delivery_and_for_a_retry(store, other_node, where):
    async def next_delivery():
        async with asyncio.timeout(SOON):
            while not (claimed := await store.dispatch.claim(1, 600)):
                await store.dispatch.wait(600)
        return claimed[0]

    writer = store if where == "store" else other_node
    waiting = await asleep(next_delivery())
    await add(writer, config=HOOK)
    first = await waiting
    waiting = await asleep(next_delivery())
    await writer.retry.later(first, 0.2)
    second = await waiting
    await writer.retry.later(second, 600)
    waiting = await asleep(next_delivery())
    await writer.view("alice").set_config("t", HOOK)
    assert (first.attempt, second.attempt, (await waiting).attempt) == (1, 2, 1)
