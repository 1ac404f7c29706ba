"""A store that is away for a while, under a process that lives, and one that cannot be trusted at all."""

import asyncio
import signal
import sqlite3
from contextlib import ExitStack, closing

import pytest
import redis

from orchestrator import Context, Orchestrator, Policy, RunActive, StoreError, skill, tool
from orchestrator.runs.stored import StoredRuns
from orchestrator.storage.redis.runs import RedisStore
from supervisors.store import Outage
from tests.cluster.fleet import until
from tests.services.valkey import valkey


def paying(store, trouble):
    """A run of two payments, the first of which calls `trouble` just before it ends, and its ledger."""
    ledger = []

    @tool
    async def pay(whom: str) -> str:
        ledger.append(whom)
        if whom == "ann":
            trouble()
        return whom

    @skill(uses=[pay])
    async def pay_both(ctx: Context) -> list[str]:
        return [await ctx.call(pay("ann")), await ctx.call(pay("bob"))]

    return asyncio.create_task(Orchestrator([pay_both], store=store).run(pay_both(), run_id="r")), ledger


async def assert_waited_out(store, trouble, mend, caplog):
    running, ledger = paying(store, trouble)
    await until(lambda: "Run r waits for its store" in caplog.text or running.done())
    assert ledger == ["ann"] and not running.done()
    mend()
    assert (await running).unwrap() == ledger == ["ann", "bob"]
    assert "The store is back" in caplog.text
    history = await Orchestrator(store=store).runs.history("r")
    assert history.info.status == "ok" and not history.asked
    assert sum(type(entry).__name__ == "Ended" for entry in history.entries) == 3


@pytest.mark.service
@pytest.mark.parametrize("outage", ["restarted", "paused", "full", "read-only", "log turned off"])
async def test_an_effect_that_ends_while_redis_is_away_is_recorded_when_it_is_back(outage, tmp_path, caplog):
    with ExitStack() as stack:
        server = stack.enter_context(valkey(folder=tmp_path))
        admin = stack.enter_context(redis.Redis.from_url(url := server.fresh_url()))
        signalled = server.process.send_signal

        def setting(name, bad, good):
            return lambda: admin.config_set(name, bad), lambda: admin.config_set(name, good)

        trouble, mend = {
            "restarted": (
                server.process.kill,
                lambda: stack.enter_context(valkey(folder=tmp_path, port=server.port)),
            ),
            "paused": (lambda: signalled(signal.SIGSTOP), lambda: signalled(signal.SIGCONT)),
            "full": setting("maxmemory", 1, 0),
            "read-only": setting("min-replicas-to-write", 1, 0),
            "log turned off": setting("appendonly", "no", "yes"),
        }[outage]
        await assert_waited_out(url, trouble, mend, caplog)


async def test_a_lock_that_outlasts_sqlites_own_wait_is_waited_out(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("orchestrator.storage.sqlite.database.BUSY_SECONDS", 0.01)
    await Orchestrator(store=(path := tmp_path / "runs.db")).runs.runs()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        await assert_waited_out(path, lambda: other.execute("BEGIN IMMEDIATE"), other.rollback, caplog)
    assert "Another program keeps it locked" in caplog.text


@pytest.mark.parametrize("is_taken_again", [False, True])
async def test_a_run_that_is_released_under_a_lock_becomes_free(tmp_path, monkeypatch, is_taken_again):
    monkeypatch.setattr("orchestrator.storage.sqlite.database.BUSY_SECONDS", 0.01)
    monkeypatch.setattr("orchestrator.storage.sqlite.runs.RELEASE_PAUSE", 0.2)
    server, rival = (Orchestrator(store=tmp_path / "runs.db").runs for _ in range(2))
    async with server.opened() as store, rival.opened() as other:
        await store.create("r", "", "", b"")
        with closing(sqlite3.connect(store.path, isolation_level=None)) as backup:
            backup.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="keeps it locked"):
                await store.release("r")
        if is_taken_again:
            await store.acquire("r")
        await store._releasing
        assert (await other.info("r")).active == is_taken_again


