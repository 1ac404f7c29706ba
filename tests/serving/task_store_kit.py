"""Fixtures that run the task store's contract on SQLite and on a real Valkey."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
import redis

from orchestrator.tasks import Snapshot, task_store_at
from tests.services.valkey import redis_url, valkey_server  # noqa: F401

KEY = b"k" * 32
SOON = 10  # less than the pause after which a subscriber looks again without having been woken


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.service)])
def task_location(request, tmp_path):
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("redis_url")


@pytest.fixture
async def store(task_location):
    async with task_store_at(task_location, [KEY]) as opened:
        yield opened


@pytest.fixture
async def other_node(task_location):
    async with task_store_at(task_location, [KEY]) as opened:
        yield opened


async def add(store, owner="alice", task_id="t", state="working", time=1, context="c", **options):
    task, _ = await store.view(owner).create(
        task_id, context, Snapshot(state, time, b"task"), b"1", **options
    )
    return task


async def move(store, state="working", event=b"event", task_id="t", version=None, time=2, **options):
    return await store.progress.update(task_id, version, Snapshot(state, time, b"moved"), event, **options)


async def versions(events):
    async with asyncio.timeout(SOON):
        return [event.version async for event in events]


async def asleep(waiting):
    """Start something that waits, and give it the time to really be waiting."""
    task = asyncio.ensure_future(waiting)
    await asyncio.sleep(0.25)
    assert not task.done()
    return task


def contents(location):
    """Every key or row but the format's version, read without the store's help."""
    if "://" in location:
        with redis.Redis.from_url(location) as client:
            return sorted(set(client.keys()) - {b"orchestrator:format"})
    with closing(sqlite3.connect(location)) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return [row for (table,) in tables for row in db.execute(f"SELECT * FROM {table}")]
