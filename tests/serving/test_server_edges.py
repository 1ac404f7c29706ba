"""Callers at their limits, bad requests, and changes that reach a task from outside."""

import asyncio
import json
import time
from email.utils import parsedate_to_datetime

import pytest

from orchestrator import Context, Orchestrator, OutcomeUnknown, Policy, skill
from orchestrator.a2a.client import remote_task
from orchestrator.a2a.client.transport import AgentUnreachable, Peer
from orchestrator.a2a.server import jobs
from tests.serving.servers import message, pending, pick, serving, state
from tests.serving.test_remote_servers import only_task, relay, remote
from tests.serving.test_server_protocol import Shop, code_of


@pytest.fixture
def shop():
    return Shop()


async def test_an_owner_past_the_rate_can_still_cancel(shop):
    async with serving(shop.app(), settings={"requests_per_second": 1}) as served:
        one, two = [await served.alice.send(pick("slow"), wait=False) for _ in range(2)]
        while (await served.alice.request("GET", "/tasks")).status_code != 429:
            pass
        assert state(await served.alice.rpc("CancelTask", id=one["id"])) == "canceled"
        assert (await served.alice.request("POST", f"/tasks/{two['id']}:cancel")).status_code == 200


async def test_a_cancel_is_tried_beyond_the_call_which_says_it_was_not_confirmed(shop, monkeypatch, caplog):
    back, cancel = asyncio.Event(), Peer.cancel

    async def busy(peer, task):
        if not back.is_set():
            raise AgentUnreachable("failed", "busy")
        return await cancel(peer, task)

    monkeypatch.setattr(Peer, "cancel", busy)
    monkeypatch.setattr(remote_task, "FAREWELL", 0.1)
    async with serving(shop.app()) as served:
        async with Orchestrator().start(relay("top", remote(served.url, "slow"))()) as run:
            await shop.started.wait()
            run.cancel()
            assert (await run.result()).status == "cancelled"
        assert "has not confirmed the cancel" in caplog.text
        back.set()
        await served.alice.until(await only_task(served), "canceled")


async def test_a_send_whose_reply_was_lost_is_cancelled(shop, monkeypatch):
    send = Peer.send

    async def lost(peer, sent):
        await send(peer, sent)
        raise OutcomeUnknown("lost")

    monkeypatch.setattr(Peer, "send", lost)
    async with serving(shop.app()) as served:
        assert (await Orchestrator().run(relay("top", remote(served.url, "slow"))())).status == "failed"
        await served.alice.until(await only_task(served), "canceled")


@pytest.mark.parametrize("bad", ["1e999", "NaN", "1" * 5000, '"\\ud800"', '{"\\ud800": 1}'], ids=range(5))
async def test_what_cannot_be_stored_is_refused_before_anything_happens(shop, bad):
    params = {"message": message(pick("buy", amount=1), metadata={"x": "@"})}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    async with serving(shop.app()) as served:
        for path, body in ("/message:send", params), ("/", rpc):
            reply = await served.alice.request("POST", path, content=json.dumps(body).replace('"@"', bad))
            assert reply.status_code == 400 and "Send " in reply.json()["error"]["message"]
        assert not (await served.alice.rpc("ListTasks")).get("tasks")


async def test_a_body_in_another_format_is_told_so_and_json_passes_under_any_label(shop):
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}})
    async with serving(shop.app()) as served:

        async def reply(body, label):
            sent = await served.alice.request("POST", "/", content=body, headers={"Content-Type": label})
            return sent.json()

        assert (await reply("hello", "text/plain"))["error"]["code"] == -32005
        assert (await reply("hello", "application/json"))["error"]["code"] == -32700
        assert "result" in await reply(listing, "application/x-www-form-urlencoded")


async def test_the_card_says_when_it_was_made(shop):
    began = int(time.time())
    async with serving(shop.app()) as served:
        card = await served.alice.request("GET", "/.well-known/agent-card.json")
    assert began <= parsedate_to_datetime(card.headers["Last-Modified"]).timestamp() <= time.time()


