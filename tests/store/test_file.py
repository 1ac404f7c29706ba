"""The store as a file: who can read it, and what happens when it is damaged, full or locked."""

import asyncio
import logging
import os
import random
import resource
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from orchestrator import CallEnded, CallStarted, Deps, Orchestrator, Policy, StoreError, skill, tool
from supervisors.journal import write_buffer
from tests.store.processes import Ledger, die, outcome_of, until


@tool
async def send(what: str) -> str:
    return what


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def holding(path):
    return Orchestrator([send], policy=Policy(approve=["send"]), store=path)


async def approved(path, what="hello", run_id="r"):
    app = holding(path)
    [item] = (await app.run(send(what), run_id=run_id, goal="Greet")).pending
    await app.approve(run_id, item.id, by="ann")
    return app


async def test_only_the_owner_can_read_any_part_of_it(tmp_path):
    umask = os.umask(0)
    try:
        async with holding(tmp_path / "new" / "runs.db") as app:
            await app.run(send("a"))
            parts = [tmp_path / "new", *(tmp_path / "new").rglob("*")]
            modes = {part.name: part.stat().st_mode & 0o077 for part in parts if part.name != ".gitignore"}
    finally:
        os.umask(umask)
    assert {"runs.db", "runs.db-wal", "runs.db-shm", "runs.db-owners"} < set(modes) and len(modes) == 6
    assert not any(modes.values()), modes


@pytest.mark.parametrize("ignored", [None, b"", b"*.log", b"\xef\xbb\xbf# caf\xe9\r\n*.log\r\n"])
@pytest.mark.parametrize(
    "name", ["runs.db", "runs", "runs [1]*.db ", "data/runs.db", ".orchestrator/runs.db"]
)
async def test_git_ignores_all_of_it_and_nothing_of_the_users(tmp_path, name, ignored):
    def git(*arguments):
        command = ["git", "-c", f"core.excludesFile={os.devnull}", *arguments]
        plain = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        return subprocess.run(command, cwd=tmp_path, env=plain, check=True, capture_output=True).stdout

    git("init")
    if ignored is not None:
        (tmp_path / ".gitignore").write_bytes(ignored)
    async with holding(tmp_path / name) as app, holding(tmp_path / f"{name}2") as second:
        await app.run(send("a"))
        await second.run(send("a"))
        mine = ["runs.py", *["data/table.csv"] * name.startswith("data")]
        for each in mine:
            (tmp_path / each).touch()
        seen = set(git("ls-files", "--others", "--exclude-standard").decode().splitlines())
    assert {each for each in seen if not each.endswith(".gitignore")} == set(mine)
    assert ignored is None or (tmp_path / ".gitignore").read_bytes().startswith(ignored)


async def alter(path, statement, crash=False):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(statement)
        if crash:
            die()


async def assert_refused(path, message):
    def contents():
        return [part.read_bytes() for part in (path, path.with_name("runs.db-wal")) if part.exists()]

    before, app = contents(), holding(path)
    for use in (
        app.runs.runs,
        lambda: app.resume("r"),
        lambda: app.run(send("a")),
        lambda: app.runs.prune(0),
    ):
        with pytest.raises(StoreError, match=message) as caught:
            await use()
        assert str(path) in str(caught.value) and contents() == before


@pytest.mark.parametrize("crash", [False, True], ids=["closed", "with its log"])
async def test_a_newer_store_is_refused_and_untouched(path, crash):
    await approved(path)
    outcome_of(alter, path, "PRAGMA user_version = 3", crash)
    await assert_refused(path, "has format 3.*Upgrade")


@pytest.mark.parametrize("crash", [False, True], ids=["closed", "with its log"])
@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
async def test_another_programs_database_is_refused_and_untouched(path, mode, crash):
    outcome_of(alter, path, f"PRAGMA journal_mode = {mode}; CREATE TABLE runs (miles)", crash)
    await assert_refused(path, "other program's database")


