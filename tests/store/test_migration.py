"""A store of format 1 becomes one of format 2 with the first thing that is added to it, and only then."""

import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from orchestrator import MiniAgent, StoreError
from orchestrator.tasks import Snapshot
from orchestrator.testing import ScriptedModel, say
from tests.services.valkey import redis_url, valkey, valkey_server  # noqa: F401
from tests.serving.push_listener import connect_to, listener
from tests.store.formats.dumps import connected, load
from tests.store.kept import FORMATS, SECRET, Report, app_on, server_on
from tests.store.kept_chats import chat
from tests.store.processes import Process
from tests.store.test_formats import contents, make_newer


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.service)])
def restore(request, tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)

    def restore(what=""):
        if request.param == "sqlite":
            return shutil.copy(FORMATS / f"1{what}.sqlite", tmp_path)
        load(url := request.getfixturevalue("redis_url"), (FORMATS / f"1{what}.redis.json").read_bytes())
        return url

    return restore


def format_of(location):
    """What the first release looks at. It refuses anything but 1."""
    if "://" in location:
        with connected(location) as client:
            return int(client.get("orchestrator:format"))
    with closing(sqlite3.connect(location)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def opened(location):
    return app_on(location, ScriptedModel(lambda _: say("Hello")))


async def approve(location):
    app = opened(location)
    await app.approve("suspended", (await app.runs.history("suspended")).pending[0].id)


async def cancel(location):
    await opened(location).cancel("suspended")


async def read_all(app):
    assert len(await app.runs.runs()) == 2 and (await app.runs.history("suspended")).pending
    assert await app.conversations.list() == [] and await app.conversations.get("c") == ()


async def test_reading_and_what_is_refused_change_nothing(restore):
    before = contents(location := restore())
    await read_all(app := opened(location))
    for refused in app.run(MiniAgent("Hi"), run_id="finished"), app.approve("suspended", "unknown"):
        with pytest.raises(StoreError):
            await refused
    assert contents(location) == before


@pytest.mark.parametrize("add", [chat, approve, cancel])
async def test_the_first_addition_migrates_it_and_its_runs_stay(restore, add):
    await add(location := restore())
    assert format_of(location) == 2
    assert (await opened(location).resume("finished")).value == Report("staff", 42, 2)


async def test_a_new_task_migrates_it_too(restore):
    async with listener() as hook, server_on(location := restore(".tasks"), connect_to(hook)) as served:
        assert len((await served.alice.rpc("ListTasks"))["tasks"]) == 2
        assert format_of(location) == 1
        await served.server.tasks.view("alice").create("new", "c", Snapshot("completed", 0, b"task"), b"end")
        assert format_of(location) == 2


async def test_processes_that_all_migrate_it_at_once_lose_nothing(restore):
    location = restore()
    with ExitStack() as stack:
        writers = [stack.enter_context(Process(chat, location, f"c{n}")) for n in range(4)]
        assert [each.outcome() for each in writers] == ["Hello"] * 4
    app = opened(location)
    assert (format_of(location), len(await app.runs.runs()), len(await app.conversations.list())) == (2, 6, 4)


async def test_a_process_stops_writing_once_a_later_release_has_migrated_the_store(restore):
    async with opened(location := restore()) as app:
        await read_all(app)
        make_newer(location)
        with pytest.raises(StoreError, match=r"has format 3.*Upgrade"):
            await app.run(MiniAgent("Hi"))
        assert (format_of(location), len(await app.runs.runs())) == (3, 2)


async def test_a_damaged_run_does_not_migrate_its_store(tmp_path):
    location = shutil.copy(FORMATS / "1.sqlite", tmp_path)
    with closing(sqlite3.connect(location)) as db, db:
        db.execute("UPDATE chunks SET checksum = 0")
    before = contents(location)
    with pytest.raises(StoreError, match="damaged"):
        await opened(location).resume("suspended")
    assert contents(location) == before


async def test_a_read_only_file_can_be_read(tmp_path):
    location = shutil.copy(FORMATS / "1.sqlite", tmp_path)
    with open(location, "r+b") as file:  # SQLite's own mark for it, which unlike a file mode binds root too
        file.seek(18)
        file.write(b"\x03")
    before = contents(location)
    await read_all(opened(location))
    with pytest.raises(StoreError, match="readonly"):
        await chat(location)
    assert contents(location) == before


@pytest.mark.service
async def test_a_full_redis_can_be_read_and_pruned():
    with valkey() as server, connected(url := server.fresh_url()) as admin:
        load(url, (FORMATS / "1.redis.json").read_bytes())
        admin.config_set("maxmemory", 1)
        await read_all(app := opened(url))
        with pytest.raises(StoreError, match="memory"):
            await chat(url)
        assert [each.run_id for each in await app.runs.prune(0)] == ["finished"] and format_of(url) == 1


async def listing(location):
    """The kept runs as they are listed, and not those that a test has added."""
    runs = opened(location).runs
    listed = [(run.run_id, run.tokens, round(run.cost, 9)) for run in await runs.runs(search="OUTAGE")]
    return repr((listed, [each.run_id for each in await runs.pending()]))


async def as_in_the_journals(location, waiting):
    roots = {run: (await opened(location).runs.history(run)).calls[(0,)] for run in ("suspended", "finished")}
    assert all(root.tokens and root.cost for root in roots.values())
    return repr(([(run, root.tokens, round(root.cost, 9)) for run, root in roots.items()], waiting))


async def test_old_runs_are_listed_with_their_cost_before_and_after_the_migration(restore):
    before = contents(location := restore())
    expected = await as_in_the_journals(location, ["suspended"])
    assert await listing(location) == expected and contents(location) == before
    await chat(location)
    with ExitStack() as stack:
        readers = [stack.enter_context(Process(listing, location)) for _ in range(2)]
        assert [each.outcome() for each in readers] == [expected] * 2
    assert await listing(location) == expected


async def test_an_old_run_that_goes_on_keeps_what_it_had_spent(restore):
    await approve(location := restore())
    await opened(location).resume("suspended")
    assert await listing(location) == await as_in_the_journals(location, [])


async def test_old_served_runs_are_listed_with_their_owner(restore):
    runs = opened(location := restore(".tasks")).runs
    for _ in "before", "while", "after":
        assert [run.owner for run in await runs.runs(owner="alice")] == ["alice"] * 2
        assert [each.owner for each in await runs.pending(owner="alice")] == ["alice"]
        assert await runs.runs(owner="bob") == await runs.pending(owner="bob") == []
        await chat(location)
