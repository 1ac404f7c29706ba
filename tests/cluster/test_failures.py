"""Workers, servers and the store, really killed."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from orchestrator import Limits, Orchestrator, RunActive, StoreError
from orchestrator.app.runner import LocalRunner
from orchestrator.cluster import Cluster
from orchestrator.cluster.attempts import Attempts
from orchestrator.storage.redis.runs import RedisStore
from orchestrator.temporal.workflow import Attempt
from tests.cluster import shop
from tests.cluster.fleet import SHOP, Fleet, until
from tests.services.temporal import relay
from tests.services.valkey import valkey
from tests.serving.servers import SECRET, pending, pick, serving, serving_process, state, value

pytestmark = pytest.mark.service
RUNS, CHARGES = 100, 5


@pytest.mark.slow
async def test_a_hundred_runs_outlive_kills_a_pause_and_a_restart_of_the_store(address, tmp_path):
    (disk := tmp_path / "valkey").mkdir()
    with ExitStack() as stack:
        store = stack.enter_context(valkey(folder=disk))
        fleet = stack.enter_context(Fleet(address, store.fresh_url(), tmp_path))
        # 50 slots each, so that two workers can hold every run and none can alone.
        workers = await asyncio.gather(*(fleet.start("--max-runs", "50") for _ in range(3)))
        cluster, names = fleet.cluster(max_deaths=20), [f"run{number}" for number in range(RUNS)]
        async with cluster.app:
            for number, name in enumerate(names):
                # Staggered, so that each blow finds some runs inside an effect and others between two.
                call = shop.spend(name, lag=number % 20 / 10)
                await cluster.submit(call, run_id=name, limits=Limits(max_calls=CHARGES))

        async def under_way(charge):
            """Let the runs make this charge, and return while they are at it."""
            fleet.open(f"gate-{charge}")
            await until(lambda: sum(line.endswith(f"/{charge}") for line in fleet.lines("ledger")) >= 5)

        def busiest():
            last = Counter(held[-1] for name in names if (held := fleet.holders(name)))
            return max((worker for worker in fleet.workers if worker.poll() is None), key=last.__getitem__)

        await until(lambda: len(fleet.lines("reached")) >= RUNS)
        await under_way(1)
        busiest().kill()
        workers.append(await fleet.start("--max-runs", "50"))

        await under_way(2)
        fleet.pause(paused := busiest())
        its = [name for name in names if fleet.holders(name)[-1] is paused]
        await until(lambda: sum(fleet.holders(name)[-1] is not paused for name in its) >= 5)
        fleet.open("gate-3")  # so the paused worker wakes with effects to start
        fleet.carry_on(paused)

        await under_way(3)
        store.process.kill()
        store.process.wait()
        await asyncio.sleep(3)  # longer than a connection is tried again
        stack.enter_context(valkey(folder=disk, port=store.port))

        await under_way(4)
        busiest().kill()
        fleet.open("gate-5")

        async with cluster.app, asyncio.timeout(150):
            results = dict(zip(names, await asyncio.gather(*map(cluster.resume, names)), strict=True))
            assert max(Counter(fleet.lines("ledger")).values()) == 1
            while asking := {name: result for name, result in results.items() if result.status != "ok"}:
                for name, result in asking.items():
                    assert result.status == "needs_input", result
                    (item,) = result.pending
                    assert item.kind == "effect"
                    if (charge := item.arguments["name"]) in fleet.lines("ledger"):
                        await cluster.app.answer(name, item.id, charge)
                    else:
                        await cluster.app.approve(name, item.id)
                results |= zip(asking, await asyncio.gather(*map(cluster.resume, asking)), strict=True)

    expected = {name: [f"{name}/{number}" for number in range(CHARGES)] for name in names}
    assert {name: result.value for name, result in results.items()} == {
        name: [*charges, "max_calls"] for name, charges in expected.items()
    }
    assert sorted(fleet.lines("ledger")) == sorted(charge for each in expected.values() for charge in each)
    assert {result.usage.calls for result in results.values()} == {CHARGES}
    assert sum(len(set(fleet.holders(name))) > 1 for name in names) >= RUNS / 4


async def test_an_earlier_attempt_can_neither_write_nor_take_the_run_back(redis_url):
    earlier, later = RedisStore(redis_url, lease=1), RedisStore(redis_url, lease=1)
    earlier.open()
    later.open()
    await earlier.create("run", "name", "goal", b"first")
    await earlier.release("run")
    await earlier.take_over("run", 1)
    with pytest.raises(RunActive):
        await later.take_over("run", 2)
    earlier.stop_renewing("run")
    while (await later.info("run")).active:
        await asyncio.sleep(0.05)
    assert await later.take_over("run", 2) == 1
    with pytest.raises(StoreError, match="taken over"):
        await earlier.append("run", b"stale", "running", sync=True)
    await earlier.release("run")
    await later.append("run", b"fresh", "running", sync=True)
    await later.release("run")
    for number in 1, 2:
        with pytest.raises(StoreError, match="taken over"):
            await earlier.take_over("run", number)
    assert (await later.read("run")).chunks == [b"first", b"fresh"]
    await earlier.close()
    await later.close()


async def test_an_outage_of_the_store_is_no_death_and_loses_no_outcome(address, tmp_path):
    with valkey(folder=tmp_path) as store, Fleet(address, store.fresh_url(), tmp_path) as fleet:
        worker, cluster = await fleet.start(), fleet.cluster(max_deaths=1)
        async with cluster.start(shop.order("a", during="go")) as run:
            run.suspend()
            await until(lambda: fleet.lines("ledger"))
            store.process.kill()
            fleet.open("go")
            await until(lambda: "cannot be used" in worker.log.read_text())
            with valkey(folder=tmp_path, port=store.port):
                assert (await run.result()).unwrap() == fleet.lines("ledger") == ["a/0", "a/1"]


async def test_an_outage_of_temporal_is_no_death_and_cuts_no_effect_short(fleet):
    cluster = fleet.cluster(heartbeat_timeout=3, max_deaths=1)
    async with relay(fleet.address) as link, cluster.start(shop.order("a", during="go"), run_id="r") as run:
        run.suspend()
        cut_off = await fleet.start("--drain", "0", "--temporal", link.address)
        await until(lambda: fleet.lines("ledger"))
        await fleet.start()
        link.open.clear()
        workflow = (await cluster.temporal.client()).get_workflow_handle(f"{fleet.queue}/r")
        async for event in workflow.fetch_history_events(wait_new_event=True):
            if event.HasField("activity_task_timed_out_event_attributes"):
                break
        link.open.set()
        await until(lambda: "has given up" in cut_off.log.read_text())
        await asyncio.sleep(1)  # in which the next attempt could take the run from under the effect
        fleet.open("go")
        assert (await run.result()).unwrap() == fleet.lines("ledger") == ["a/0", "a/1"]


async def test_a_worker_whose_event_loop_is_stuck_loses_its_run(fleet):
    fleet.file = fleet.folder / "impatient.py"
    fleet.file.write_text(
        f"{SHOP.read_text()}\nfrom orchestrator.cluster import worker\nworker.LONGEST_BLOCK = 2"
    )
    fleet.launch()
    await fleet.cluster(heartbeat_timeout=3).submit(shop.echo("a", block=600))
    stuck, other = await fleet.holder("echo"), fleet.launch()
    assert await fleet.holder("echo", times=2) is other and stuck.poll() is None


async def test_a_worker_refuses_a_redis_that_may_forget(address, tmp_path):
    with valkey("--appendonly", "no") as store, Fleet(address, store.fresh_url(), tmp_path) as fleet:
        done = await fleet.command("worker", SHOP, *fleet.flags)
    assert done.returncode != 0 and "Set appendonly yes" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
async def test_a_signal_hands_runs_over_and_lets_an_effect_in_flight_finish(fleet, number):
    # With this timeout, only a handover can move a run while the test lasts.
    leaving, cluster = await fleet.start("--drain", "120"), fleet.cluster(heartbeat_timeout=3600)
    idle = await cluster.submit(shop.order("idle", between="go"))
    busy = await cluster.submit(shop.order("busy", during="go"))
    await fleet.holder("idle")
    await until(lambda: "busy/0" in fleet.lines("ledger"))
    leaving.send_signal(number)
    staying = fleet.launch()
    assert await fleet.holder("idle", times=2) is staying and leaving.poll() is None
    fleet.open("go")
    assert (await cluster.resume(idle)).unwrap() == ["idle/0", "idle/1"]
    assert (await cluster.resume(busy)).unwrap() == ["busy/0", "busy/1"]
    assert fleet.holders("busy")[-1] is staying and len(fleet.lines("ledger")) == 4
    assert await asyncio.to_thread(leaving.wait, 60) == 0


async def test_a_run_that_no_worker_can_carry_on_says_why_until_one_can(fleet, caplog):
    cluster, fitting = fleet.cluster(), fleet.launch()
    async with cluster.start(shop.order("a", between="go")) as run:
        await fleet.holder("a")
        fitting.send_signal(signal.SIGTERM)
        fleet.file = fleet.folder / "changed.py"
        fleet.file.write_text(SHOP.read_text().replace("ctx: Context, name: str, b", "ctx, name: int, b"))
        changed = fleet.launch()
        await until(lambda: changed.log.read_text().count("cannot run 'order'") >= 3)
        shown = await fleet.command("show", run.run_id, "--store", fleet.store)
        await until(lambda: "waits for a worker" in caplog.text)
        for said in shown.stdout, caplog.text:
            assert said.count("waits for a worker") == said.count("the code has changed") == 1
        changed.send_signal(signal.SIGTERM)
        fleet.file = SHOP
        fleet.launch()
        fleet.open("go")
        assert (await run.result()).unwrap() == fleet.lines("ledger") == ["a/0", "a/1"]
    shown = await fleet.command("show", run.run_id, "--store", fleet.store, "--json")
    assert json.loads(shown.stdout)["held_up"] == []


async def test_a_run_that_keeps_killing_its_workers_fails(fleet):
    async with fleet.cluster(heartbeat_timeout=3, max_deaths=2).start(shop.poison()) as run:
        for _ in range(2):
            assert await asyncio.to_thread(fleet.launch().wait, 90) == -signal.SIGKILL
        survivor = fleet.launch()
        result = await asyncio.wait_for(run.result(), 90)
    assert result.status == "failed" and "2 workers died" in result.error.message
    assert survivor.poll() is None


async def test_an_a2a_task_survives_its_server_and_its_worker(fleet):
    (file := fleet.folder / "shop.py").write_text(SHOP.read_text())
    flags = "--temporal", fleet.address, "--task-queue", fleet.queue
    first = fleet.launch()
    with serving_process(file, fleet.store, *flags) as served:
        asking = await served.alice.send(pick("invite"))
        cancelled = await served.alice.send(pick("order", name="b", between="never"), wait=False)
        task = await served.alice.send(pick("order", name="a", between="go"), wait=False)
        assert await fleet.holder("a") is await fleet.holder("b") is first
        served.process.kill()
        first.kill()
    fleet.launch()
    with serving_process(file, fleet.store, *flags) as served:
        updates = served.alice.stream("SubscribeToTask", id=task["id"])
        assert state((await anext(updates))["task"]) == "working"
        await served.alice.rpc("CancelTask", id=cancelled["id"])
        fleet.open("go")
        assert state([update async for update in updates][-1]["statusUpdate"]) == "completed"
        assert value(await served.alice.get(task)) == ["a/0", "a/1"]
        assert pending(asking)[0]["question"] == "Who should come?"
        assert value(await served.alice.send("ann", taskId=asking["id"])) == "ann for alice"
    assert (await fleet.cluster().resume(cancelled["id"])).status == "cancelled"
    assert sorted(fleet.lines("ledger")) == ["a/0", "a/1", "ann", "b/0"]


async def test_a_running_server_reports_the_task_of_one_that_has_gone(fleet, monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.server.reconciler.POLL_SECONDS", 0.2)
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)

    def server():
        app = Orchestrator([shop.order], store=fleet.store)
        return serving(app, fleet.store, cluster=Cluster(app, fleet.address, task_queue=fleet.queue))

    fleet.launch()
    async with server() as staying:
        async with server() as leaving:
            task = await leaving.alice.send(pick("order", name="a", between="go"), wait=False)
            await fleet.holder("a")
        fleet.open("go")
        done = await staying.alice.until(task, "completed")
    assert value(done) == ["a/0", "a/1"] and len(fleet.holders("a")) == 1


async def test_runs_that_have_seen_several_deaths_start_one_at_a_time(fleet, monkeypatch):
    monkeypatch.chdir(fleet.folder)
    cluster = Cluster(Orchestrator([shop.order], store=fleet.store), fleet.address, task_queue=fleet.queue)
    attempts, never = Attempts(cluster, LocalRunner(cluster.app, None), 0), asyncio.Event()
    async with cluster.app:
        for name in "a", "b":
            await cluster.submit(shop.order(name, between="go"), run_id=name)
        first = asyncio.create_task(attempts.make(Attempt("a", 6, 5, number=1, deaths=3), never))
        await until(lambda: fleet.lines("reached"))
        assert await attempts.make(Attempt("b", 6, 5, number=1, deaths=3), never) == "held_up"
        assert fleet.lines("ledger") == ["a/0"]
        fleet.open("go")
        assert await first == await attempts.make(Attempt("b", 6, 5, number=2, deaths=3), never) == "ended"