async def test_a_body_that_is_no_object_an_unknown_state_and_another_role_are_refused(shop):
    async with serving(shop.app()) as served:
        assert (await served.alice.request("POST", "/message:send", content="null")).status_code == 400
        assert (await served.alice.request("POST", "/", content="{")).json()["error"]["code"] == -32700
        assert (await served.alice.request("GET", "/tasks?status=x")).status_code == 400
        assert await code_of(served.alice.rpc("ListTasks", status="x")) == -32602
        assert await code_of(served.alice.send(pick("greet"), role="ROLE_AGENT")) == -32602


async def test_a_caller_that_hangs_up_frees_its_slot(shop):
    async with serving(shop.app(), settings={"max_open_requests": 1}) as served:
        waiting = asyncio.create_task(served.alice.send(pick("slow")))
        await shop.started.wait()
        waiting.cancel()
        async with asyncio.timeout(10):
            while (reply := await served.alice.request("GET", "/tasks")).status_code == 429:
                await asyncio.sleep(0.05)
        assert state(reply.json()["tasks"][0]) == "working"


async def test_a_waiting_task_catches_up_with_an_operator(shop):
    async with serving(app := shop.app()) as served:
        read, messaged, answered = [await served.alice.send(pick("greet")) for _ in range(3)]
        await app.cancel(read["id"])
        await served.alice.until(read, "canceled")
        await app.cancel(messaged["id"])
        word = {"id": pending(messaged)[0]["id"], "action": "answer", "text": "Ada"}
        assert await code_of(served.alice.send(word, taskId=messaged["id"])) == -32004
        await app.answer(answered["id"], pending(answered)[0]["id"], "Ada")
        await served.alice.until(answered, "completed")


async def test_a_message_sent_again_shows_a_decision_that_an_operator_has_just_made(shop, monkeypatch):
    monkeypatch.setattr("orchestrator.a2a.server.reconciler.POLL_SECONDS", 60)
    async with serving(app := shop.app(policy=Policy(approve=["charge"]))) as served:
        task = await served.alice.send(pick("buy", amount=5), messageId="1")
        await app.approve(task["id"], pending(task)[0]["id"])
        assert state(await served.alice.send(pick("buy", amount=5), messageId="1")) == "completed"
    assert shop.charges == [5]


async def test_a_message_id_is_its_senders_own(shop):
    app = shop.app(policy=Policy(approve=["charge"]))
    async with serving(app, settings={"approvers": ["bob"]}) as served:
        task = await served.alice.send(pick("buy", amount=1), messageId="1")
        for reader in "bob", "carol":
            await served.alice.share(task, reader)
        same = {"taskId": task["id"], "messageId": "1"}
        assert await code_of(served.carol.send(pick("buy", amount=1), **same)) == 403
        word = {"id": pending(task)[0]["id"], "action": "approve"}
        assert state(await served.bob.send(word, **same)) == "completed"


async def test_a_resend_registers_its_webhook_and_a_refused_message_does_not(shop):
    async with serving(shop.app(), settings={"push_allow": ["127.0.0.1"], "max_running": 1}) as served:
        alice, inline = served.alice, {"taskPushNotificationConfig": {"url": f"{served.url}/hook"}}
        waiting = await alice.send(pick("greet"))
        await alice.send(pick("slow"), wait=False, messageId="m")
        running = await alice.send(pick("slow"), wait=False, messageId="m", configuration=inline)
        assert await code_of(alice.send("Ada", taskId=waiting["id"], configuration=inline)) == 429
        for task, count in (running, 1), (waiting, 0):
            listed = await alice.rpc("ListTaskPushNotificationConfigs", taskId=task["id"])
            assert len(listed.get("configs", [])) == count


async def test_a_task_that_cannot_be_carried_on_reports_its_status(shop, monkeypatch):
    monkeypatch.setattr(jobs, "ATTEMPTS", 1)
    async with serving(shop.app(), deps=lambda owner: 1 / 0) as served:
        task = await served.alice.send(pick("greet"))
    assert task["status"]["message"]["metadata"]["orchestrator"]["status"] == "failed"


async def test_a_result_that_cannot_be_written_fails_the_task():
    @skill
    async def huge(ctx: Context) -> list[int]:
        return [10**5000]

    async with serving(Orchestrator([huge])) as served:
        task = await served.alice.send(pick("huge"))
    assert state(task) == "failed" and not task.get("artifacts")
