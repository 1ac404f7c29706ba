"""The console's endpoints under a server. Alice and Dave are owners, Bob approves, and Carol operates."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager

import pytest

from orchestrator import MiniAgent, Orchestrator, Policy, ToolMessage, Workspace, skill, tool
from orchestrator.a2a.identity import Identity, IdentityError
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.serving.servers import TOKENS, Caller, pick, serving, value

STAFF = {"approvers": ["bob"], "operators": ["carol"]}


class Person(Caller):
    async def api(self, name, **given):
        if name in ("decide", "cancel", "retry"):
            return await self.request("POST", f"/console/api/{name}", json=given)
        return await self.request("GET", f"/console/api/{name}", params=given)

    async def ok(self, name, **given):
        reply = await self.api(name, **given)
        assert reply.status_code == 200, reply.text
        return reply.json()

    async def items(self, **given):
        return (await self.ok("inbox", **given))["items"]

    async def decide(self, task, action="approve", **more):
        return await self.api("decide", run=task["id"], id="0.0", action=action, **more)

    async def until_run(self, task, status):
        async with asyncio.timeout(30):
            while (now := await self.ok("run", id=task["id"]))["run"]["status"] != status:
                await asyncio.sleep(0.02)
        return now


@tool
async def refund(order: str, amount: int = 250, api_key: str = "hunter2-hunter2") -> str:
    return f"Refunded {amount}"


@tool(read_only=True)
async def ledger() -> str:
    return "internal-ledger"


@skill(uses=[refund])
async def support(ctx, order: str) -> str:
    return await ctx.call(refund(order))


@skill
async def survey(ctx) -> str:
    return await ctx.ask_user("Which colour?")


def chat(request):
    if request.goal == "Rewrite it":
        return call_tool("write_file", path="notes.md", content="new line\n")
    return say("Hello") if isinstance(request.messages[-1], ToolMessage) else call_tool(ledger)


@pytest.fixture
def office(location, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "notes.md").write_text("old line\n")
    workspace, failures = Workspace(folder), [RuntimeError("internal-cause")]

    @skill(uses=[workspace.write_file])
    async def rewrite(ctx) -> str:
        return await ctx.call(workspace.write_file("notes.md", "new line\n"))

    @skill(uses=[ledger, refund])
    async def flaky(ctx) -> str:
        await ctx.call(ledger())
        if failures:
            raise failures.pop()
        return await ctx.call(refund("again"))

    @asynccontextmanager
    async def office():
        policy = Policy(approve=["refund", "write_file"])
        app = Orchestrator(
            [support, survey, rewrite, flaky], model=ScriptedModel(chat), policy=policy, store=location
        )
        identity = Identity(tokens=TOKENS | {"token-dave": "dave"}, **STAFF)
        async with serving(
            app,
            location,
            identity=identity,
            agent=lambda text: MiniAgent(text, [ledger, workspace.write_file]),
        ) as it:
            for name in "alice", "bob", "carol", "dave":
                setattr(it, name, Person(it.url, f"token-{name}"))
            it.app = app
            yield it

    return office


def endpoints_of(server):
    """From the server's own routes, so that a new one fails the tests that list them."""
    routes = server._routes().routes[-1].app._app.routes
    return {each.path.removeprefix("/console/api/") for each in routes if each.path.startswith("/console")}


