"""Delegation between our own servers, on loopback."""

import asyncio

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import Context, Limits, Orchestrator, Policy, RemoteAgent, skill, tool
from orchestrator.a2a.client.transport import Peer
from tests.services.process import HOST, free_ports
from tests.serving.servers import pending, pick, serving, state


def remote(url, name, **options):
    return RemoteAgent(f"remote_{name}", url, skill=name, token="token-alice", **options)


def relay(name, to, ran=None):
    @skill(name=name, uses=[to])
    async def relaying(ctx: Context):
        if ran is not None:
            ran.append(name)
        return await ctx.call(to())

    return relaying


@skill
async def leaf(ctx: Context) -> str:
    return "leaf"


async def only_task(server):
    async with asyncio.timeout(60):
        while not (tasks := (await server.alice.rpc("ListTasks")).get("tasks")):
            await asyncio.sleep(0.05)
    (task,) = tasks
    return task


async def test_a_loop_across_two_servers_is_refused_at_its_third_call():
    ran, (here, there) = [], free_ports(2)
    a = relay("a", remote(f"http://{HOST}:{there}", "b"), ran)
    b = relay("b", remote(f"http://{HOST}:{here}", "a"), ran)
    async with serving(Orchestrator([a]), port=here) as first, serving(Orchestrator([b]), port=there):
        result = await Orchestrator([a]).run(a())
        assert (ran, result.status, result.error.rule) == (["a", "b"], "refused", "cycle")
        assert result.error.path == ("a", "b", "a")
        assert result.error.message.startswith("Refused (cycle): a > b > a\n")

        task = await first.alice.send(pick("a"))
        assert (ran, state(task)) == (["a", "b"] * 2, "rejected")
        assert task["status"]["message"]["metadata"]["orchestrator"]["rule"] == "cycle"


async def test_another_skill_of_the_same_name_is_no_loop():
    async with serving(Orchestrator([leaf])) as server:
        assert (await Orchestrator().run(relay("leaf", remote(server.url, "leaf"))())).value == "leaf"


async def test_an_exceptions_text_does_not_cross_the_wire(monkeypatch):
    @skill
    async def broken(ctx: Context) -> str:
        raise RuntimeError("SECRET-123")

    replies, exchange = [], Peer._exchange

    async def overheard(*args):
        replies.append(await exchange(*args))
        return replies[-1]

    monkeypatch.setattr(Peer, "_exchange", overheard)
    async with serving(Orchestrator([broken])) as server:
        result = await Orchestrator().run(relay("a", remote(server.url, "broken"))())
    assert (result.status, result.claims, hasattr(result, "value")) == ("failed", (), False)
    heard = b"".join(content for _, content in replies).decode()
    assert "TASK_STATE_FAILED" in heard and "SECRET" not in heard and "Traceback" not in heard


async def test_one_trace_spans_both_sides():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The server in the middle records nothing, and still passes the trace on.
    async with (
        serving(Orchestrator([leaf], tracer_provider=provider)) as last,
        serving(Orchestrator([relay("b", remote(last.url, "leaf"))])) as middle,
    ):
        (await Orchestrator(tracer_provider=provider).run(relay("a", remote(middle.url, "b"))())).unwrap()
    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert len(spans) == 3 and len({span.context.trace_id for span in spans.values()}) == 1
    assert spans["invoke_agent leaf"].parent.span_id == spans["execute_tool remote_b"].context.span_id


@pytest.mark.parametrize(
    ("limits", "rule", "calls"),
    [
        (Limits(max_calls=2), None, 2),
        (Limits(max_calls=1), "max_calls", 1),
        (Limits(max_depth=1), "max_depth", 1),
    ],
)
async def test_limits_hold_across_the_wire(limits, rule, calls):
    async with serving(Orchestrator([relay("b", leaf)])) as server:
        result = await Orchestrator(limits=limits).run(relay("a", remote(server.url, "b"))())
    assert (None if result.status == "ok" else result.error.rule, result.usage.calls) == (rule, calls)


async def test_a_cancellation_ends_the_remote_task():
    @skill
    async def endless(ctx: Context) -> None:
        await asyncio.Event().wait()

    async with serving(Orchestrator([endless])) as server:
        async with Orchestrator().start(remote(server.url, "endless")()):
            task = await only_task(server)
        await server.alice.until(task, "canceled")


async def test_a_suspended_run_comes_back_to_the_same_task():
    @skill
    async def curious(ctx: Context) -> list[str]:
        return [await ctx.ask_user("Which?"), await ctx.ask_user("Which?")]

    async with serving(Orchestrator([curious])) as server:
        app = Orchestrator(store=":memory:")
        result = await app.run(relay("a", remote(server.url, "curious"))())
        for answer in ("one", "two"):
            await app.answer(result.run_id, result.pending[0].id, answer)
            result = await app.resume(result.run_id)
        assert result.value == ["one", "two"]
        assert state(await only_task(server)) == "completed"


