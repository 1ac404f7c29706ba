"""An approval that changes some of the call's arguments."""

from dataclasses import dataclass

import pytest

from orchestrator import (
    Actor,
    Call,
    CallEdited,
    InputNeeded,
    Middleware,
    MiniAgent,
    Orchestrator,
    OutcomeUnknown,
    Policy,
    Restart,
    ToolMessage,
    load_skills,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.conversations.kit import Shop
from tests.core.strict_model import StrictModel, page, reader
from tests.influence.kit import EVIL, READ, Office, send
from tests.skillfiles.kit import write_skill

HELD = Policy(approve=["refund"])


@dataclass
class Account:
    iban: str


class Till:
    def __init__(self, machine):
        self.machine, self.paid, self.then = machine, [], None

        @tool(source="order:{order}")
        async def refund(order: int, amount: float, to: Account | None = None, token: str = "") -> str:
            self.paid.append((order, amount, *filter(None, [to, token])))
            if self.then:
                await self.then()
            return "receipt"

        @skill(uses=[refund])
        async def settle(ctx, order: int = 1) -> str:
            return await ctx.call(refund(order, 500))

        self.refund, self.settle = refund, settle

    def app(self, *skills, policy=HELD, **options):
        return self.machine.app(self.settle, *skills, policy=policy, **options)

    async def hold(self, call=None, *skills, **options):
        [item] = (await self.app(*skills, **options).run(call or self.settle(), run_id="r")).pending
        return item

    def without_code(self):
        return Orchestrator(store=self.machine.path)


@pytest.fixture
def till(machine):
    return Till(machine)


def results_seen(model):
    return [each.text for each in model.requests[-1].messages if isinstance(each, ToolMessage)]


async def test_the_call_runs_with_the_changes_and_its_fact_names_what_ran(till):
    item = await till.hold()
    await till.app().approve("r", item.id, arguments={"order": 2, "to": Account("DE1")})
    result = await till.app().resume("r")
    assert result.value == "receipt" and till.paid == [(2, 500, Account("DE1"))]
    assert [claim.source for claim in result.claims] == ["order:2"]


async def test_a_live_run_takes_the_edit_and_tells_of_it(till):
    app, edits = till.app(), []
    async with app.start(till.settle()) as run:
        async for event in run.events():
            if isinstance(event, InputNeeded):
                with pytest.raises(ValueError, match="amount"):
                    await app.approve(run.run_id, event.pending.id, arguments={"amount": "all"})
                await app.approve(run.run_id, event.pending.id, arguments={"order": 1, "amount": 50})
            elif isinstance(event, CallEdited):
                edits.append(event.arguments)
    assert till.paid == [(1, 50)] and edits == [{"amount": 50}]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"amount": "all"}, "Argument 'amount'"),
        ({"amuont": 5}, "Did you mean 'amount'"),
        ({"token": object()}, "cannot be stored"),
        ({"order": 2**70}, "cannot be stored"),
    ],
)
async def test_a_bad_edit_is_refused_at_once_and_the_item_still_waits(till, arguments, why):
    item = await till.hold()
    with pytest.raises(ValueError, match=why):
        await till.app().approve("r", item.id, arguments=arguments)
    assert [each.id for each in (await till.app().resume("r")).pending] == [item.id] and not till.paid


async def test_a_bad_edit_made_without_the_code_is_asked_again(till):
    item = await till.hold()
    for bad, why in ({"amount": "all"}, "Argument 'amount'"), ({"sum": 1}, "no parameter 'sum'"):
        await till.without_code().approve("r", item.id, arguments=bad)
        for _ in range(2):
            [again] = (await till.app().resume("r")).pending
            assert again.id != item.id and why in again.question and again.arguments["amount"] == 500
        item = again
    await till.without_code().approve("r", item.id, arguments={"amount": 5})
    assert (await till.app().resume("r")).status == "ok" and till.paid == [(1, 5)]