async def test_no_endpoint_gives_away_what_was_not_shared(office):
    async with office() as it:

        async def seen_by(person, run, failed):
            """Each endpoint, asked in every way that could name something of Alice's."""
            requests = {
                "me": [{}],
                "inbox": [{}, {"run": run}],
                "runs": [{}, {"owner": "alice"}, {"search": run[:8]}, {"skill": "support"}, {"cursor": run}],
                "costs": [{}, {"owner": "alice"}, {"skill": "support"}],
                "run": [{"id": run}, {"id": failed}, {"id": '\x1f"alice"\x1fa2a:talk'}],
                "conversations": [{}, {"owner": "alice"}],
                "conversation": [{"id": "a2a:talk"}, {"id": "a2a:talk", "owner": "alice"}],
                "decide": [{"run": run, "id": item, "action": "approve"} for item in ("0.0", "0.9")],
                "cancel": [{"run": run}, {"run": failed}],
                "retry": [{"run": run}, {"run": failed}],
            }
            assert requests.keys() == endpoints_of(it.server)
            replies = [await person.api(name, **each) for name, ways in requests.items() for each in ways]
            return [(reply.status_code, reply.json() | {"now": 0}) for reply in replies]

        others = it.dave, it.bob
        for person in others:
            await person.send(pick("survey"))
        before = [await seen_by(person, "f" * 32, "e" * 32) for person in others]
        held, failed = await it.alice.send(pick("support", order="A1")), await it.alice.send(pick("flaky"))
        await it.alice.send("Hi", contextId="talk")
        assert len((await it.carol.ok("runs", owner="alice"))["runs"]) == 3
        assert [await seen_by(person, held["id"], failed["id"]) for person in others] == before
        stranger = await seen_by(Person(it.url, "token-nobody"), held["id"], failed["id"])
        assert {status for status, _ in stranger} == {401}
        assert len(await it.alice.items()) == 1


async def test_an_approver_edits_a_shared_call_and_the_task_goes_on(office):
    async with office() as it:
        task = await it.alice.send(pick("support", order="A\u200b1"))
        [own] = await it.alice.items()
        assert own["actions"] == [] and (await it.alice.decide(task)).status_code == 403
        await it.alice.share(task, "bob")
        [item] = await it.bob.items()
        assert (item["owner"], item["name"]) == ("alice", "refund")
        assert item["actions"] == ["approve", "edit", "reject"]
        shown = {each["name"]: json.loads(each["json"]) for each in item["arguments"]}
        assert shown == {"order": "A\u200b1", "amount": 250, "api_key": "***"}
        assert (await it.bob.api("cancel", run=task["id"])).status_code == 403
        for wrong in '"lots"', "lots":
            assert (await it.bob.decide(task, arguments_json={"amount": wrong})).status_code == 400
        assert (await it.bob.decide(task, arguments_json={"amount": "50"})).json()["goes_on"]
        assert value(await it.alice.until(task, "completed")) == "Refunded 50"
        await it.bob.ok("run", id=task["id"])
        await it.alice.share(task, "bob", "revoke")
        assert (await it.bob.api("run", id=task["id"])).status_code == 404


async def test_the_second_to_decide_is_told_who_was_first(office):
    async with office() as it:
        task = await it.alice.send(pick("support", order="A1"))
        await it.alice.share(task, "bob")
        bobs, carols = await asyncio.gather(it.bob.decide(task), it.carol.decide(task, "reject"))
        late, first = (
            (carols, "bob has already approved") if bobs.is_success else (bobs, "carol has already rejected")
        )
        assert {bobs.status_code, carols.status_code} == {200, 409}
        assert late.json()["error"]["message"] == f"{first} this."


async def test_only_its_owner_answers_a_question_and_cancels(office):
    async with office() as it:
        asked, dropped = await it.alice.send(pick("survey")), await it.alice.send(pick("survey"))
        await it.alice.share(asked, "bob")
        item = (await it.alice.items(run=asked["id"]))[0]
        answer = {"run": asked["id"], "id": item["id"], "action": "answer", "text": "Blue"}
        assert item["question"] == "Which colour?"
        assert (await it.bob.api("decide", **answer)).status_code == 403
        await it.alice.ok("decide", **answer)
        await it.alice.ok("cancel", run=dropped["id"])
        assert value(await it.alice.until(asked, "completed")) == "Blue"
        await it.alice.until(dropped, "canceled")
        assert (await it.alice.api("cancel", run=dropped["id"])).status_code == 409
        assert await it.carol.items() == []


async def test_a_write_is_a_diff_for_those_who_decide_it(office):
    async with office() as it:
        await it.alice.send(pick("rewrite"))
        await it.alice.send("Rewrite it")
        diffs = [item["change"]["diff"] for item in await it.carol.items()]
        assert diffs == [["@@ -1 +1 @@", "-old line", "+new line"]] * 2
        assert "old line" not in json.dumps(await it.alice.items())


