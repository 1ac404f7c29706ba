"""Configurations and the dispatcher on real stores, below the API: tasks are written straight to them."""

import asyncio
import logging
from types import SimpleNamespace

import pytest
from a2a.types import StreamResponse, TaskPushNotificationConfig

from orchestrator.a2a.keys import Keys
from orchestrator.a2a.push import ConfigNotFound, Dispatcher, PushConfigs, Sender, Targets
from orchestrator.tasks import Invalid, Snapshot, TaskNotFound, task_store_at
from tests.serving.push_listener import SILENCE, listener, resolver, until

pytestmark = pytest.mark.boundary("preloaded_store", "injected_identity")
KEYS = Keys(["k" * 32])
TARGETS = Targets(["127.0.0.1"], resolver=resolver())
CONFIGS = PushConfigs(KEYS, TARGETS)
SECRETS = {"token": "hunter2-token", "authentication": {"scheme": "Bearer", "credentials": "hunter2-pass"}}


@pytest.fixture
async def store(location):
    async with task_store_at(location, KEYS.page_keys) as opened:
        await opened.view("alice").create("t", "c", Snapshot("working", 1, b"task"), None)
        await opened.view("alice").share("t", "bob")
        yield opened


def dispatcher(store, keys=KEYS, *, dispatch=None, targets=TARGETS, **options):
    options = {"pauses": [0.01] * 3, "grace": 0} | options
    return Dispatcher(dispatch or store.dispatch, store.retry, keys, Sender(targets, timeout=60), **options)


def register(store, url, owner="alice", **fields):
    return CONFIGS.create(store.view(owner), "t", TaskPushNotificationConfig(url=url, **fields))


async def emit(store, *labels):
    for label in labels:
        event = StreamResponse(status_update={"task_id": "t", "context_id": str(label)})
        await store.progress.update("t", None, Snapshot("working", 1, b"task"), event.SerializeToString())


def heard(hook):
    return [int(request.json["statusUpdate"]["contextId"]) for request in hook.requests]


async def test_secrets_reach_the_webhook_but_no_reply_store_or_log(store, caplog):
    caplog.set_level(logging.DEBUG)
    async with listener(500, 200) as hook, dispatcher(store):
        made = await register(store, f"{hook.url}/hunter2?key=hunter2", **SECRETS)
        await emit(store, 1)
        await until(lambda: heard(hook) == [1, 1])
    headers = hook.requests[-1].headers
    assert headers["authorization"] == "Bearer hunter2-pass"
    assert headers["x-a2a-notification-token"] == "hunter2-token"
    assert (made.token, made.authentication.credentials, made.authentication.scheme) == ("", "", "Bearer")
    assert await CONFIGS.list(store.view("alice"), "t") == [made]
    (stored,) = await store.view("alice").configs("t")
    assert b"hunter2" not in stored.data
    assert "answered 500" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_caller_reaches_only_its_own_configurations(store):
    alice, bob = store.view("alice"), store.view("bob")
    made = await register(store, "http://127.0.0.1:1/", id="mine")
    assert await CONFIGS.list(bob, "t") == []
    with pytest.raises(ConfigNotFound):
        await CONFIGS.get(bob, "t", "mine")
    await CONFIGS.delete(bob, "t", "mine")
    assert await CONFIGS.get(alice, "t", "mine") == made
    with pytest.raises(TaskNotFound):
        await register(store, "not even a URL", "carol")


@pytest.mark.parametrize(
    "fields",
    [
        {"token": "a\r\nX-More: b"},
        {"token": "a\n"},
        {"token": "é"},
        {"token": "x" * 9000},
        {"authentication": {"scheme": "Bearer\nX:", "credentials": "a"}},
        {"authentication": {"scheme": "Bearer", "credentials": "a\0"}},
        {"authentication": {"credentials": "a"}},
    ],
)
async def test_a_value_that_cannot_be_a_header_is_refused(fields):
    config = TaskPushNotificationConfig(url="http://127.0.0.1:1/", **fields)
    with pytest.raises(Invalid):
        await CONFIGS.prepare(SimpleNamespace(owner="alice"), "t", config)


async def test_later_events_wait_behind_one_that_is_retried(store):
    async with listener(500, 500, 200) as hook, dispatcher(store):
        await register(store, hook.url)
        await emit(store, 1, 2, 3)
        await until(lambda: len(hook.requests) == 5)
    assert heard(hook) == [1, 1, 1, 2, 3]