@pytest.mark.parametrize("too_much", [lambda amount: amount > 1000, "amount > 1000.0"])
async def test_an_edit_cannot_get_past_a_condition_of_deny(till, too_much):
    policy = Policy(approve={"refund": lambda amount: amount > 100}, deny={"refund": too_much})
    item = await till.hold(policy=policy)
    with pytest.raises(ValueError, match="The policy denies 'refund'"):
        await till.app(policy=policy).approve("r", item.id, arguments={"amount": 5000})
    await till.without_code().approve("r", item.id, arguments={"amount": 5000})
    [again] = (await till.app(policy=policy).resume("r")).pending
    assert "The policy denies 'refund'" in again.question and not till.paid
    await till.app(policy=policy).approve("r", again.id, arguments={"amount": 50})
    assert (await till.app(policy=policy).resume("r")).status == "ok" and till.paid == [(1, 50)]


async def test_an_edit_that_middleware_turned_down_stays_so_when_it_no_longer_would(till):
    class Cap(Middleware):
        def admit(self, call):
            return "Over the cap." if call.arguments.get("amount", 0) > 500 else None

    await till.app().approve("r", (await till.hold()).id, arguments={"amount": 900})
    [again] = (await till.app(middleware=[Cap()]).resume("r")).pending
    assert "Over the cap." in again.question
    await till.app().reject("r", again.id)
    assert (await till.app().resume("r")).status == "refused" and not till.paid


@pytest.mark.parametrize("instructions", ["", "Edited by a deploy"])
async def test_a_model_is_told_what_ran_and_a_resume_repeats_nothing(till, instructions):
    @skill(uses=[till.refund])
    async def desk(ctx) -> str:
        return await ctx.call(MiniAgent("Refund", [till.refund], instructions=now))

    now = ""
    model = ScriptedModel([call_tool("refund", order=n, amount=500) for n in (1, 2)] + [say("Done")])
    item = await till.hold(desk(), desk, model=model)
    await till.without_code().approve("r", item.id, arguments={"amount": 50, "token": "hunter2"})
    [item] = (await till.app(desk, model=model).resume("r")).pending
    await till.without_code().approve("r", item.id)
    now = instructions
    assert (await till.app(desk, model=model).resume("r")).value == "Done"
    first, second = results_seen(model)
    assert first.endswith('before the call ran: {"amount":50,"token":"***"}') and "EDITED" not in second
    assert till.paid == [(1, 50, "hunter2"), (2, 500)]


async def test_a_model_hears_only_the_names_of_what_was_changed_below_its_call(till):
    model = ScriptedModel([call_tool("settle"), say("Done")])
    item = await till.hold(MiniAgent("Settle", [till.settle.with_tools]), model=model)
    await till.app().approve("r", item.id, arguments={"amount": 77})
    await till.app(model=model).resume("r")
    [seen] = results_seen(model)
    assert 'settle > refund": ["amount"]' in seen and "77" not in seen


async def test_a_crash_in_an_edited_effect_asks_about_what_had_started(till):
    await till.app().approve("r", (await till.hold()).id, arguments={"amount": 50, "token": "t"})
    till.then = till.machine.die
    await till.app().resume("r")
    [doubt] = (await till.app().resume("r")).pending
    assert (doubt.kind, doubt.arguments["amount"]) == ("effect", 50)
    assert (await till.app().runs.history("r")).pending[0].arguments == dict(doubt.arguments)
    with pytest.raises(ValueError, match="Only an approval can be edited"):
        await till.app().approve("r", doubt.id, arguments={"amount": 5})
    await till.app().approve("r", doubt.id)
    assert (await till.app().resume("r")).status == "ok" and till.paid == [(1, 50, "t")] * 2


async def test_a_restart_keeps_the_edit(till):
    async def fail_once():
        till.then = None
        raise RuntimeError("Declined")

    till.then = fail_once
    item = await till.hold(till.refund(1, 500).options(restart=Restart(1)))
    await till.app().approve("r", item.id, arguments={"amount": 50})
    [again] = (await till.app().resume("r")).pending
    assert again.arguments["amount"] == 50
    await till.app().approve("r", again.id, arguments={"order": 2})
    assert (await till.app().resume("r")).status == "ok" and till.paid == [(1, 50), (2, 50)]