async def test_the_insides_of_a_run_are_for_operators(office):
    async with office() as it:
        failed, talk = await it.alice.send(pick("flaky")), await it.alice.send("Hi", contextId="talk")
        for name, given in (
            ("run", {"id": failed["id"]}),
            ("run", {"id": talk["id"]}),
            ("conversation", {"id": "a2a:talk", "owner": "alice"}),
        ):
            assert "internal-" in json.dumps(await it.carol.ok(name, **given))
            assert "internal-" not in json.dumps(await it.alice.ok(name, **given))
        assert "ledger" in json.dumps(await it.alice.ok("run", id=failed["id"]))
        messages = (await it.alice.ok("conversation", id="a2a:talk"))["messages"]
        assert [(each["role"], each["text"]) for each in messages] == [("user", "Hi"), ("assistant", "Hello")]


async def test_an_operator_retries_a_run_which_then_goes_on_after_each_decision(office):
    async with office() as it:
        task = await it.alice.send(pick("flaky"))
        assert (await it.alice.api("retry", run=task["id"])).status_code == 403
        assert (await it.carol.ok("run", id=task["id"]))["actions"] == ["retry"]
        assert (await it.carol.ok("retry", run=task["id"]))["goes_on"]
        await it.carol.until_run(task, "needs_input")
        [item] = await it.carol.items()
        await it.carol.ok("decide", run=task["id"], id=item["id"], action="approve")
        await it.carol.until_run(task, "ok")
        assert (await it.carol.api("retry", run=task["id"])).status_code == 409


async def test_a_number_too_long_to_show_does_not_hide_the_inbox(office):
    async with office() as it:
        await it.app.run(refund("A1", 10**5000))
        assert [item["name"] for item in await it.carol.items()] == ["refund"]


async def test_a_run_of_a_program_says_what_comes_next(office):
    async with office() as it:
        result = await it.app.run(support("A1"), run_id="a/b?c")
        reply = (await it.carol.decide({"id": result.run_id})).json()
        assert not reply["goes_on"] and "await app.resume('a/b?c')" in reply["next"]


async def test_runs_are_paged_and_a_followed_run_gives_only_what_is_new(office):
    async with office() as it:
        ids = [(await it.alice.send(text))["id"] for text in ("One", "Two", "Three")]
        first = await it.alice.ok("runs", limit=2, status="")
        rest = await it.alice.ok("runs", limit=2, cursor=first["cursor"])
        assert [run["id"] for run in first["runs"] + rest["runs"]] == ids[::-1] and rest["cursor"] is None
        assert [run["goal"] for run in (await it.carol.ok("runs", search="two"))["runs"]] == ["Two"]
        [spent] = (await it.alice.ok("costs"))["owner"]
        assert (spent["name"], spent["runs"]) == ("alice", 3) and spent["tokens"] > 0
        whole = await it.carol.ok("run", id=ids[0])
        news = await it.carol.ok("run", id=ids[0], cursor=whole["cursor"])
        assert "ledger" in json.dumps(whole) and "ledger" not in json.dumps(news)


async def test_bad_requests_get_a_reason_and_no_token_is_logged(office, caplog):
    caplog.set_level(logging.INFO, "orchestrator")
    async with office() as it:
        for given in {"limit": 0}, {"status": "odd"}, {"since": "nan"}, {"colour": "red"}:
            assert (await it.carol.api("runs", **given)).status_code == 400
        assert (await it.carol.api("cancel")).status_code == 400
        assert (await it.carol.api("conversation", id="\0")).status_code == 404
        assert (await it.carol.api("cancel", run="x" * 2**20)).status_code == 413
        foreign = await it.carol.request("GET", "/console/api/me", headers={"Origin": "http://shop.example"})
        assert foreign.status_code == 403
        script = await Person(it.url, "none").request("GET", "/console/report.js")
        assert script.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert "/console/api/runs" in caplog.text and "token-" not in caplog.text


def test_an_operator_who_cannot_sign_in_stops_the_start():
    with pytest.raises(IdentityError, match="Nobody can sign in as the operator 'erin'"):
        Identity(tokens=TOKENS, operators=["erin"])