async def test_an_interrupted_run_leaves_its_task_running_and_picks_it_up_unasked():
    began, go = [], asyncio.Event()

    @skill
    async def slow(ctx: Context) -> str:
        began.append(1)
        await go.wait()
        return "done"

    async with serving(Orchestrator([slow])) as server, asyncio.timeout(30):
        a = relay("a", remote(server.url, "slow"))
        app = Orchestrator([a], store=":memory:")
        async with app.start(a()) as run:
            task = await only_task(server)
            run.interrupt(drain=600)
            assert (await run.result()).status == "interrupted"
        await server.alice.until(task, "working")
        go.set()
        assert ((await app.resume(run.run_id)).unwrap(), began) == ("done", [1])


async def test_a_retry_after_a_remote_failure_starts_a_new_task():
    tries = []

    @skill
    async def flaky(ctx: Context) -> int:
        tries.append(1)
        assert len(tries) > 1
        return len(tries)

    async with serving(Orchestrator([flaky])) as server:
        a = relay("a", remote(server.url, "flaky"))
        app = Orchestrator([a], store=":memory:")
        failed = await app.run(a())
        assert (failed.status, (await app.retry(failed.run_id)).unwrap()) == ("failed", 2)


async def test_a_call_waits_for_the_remote_approver():
    @tool
    def pay() -> str:
        return "paid"

    app = Orchestrator([relay("b", pay)], policy=Policy(approve="pay"))
    async with (
        serving(app, settings={"approvers": ("alice",)}) as server,
        Orchestrator().start(remote(server.url, "b")()) as run,
    ):
        task = await server.alice.until(await only_task(server), "input-required")
        await asyncio.sleep(0.5)  # so that the caller sees it waiting
        await server.alice.send({"id": pending(task)[0]["id"], "action": "approve"}, taskId=task["id"])
        assert (await run.result()).value == "paid"


async def test_a_wrong_token_and_an_unknown_skill_say_what_to_check():
    async with serving(Orchestrator([leaf])) as server:
        stranger = await Orchestrator().run(RemoteAgent("x", server.url, skill="leaf", token="wrong")())
        unknown = await Orchestrator().run(remote(server.url, "nothing")())
    assert "HTTP 401" in stranger.error.message and unknown.error.rule == "invalid_arguments"


def fanning(to, count, **options):
    @skill(uses=[to])
    async def fan(ctx: Context) -> list[str]:
        return [each.status for each in await ctx.gather(to().options(**options) for _ in range(count))]

    return fan()


@pytest.mark.parametrize(("count", "options"), [(3, {}), (3, {"limits": Limits(max_calls=8)}), (6, {})])
async def test_concurrent_remote_calls_cannot_overshoot_together(count, options):
    made = []

    @tool
    async def step() -> None:
        made.append(1)

    @skill(uses=[step])
    async def greedy(ctx: Context) -> None:
        while True:
            await ctx.call(step())

    async with serving(Orchestrator([greedy])) as server:
        app = Orchestrator(limits=Limits(max_calls=15, max_concurrency=3))
        result = await app.run(fanning(remote(server.url, "greedy"), count, **options))
    assert count < count + len(made) == result.usage.calls <= 15


async def test_remote_calls_run_side_by_side_and_share_the_tokens_and_cost():
    together, offers = asyncio.Barrier(8), []

    @skill
    async def meet(ctx: Context) -> None:
        offers.append(ctx.remaining)
        await together.wait()

    async with serving(Orchestrator([meet])) as server, asyncio.timeout(60):
        to = remote(server.url, "meet")
        assert (await Orchestrator().run(fanning(to, 8))).value == ["ok"] * 8
        offers.clear()
        app = Orchestrator(limits=Limits(max_tokens=9_000, max_cost=9))
        assert (await app.run(fanning(to, 8))).value == ["ok"] * 8
    assert [(each.max_tokens, each.max_cost) for each in offers] == [(1_000, 1)] * 8


async def test_a_call_waits_for_what_another_has_reserved():
    @skill
    async def offered(ctx: Context) -> None:
        offers.append(ctx.remaining.max_tokens)
        await asyncio.sleep(0.1)
        offers.append("ended")

    offers = []
    async with serving(Orchestrator([offered])) as server, asyncio.timeout(60):
        call = fanning(remote(server.url, "offered"), 2, limits=Limits(max_tokens=800))
        await Orchestrator(limits=Limits(max_tokens=1_000)).run(call)
    assert offers == [800, "ended"] * 2


async def test_a_deadline_expires_at_the_server_even_if_no_cancel_reaches_it(monkeypatch):
    async def lost(*_):
        raise TimeoutError

    @skill
    async def endless(ctx: Context) -> None:
        await asyncio.Event().wait()

    monkeypatch.setattr(Peer, "cancel", lost)
    async with serving(Orchestrator([endless])) as server:
        result = await Orchestrator(limits=Limits(timeout=3)).run(remote(server.url, "endless")())
        task = await server.alice.until(await only_task(server), "failed")
    assert result.status == task["status"]["message"]["metadata"]["orchestrator"]["status"] == "timed_out"
