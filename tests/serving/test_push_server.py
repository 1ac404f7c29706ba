"""Push through a running server: every share and registration is a request to its API."""

import asyncio

import jwt
import pytest

from orchestrator import Context, Orchestrator, skill
from orchestrator.a2a.identity import Identity
from orchestrator.a2a.push import Sender, Targets
from tests.services.oidc import provider
from tests.serving.push_listener import SILENCE, connect_to, listener, resolver, until
from tests.serving.servers import Caller, RpcError, pick, serving, serving_process, state

NOT_FOUND, INVALID = -32001, -32602


@skill
async def quick(ctx: Context) -> str:
    return "done"


@skill
async def interview(ctx: Context) -> list[str]:
    return [await ctx.ask_user("First?"), await ctx.ask_user("Second?")]


def server(location, timeout=60, **options):
    options.setdefault("sender", Sender(Targets(["127.0.0.1"], resolver=resolver()), timeout=timeout))
    return serving(Orchestrator([quick, interview]), location, **options)


def inline(hook):
    return {"taskPushNotificationConfig": {"url": f"{hook.url}/?key=hunter2", "token": "hunter2"}}


def register(caller, task, url, **fields):
    return caller.rpc("CreateTaskPushNotificationConfig", taskId=task["id"], url=url, **fields)


def states(hook):
    events = [event for request in hook.requests for event in request.json.values()]
    return [state(event) for event in events if "status" in event]


async def refused(request):
    with pytest.raises(RpcError) as error:
        await request
    return error.value.code


@pytest.fixture(scope="module")
def idp():
    with provider() as started:
        yield started


async def test_the_final_state_arrives_on_the_third_try(location):
    async def fail_the_end_twice(_):
        return 500 if states(hook).count("completed") in (1, 2) else 200

    async with listener(fail_the_end_twice) as hook, server(location) as served:
        await served.alice.send(pick("quick"), configuration=inline(hook))
        await until(lambda: states(hook).count("completed") == 3)
    assert (states(hook)[0], states(hook)[-3:]) == ("submitted", ["completed"] * 3)


async def test_a_task_completes_while_its_webhook_is_still_silent(location):
    async with listener(SILENCE) as hook, server(location, timeout=3600) as served:
        async with asyncio.timeout(60):
            task = await served.alice.send(pick("quick"), configuration=inline(hook))
        await until(lambda: hook.requests)
        assert (state(task), states(hook), hook.open) == ("completed", ["submitted"], 1)


async def test_a_silent_webhook_is_logged_and_the_next_server_delivers(location, caplog):
    async with listener(SILENCE, 200) as hook:
        async with server(location, timeout=1) as served:
            task = await served.alice.send(pick("quick"), configuration=inline(hook))
            await until(lambda: "did not answer" in caplog.text)
        async with server(location):
            await until(lambda: "completed" in states(hook), timeout=60)
    assert task["id"] in caplog.text
    assert "hunter2" not in caplog.text


async def test_what_a_killed_server_was_sending_is_sent_again(location, tmp_path):
    (tmp_path / "orchestrator.toml").write_text('[serve]\npush_allow = ["127.0.0.1"]')
    (file := tmp_path / "quick.py").write_text(
        "from orchestrator import Context, skill\n@skill\nasync def quick(ctx: Context) -> None: ...\n"
        # The second server has to wait until the first one's lease on the delivery is over.
        "from orchestrator.a2a.push import dispatcher\ndispatcher.LEASE_MARGIN = 0"
    )
    async with listener(SILENCE, 200) as hook:
        with serving_process(file, location) as served:
            await served.alice.send(pick("quick"), configuration=inline(hook))
            await until(lambda: hook.requests)
            served.process.kill()
            served.process.wait()
        assert states(hook) == ["submitted"]
        with serving_process(file, location):
            await until(lambda: "completed" in states(hook), timeout=120)
    assert states(hook)[:2] == ["submitted"] * 2 and hook.requests[0].json == hook.requests[1].json


