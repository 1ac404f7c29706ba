"""An effect that an unfinished turn made, or holds, does not happen again unasked."""

import pytest

from actors.definitions.toolset import Toolset
from orchestrator import MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.conversations.kit import Shop


@pytest.mark.parametrize(("finishes", "told"), [(True, "has made it, with the result"), (False, "unknown")])
async def test_a_retry_after_a_dropped_connection_does_not_pay_twice(store, finishes, told):
    shop = Shop(store)
    if not finishes:
        shop.may_finish.clear()
    assert (await shop.drop("refund 7 then hang")).status == "cancelled"
    again = await (later := Shop(store)).say("refund 7")
    assert ("receipt-1" if finishes else "may or may not have happened") in later.seen
    [item] = again.pending
    assert (item.kind, item.arguments) == ("effect", {"order": 7, "amount": 10})
    assert 'refund({"order":7})' in item.question and told in item.question
    assert "receipt-1" in (await later.decide(again, "answer", "receipt-1")).unwrap()
    assert shop.paid + later.paid == [7]


async def test_once_a_person_allows_a_repeat_nobody_is_asked_again(store):
    shop = Shop(store)
    await shop.drop("refund 7 then hang")
    assert (await shop.decide(await shop.say("refund 7"))).status == "ok"
    assert (await shop.say("refund 7")).status == "ok" and shop.paid == [7, 7, 7]


async def test_other_effects_other_conversations_and_finished_turns_raise_no_question(store):
    shop = Shop(store)
    await shop.drop("refund 7 then hang")
    for text, conversation in (("refund 8", "chat"), ("refund 8", "chat"), ("refund 7", "other")):
        assert (await shop.say(text, conversation)).status == "ok"


async def test_an_effect_that_another_turn_holds_takes_one_decision_that_shows_both(store):
    shop = Shop(store, approve=["refund"])
    first, second = await shop.say("refund 7"), await shop.say("refund 7 please")
    [item] = second.pending
    assert f"still holds it for a person, as item {first.pending[0].id}" in item.question
    assert first.run_id in item.question
    assert (await shop.decide(first)).status == (await shop.decide(second, "reject")).status == "ok"
    assert shop.paid == [7]


async def test_an_older_approval_does_not_pay_what_a_later_turn_has_paid(store):
    shop = Shop(store, approve=["refund"])
    first, second = await shop.say("refund 7"), await shop.say("refund 7 please")
    assert (await shop.decide(second)).status == "ok"
    [item] = (await shop.decide(first)).pending
    assert "has made it" in item.question and shop.paid == [7]


async def test_a_rejection_of_the_second_stands_when_the_first_is_gone(store):
    shop = Shop(store, approve=["refund"])
    first, second = await shop.say("refund 7"), await shop.say("refund 7 please")
    await shop.app.cancel(first.run_id)
    assert (await shop.decide(second, "reject")).status == "ok" and shop.paid == []


async def test_an_effect_below_a_skill_is_guarded_and_its_arguments_stay_from_the_model(store):
    paid = []

    @tool
    async def transfer(account: str) -> str:
        paid.append(account)
        return "bank-reference"

    @skill(uses=[transfer])
    async def settle(ctx) -> str:
        await ctx.call(transfer("DE-1234"))
        return await ctx.ask_user("Anything else?")

    model = ScriptedModel(lambda _: call_tool(settle))
    app = Orchestrator([settle], model=model, store=store)
    for _ in range(2):
        result = await app.run(MiniAgent("Pay", [settle.with_tools], conversation="chat"))
    assert paid == ["DE-1234"] and result.pending[0].kind == "effect"
    seen = model.requests[-1].messages[2].text
    assert 'EFFECT of "transfer", done' in seen and "Anything else?" in seen
    assert "DE-1234" not in seen and "bank-reference" not in seen


async def test_an_outcome_that_a_finished_turn_never_learnt_is_still_put_to_a_person(store):
    calls = []

    @tool
    async def charge(order: int) -> None:
        calls.append(order)
        raise TimeoutError

    model = ScriptedModel([call_tool(charge, order=7), say("It timed out")] * 2)
    app = Orchestrator([charge], model=model, store=store)
    statuses = [(await app.run(MiniAgent("Charge", [charge], conversation="chat"))).status for _ in range(2)]
    assert statuses == ["ok", "needs_input"] and calls == [7]


async def test_an_approval_does_not_cover_a_payment_that_was_made_after_it_was_asked_for(store):
    shop = Shop(store, approve=["refund"])
    first, second = await shop.say("refund 7"), await shop.say("refund 7 please")
    assert (await shop.decide(first)).status == "ok"
    again = await shop.decide(second)
    assert "has made it" in again.pending[0].question and shop.paid == [7]
    assert (await shop.decide(again)).status == "ok" and shop.paid == [7, 7]


async def test_a_turn_that_is_resumed_late_is_shown_what_was_paid_meanwhile(store):
    shop = Shop(store)
    shop.may_finish.clear()
    async with shop.app.start(shop.turn("refund 7")) as run:
        await shop.paying.wait()
        run.interrupt(drain=0.01)
    shop.may_finish.set()
    assert (await shop.decide(await shop.say("refund 7"))).status == "ok"
    own = await shop.app.resume(run.run_id)
    assert "Did it happen?" in own.pending[0].question
    assert "has made it" in (await shop.decide(own)).pending[0].question and shop.paid == [7, 7]


async def test_a_finished_turn_whose_run_was_dropped_is_guarded_too(store):
    shop = Shop(store)

    @skill(uses=shop.tools)
    async def desk(ctx) -> None:
        await ctx.call(shop.turn("refund 7"))
        raise ConnectionError

    assert (await Orchestrator([desk], model=shop.model, store=store).run(desk())).status == "failed"
    assert (await shop.say("refund 7")).status == "needs_input" and shop.paid == [7]


async def test_asking_twice_does_not_get_a_toolsets_tool_past_its_approval(tmp_path):
    ran = []

    class Accounts(Toolset):
        async def tools(self):
            delete = tool(lambda: ran.append(1), name="delete", idempotent=True)
            delete.name = "accounts.delete"
            return {delete.name: delete}

    accounts, model = Accounts("accounts"), ScriptedModel(lambda _: call_tool("accounts_delete"))
    app = Orchestrator([accounts], model=model, store=":memory:", policy=Policy(approve=["accounts.*"]))
    results = [await app.run(MiniAgent("Delete", [accounts], conversation="chat")) for _ in range(2)]
    assert [result.pending[0].kind for result in results] == ["approval", "approval"] and not ran
