"""What an operator counts on: decisions that take effect, a log, and a health check."""

import asyncio
import logging
import shutil
from contextlib import aclosing
from types import SimpleNamespace

import pytest
import redis

from orchestrator import Context, Limits, Orchestrator, Policy, skill, tool
from orchestrator.tasks import task_store_at
from supervisors.store import StoreError
from tests.services.valkey import valkey
from tests.serving.push_listener import listener
from tests.serving.servers import SECRET, Caller, pending, pick, serving, state
from tests.serving.task_store_kit import KEY, add
from tests.serving.test_server_protocol import Shop, eventually


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.server.reconciler.POLL_SECONDS", 0.02)


@pytest.mark.parametrize(
    ("action", "ending"),
    [("approve", "completed"), ("reject", "rejected"), ("answer", "completed"), ("cancel", "canceled")],
)
async def test_an_operators_decision_reaches_streams_and_pushes_by_itself(location, action, ending):
    shop, policy = Shop(), Policy(approve=["charge"])
    operator = Shop().app(store=location)
    async with (
        listener() as hook,
        serving(shop.app(policy=policy), location, settings={"push_allow": ["127.0.0.1"]}) as served,
    ):
        task = await served.alice.send(
            pick("greet") if action == "answer" else pick("buy", amount=5),
            configuration={"taskPushNotificationConfig": {"url": hook.url}},
        )
        item = pending(task)[0]["id"]
        async with aclosing(served.alice.stream("SubscribeToTask", id=task["id"])) as events:
            await anext(events)
            await getattr(operator, action)(
                task["id"], *{"cancel": [], "answer": [item, "Ada"]}.get(action, [item])
            )
            *_, last = [event async for event in events]
        assert state(last["statusUpdate"]) == ending

        async def is_pushed():
            return last in [request.json for request in hook.requests]

        await eventually(is_pushed)
    assert shop.charges == ([5] if action == "approve" else [])


async def test_an_operator_can_retry_a_run_that_a_limit_ended_and_its_task_stays_ended(location):
    shop = Shop()
    async with serving(shop.app(limits=Limits(max_calls=0)), location) as served:
        task = await served.alice.send(pick("buy", amount=5))
        assert state(task) == "rejected"
        assert (await shop.app(store=location).retry(task["id"], limits=Limits(max_calls=5))).value == {
            "paid": 5
        }
        assert await served.alice.get(task) == task
    assert shop.charges == [5]


async def test_no_journal_is_read_while_tasks_wait(monkeypatch):
    async with serving(app := Shop().app()) as served:
        waiting, answered = [await served.alice.send(pick("greet")) for _ in range(2)]
        read, journals = app.store.read, set()
        monkeypatch.setattr(app.store, "read", lambda run, *rest: journals.add(run) or read(run, *rest))
        await app.answer(answered["id"], pending(answered)[0]["id"], "Ada")

        async def has_ended():
            return (await app.store.info(answered["id"])).status == "ok"

        await eventually(has_ended)
        assert state(await served.alice.get(waiting)) == "input-required"
    assert journals == {answered["id"]}


@pytest.mark.service
async def test_a_task_that_an_earlier_release_left_waiting_is_found_and_never_expires(redis_url):
    def list_as_idle():
        with redis.Redis.from_url(redis_url) as client:
            client.rename("orchestrator:tasks:waiting", "orchestrator:tasks:idle")

    async with task_store_at(redis_url, [KEY]) as store:
        await add(store, state="input-required")
    list_as_idle()
    async with task_store_at(redis_url, [KEY]) as store:
        assert [head.id async for head in store.progress.heads("waiting")] == ["t"]
        list_as_idle()
        assert await store.cleanup.expire(0) == []


async def test_by_default_an_old_task_and_its_run_are_kept(tmp_path, monkeypatch):
    async with serving(Shop().app(), tmp_path / "runs.db") as served:
        with monkeypatch.context() as long_ago:
            long_ago.setattr("orchestrator.storage.sqlite.tasks.time", SimpleNamespace(time=lambda: 0))
            task = await served.alice.send(pick("buy", amount=1))
    async with serving(app := Shop().app(), tmp_path / "runs.db") as served:
        await served.alice.send(pick("greet"))
        assert await served.alice.get(task) == task
        assert (await app.runs.history(task["id"])).finished


async def test_requests_and_decisions_are_logged_without_tokens_or_content(caplog):
    caplog.set_level(logging.INFO, "orchestrator.a2a")
    async with serving(Shop().app()) as served:
        task = await served.alice.send(pick("greet"))
        await served.alice.send("PRIVATE", taskId=task["id"])
        await served.alice.share(task, "bob")
        await served.bob.request("GET", "/tasks/a%0Aforged?PRIVATE")
        await Caller(served.url, "token-PRIVATE").request("GET", "/tasks")
    lines = [record.getMessage() for record in caplog.records if record.name.startswith("orchestrator")]
    for wanted in (
        "POST path='/' rpc='SendMessage' owner='alice' client='127.0.0.1' status=200",
        f"Task {task['id']}: decision=answer item={pending(task)[0]['id']!r} by='alice'",
        f"Task {task['id']} is completed.",
        f"Task {task['id']}: share reader='bob' by='alice'",
        "GET path='/tasks/a\\nforged' client=",
        "GET path='/tasks' client='127.0.0.1' status=401",
    ):
        assert any(line.startswith(wanted) for line in lines), wanted
    assert not any(word in line for line in lines for word in ("PRIVATE", "token-", "\n"))


async def test_refused_requests_do_not_flood_the_log(caplog):
    caplog.set_level(logging.INFO, "orchestrator.a2a")
    async with serving(Shop().app(), settings={"max_body": 1}) as served, served.carol.http() as http:
        for _ in range(60):
            assert (await http.post("/", content="{}")).status_code == 413
    assert 0 < caplog.text.count("status=413") <= 20 and "more like this" in caplog.text


@pytest.mark.service
async def test_a_redis_that_could_evict_runs_stops_the_start_unless_the_risk_is_accepted(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    with valkey() as own, redis.Redis.from_url(url := own.fresh_url()) as client:
        client.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(StoreError, match="noeviction"):
            async with serving(Shop().app(), url):
                pass
        async with serving(Shop().app(), f"{url}?accept_risk=eviction") as served:
            assert state(await served.alice.send(pick("buy", amount=1))) == "completed"


async def test_health_is_503_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    async with serving(Shop().app(), tmp_path / "runs.db") as served:
        reply = await served.alice.request("GET", "/health")
    assert (reply.status_code, reply.json()) == (503, {"status": "disk full"})


async def test_an_effect_that_outlasts_the_drain_does_not_hold_the_server(tmp_path):
    began = asyncio.Event()

    @tool
    async def hang() -> None:
        began.set()
        await asyncio.Event().wait()

    @skill(uses=[hang])
    async def stuck(ctx: Context) -> None:
        await ctx.call(hang())

    async with serving(Orchestrator([stuck]), tmp_path / "runs.db", settings={"drain": 0.1}) as served:
        task = await served.alice.send(pick("stuck"), wait=False)
        await began.wait()
    async with serving(Orchestrator([stuck]), tmp_path / "runs.db") as served:
        assert pending(await served.alice.until(task, "input-required"))[0]["kind"] == "effect"
