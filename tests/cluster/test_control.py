"""Whose policy, limits and address hold, and who may end or carry on a run."""

import asyncio
import signal
import subprocess

import pytest
from pydantic import SecretStr

from orchestrator import Call, Limits, Orchestrator, Policy, StoreError
from orchestrator.a2a.server.jobs import ATTEMPTS
from orchestrator.cluster import Cluster
from orchestrator.temporal.client import Placement, address_for
from tests.cel import needs_cel
from tests.cluster import shop
from tests.cluster.fleet import COMMAND, SHOP, Fleet, until
from tests.serving.servers import SECRET, pick, serving, state

pytestmark = pytest.mark.service

DELEGATE = """
@skill(uses=[order])
async def delegate(ctx: Context) -> list[str]:
    return await ctx.call(order("delegated"))

from orchestrator import Orchestrator
app = Orchestrator([delegate, order, spend, echo])
"""


@pytest.fixture(scope="module")
def fleet(address, valkey_server, tmp_path_factory):
    with Fleet(address, valkey_server.fresh_url(), tmp_path_factory.mktemp("fleet")) as fleet:
        (fleet.folder / "worker.toml").write_text('[limits]\nmax_calls = 4\n[policy]\ndeny = ["echo"]\n')
        fleet.file = fleet.folder / "outlet.py"
        fleet.file.write_text(SHOP.read_text() + DELEGATE)
        fleet.launch("--config", "worker.toml")
        yield fleet


def submitter(fleet, **options):
    return Cluster(Orchestrator(store=fleet.store, **options), fleet.address, task_queue=fleet.queue)


async def test_the_submitters_deny_and_approve_hold_beside_the_workers(fleet):
    denying = submitter(fleet, policy=Policy(deny="charge"))
    assert (await denying.run(shop.order("denied"))).error.rule == "denied"
    assert (await denying.run(shop.echo("a"))).error.rule == "denied"
    held = await submitter(fleet, policy=Policy(approve="charge")).run(shop.order("held"))
    assert [item.kind for item in held.pending] == ["approval"]
    assert not {"denied/0", "held/0"} & set(fleet.lines("ledger"))
    assert (await submitter(fleet).run(shop.order("free"))).status == "ok"


@needs_cel
async def test_cel_travels_to_a_worker_and_a_function_counts_as_true(fleet):
    in_cel = submitter(fleet, policy=Policy(deny={"order": "name == 'big'"}))
    assert "when: name == 'big'\nTo allow" in (await in_cel.run(shop.order("big"))).error.message
    assert (await in_cel.run(shop.order("small"))).status == "ok"
    in_python = submitter(fleet, policy=Policy(approve={"order": lambda name: False}))
    held = await in_python.run(shop.order("any"))
    assert "counts as true here, since only CEL travels" in held.pending[0].question


async def test_a_submitter_grants_nothing(fleet):
    result = await submitter(fleet, policy=Policy(indirect={"*": "charge"})).run(Call("delegate"))
    assert result.status != "ok" and "indirect" in result.error.message
    assert "delegated/0" not in fleet.lines("ledger")


@pytest.mark.parametrize(("asked", "holds"), [(50, 4), (2, 2)])
async def test_the_lower_limit_holds(fleet, asked, holds):
    for number in range(51):
        fleet.open(f"gate-{number}")
    result = await fleet.cluster().run(shop.spend("s", 0), limits=Limits(max_calls=asked))
    assert len(result.unwrap()[:-1]) == holds


async def test_an_unfinished_run_is_not_resumed_outside_the_cluster(fleet):
    cluster, local = fleet.cluster(), Orchestrator([shop.invite], store=fleet.store)
    run_id = await Cluster(cluster.app, fleet.address, task_queue="unattended").submit(shop.invite())
    with pytest.raises(StoreError, match=r"cluster\.resume"):
        await local.resume(run_id)
    await local.cancel(run_id)
    assert (await local.resume(run_id)).status == "cancelled"


async def test_a_call_that_cannot_be_stored_is_refused_at_once(fleet):
    cluster = fleet.cluster()
    for call, shared in (Call("echo", text=SecretStr("key")), {}), (shop.echo("a"), {"odd": object()}):
        with pytest.raises(TypeError, match="deps="):
            await cluster.submit(call, shared=shared, run_id="unstorable")
    assert "unstorable" not in [info.run_id for info in await cluster.app.runs.runs()]


async def test_serve_refuses_the_workers_flags(fleet):
    refused = await fleet.command("serve", SHOP, *fleet.flags, "--port", "0", "--grant", "read_file")
    assert refused.returncode == 2 and "to the workers" in refused.stderr


async def test_only_ctrl_c_on_run_cancels(fleet):
    async def signalled(number, *words):
        log = fleet.folder / f"{words[0]}-{number}.log"
        with log.open("w") as out:
            command = subprocess.Popen([*COMMAND, *words], cwd=fleet.folder, stdout=out, stderr=out)
        try:
            await until(lambda: "charge" in log.read_text() or command.poll() is not None)
            command.send_signal(number)
            await asyncio.to_thread(command.wait, 30)
        finally:
            command.kill()
        return log.read_text().partition("Run ")[2].split()[0], log.read_text()

    runs = fleet.cluster().app.runs
    words = ["run", f"{SHOP}:order", "--input", '{"name": "w", "between": "never"}', *fleet.flags]
    (left, said), (cancelled, _) = await asyncio.gather(
        signalled(signal.SIGTERM, *words), signalled(signal.SIGINT, *words)
    )
    assert f"orchestrator cancel {left}" in said
    _, said = await signalled(signal.SIGINT, "resume", left, "--store", fleet.store)
    assert f"orchestrator cancel {left}" in said
    history = await runs.history(left)
    assert not history.finished and not history.decisions
    assert (await runs.history(cancelled)).info.status == "cancelled"


def test_the_runs_own_address_is_used_unless_a_key_belongs_to_another(monkeypatch, caplog):
    place = Placement("recorded.test:1", "default", "queue", 6, 5)
    monkeypatch.setenv("TEMPORAL_ADDRESS", "other.test:1")
    assert address_for(place) == "recorded.test:1" and not caplog.text
    monkeypatch.setenv("TEMPORAL_API_KEY", "the-key")
    assert address_for(place) == "other.test:1" and "recorded.test:1" in caplog.text


async def test_a_server_without_the_cluster_neither_runs_nor_fails_its_task(fleet, monkeypatch, caplog):
    monkeypatch.setattr("orchestrator.a2a.server.reconciler.POLL_SECONDS", 0.2)
    monkeypatch.setattr("orchestrator.a2a.server.jobs.LONGEST_PAUSE", 0.05)
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    app, local = (Orchestrator([shop.echo], store=fleet.store) for _ in range(2))
    cluster = Cluster(app, fleet.address, task_queue="unattended")
    async with serving(app, fleet.store, cluster=cluster) as served:
        task = await served.alice.send(pick("echo", text="a"), wait=False)
        while await cluster.store.extent(task["id"]) is None:
            await asyncio.sleep(0.05)
    async with serving(local, fleet.store) as served:
        await until(lambda: caplog.text.count("belongs to a cluster") > ATTEMPTS + 1, 20)
        assert state(await served.alice.get(task)) == "working"
    assert not (await local.runs.history(task["id"])).calls
