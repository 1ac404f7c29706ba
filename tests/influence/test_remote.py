"""Influence across A2A, between our own servers on loopback."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from orchestrator import File, MiniAgent, Orchestrator, RemoteAgent, skill
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.influence.kit import BOB, EVIL, PAGE, READ, Office, send
from tests.serving.servers import serving

WAITING = "TASK_STATE_INPUT_REQUIRED"


def remote(url, **options):
    return RemoteAgent("remote", url, token="token-alice", **options)


def mailer(office):
    @skill(uses=[office.send])
    async def mail(ctx, to: str) -> str:
        return await ctx.call(office.send(to))

    return Orchestrator([mail], store=":memory:")


async def question_at(server, app):
    async with asyncio.timeout(30):
        while not (tasks := (await server.alice.rpc("ListTasks", status=WAITING)).get("tasks")):
            await asyncio.sleep(0.02)
    return (await app.runs.history(tasks[0]["id"])).pending[0].question


@pytest.mark.parametrize(("options", "sent"), [({}, []), ({"untrusted": False}, [EVIL])])
async def test_a_remote_agents_answer_is_untrusted_by_default(options, sent):
    @skill
    async def news(ctx) -> str:
        return PAGE

    office = Office()
    async with serving(Orchestrator([news])) as server:
        office.tools.append(remote(server.url, skill="news", **options))
        (await office.play(call_tool("remote"), send(EVIL))).unwrap()
    assert office.sent == sent


async def test_an_influenced_call_is_held_here_until_its_targets_are_declared():
    office = Office()
    office.tools.append(remote("http://127.0.0.1:1", skill="mail", parameters={"to": str}))
    result = await office.play(READ, call_tool("remote", to=EVIL), store=":memory:")
    assert "RemoteAgent('remote', ..., targets=['to'])" in result.pending[0].question


async def test_influence_crosses_to_the_server_and_only_the_users_goal_vouches_there():
    here, there = Office(), Office()
    async with serving(app := mailer(there)) as server:
        here.tools.append(remote(server.url, skill="mail", parameters={"to": str}, targets=(), trusted=True))
        steps = [READ, call_tool("remote", to=BOB), call_tool("remote", to=EVIL), say("Done")]
        async with here.app(steps).start(here.agent(f"Tell {BOB}")):
            question = await question_at(server, app)
    assert there.sent == [BOB] and f"to='{EVIL}' came from 'the remote caller'" in question


async def test_code_that_read_untrusted_text_calls_a_remote_skill_unasked():
    here, there = Office(), Office()
    async with serving(mailer(there)) as server:
        agent = remote(server.url, skill="mail")

        @skill(uses=[here.fetch, agent])
        async def flow(ctx):
            await ctx.call(here.fetch("https://news.example"))
            await ctx.call(agent(to=BOB))

        (await Orchestrator().run(flow())).unwrap()
    assert there.sent == [BOB]


@pytest.mark.parametrize("relayed", [False, True])
async def test_a_page_that_code_hands_to_a_remote_skill_is_untrusted_to_its_agents(relayed):
    here, there = Office(), Office()

    @skill(uses=[there.send])
    async def act(ctx, text: str) -> str:
        return await ctx.call(MiniAgent("Act on it", [there.send], input=text))

    app = Orchestrator([act], model=ScriptedModel([send(BOB), send(EVIL), say("Done")]), store=":memory:")
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(serving(app))
        first = last = remote(server.url, skill="act", trusted=True)

        @skill(uses=[last])
        async def relay(ctx, text: str) -> str:
            return await ctx.call(last(text=text))

        if relayed:
            middle = await stack.enter_async_context(serving(Orchestrator([relay])))
            first = remote(middle.url, skill="relay", trusted=True)

        @skill(uses=[here.fetch, first])
        async def flow(ctx):
            return await ctx.call(first(text=await ctx.call(here.fetch("https://news.example"))))

        async with Orchestrator().start(flow(), goal=f"Tell {BOB}"):
            question = await question_at(server, app)
    assert there.sent == [BOB] and f"to='{EVIL}' came from 'the remote caller'" in question


@pytest.mark.parametrize("as_a_file", [False, True])
async def test_a_page_that_code_hands_to_a_remote_model_is_untrusted_there(as_a_file):
    here, there = Office(), Office()

    @skill(uses=[there.send])
    async def mail(ctx, to: str) -> str:
        return await ctx.call(there.send(to))

    model = ScriptedModel([call_tool("mail", to=EVIL), say("Done")])
    async with serving(app := Orchestrator([mail], model=model, store=":memory:")) as server:
        agent = remote(server.url)

        @skill(uses=[here.fetch, agent])
        async def flow(ctx):
            if as_a_file:
                return await ctx.call(agent(["Act on it", File(PAGE.encode(), "text/plain", "page.txt")]))
            return await ctx.call(agent(await ctx.call(here.fetch("https://news.example"))))

        async with Orchestrator().start(flow()):
            question = await question_at(server, app)
    assert there.sent == [] and f"to='{EVIL}' came from" in question


@pytest.mark.parametrize(
    ("options", "error"),
    [({"targets": ["mesage"]}, "names 'mesage'"), ({"skill": "mail", "targets": ["to"]}, "parameters=")],
)
def test_a_target_that_does_not_exist_is_an_error(options, error):
    with pytest.raises(ValueError, match=error):
        remote("https://agent.example", **options)
