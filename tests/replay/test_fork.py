"""Forks: the record up to a call, live from there, and no effect twice or unasked."""

import sys

import pytest

from orchestrator import Limits, MCPServer, MiniAgent, Orchestrator, Policy, StoreError, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.replay.kit import SERVER, Shop, clerk, plain


async def test_a_fork_is_live_from_its_call_and_repeats_no_effect(store):
    shop = Shop(store, model=clerk())
    first = await shop.record()
    other = ScriptedModel([call_tool("pay", amount=4), say("Refunded.")])
    fork = await shop.app.fork(first.run_id, at="0.0.0", model=other)
    assert (fork.value, shop.ran) == ("Refunded.", [("price", "lamp")])
    assert "paid 4" in other.requests[-1].messages[-1].text
    assert {each.run_id for each in await shop.app.runs.runs()} == {first.run_id, fork.run_id}
    assert (await shop.app.replay(fork.run_id)).same


async def test_new_effects_wait_also_after_a_resume_without_the_first_run(store):
    async def tips(ctx, shop, item):
        await ctx.call(shop.price(item))
        return [await ctx.call(shop.pay(amount)) for amount in (1, 4, 4)]

    first = await Shop(store, plain).record()
    held = await Shop(store, tips).app.fork(first.run_id, at=(0, 1))
    assert held.pending[0].arguments == {"amount": 1}
    shop = Shop(store, tips)
    await shop.app.runs.prune(0)
    await shop.app.approve(held.run_id, held.pending[0].id)
    held = await shop.app.resume(held.run_id)
    assert shop.ran == [("pay", 1)]
    assert "may happen twice" in held.pending[0].question
    await shop.app.approve(held.run_id, held.pending[0].id)
    assert (await shop.app.resume(held.run_id)).value == ["paid 1", "paid 4", "paid 4"]
    assert shop.ran == [("pay", 1), ("pay", 4)]


async def test_a_fork_keeps_its_model_when_it_is_resumed(store):
    shop = Shop(store, model=clerk())
    first = await shop.record()
    held = await shop.app.fork(first.run_id, at="0.0", model=clerk(amount=9))
    await shop.app.approve(held.run_id, held.pending[0].id)
    with pytest.raises(StoreError, match="model object"):
        await Shop(store, model=clerk()).app.resume(held.run_id)
    assert (await shop.app.resume(held.run_id)).value == "Done."
    assert shop.ran == [("price", "lamp"), ("pay", 9)]


async def test_an_idempotent_tool_waits_too(store):
    @tool(idempotent=True)
    def rename(name: str) -> None: ...

    app = Orchestrator([rename], store=store, model=ScriptedModel([say("Nothing to do.")]))
    first = await app.run(MiniAgent("Tidy", [rename]))
    fork = await app.fork(first.run_id, at="0", model=ScriptedModel([call_tool(rename, name="x")]))
    assert fork.status == "needs_input"


async def test_a_fork_of_a_turn_has_its_history_and_appends_nothing(store):
    app = Orchestrator(store=store, model=ScriptedModel(lambda _: say("Noted.")))
    _, second, _ = [await app.run(MiniAgent(text, conversation="c")) for text in ("Earlier", "Now", "Later")]
    before, other = await app.conversations.get("c"), ScriptedModel([say("Anew.")])
    assert (await app.fork(second.run_id, at="0", model=other)).value == "Anew."
    assert [each.text for each in other.requests[0].messages] == ["Earlier", "Noted.", "Now"]
    assert await app.conversations.get("c") == before


async def test_a_later_turn_of_a_fork_sees_the_forks_own_earlier_one(store):
    async def chats(ctx, shop, item):
        return [await ctx.call(MiniAgent(text, conversation="c")) for text in ("One", "Two")]

    shop = Shop(store, chats, model=ScriptedModel(lambda _: say("Old.")))
    first, other = await shop.record(), ScriptedModel(lambda _: say("New."))
    assert (await shop.app.fork(first.run_id, at="0.0", model=other)).value == ["New.", "New."]
    assert [each.text for each in other.requests[1].messages][1::2] == ["New."]


@pytest.mark.slow
async def test_a_servers_effect_is_not_repeated_and_its_new_one_waits(store):
    def doubling(*numbers):
        return ScriptedModel([[call_tool("sums_double", n=n) for n in numbers], say("Done.")])

    server = MCPServer("sums", sys.executable, ["-c", SERVER])
    async with Orchestrator([server], store=store, model=doubling(1)) as app:
        first = await app.run(MiniAgent("Double them", [server]))
        fork = await app.fork(first.run_id, at="0", model=doubling(3, 1))
    assert [item.arguments for item in fork.pending] == [{"n": 3}]


async def test_an_unknown_call_makes_no_run(store):
    shop = Shop(store, plain)
    first = await shop.record()
    with pytest.raises(StoreError, match=r"no call '0\.7'"):
        await shop.app.fork(first.run_id, at="0.7")
    assert len(await shop.app.runs.runs()) == 1


async def test_a_fork_of_a_fork_has_each_effect_of_the_first_run_once(store):
    def paying(*amounts):
        async def flow(ctx, shop, item):
            await ctx.call(shop.price(item))
            return [await ctx.call(shop.pay(amount)) for amount in amounts]

        return Shop(store, flow)

    first = await paying(4, 5).record()
    fork = await paying(5).app.fork(first.run_id, at="0.0")
    fork = await paying().app.fork(fork.run_id, at="0.0")
    shop = paying(4, 5, 5, 4)
    held = await shop.app.fork(fork.run_id, at="0.0")
    await shop.app.runs.prune(0)
    for amount in 5, 4:
        assert held.pending[0].arguments == {"amount": amount}
        assert "may happen twice" in held.pending[0].question
        await shop.app.approve(held.run_id, held.pending[0].id)
        held = await shop.app.resume(held.run_id)
    assert held.value == ["paid 4", "paid 5", "paid 5", "paid 4"]
    assert shop.ran == [("price", "lamp"), ("pay", 5), ("pay", 4)]


async def test_an_effect_that_a_fork_took_over_is_not_missed_in_its_replay(store):
    shop = Shop(store, plain, policy=Policy(approve=["pay"]))
    held = await shop.record()
    await shop.app.approve(held.run_id, held.pending[0].id)
    await shop.app.resume(held.run_id)
    fork = await shop.app.fork(held.run_id, at="0.0")
    assert (await shop.app.replay(fork.run_id)).divergence is None


async def test_replay_and_fork_have_the_apps_limits_of_today(store):
    first = await Shop(store, plain).record()
    app = Shop(store, plain, limits=Limits(max_calls=1)).app
    assert not (await app.replay(first.run_id)).same
    assert (await app.fork(first.run_id, at="0.0")).error.rule == "max_calls"
