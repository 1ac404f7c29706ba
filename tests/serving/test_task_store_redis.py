"""What only a store across a network can suffer: lost connections, restarts and wrong addresses."""

import asyncio
import traceback

import pytest
import redis

from orchestrator.tasks import PushConfig, Unreachable, task_store_at
from supervisors.store import StoreError
from tests.services.process import HOST, free_port
from tests.services.valkey import valkey
from tests.serving.task_store_kit import *  # noqa: F403
from tests.serving.task_store_kit import KEY, add, asleep, contents, move, versions

PASSWORD = "hunter2"


@pytest.mark.service
async def test_an_event_written_while_a_node_is_cut_off_still_arrives(redis_url):
    async with task_store_at(redis_url, [KEY]) as store:
        await add(store)
        following = await asleep(versions(store.view("alice").events("t")))
        with redis.Redis.from_url(redis_url) as client:
            assert client.type("orchestrator:tasks:events:t") == b"stream"
            assert client.client_kill_filter(_type="pubsub") == 1
        await move(store, "completed")
        assert await following == [1, 2]


@pytest.mark.service
async def test_subscribers_and_the_outbox_survive_a_killed_server(tmp_path):
    with valkey(folder=tmp_path) as first:
        async with task_store_at(f"redis://{HOST}:{first.port}", [KEY]) as store:
            await add(store, config=PushConfig("p", b""))
            events = store.view("alice").events("t")
            assert (await anext(events)).version == 1
            following = await asleep(anext(events))
            first.process.kill()
            first.process.wait()
            with pytest.raises(Unreachable):
                await move(store)
            with valkey(port=first.port, folder=tmp_path):
                await asyncio.sleep(0.1)
                await move(store, "completed")
                assert (await following).version == 2
                assert await versions(events) == []
                (delivery,) = await store.dispatch.claim(10, 60)
                assert delivery.event.version == 1


@pytest.mark.service
async def test_a_full_server_refuses_a_task_whole():
    with valkey("--maxmemory", "1") as server:
        url = f"redis://{HOST}:{server.port}"
        async with task_store_at(url, [KEY]) as store:
            with pytest.raises(StoreError, match="maxmemory"):
                await add(store)
        assert contents(url) == []


async def failure(url):
    with pytest.raises((StoreError, ValueError)) as caught:
        async with task_store_at(url, [KEY]):
            pass
    text = "".join(traceback.format_exception(caught.value))
    assert PASSWORD not in text
    return text


@pytest.mark.service
async def test_a_password_signs_in_and_a_wrong_one_is_not_repeated():
    with valkey("--requirepass", "right/#") as server:
        assert "Check the password" in await failure(f"redis://:{PASSWORD}@{HOST}:{server.port}")
        async with task_store_at(f"redis://:right%2F%23@{HOST}:{server.port}/3", [KEY]) as store:
            assert (await add(store)).version == 1


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:{password}@{address}/2", "redis://{address}/2 cannot be reached"),
        ("redis://{address}?password={password}", "redis://{address} cannot be reached"),
        ("redis://:{password}/x@{address}", "percent-encoded"),
        ("redis://:{password}#x@{address}", "percent-encoded"),
        ("redis://:[{password}]@{address}", "percent-encoded"),
        ("redis://{address}/{password}@{address}", "percent-encoded"),
        ("redis://{address}?{password}@{address}", "percent-encoded"),
        ("redis://:{password}@{address}/tasks", "/NUMBER"),
        ("redis://:{password}@{address}?colour=red", "/NUMBER"),
        ("postgres://me:{password}@{address}", "or a redis:// URL"),
    ],
)
async def test_a_url_that_does_not_work_is_explained_without_its_password(url, message):
    address = f"{HOST}:{free_port()}"
    assert message.format(address=address) in await failure(url.format(password=PASSWORD, address=address))