async def test_a_silent_webhook_holds_up_no_other_and_a_restart_sends_its_events_again(store):
    async with listener(SILENCE, 200) as slow, listener() as quick:
        await register(store, slow.url, id="a")
        await register(store, quick.url, id="b")
        await emit(store, 1, 2, 3)
        async with dispatcher(store):
            await until(lambda: heard(quick) == [1, 2, 3] and heard(slow) == [1])
        async with dispatcher(store):
            await until(lambda: heard(slow) == [1, 1, 2, 3])


async def test_no_more_are_sent_at_once_than_allowed(store):
    sending, most = set(), []

    async def slowly(request):
        sending.add(request.path)
        most.append(len(sending))
        await asyncio.sleep(0.05)
        sending.remove(request.path)
        return 200

    async with listener(slowly) as hook, dispatcher(store, concurrency=2):
        for number in range(6):
            await register(store, f"{hook.url}/{number}", id=str(number))
        await emit(store, 1)
        await until(lambda: len(most) == 6)
    assert max(most) <= 2


async def test_two_servers_send_each_event_once_and_in_order(store, location):
    async with listener() as hook, task_store_at(location, KEYS.page_keys) as other:
        await register(store, hook.url)
        async with dispatcher(store), dispatcher(other):
            await emit(store, *range(20))
            await until(lambda: 19 in heard(hook))
    assert heard(hook) == list(range(20))


async def test_exhausted_retries_are_logged_and_remove_the_configuration(store, caplog):
    async with listener(500) as hook, dispatcher(store):
        await register(store, hook.url)
        await emit(store, 1, 2)
        await until(lambda: "failed 4 times" in caplog.text)
    assert heard(hook) == [1] * 4
    assert await store.dispatch.subscribers("t") == []
    assert await store.dispatch.claim(10, 1) == []


async def test_a_share_revoked_after_the_claim_gets_nothing(store):
    async def claim_then_revoke(limit, seconds, **shares):
        if claimed := await store.dispatch.claim(limit, seconds, **shares):
            await store.view("alice").revoke("t", "bob")
        return claimed

    real = store.dispatch
    dispatch = SimpleNamespace(
        claim=claim_then_revoke, subscribers=real.subscribers, done=real.done, wait=real.wait
    )
    async with listener() as alice, listener() as bob:
        await register(store, alice.url)
        await register(store, bob.url, "bob")
        await emit(store, 1, 2)
        async with dispatcher(store, dispatch=dispatch, grace=30):
            await until(lambda: heard(alice) == [1, 2])
    assert heard(bob) == []


async def test_an_exception_that_was_withdrawn_no_longer_holds(store, caplog):
    async with listener() as hook, dispatcher(store, targets=Targets(resolver=resolver())):
        await register(store, hook.url)
        await emit(store, 1)
        await until(lambda: "failed 4 times" in caplog.text)
    assert heard(hook) == []


async def test_a_configuration_copied_to_another_owner_is_neither_shown_nor_used(store, caplog):
    async with listener() as hook, dispatcher(store, Keys(["n" * 32, "k" * 32])):
        await register(store, hook.url)
        (stored,) = await store.view("alice").configs("t")
        await store.view("bob").set_config("t", stored)
        assert (await CONFIGS.get(store.view("bob"), "t", stored.id)).url == ""
        await emit(store, 1)
        await until(lambda: "failed 4 times" in caplog.text and hook.requests)
    assert "registered for another owner" in caplog.text
    assert heard(hook) == [1]


async def test_one_owners_hanging_webhooks_hold_up_nobody_else(store, monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.push.dispatcher.RECHECK_SECONDS", 3600)
    revived, claims, claim = asyncio.Event(), [], store.dispatch.claim

    async def hang(_):
        await revived.wait()
        return 200

    def counted(*args, **shares):
        claims.append(args)
        return claim(*args, **shares)

    monkeypatch.setattr(store.dispatch, "claim", counted)
    async with listener(hang) as hers, listener() as his:
        for number in range(8):
            await register(store, hers.url, id=str(number))
        await emit(store, 1)
        async with dispatcher(store, concurrency=4, share=2):
            await until(lambda: len(hers.requests) >= 2)
            await register(store, his.url, "bob")
            await emit(store, 2)
            await until(lambda: heard(his) == [2])
            before = len(claims)
            await asyncio.sleep(0.5)
            assert len(hers.requests) == 2
            assert len(claims) - before < 10, "it spins on the busy owner's queue"
            revived.set()
            await until(lambda: sorted(heard(hers)) == [1] * 8 + [2] * 8)
