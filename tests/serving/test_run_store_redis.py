"""What is particular to Redis: leases, restarts, damage and passwords."""

import asyncio
import signal
import subprocess
import sys
import time
import traceback

import msgspec
import pytest
import redis

from orchestrator import Context, Decision, Orchestrator, RunActive, StoreError, skill
from orchestrator.runs.stored import StoredRuns
from orchestrator.storage.redis.runs import RedisStore
from tests.services.process import free_port
from tests.services.valkey import valkey

pytestmark = pytest.mark.service

OWNER = """
import asyncio, sys
from orchestrator import Context, Orchestrator, skill, tool
from orchestrator.storage.redis.runs import RedisStore

@tool
def effect() -> None:
    print("effect")

@skill(uses=[effect])
async def work(ctx: Context) -> None:
    print("started", flush=True)
    await asyncio.to_thread(input)
    await ctx.call(effect())

print(Orchestrator([work], store=RedisStore(sys.argv[1], lease=1)).run_sync(work(), run_id="r").error)
"""


@skill
async def work(ctx: Context) -> None: ...


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_silent_owner_is_replaced_and_can_start_no_effect(redis_url, how):
    app, pipe = Orchestrator([work], store=redis_url), subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, redis_url], stdin=pipe, stdout=pipe, text=True
    ) as owner:
        try:
            assert owner.stdout.readline() == "started\n"
            owner.send_signal(how)
            async with asyncio.timeout(30):
                while (await app.runs.runs())[0].active:
                    await asyncio.sleep(0.1)
            assert (await app.resume("r")).status == "ok"
            if how == signal.SIGSTOP:
                owner.send_signal(signal.SIGCONT)
                said = owner.communicate("\n", timeout=60)[0]
                assert "taken over" in said and "effect" not in said.splitlines()
            assert (await app.runs.runs())[0].status == "ok"
        finally:
            owner.kill()


async def test_a_lease_is_renewed_while_the_event_loop_is_blocked(redis_url):
    async with StoredRuns(RedisStore(redis_url, lease=1.5)).owning("r", ("", "", b"1")):
        time.sleep(2)
        with pytest.raises(RunActive):
            await Orchestrator(store=redis_url).resume("r")


async def test_an_owner_goes_on_after_the_server_restarts(tmp_path):
    port = free_port()
    store = RedisStore(f"redis://127.0.0.1:{port}")
    async with StoredRuns(store).opened():
        with valkey(port=port, folder=tmp_path) as server:
            await store.create("r", "", "", b"1")
            await store.append("r", b"2", "running", True)
            server.process.kill()
        with valkey(port=port, folder=tmp_path):
            await store.append("r", b"3", "ok", True)
            assert (await store.read("r")).chunks == [b"1", b"2", b"3"]
            await store.release("r")


async def test_an_owner_notices_that_the_server_lost_its_writes(redis_url):
    store = RedisStore(redis_url)
    async with StoredRuns(store).owning("r", ("", "", b"1")):
        await store.append("r", b"2", "running", False)
        with redis.Redis.from_url(redis_url) as client:
            client.rpop("orchestrator:run:r:chunks")
            client.hset("orchestrator:run:r", "chunks", 1)
        with pytest.raises(StoreError, match="lost writes"):
            await store.append("r", b"3", "running", False)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("LSET", "orchestrator:run:r:chunks", 0, "changed"), "damaged"),
        (("RPOP", "orchestrator:run:r:chunks"), "damaged"),
        (("SET", "orchestrator:format", 3), "format 3.*Upgrade"),
    ],
)
async def test_damage_and_a_newer_format_are_refused(redis_url, command, cause):
    await Orchestrator(store=redis_url).run(work(), run_id="r")
    with redis.Redis.from_url(redis_url) as client:
        client.execute_command(*command)
    with pytest.raises(StoreError, match=cause):
        await Orchestrator(store=redis_url).resume("r")


async def test_decisions_that_were_stored_with_no_number_keep_their_place(redis_url):
    made = [Decision(item, "answer", '"time":0}', "ann", at) for item, at in (("b", 9), ("a", 10), ("c", 1))]
    async with StoredRuns(store := RedisStore(redis_url)).owning("r", ("", "", b"1")):
        with redis.Redis.from_url(redis_url) as client:
            for each in made[1::-1]:
                client.hset("orchestrator:run:r:decisions", each.id, msgspec.json.encode(("sender", each)))
        assert await store.decisions("r", 1) == made[1:2]
        await store.decide("r", made[2])
        assert await store.decisions("r") == made


async def test_the_runs_on_a_full_server_can_be_pruned():
    with valkey() as server:
        await Orchestrator(store=(url := server.fresh_url())).run(work(), run_id="r")
        with redis.Redis.from_url(url) as client:
            client.config_set("maxmemory", 1)
        assert [run.run_id for run in await Orchestrator(store=url).runs.prune(-1)] == ["r"]


async def test_no_error_holds_the_password():
    right, wrong = "p%2Fw", "hunter2"
    with valkey("--requirepass", "p/w") as server:
        at = f"127.0.0.1:{server.port}"
        assert (await Orchestrator(store=f"redis://:{right}@{at}").run(work())).status == "ok"
        with pytest.raises(StoreError, match="password") as refused:
            await Orchestrator(store=f"redis://:{wrong}@{at}").runs.runs()
    with pytest.raises(StoreError, match=at) as gone:
        await Orchestrator(store=f"rediss://:{wrong}@{at}/1?password={wrong}").runs.runs()
    with pytest.raises(ValueError, match="percent-encoded") as malformed:
        Orchestrator(store=f"redis://u:{wrong}/x@{at}")
    for caught in (refused, gone, malformed):
        assert wrong not in "".join(traceback.format_exception(caught.value))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "orchestrator.storage.redis.runs")
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(StoreError, match=r'pip install "\.\[cluster\]"'):
        Orchestrator(store="redis://127.0.0.1")


async def test_runs_that_look_for_decisions_together_share_a_request_and_each_gets_its_own():
    @skill
    async def wait(ctx: Context) -> None:
        started.release()
        await asyncio.Event().wait()

    def requests():
        return client.info("stats")["total_reads_processed"]

    started, names = asyncio.Semaphore(0), [f"run{number}" for number in range(40)]
    with valkey() as server, redis.Redis.from_url(url := server.fresh_url()) as client:
        async with Orchestrator([wait], store=url) as app:
            runs = [asyncio.create_task(app.run(wait(), run_id=name)) for name in names]
            for _ in runs:
                await started.acquire()
            await Orchestrator(store=url).cancel("run7")
            assert (await runs[7]).status == "cancelled"
            before = requests()
            looks = [asyncio.create_task(app.runs.store.decisions(name)) for name in names]
            await asyncio.sleep(0)
            looks.pop(0).cancel()
            assert [len(found) for found in await asyncio.gather(*looks)] == [0] * 6 + [1] + [0] * 32
            assert requests() - before < len(names) / 2
            for run in runs:
                run.cancel()
            await asyncio.wait(runs)