@pytest.mark.parametrize("content", [b"1", b"name,miles\n", b"name,miles\n" * 1000], ids=len)
async def test_a_file_that_is_no_database_is_refused_and_untouched(path, content):
    path.write_bytes(content)
    await assert_refused(path, "is no store")


@pytest.mark.parametrize("keep", [1, 50, 4096, 10_000, -4096, -100, -1])
async def test_a_truncated_store_is_refused_and_untouched(path, keep):
    await approved(path)
    path.write_bytes(path.read_bytes()[:keep])
    await assert_refused(path, "damaged")


async def test_a_flipped_bit_is_refused_with_the_file_untouched_or_is_harmless(path, tmp_path):
    async def seen(app):
        history = await app.runs.history("r")
        return history.info, history.entries, history.decisions

    whole = await seen(await approved(path))
    original, chance, refused = path.read_bytes(), random.Random(0), 0
    used = [at for at, byte in enumerate(original) if byte]
    for at in sorted({*range(100), *used[-120:], *chance.sample(used, 400)}):
        damaged = bytearray(original)
        damaged[at] ^= 1 << chance.randrange(8)
        (copy := tmp_path / f"{at}.db").write_bytes(damaged)
        app = holding(copy)
        try:
            assert await seen(app) == whole, f"Byte {at} changed the run unnoticed."
        except StoreError:
            refused += 1
            with pytest.raises(StoreError, match=r"damaged|has format|other program's"):
                await app.resume("r")
            assert copy.read_bytes() == damaged, at
    assert refused > 250


async def test_a_damaged_store_that_a_crash_left_with_its_log_is_untouched_too(path):
    app = await approved(path)
    outcome_of(alter, path, "UPDATE decisions SET person = 'bob'", True)
    before = path.read_bytes()
    with pytest.raises(StoreError, match="damaged"):
        await app.resume("r")
    assert path.read_bytes() == before


@tool
async def post(ledger: Deps[Ledger], number: int) -> str:
    ledger.note(number)
    return "x" * 3_000


@skill(uses=[post])
async def post_all(ctx):
    return sum([len(await ctx.call(post(number))) for number in range(20)])


async def fill(folder, room):
    write_buffer.PATIENCE = 0.1
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    app = Orchestrator([post_all], store=folder / "runs.db")
    return (await app.run(post_all(), run_id="r", deps=Ledger(folder))).error.message


@pytest.mark.parametrize("room", range(100_000, 200_000, 17_000))
async def test_a_disk_that_stays_full_stops_the_run_before_its_next_effect_and_it_resumes(
    tmp_path, path, room
):
    message, ledger = outcome_of(fill, tmp_path, room), Ledger(tmp_path)
    assert "may be full" in message and "can be resumed as r" in message
    app = Orchestrator([post_all], store=path)
    announced = sum(type(entry).__name__ == "Effect" for entry in (await app.runs.history("r")).entries)
    assert 0 < len(ledger.lines()) == announced < 20
    if (result := await app.resume("r", deps=ledger)).status == "needs_input":
        await app.answer("r", result.pending[0].id, "x" * 3_000)
    assert (await app.resume("r", deps=ledger)).value == 60_000
    assert ledger.lines() == list(map(str, range(20)))


async def fill_for_a_while(folder, room):
    said = []

    def make_room(record):
        said.append(record.getMessage())
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    logging.getLogger("orchestrator.store").addFilter(make_room)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    app = Orchestrator([post_all], store=folder / "runs.db")
    return (await app.run(post_all(), deps=Ledger(folder))).unwrap(), said


@pytest.mark.parametrize("room", [100_000, 117_000, 134_000])
def test_a_disk_that_is_full_for_a_while_only_delays_the_run(tmp_path, room):
    total, said = outcome_of(fill_for_a_while, tmp_path, room)
    assert total == 60_000 and Ledger(tmp_path).lines() == list(map(str, range(20)))
    assert any("may be full" in line for line in said)


