"""Following a task, on both stores."""

import asyncio

import pytest

from orchestrator.tasks import Event, TaskNotFound
from tests.serving.task_store_kit import *  # noqa: F403
from tests.serving.task_store_kit import add, asleep, move, versions

pytestmark = pytest.mark.boundary("preloaded_store")


async def test_events_are_replayed_from_any_version(store):
    await add(store)
    for _ in range(205):
        await move(store)
    await move(store, "completed", b"\xff\0end")
    for after in 0, 7, 107, 206, 207, 300:
        assert await versions(store.view("alice").events("t", after)) == list(range(after + 1, 208))
    assert [each async for each in store.view("alice").events("t", 206)] == [
        Event(207, "completed", b"\xff\0end")
    ]


async def test_an_update_without_an_event_is_not_announced(store):
    await add(store)
    await move(store, event=None)
    await move(store, "completed")
    assert await versions(store.view("alice").events("t")) == [1, 3]


@pytest.mark.parametrize("where", ["store", "other_node"])
async def test_a_waiting_subscriber_hears_of_a_cancel(store, other_node, where):
    await add(store, task_id="t é")
    following = await asleep(versions(store.view("alice").events("t é", 1)))
    await move(store if where == "store" else other_node, "canceled", task_id="t é")
    assert await following == [2]


async def test_subscribers_who_join_while_another_node_writes_miss_nothing(store, other_node):
    await add(store)
    following = []
    for _ in range(30):
        following.append(asyncio.create_task(versions(store.view("alice").events("t"))))
        await move(other_node)
    await move(other_node, "completed")
    assert await asyncio.gather(*following) == [list(range(1, 33))] * 30


async def test_a_thousand_subscribers_each_hear_their_own_task(store, other_node):
    async def follow(task_id):
        return [event.data async for event in store.view("alice").events(task_id, 1)]

    ids = [f"t{number}" for number in range(100)]
    await asyncio.gather(*(add(store, task_id=task_id) for task_id in ids))
    following = await asleep(asyncio.gather(*map(follow, ids * 10)))
    await asyncio.gather(*(move(other_node, "completed", task_id.encode(), task_id) for task_id in ids))
    assert await following == [[task_id.encode()] for task_id in ids * 10]


@pytest.mark.parametrize("where", ["store", "other_node"])
async def test_revoking_ends_a_subscription_at_once(store, other_node, where):
    await add(store)
    await store.view("alice").share("t", "bob")
    following = await asleep(versions(store.view("bob").events("t")))
    await (store if where == "store" else other_node).view("alice").revoke("t", "bob")
    with pytest.raises(TaskNotFound):
        await following


@pytest.mark.parametrize("where", ["store", "other_node"])
async def test_expiry_leaves_a_waiting_tasks_subscription_alone(store, other_node, where):
    await add(store, state="input-required")
    following = await asleep(versions(store.view("alice").events("t")))
    await (store if where == "store" else other_node).cleanup.expire(0)
    await move(store, "completed")
    assert await following == [1, 2]
