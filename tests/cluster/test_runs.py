"""Runs on healthy workers."""

import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import Call, CallEnded, CallStarted, Decision, Limits, MiniAgent, Orchestrator, StoreError
from orchestrator.cluster import Cluster, ClusterError, Worker
from orchestrator.testing import ScriptedModel, say
from tests.cluster import shop
from tests.cluster.fleet import SHOP, Fleet
from tests.services.process import HOST, free_port

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def shared(address, valkey_server, tmp_path_factory):
    """One worker with one slot, so a run that held it while waiting would block the next."""
    with Fleet(address, valkey_server.fresh_url(), tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.launch("--max-runs", "1")
        yield fleet


@pytest.fixture
def fleet(shared):
    for file in "ledger", "reached":
        (shared.folder / file).unlink(missing_ok=True)
    return shared


async def workflow_of(cluster, run_id):
    return (await cluster.temporal.client()).get_workflow_handle(f"{cluster.temporal.task_queue}/{run_id}")


async def ended(app, run_id):
    """Only reads the store, so it wakes nothing."""
    async with asyncio.timeout(60):
        while not (history := await app.runs.history(run_id)).finished:
            await asyncio.sleep(0.1)
    return history.info.status


async def test_temporal_carries_ids_and_no_payload(fleet):
    cluster, text = fleet.cluster(), "private " * 400_000
    result = await cluster.run(shop.echo(text))
    assert result.unwrap() == text
    await (workflow := await workflow_of(cluster, result.run_id)).result()
    assert sum(event.ByteSize() for event in (await workflow.fetch_history()).events) < 5_000


async def test_a_skills_failure_is_a_result_and_is_not_retried(fleet):
    cluster = fleet.cluster()
    result = await cluster.run(shop.broken())
    assert result.status == "failed" and "out of stock" in result.error.message
    await (await workflow_of(cluster, result.run_id)).result()
    assert len(fleet.lines("reached")) == 1


async def test_wrong_arguments_are_refused_as_they_are_in_one_process(fleet):
    assert (await fleet.cluster().run(Call("echo", text=3))).error.rule == "invalid_arguments"


async def test_a_skill_that_blocks_the_loop_is_no_death(fleet):
    assert (
        await fleet.cluster(heartbeat_timeout=4, max_deaths=1).run(shop.echo("a", block=5))
    ).unwrap() == "a"


async def test_a_waiting_run_holds_no_worker_and_any_app_carries_it_on(fleet):
    cluster, elsewhere = fleet.cluster(), Orchestrator(store=fleet.store)
    result = await cluster.run(shop.invite())
    assert result.status == "needs_input" and result.pending[0].question == "Who should come?"
    assert (await cluster.run(shop.echo("free"))).unwrap() == "free"
    assert (await cluster.resume(result.run_id)).pending == result.pending
    await elsewhere.answer(result.run_id, result.pending[0].id, "ann")
    assert await ended(elsewhere, result.run_id) == "ok"
    assert (await cluster.resume(result.run_id)).unwrap() == "ann from the worker"
    events = (await (await workflow_of(cluster, result.run_id)).fetch_history()).events
    assert sum(each.HasField("workflow_execution_signaled_event_attributes") for each in events) == 3
    assert len(fleet.holders("invite")) == 2


async def test_a_run_that_reached_a_limit_goes_on_when_retried_and_repeats_no_effect(fleet):
    cluster = fleet.cluster()
    refused = await cluster.run(shop.order("a"), run_id="limited", limits=Limits(max_calls=1))
    assert refused.error.rule == "max_calls" and "cluster.retry('limited')" in str(refused.error)
    assert (await cluster.retry("limited")).error.rule == "max_calls"
    result = await cluster.retry("limited", limits=Limits(max_calls=2))
    assert result.unwrap() == fleet.lines("ledger") == ["a/0", "a/1"]
    with pytest.raises(StoreError, match="ended as ok"):
        await cluster.retry("limited")


async def test_a_failed_run_runs_again_at_each_retry(fleet):
    cluster = fleet.cluster()
    run_id = (await cluster.run(shop.broken())).run_id
    for times in range(2, 6):
        assert (await cluster.retry(run_id)).status == "failed"
        assert len(fleet.holders("broken")) == times


async def test_a_decision_whose_sender_died_before_telling_temporal_is_found(fleet):
    cluster = fleet.cluster()
    result = await cluster.run(shop.invite())
    await asyncio.sleep(0.5)
    async with cluster.app.runs.opened() as store:
        await store.decide(result.run_id, Decision(result.pending[0].id, "answer", "ann", "bob", 0))
    assert await ended(cluster.app, result.run_id) == "ok"


@pytest.mark.parametrize("through", ["run", "app", "temporal"])
async def test_a_running_run_can_be_cancelled(fleet, through):
    cluster = fleet.cluster()
    async with cluster.start(shop.order("a", between="never")) as run:
        await fleet.holder("a")
        if through == "run":
            run.cancel()
        elif through == "app":
            await Orchestrator(store=fleet.store).cancel(run.run_id)
        else:
            await (await workflow_of(cluster, run.run_id)).cancel()
        assert (await run.result()).status == "cancelled"
    assert fleet.lines("ledger") == ["a/0"]


async def test_cancelling_a_waiting_run_ends_its_workflow(fleet):
    cluster = fleet.cluster()
    run_id = (await cluster.run(shop.invite())).run_id
    await cluster.app.cancel(run_id)
    await (await workflow_of(cluster, run_id)).result()
    assert (await cluster.resume(run_id)).status == "cancelled"


async def test_events_and_the_stack_arrive_while_the_run_is_under_way(fleet):
    seen = []
    async with fleet.cluster().start(shop.order("a", during="seen")) as run:
        async for event in run.events():
            seen.append((type(event), event.id))
            if seen[-1] == (CallStarted, (0, 0)):
                assert [frame.path for frame in run.stack()] == [("order",), ("order", "charge")]
                fleet.open("seen")
    assert seen[0] == (CallStarted, (0,)) and seen[-1] == (CallEnded, (0,))
    assert len(seen) == len(set(seen)) == 6


async def test_the_command_line_submits_shows_and_decides(fleet):
    submitted = await fleet.command("run", f"{SHOP}:invite", *fleet.flags)
    assert submitted.returncode == 3 and "Who should come?" in submitted.stderr, submitted.stderr
    run_id = submitted.stderr.partition("Run ")[2].split()[0]
    shown = json.loads((await fleet.command("show", run_id, "--store", fleet.store, "--json")).stdout)
    answered = await fleet.command("answer", run_id, shown["pending"][0]["id"], "ann", "--store", fleet.store)
    assert (answered.returncode, answered.stderr) == (0, "")
    resumed = await fleet.command("resume", run_id, "--store", fleet.store)
    assert resumed.stdout.strip() == "ann from the worker"


async def test_a_worker_that_lacks_the_skill_says_so(fleet):
    result = await fleet.cluster().run(Call("refund"))
    assert result.status == "failed" and "No skill named 'refund' is registered" in result.error.message
    assert "This worker cannot run 'refund'" in fleet.workers[0].log.read_text()


async def test_one_trace_spans_client_and_worker_in_the_namespace_of_the_environment(fleet, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", fleet.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "other")
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.chdir(fleet.folder)
    worker = Worker(Cluster(Orchestrator([shop.order], store=fleet.store, tracer_provider=provider)))
    working = asyncio.create_task(worker.run())
    try:
        cluster = Cluster(Orchestrator(store=fleet.store, tracer_provider=provider))
        with provider.get_tracer("test").start_as_current_span("request"):
            assert (await cluster.run(shop.order("a"))).status == "ok"
    finally:
        worker.stop()
        await working
    assert (await cluster.temporal.client()).namespace == "other"
    names = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    assert {span.name: span.parent and names[span.parent.span_id] for span in spans.get_finished_spans()} == {
        "request": None,
        "submit order": "request",
        "invoke_agent order": "submit order",
        "execute_tool charge": "invoke_agent order",
    }


async def test_what_cannot_work_is_refused_and_leaves_no_run(address, redis_url):
    app = Orchestrator(store=redis_url)
    with pytest.raises(ValueError, match="redis://"):
        Cluster(Orchestrator(store=":memory:"), address)
    with pytest.raises(ValueError, match="HOST:PORT"):
        Cluster(app)
    with pytest.raises(TypeError, match="deps= cannot travel"):
        await Cluster(app, address).submit(shop.invite(), deps="mine")
    for unusable in Cluster(app, f"{HOST}:{free_port()}"), Cluster(app, address, tls=True):
        with pytest.raises(ClusterError, match="cannot be reached"):
            await unusable.submit(shop.invite())
    with pytest.raises(StoreError, match="Create it"):
        await Worker(Cluster(app, address, namespace="absent")).run()
    with pytest.raises(ClusterError, match="absent"):
        await Cluster(app, address, namespace="absent").submit(shop.invite())
    assert await app.runs.runs() == []


async def test_agents_use_the_workers_model(fleet):
    app = Orchestrator(
        [shop.echo],
        model=ScriptedModel({"Say hello": [say("Hello")], "main": [say("Done")]}),
        store=fleet.store,
    )
    worker = Worker(Cluster(app, fleet.address, task_queue=f"{fleet.queue}-agents"))
    working = asyncio.create_task(worker.run())
    try:
        cluster = Cluster(Orchestrator(store=fleet.store), fleet.address, task_queue=f"{fleet.queue}-agents")
        assert (await cluster.run(MiniAgent("Say hello"))).unwrap() == "Hello"
        done = await fleet.command("run", "--goal", "Do it", *fleet.flags[:-1], f"{fleet.queue}-agents")
        assert done.stdout.strip() == "Done", done.stderr
    finally:
        worker.stop()
        await working