async def test_pruning_erases_old_finished_runs_and_unfinished_ones_only_if_asked(path, monkeypatch):
    then = time.time() - 1000
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: then)
        await (await approved(path, "old secret", "old")).resume("old")
        await approved(path, "waiting secret", "waiting")
    app = await approved(path, "new secret", "new")
    await app.resume("new")
    assert [run.run_id for run in await app.runs.prune(500)] == ["old"]
    assert b"old secret" not in path.read_bytes() and b"waiting secret" in path.read_bytes()
    assert [run.run_id for run in await app.runs.prune(500, unfinished=True)] == ["waiting"]
    assert (await app.resume("new")).value == "new secret"
    with pytest.raises(StoreError, match="no run 'old'"):
        await app.resume("old")
    await app.runs.prune(0)
    assert (await app.run(send("again"), run_id="old")).pending, "It inherited a pruned run's approval."


async def test_the_loop_goes_on_while_a_write_waits_for_a_lock_and_the_effect_does_not(tmp_path, path):
    locked, ledger = asyncio.Event(), Ledger(tmp_path)

    @skill(uses=[post])
    async def main(ctx):
        other.execute("BEGIN IMMEDIATE")
        locked.set()
        await ctx.call(post(1))

    await approved(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        run = asyncio.create_task(Orchestrator([main], store=path).run(main(), deps=ledger))
        await locked.wait()
        for _ in range(20):
            await asyncio.sleep(0.01)
        # Only this loop can free the lock, so a write that blocked it would have failed by now.
        assert not run.done() and not ledger.lines()
        other.execute("COMMIT")
        assert (await run).status == "ok" and ledger.lines() == ["1"]


async def stop_under_lock(run, name, locker):
    """Stops the run while this tool's start waits for the lock, which is freed once the call has ended."""
    async for event in run.events():
        if isinstance(event, CallStarted) and event.path[-1] == name:
            await asyncio.sleep(0.05)
            run.interrupt(drain=0)
        elif isinstance(event, CallEnded) and event.path[-1] == name:
            locker.execute("COMMIT")


async def test_an_effect_that_a_lock_held_back_past_a_graceful_stop_is_resumed_unasked(tmp_path, path):
    locked, ledger = asyncio.Event(), Ledger(tmp_path)

    @skill(uses=[post])
    async def main(ctx):
        if not locked.is_set():
            other.execute("BEGIN IMMEDIATE")
            locked.set()
        await ctx.call(post(1))

    await approved(path)
    app = Orchestrator([main], store=path)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        async with app.start(main(), deps=ledger, run_id="held") as run:
            await stop_under_lock(run, "post", other)
            assert (await run.result()).status == "interrupted" and not ledger.lines()
    assert (await app.resume("held", deps=ledger)).status == "ok" and ledger.lines() == ["1"]
    assert (await app.replay("held")).same


async def test_a_result_that_a_person_gave_outlasts_a_graceful_stop_under_a_lock(tmp_path, path):
    ledger, locks = Ledger(tmp_path), []

    @tool
    async def pay() -> str:
        ledger.note("paid")
        if len(ledger.lines()) == 1:
            await asyncio.Event().wait()
        return "paid twice"

    @skill(uses=[pay])
    async def main(ctx):
        if locks:
            other.execute(locks.pop())
        return await ctx.call(pay())

    app = Orchestrator([main], store=path)
    async with app.start(main(), run_id="r") as run:
        await asyncio.to_thread(until, ledger.lines)
        run.interrupt(drain=0)
        await run.result()
    [item] = (await app.resume("r")).pending
    await app.answer("r", item.id, "receipt 7")

    locks.append("BEGIN IMMEDIATE")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        async with app.reopen("r") as run:
            await stop_under_lock(run, "pay", other)
            assert (await run.result()).status == "interrupted"
    assert (await app.resume("r")).value == "receipt 7" and ledger.lines() == ["paid"]