async def test_a_cancel_on_another_server_is_pushed(location):
    async with listener() as hook, server(location) as one, server(location) as other:
        task = await one.alice.send(pick("interview"))
        await register(one.alice, task, hook.url)
        await other.alice.rpc("CancelTask", id=task["id"])
        await until(lambda: hook.requests)
    assert states(hook) == ["canceled"]


@pytest.mark.boundary("api", "injected_identity")
async def test_a_private_webhook_is_refused_before_any_task_is_made(location):
    async with listener() as hook:
        sender = Sender(Targets(resolver=resolver(inside=["10.0.0.1"])), connect=connect_to(hook))
        async with server(location, sender=sender) as served:
            assert await refused(served.alice.send(pick("quick"), configuration=inline(hook))) == INVALID
            assert not (await served.alice.rpc("ListTasks")).get("tasks")
            task = await served.alice.send(pick("interview"))
            assert await refused(register(served.alice, task, "https://inside.test/")) == INVALID


@pytest.mark.service
@pytest.mark.boundary("api", "real_provider")
async def test_two_subscribers_are_pushed_to_until_the_share_is_revoked(location, idp):
    identity = Identity(issuer=idp.issuer, audience=idp.audience, anyone=True)
    async with listener() as hers, listener() as his, server(location, identity=identity) as served:
        alice, bob, carol = (Caller(served.url, idp.token(who)) for who in ("alice", "bob", "carol"))
        task = await alice.send(pick("interview"))
        assert await refused(register(bob, task, his.url)) == NOT_FOUND
        (await alice.share(task, idp.owner("bob"))).raise_for_status()
        await register(alice, task, hers.url, id="same", token="hers")
        await register(bob, task, his.url, id="same", token="his")
        assert await refused(register(carol, task, his.url)) == NOT_FOUND

        async def urls(caller):
            listed = await caller.rpc("ListTaskPushNotificationConfigs", taskId=task["id"])
            return [config["url"] for config in listed.get("configs", [])]

        assert (await urls(alice), await urls(bob)) == ([hers.url], [his.url])
        await alice.send("one", taskId=task["id"])
        await until(lambda: "input-required" in states(hers) and "input-required" in states(his))
        both_heard = [request.json for request in hers.requests]

        (await alice.share(task, idp.owner("bob"), "revoke")).raise_for_status()
        assert await refused(urls(bob)) == NOT_FOUND
        assert state(await alice.send("two", taskId=task["id"])) == "completed"
        await until(lambda: "completed" in states(hers))
        # Sharing again does not bring the configuration back.
        (await alice.share(task, idp.owner("bob"))).raise_for_status()
        assert await urls(bob) == []

    assert [request.json for request in his.requests] == both_heard
    for hook, token in (hers, "hers"), (his, "his"):
        assert {request.headers["x-a2a-notification-token"] for request in hook.requests} == {token}


@pytest.mark.service
@pytest.mark.boundary("api", "real_provider")
async def test_bad_tokens_get_401_and_an_issuer_that_is_down_503(idp):
    async def statuses(issuer, *tokens):
        identity = Identity(issuer=issuer, audience=idp.audience, subjects=["alice"])
        async with server(":memory:", identity=identity) as served:
            return [(await Caller(served.url, each).request("GET", "/tasks")).status_code for each in tokens]

    with provider() as other:
        foreign = other.token("alice")
    good = idp.token("alice")
    unsigned = jwt.encode(jwt.decode(good, options={"verify_signature": False}), None, "none")
    bad = idp.token("expired"), unsigned, idp.token("alice", "urn:other"), foreign
    assert await statuses(idp.issuer, good, *bad) == [200, 401, 401, 401, 401]
    assert await statuses(idp.issuer, idp.token("bob")) == [403]
    assert await statuses(other.issuer, foreign) == [503]