async def test_an_edited_effect_of_unknown_outcome_is_not_repeated_unasked(till):
    async def lose_the_reply():
        raise OutcomeUnknown

    till.then = lose_the_reply
    model = ScriptedModel([call_tool("refund", order=1, amount=n) for n in (500, 50)])
    item = await till.hold(MiniAgent("Refund", [till.refund]), model=model)
    await till.app().approve("r", item.id, arguments={"amount": 50})
    [item] = (await till.app(model=model).resume("r")).pending
    await till.app().approve("r", item.id)
    [repeat] = (await till.app(model=model).resume("r")).pending
    assert repeat.kind == "effect" and till.paid == [(1, 50)]


async def test_a_held_skill_can_be_edited(till):
    both = Policy(approve=["settle", "refund"])
    await till.app().approve("r", (await till.hold(policy=both)).id, arguments={"order": 7})
    [item] = (await till.app(policy=both).resume("r")).pending
    await till.app().approve("r", item.id)
    assert (await till.app(policy=both).resume("r")).status == "ok" and till.paid == [(7, 500)]


async def test_a_message_to_an_actor_cannot_be_edited(till):
    @skill
    class Counter(Actor[int, int]):
        async def receive(self, ctx, message: int) -> int:
            return message

    @skill(uses=[Counter])
    async def count(ctx) -> int:
        return await ctx.call((await ctx.start(Counter)).message(1))

    item = await till.hold(count(), count, policy=Policy(approve=["Counter"]))
    with pytest.raises(ValueError, match="message to an Actor cannot be edited"):
        await till.without_code().approve("r", item.id, arguments={"message": 2})


async def test_a_masked_secret_that_is_sent_back_stays_as_it_was(till):
    item = await till.hold(till.refund(1, 500, token="hunter2"))
    with pytest.raises(ValueError, match="in place of a secret"):
        await till.app().approve("r", item.id, arguments={"token": "***!"})
    await till.app().approve("r", item.id, arguments={"amount": 5, "token": "***"})
    await till.app().resume("r")
    assert till.paid == [(1, 5, "hunter2")]


async def test_only_the_values_that_ran_count_as_approved():
    office, new = Office(), "eve@corp.example"
    app = office.app([READ, send(EVIL), send(new), send(EVIL)], store=":memory:")
    [item] = (await app.run(office.agent(), run_id="r")).pending
    await app.approve("r", item.id, arguments={"to": new})
    [item] = (await app.resume("r")).pending
    assert office.sent == [new, new] and item.arguments["to"] == EVIL


async def test_a_later_turn_of_a_conversation_knows_what_ran(tmp_path):
    shop = Shop(tmp_path / "runs.db", approve=["refund"])
    first = await shop.say("refund 1")
    await shop.say("hello")
    await shop.app.approve(first.run_id, first.pending[0].id, arguments={"order": 2})
    await shop.app.resume(first.run_id)
    await shop.say("well?")
    assert any(
        'done, so do not repeat it: {"arguments":"{\\"order\\":2}"' in m.text
        for m in shop.model.requests[-1].messages
    )
    assert shop.paid == [2]


async def test_an_edit_outlasts_the_compaction_of_its_turn(till):
    @tool(read_only=True, source="page:{number}")
    async def read(number: int, size: int = 2_000) -> str:
        return page(number, size)

    def script(request):
        is_first = request.purpose != "summary" and not till.paid
        return call_tool("refund", order=1, amount=500) if is_first else reader(40)(request)

    model = StrictModel(script, window=4_000)
    item = await till.hold(MiniAgent("Read", [read, till.refund], max_turns=99), read, model=model)
    await till.app().approve("r", item.id, arguments={"amount": 50})
    assert (await till.app(read, model=model).resume("r")).status == "ok"
    summary = model.requests[-1].messages[1].text
    assert 'EFFECT of "refund"' in summary and 'before the call ran: {"amount":50}' in summary


async def test_the_edited_task_of_a_skill_file_is_its_goal(till, tmp_path):
    write_skill(tmp_path / "skills", "draft")
    skills, model = load_skills(tmp_path / "skills"), ScriptedModel([say("Done")])
    item = await till.hold(Call("draft", task="Be rude"), *skills, policy=Policy(approve=["draft"]))
    await till.app(*skills).approve("r", item.id, arguments={"task": "Be kind"})
    assert (await till.app(*skills, model=model).resume("r")).status == "ok"
    assert model.requests[0].goal == "Be kind"
