"""Stores that earlier releases wrote still open and resume."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import orchestrator.a2a  # noqa: F401  (before the SDK, which warns of its own spans)
from orchestrator import Citation, MiniAgent, Orchestrator, StoreError, ToolMessage
from orchestrator.a2a.identity import Identity
from orchestrator.a2a.server import A2AServer
from orchestrator.storage.redis import connection as redis
from orchestrator.storage.sqlite import database
from orchestrator.testing import ScriptedModel, say
from tests.services.valkey import redis_url, valkey_server  # noqa: F401
from tests.serving.push_listener import connect_to, listener, until
from tests.serving.servers import TOKENS, RpcError, pick, state, value
from tests.store import kept_agents, kept_chats, kept_sloppy
from tests.store.formats.dumps import connected, dump, load
from tests.store.kept import FORMATS, SECRET, Report, app_on, greet, server_on


def kept_since(first):
    return [f"{number}%s.sqlite" for number in range(first, database.VERSION + 1)] + [
        pytest.param(f"{number}%s.redis.json", marks=pytest.mark.service)
        for number in range(first, redis.VERSION + 1)
    ]


@pytest.fixture(params=kept_since(1), ids=lambda name: name % "")
def restore(request, tmp_path, monkeypatch):
    """Gives the location of a fresh copy."""
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    url = request.getfixturevalue("redis_url") if "redis" in request.param else None

    def restore(what=""):
        kept = FORMATS / (request.param % what)
        if url:
            load(url, kept.read_bytes())
        return url or shutil.copy(kept, tmp_path)

    return restore


@pytest.fixture
def app(restore):
    with ScriptedModel([]) as silent:
        yield app_on(restore(), silent)


async def test_a_finished_run_gives_its_result_and_who_decided(app):
    listed = [(run.run_id, run.status) for run in await app.runs.runs()]
    assert listed == [("suspended", "needs_input"), ("finished", "ok")]
    assert (await app.resume("finished")).value == Report("staff", 42, 2)
    [decision] = (await app.runs.history("finished")).decisions.values()
    assert (decision.action, decision.by) == ("approve", "reviewer")


async def test_a_suspended_run_goes_on_with_its_actor_and_evidence_and_asks_no_model(app):
    [item] = (await app.runs.history("suspended")).pending
    assert (item.path, item.arguments) == (("review", "publish"), {"to": "customers"})
    await app.approve("suspended", item.id)
    result = await app.resume("suspended")
    assert result.value == Report("customers", 42, 2)
    assert result.usage == (await app.resume("finished")).usage and result.usage.tokens


@pytest.mark.parametrize("run_id", ["nested", "root", "begun again"])
@pytest.mark.parametrize("instructions", ["Be exact", "Edited since"])
async def test_a_waiting_agent_goes_on_with_no_request_or_effect_repeated(tmp_path, run_id, instructions):
    kept_agents.paid.clear()
    model = ScriptedModel([say("Done")])
    app = kept_agents.app_on(shutil.copy(FORMATS / "1.agents.sqlite", tmp_path), model, instructions)
    [item] = (await app.runs.history(run_id)).pending
    await app.approve(run_id, item.id)
    assert (await app.resume(run_id)).unwrap() == (("Done", 2) if run_id == "nested" else "Done")
    [request] = model.requests
    assert [each.name for each in request.messages if isinstance(each, ToolMessage)] == ["pay", "announce"]
    assert kept_agents.paid == ["Ann is paid"]


async def test_turns_of_the_first_release_are_read_as_it_read_them(tmp_path):
    app = kept_sloppy.app_on(shutil.copy(FORMATS / "1.sloppy.sqlite", tmp_path), ScriptedModel([say("Done")]))
    [item] = (await app.runs.history("sloppy")).pending
    await app.approve("sloppy", item.id)
    assert (await app.resume("sloppy")).unwrap() == "Done"
    assert kept_sloppy.done == ["announced"]


@pytest.mark.parametrize("restore", kept_since(2), indirect=True)
async def test_a_finished_conversation_goes_on_with_its_file_and_its_sources(restore):
    citation = Citation("page:a", "opens at nine")
    app = kept_chats.app_on(restore(".chats"), say(citation))
    assert (await app.run(MiniAgent("Cite it", output=Citation, conversation="done"))).unwrap() == citation
    shown = app.model.requests[0].messages
    assert [shown[3].text, shown[4].files, shown[5].text] == ["At nine", (kept_chats.PHOTO,), "A mug"]


@pytest.mark.parametrize("restore", kept_since(2), indirect=True)
async def test_a_waiting_conversation_keeps_its_owner_and_goes_on(restore):
    kept_chats.paid.clear()
    app = kept_chats.app_on(restore(".chats"), say("Paid"))
    [listed] = await app.conversations.list(owner="alice")
    assert (listed.id, listed.title, listed.status) == ("café", "Refund order 7", "needs_input")
    await app.approve("held", (await app.runs.history("held")).pending[0].id)
    await app.resume("held")
    assert (await app.conversations.get("café", owner="alice"))[-1].text == "Paid" and kept_chats.paid == [7]


def pushed(hook, path):
    events = [event for request in hook.requests if request.path == path for event in request.json.values()]
    return [state(event) for event in events if "status" in event]


async def test_tasks_keep_their_results_owners_shares_and_message_ids(restore):
    async with listener() as hook, server_on(restore(".tasks"), connect_to(hook)) as served:
        waiting, done = (await served.alice.rpc("ListTasks", includeArtifacts=True))["tasks"]
        assert (state(waiting), state(done), value(done)) == ("input-required", "completed", "Hello, Ada")
        assert (await served.alice.get(done))["history"][1]["parts"] == [{"text": "Ada"}]
        [in_context] = (await served.alice.rpc("ListTasks", contextId="org:café"))["tasks"]
        assert in_context["id"] == (await served.bob.get(waiting))["id"] == waiting["id"]
        for stranger, task in (served.bob, done), (served.carol, waiting):
            with pytest.raises(RpcError, match=r"(?i)no such task|not found"):
                await stranger.get(task)
        assert (await served.alice.send(pick("greet", greeting="Hello"), messageId="first"))["id"] == done[
            "id"
        ]


async def test_a_waiting_task_goes_on_and_its_events_reach_the_stored_webhooks(restore):
    async with listener() as hook, server_on(restore(".tasks"), connect_to(hook)) as served:
        await until(lambda: "input-required" in pushed(hook, "/alice"))
        assert pushed(hook, "/alice") == ["submitted", "working", "input-required"]
        [waiting] = (await served.alice.rpc("ListTasks", status="TASK_STATE_INPUT_REQUIRED"))["tasks"]
        assert value(await served.alice.send("Emmy", taskId=waiting["id"])) == "Grüß dich, Emmy"
        await until(lambda: all("completed" in pushed(hook, path) for path in ("/alice", "/bob")))
    assert pushed(hook, "/bob") == ["working", "completed"]
    names = "x-a2a-notification-token", "authorization"
    assert {(each.path, *map(each.headers.get, names)) for each in hook.requests} == {
        ("/alice", "alice-token", None),
        ("/bob", None, "Bearer bob-key"),
    }


def contents(location):
    return dump(location) if "://" in location else Path(location).read_bytes()


def make_newer(location):
    if "://" in location:
        with connected(location) as client:
            assert client.set("orchestrator:format", redis.VERSION + 1, xx=True)
    else:
        with closing(sqlite3.connect(location)) as db:
            db.execute(f"PRAGMA user_version = {database.VERSION + 1}")


async def test_a_newer_format_is_refused_by_runs_and_by_a_server_and_left_untouched(restore):
    make_newer(location := restore(".tasks"))
    before, app = contents(location), Orchestrator([greet], store=location)
    with pytest.raises(StoreError, match=r"has format \d+, but this release knows only \d+\. Upgrade"):
        await app.run(greet("Hello"))
    with pytest.raises(StoreError, match=r"has format \d+, but this release knows only \d+\. Upgrade"):
        async with A2AServer(app, identity=Identity(tokens=TOKENS)).running():
            pass
    assert contents(location) == before


def test_no_kept_file_holds_a_webhook_in_the_clear_or_a_path():
    for kept in FORMATS.glob("[0-9]*"):
        for text in b"hooks.test", b"alice-token", b"bob-key", b".py", b"/tmp/", b"/home/":
            assert text not in kept.read_bytes(), kept.name