@pytest.mark.service
async def test_a_write_whose_reply_was_lost_is_kept_once(redis_url, monkeypatch, caplog):
    execute, losing = redis.asyncio.client.Pipeline.execute, []

    async def execute_and_lose(pipeline, **options):
        replies = await execute(pipeline, **options)
        if losing:
            raise redis.TimeoutError("Timeout reading from socket")
        return replies

    monkeypatch.setattr(redis.asyncio.client.Pipeline, "execute", execute_and_lose)
    await assert_waited_out(redis_url, lambda: losing.append(True), losing.clear, caplog)


async def test_a_fork_goes_on_when_the_reply_to_a_copied_decision_is_lost(tmp_path, monkeypatch):
    @skill
    async def inner(ctx: Context) -> None: ...

    @skill(uses=[inner])
    async def held(ctx: Context) -> None:
        await ctx.call(inner())

    app = Orchestrator([held], policy=Policy(approve="held"), store=tmp_path / "runs.db")
    await app.approve("r", (await app.run(held(), run_id="r")).pending[0].id)
    await app.resume("r")
    decide = app.store.decide

    async def decide_and_lose(*arguments):
        await decide(*arguments)
        raise Outage("The reply was lost.")

    monkeypatch.setattr(app.store, "decide", decide_and_lose)
    forked = await app.fork("r", at="0.0")
    assert forked.status == "ok" and len((await app.runs.history(forked.run_id)).decisions) == 1


@pytest.mark.service
async def test_a_rival_does_not_get_the_run_of_a_live_owner_when_the_server_returns(redis_url):
    owner, rival = (StoredRuns(RedisStore(redis_url, lease=2)) for _ in range(2))
    async with owner.owning("r", ("", "", b"1")), rival.opened():
        await rival.store.info("r")
        with redis.Redis.from_url(redis_url) as client:
            client.hincrby("orchestrator:run:r", "expires", -30_000)  # as after 30 s without the server
        for taking in await asyncio.gather(
            rival.store.acquire("r"), rival.store.delete("r"), return_exceptions=True
        ):
            assert isinstance(taking, RunActive)
        await owner.store.append("r", b"2", "ok", True)


@pytest.mark.service
@pytest.mark.parametrize(
    ("options", "fix", "risk"),
    [
        (["--appendonly", "no"], "Set appendonly yes", "no-aof"),
        (["--rename-command", "WAITAOF", ""], "Redis 7.2 or later", "no-aof"),
        (["--maxmemory-policy", "allkeys-lru"], "Set maxmemory-policy noeviction", "eviction"),
        (["--rename-command", "INFO", ""], "Allow this user the command INFO", "eviction"),
    ],
)
async def test_a_redis_that_may_forget_is_refused_unless_that_risk_is_accepted(options, fix, risk):
    with valkey("--rename-command", "CONFIG", "", *options) as server:
        url, [other] = server.fresh_url(), {"no-aof", "eviction"} - {risk}
        for refused in url, f"{url}?accept_risk={other}":
            running, ledger = paying(refused, lambda: None)
            with pytest.raises(StoreError, match=f"(?s){fix}.*accept_risk=.*{risk}"):
                await running
            assert not ledger
        running, _ = paying(f"{url}?accept_risk={risk}&client_name=shop", lambda: None)
        assert (await running).unwrap() == ["ann", "bob"]
        assert [run.status for run in await Orchestrator(store=url).runs.runs()] == ["ok"]


@pytest.mark.service
async def test_a_managed_redis_with_no_config_command_and_a_volatile_policy_is_accepted():
    with valkey("--rename-command", "CONFIG", "", "--maxmemory-policy", "volatile-lru") as server:
        running, _ = paying(server.fresh_url(), lambda: None)
        assert (await running).unwrap() == ["ann", "bob"]


def test_a_misspelt_risk_is_refused():
    with pytest.raises(ValueError, match="takes no-aof, eviction"):
        Orchestrator(store="redis://127.0.0.1?accept_risk=all")
