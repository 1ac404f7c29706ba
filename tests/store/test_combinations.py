"""Effects and approvals across resumes, retries and restarts."""

import asyncio
import itertools

import pytest

from orchestrator import Actor, Call, Limits, MiniAgent, ModelError, Policy, Restart, ToolMessage, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    async def pay(who: str) -> str:
        paid.append(who)
        return f"paid {who}"

    return pay


def pays_whom_it_is_told():
    def reply(request):
        if any(isinstance(each, ToolMessage) for each in request.messages):
            return say("Done")
        return call_tool("pay", who="Bob" if "Bob" in request.instructions else "Ann")

    return ScriptedModel(reply)


async def approve_all(app, result, most=4):
    asked = 0
    while result.status == "needs_input" and asked < most:
        for item in result.pending:
            asked += 1
            await app.approve(result.run_id, item.id)
        result = await app.resume(result.run_id)
    return result, asked


@pytest.mark.looptime
async def test_an_agent_that_starts_first_on_resume_does_not_take_its_siblings_record(machine, pay, paid):
    @skill(uses=[pay])
    async def main(ctx):
        async def branch(who, seconds):
            await asyncio.sleep(seconds)
            await ctx.call(MiniAgent("Pay the invoice", [pay], instructions=f"You look after {who}"))
            await machine.die()

        # Only the latency differs between the two processes.
        await asyncio.gather(branch("Ann", 2), branch("Bob", 1 if machine.deaths else 9))

    await machine.app(main, model=pays_whom_it_is_told()).run(main(), run_id="r")
    app = machine.app(main, model=pays_whom_it_is_told())
    await approve_all(app, await app.resume("r"))
    assert sorted(paid) == ["Ann", "Bob"]


@pytest.mark.looptime
async def test_an_agent_added_to_a_gather_does_not_take_its_siblings_approval(machine, pay, paid):
    people = ["Ann"]

    @skill(uses=[pay])
    async def main(ctx):
        await ctx.gather(MiniAgent("Pay the invoice", [pay], instructions=f"For {who}") for who in people)

    app = machine.app(main, model=pays_whom_it_is_told(), policy=Policy(approve="pay"))
    waiting = await app.run(main())
    people.insert(0, "Bob")
    await approve_all(app, waiting)
    assert sorted(paid) == ["Ann", "Bob"]


@pytest.mark.looptime
async def test_an_agent_with_a_new_goal_starts_afresh_and_pays_once(machine, pay, paid):
    text = "Pay Ann"

    @skill(uses=[pay])
    async def main(ctx):
        return await ctx.call(MiniAgent(text, [pay]))

    app = machine.app(main, model=pays_whom_it_is_told(), policy=Policy(approve="pay"))
    waiting = await app.run(main())
    text = "Please pay Ann"
    result, _ = await approve_all(app, waiting)
    assert (result.status, paid) == ("ok", ["Ann"])


@pytest.mark.parametrize(
    "again", [{"amount": 10.0, "currency": "EUR"}, {"amount": 10}, {"amount": 10.0, "note": None}]
)
@pytest.mark.looptime
async def test_an_unknown_outcome_is_not_repeated_with_a_default_spelt_out(machine, paid, again):
    @tool
    async def pay(amount: float, currency: str = "EUR", note: str | None = None) -> str:
        paid.append(amount)
        raise TimeoutError

    model = ScriptedModel([call_tool(pay, amount=10.0), call_tool(pay, **again), say("Done")])
    result = await machine.app(pay, model=model).run(MiniAgent("Pay", [pay]))
    assert (result.status, len(paid)) == ("needs_input", 1)


@pytest.mark.looptime
async def test_a_timeout_that_the_tool_rewords_is_still_an_unknown_outcome(machine, paid):
    @tool
    async def pay() -> str:
        paid.append(1)
        try:
            raise TimeoutError
        except TimeoutError:
            raise RuntimeError("The bank did not answer")  # noqa: B904

    result = await machine.app(pay).run(pay().options(restart=Restart(2)))
    assert (result.status, len(paid)) == ("needs_input", 1)


@pytest.mark.parametrize("bad", ["not a list", ""])
@pytest.mark.looptime
async def test_a_retry_gives_an_agent_whose_answers_did_not_fit_a_new_turn(machine, bad):
    mended = False
    app = machine.app(model=ScriptedModel(lambda _: say([1]) if mended else say(bad)))
    assert (await app.run(MiniAgent("Count", output=list[int]), run_id="r")).status != "ok"
    mended = True
    assert (await app.retry("r")).unwrap() == [1]


@pytest.mark.looptime
async def test_a_result_that_did_not_fit_is_not_made_again_by_a_retry(machine, paid):
    @tool
    async def pay() -> int:
        paid.append(1)
        return "x"

    app = machine.app(pay)
    await app.run(pay(), run_id="r")
    assert (await app.retry("r")).status == "needs_input" and paid == [1]


@pytest.mark.looptime
async def test_a_renamed_tool_is_not_run_again_for_a_resumed_agent(machine, paid):
    def deploy(name):
        @tool(name=name)
        async def pay(who: str) -> str:
            paid.append(who)
            return "paid"

        @tool
        async def ship() -> None: ...

        @skill(uses=[pay, ship])
        async def main(ctx):
            return await ctx.call(MiniAgent("Pay and ship", [pay, ship]))

        def reply(request):
            seen = [each.text for each in request.messages if isinstance(each, ToolMessage)]
            if not any("paid" in text for text in seen):
                return call_tool(name, who="Ann")
            return call_tool("ship") if len(seen) == 1 else say("Done")

        return machine.app(main, model=ScriptedModel(reply), policy=Policy(approve="ship"))

    waiting = await deploy("pay").run(Call("main"))
    app = deploy("transfer")
    await app.approve(waiting.run_id, waiting.pending[0].id)
    await app.resume(waiting.run_id)
    assert paid == ["Ann"]


@pytest.mark.parametrize("at", [0.5, 1.5, 2.5, 3.5, 4.5])
@pytest.mark.parametrize("restart", [None, Restart(2)])
@pytest.mark.looptime
async def test_interrupted_actors_with_agents_in_a_gather(machine, paid, at, restart):
    @tool
    async def pay(who: str) -> str:
        await asyncio.sleep(1)
        paid.append(who)
        return "paid"

    @skill(uses=[pay], restart=restart)
    class Clerk(Actor):
        count = 0

        async def receive(self, ctx, who: str):
            self.count += 1
            await ctx.call(pay(who))
            await asyncio.sleep(0.7)
            await ctx.call(MiniAgent("Pay", [pay]))
            return self.count

    @skill(uses=[Clerk, pay])
    async def main(ctx):
        clerk = await ctx.start(Clerk)
        return [each.unwrap() for each in await ctx.gather(clerk.message(who) for who in "xy")]

    app = machine.app(main, model=pays_whom_it_is_told())
    async with app.start(main(), run_id="r") as run:
        await asyncio.sleep(at)
        run.interrupt()
    assert (await app.resume("r")).unwrap() == [1, 2] and paid == ["x", "Ann", "y", "Ann"]


@pytest.mark.looptime
async def test_a_retry_after_restarts_ran_out(machine, pay, paid):
    mended = False

    @skill(uses=[pay], restart=Restart(2))
    async def main(ctx):
        await ctx.call(pay("Ann"))
        await ctx.call(pay("Ann"))
        await ctx.call(MiniAgent("Pay", [pay], instructions="Bob"))
        assert mended

    app = machine.app(main, model=pays_whom_it_is_told(), policy=Policy(approve="pay"))
    _, asked = await approve_all(app, await app.run(main(), run_id="r"))
    assert (await app.retry("r")).status == "failed"
    mended = True
    assert ((await app.retry("r")).status, asked, paid) == ("ok", 3, ["Ann", "Ann", "Bob"])


@pytest.mark.looptime
async def test_an_effect_whose_answer_a_person_gave_is_not_asked_about_again(machine, paid):
    mended = False

    @tool
    async def pay() -> str:
        paid.append(1)
        raise TimeoutError

    def reply(request):
        if len(request.messages) < 5:
            return call_tool("pay")
        if not mended:
            raise ModelError("Down")
        return say("Done")

    app = machine.app(pay, model=ScriptedModel(reply))
    waiting = await app.run(MiniAgent("Pay", [pay]), run_id="r")
    await app.answer("r", waiting.pending[0].id, "paid")
    assert (await app.resume("r")).status == "failed"
    mended = True
    assert (await app.retry("r")).status == "ok" and paid == [1]


@pytest.mark.looptime
async def test_a_restarted_agent_does_not_repeat_an_effect_with_a_default_spelt_out(machine, paid):
    @tool
    async def pay(who: str, amount: int = 1) -> str:
        paid.append(who)
        return "paid"

    steps = [call_tool(pay, who="Ann"), ModelError("Down"), call_tool(pay, who="Ann", amount=1), say("Done")]
    result = await machine.app(pay, model=ScriptedModel(steps)).run(
        MiniAgent("Pay", [pay]).options(restart=Restart(1))
    )
    assert (result.status, paid) == ("ok", ["Ann"])


@pytest.mark.looptime
async def test_a_retry_does_not_repeat_an_effect_that_a_later_message_or_skill_made(machine, paid):
    mended = False

    @tool
    async def pay(who: str) -> None:
        paid.append(who)

    @skill(uses=[pay])
    async def express(ctx):
        assert mended
        await ctx.call(pay("Ann"))

    @skill(uses=[pay, express])
    async def main(ctx):
        if (await ctx.attempt(express())).status != "ok":
            await ctx.call(pay("Ann"))
        assert mended

    app = machine.app(main)
    await app.run(main(), run_id="r")
    mended = True
    await app.retry("r")
    assert paid == ["Ann"]


@pytest.mark.looptime
async def test_a_retry_of_a_gather_with_gaps_asks_nobody(machine, paid):
    mended = False

    @tool
    async def pay(n: int) -> None:
        assert mended or n % 2
        paid.append(n)

    @tool
    async def mail(n: int) -> None:
        paid.append(f"mail {n}")

    @skill(uses=[pay, mail])
    async def main(ctx):
        failed = 0
        for n in range(4):
            if (await ctx.attempt(pay(n))).status == "ok":
                await ctx.call(mail(n))
            else:
                failed += 1
        assert not failed

    app = machine.app(main)
    await app.run(main(), run_id="r")
    mended = True
    result = await app.retry("r")
    assert (result.status, len(paid)) == ("ok", 8)


@pytest.mark.looptime
async def test_a_retry_of_items_in_skills_with_gaps_asks_nobody(machine, paid):
    mended = False

    @tool
    async def pay(n: int) -> None:
        paid.append(n)

    @skill(uses=[pay])
    async def item(ctx, n: int):
        assert mended or n % 2
        await ctx.call(pay(n))

    @skill(uses=[item, pay])
    async def main(ctx):
        for each in [await ctx.attempt(item(n)) for n in range(4)]:
            each.unwrap()

    app = machine.app(main)
    await app.run(main(), run_id="r")
    mended = True
    assert ((await app.retry("r")).status, sorted(paid)) == ("ok", [0, 1, 2, 3])


@pytest.mark.looptime
async def test_branches_that_overtake_each_other_on_resume_ask_nobody(machine, pay, paid):
    @skill(uses=[pay])
    async def main(ctx):
        async def branch(who, seconds):
            await asyncio.sleep(seconds)
            await ctx.call(pay(who))
            await ctx.call(pay(who + " again"))
            await machine.die()

        await asyncio.gather(branch("Ann", 2), branch("Bob", 9))

    await machine.app(main).run(main(), run_id="r")
    assert (await machine.app(main).resume("r")).status == "ok" and len(paid) == 4


@pytest.mark.looptime
async def test_an_effect_in_its_back_off_does_not_hold_up_an_interruption(machine):
    @tool
    async def pay() -> None:
        await asyncio.sleep(1)
        raise ValueError

    app, loop = machine.app(pay), asyncio.get_running_loop()
    async with app.start(pay().options(restart=Restart(3)), run_id="r") as run:
        await asyncio.sleep(0.5)
        run.interrupt()
        began = loop.time()
    assert loop.time() - began < 5 and not (await app.resume("r")).pending


@pytest.mark.looptime
async def test_an_interruption_does_not_let_a_skills_own_timeout_cut_a_held_back_call(machine, paid):
    @tool
    async def pay(who: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        paid.append(who)

    @skill(uses=[pay])
    async def main(ctx):
        async def quick():
            await asyncio.sleep(1)
            await asyncio.wait_for(ctx.call(pay("Bob", 0)), 2)

        await asyncio.gather(ctx.call(pay("Ann", 10)), quick())

    app = machine.app(main)
    async with app.start(main(), run_id="r") as run:
        await asyncio.sleep(0.5)
        run.interrupt()
    assert ((await app.resume("r")).status, sorted(paid)) == ("ok", ["Ann", "Bob"])


@pytest.mark.parametrize("edit", ["body", "description"])
@pytest.mark.looptime
async def test_an_edited_skill_file_keeps_its_approval(machine, pay, paid, tmp_path, edit):
    from orchestrator import load_skills

    def deploy(**text):
        (folder := tmp_path / "skills/payer").mkdir(parents=True, exist_ok=True)
        head = f"name: payer\ndescription: Pays {text.get('description')}\nallowed-tools: pay"
        (folder / "SKILL.md").write_text(f"---\n{head}\n---\nPay {text.get('body')}")

        @skill(uses=["payer", pay])
        async def main(ctx):
            return await ctx.call(Call("payer", task="Go"))

        return machine.app(
            main,
            load_skills(folder.parent, grant=[pay]),
            model=pays_whom_it_is_told(),
            policy=Policy(approve="pay"),
        )

    waiting = await deploy().run(Call("main"))
    result, asked = await approve_all(deploy(**{edit: "Bob"}), waiting)
    assert (result.status, asked, paid) == ("ok", 1, ["Ann"])


@pytest.mark.looptime
async def test_a_retry_under_an_actor_keeps_effects_of_the_failed_message(machine, pay, paid):
    mended = False

    @skill(uses=[pay])
    class Clerk(Actor):
        async def receive(self, ctx, who: str):
            await ctx.call(pay(who))
            assert mended or who == "Ann"

    @skill(uses=[Clerk, pay])
    async def main(ctx):
        clerk = await ctx.start(Clerk)
        for each in await ctx.gather(clerk.message(who) for who in ("Bob", "Ann", "Cy")):
            each.unwrap()

    app = machine.app(main)
    await app.run(main(), run_id="r")
    await app.retry("r")
    mended = True
    await app.retry("r")
    assert paid == ["Bob", "Ann", "Cy"]


@pytest.mark.looptime
async def test_a_restart_does_not_let_a_rejected_call_through(machine, pay, paid):
    @skill(uses=[pay], restart=Restart(1))
    async def main(ctx):
        await ctx.attempt(pay("Ann"))
        raise ValueError

    app = machine.app(main, policy=Policy(approve="pay"))
    waiting = await app.run(main(), run_id="r")
    await app.reject("r", waiting.pending[0].id)
    await app.resume("r")
    assert not paid


@pytest.mark.looptime
async def test_a_skills_unknown_outcome_is_not_repeated_by_a_restart_further_up(machine, paid):
    @tool
    async def pay() -> None:
        paid.append(1)
        raise TimeoutError

    @skill(uses=[pay])
    async def step(ctx, n: int):
        await ctx.call(pay())

    tries = itertools.count()

    @skill(uses=[step, pay], restart=Restart(2))
    async def main(ctx):
        await ctx.call(step(next(tries)))

    assert (await machine.app(main).run(main())).status == "needs_input" and paid == [1]


@pytest.mark.looptime
async def test_a_model_that_reasks_a_failed_skill_does_not_repeat_its_effect(machine, pay, paid):
    @skill(uses=[pay])
    async def order(ctx):
        await ctx.call(pay("Ann"))
        await asyncio.sleep(9)

    @skill(uses=[order, pay])
    async def main(ctx):
        await ctx.call(order().options(limits=Limits(timeout=1)))

    app = machine.app(main)
    await app.run(main(), run_id="r")
    await app.retry("r")
    assert paid == ["Ann"]


@pytest.mark.looptime
async def test_a_person_who_says_run_it_is_asked_again_only_for_a_new_doubt(machine, paid):
    @tool
    async def pay() -> str:
        paid.append(1)
        if len(paid) < 3:
            raise TimeoutError
        return "paid"

    def reply(request):
        return (
            say("Done")
            if '"paid"' in request.messages[-1].text or request.messages[-1].text.endswith("paid")
            else call_tool("pay")
        )

    app = machine.app(pay, model=ScriptedModel(reply))
    result, asked = await approve_all(app, await app.run(MiniAgent("Pay", [pay])))
    assert (result.status, asked, len(paid)) == ("ok", 2, 3)


@pytest.mark.looptime
async def test_a_lower_max_turns_does_not_drop_an_approved_call(machine, pay, paid):
    turns = 9

    @skill(uses=[pay])
    async def main(ctx):
        return await ctx.call(MiniAgent("Pay", [pay], max_turns=turns))

    steps = [call_tool(pay, who=who) for who in "abc"] + [say("Done")]
    app = machine.app(main, model=ScriptedModel(steps), policy=Policy(approve="pay"))
    waiting, _ = await approve_all(app, await app.run(main()), most=2)
    turns = 2
    await approve_all(app, waiting)
    assert paid == list("abc")


async def test_a_retry_sends_a_failed_remote_call_as_a_new_message(machine):
    from orchestrator import RemoteAgent
    from tests.serving.test_remote import served

    async with served() as agent:
        app = machine.app(peer := RemoteAgent("peer", agent.url))
        await app.run(peer("failed"), run_id="r")
        await app.retry("r")
    first, second = (message["messageId"] for message in agent.messages)
    assert first != second


@pytest.mark.looptime
async def test_a_spawned_agent_keeps_its_approval_across_an_edit(machine, pay, paid):
    clock = itertools.count()

    @skill(uses=[pay])
    async def main(ctx):
        return await ctx.call(MiniAgent("Lead", [pay], can_spawn=True, instructions=f"Now {next(clock)}"))

    def reply(request):
        if len(request.messages) > 1:
            return say(request.messages[-1].text)
        spawn = [t for t in request.tools if "spawn" in t.name]
        return (
            call_tool(spawn[0].name, goal="Pay Ann", uses=["pay"], name="kid")
            if request.agent != "kid"
            else call_tool("pay", who="Ann")
        )

    app = machine.app(main, model=ScriptedModel(reply), policy=Policy(approve="pay"))
    result, asked = await approve_all(app, await app.run(main()))
    assert (result.status, asked, paid) == ("ok", 1, ["Ann"]), result


@pytest.mark.looptime
async def test_a_retry_mends_a_message_that_failed_after_a_restart_of_its_actor(machine, pay, paid):
    mended = False

    @skill(uses=[pay], restart=Restart(1))
    class Clerk(Actor):
        async def receive(self, ctx, who: str):
            await ctx.call(pay(who))
            assert mended or who == "Ann"

    @skill(uses=[Clerk, pay])
    async def main(ctx):
        clerk = await ctx.start(Clerk)
        for who in "Ann", "Bob", "Cy":
            await ctx.call(clerk.message(who))

    app = machine.app(main)
    await app.run(main(), run_id="r")
    mended = True
    assert ((await app.retry("r")).status, paid) == ("ok", ["Ann", "Bob", "Cy"])


@pytest.mark.looptime
async def test_a_retry_after_fail_fast_makes_each_effect_once(machine, paid):
    mended = False

    @tool
    async def pay(n: int) -> None:
        assert mended or n != 3
        paid.append(n)

    @skill(uses=[pay])
    async def item(ctx, n: int):
        await asyncio.sleep(n)
        await ctx.call(pay(n))
        await asyncio.sleep(2.5)

    @skill(uses=[item, pay])
    async def main(ctx):
        for each in await ctx.gather(map(item, range(6)), fail_fast=True):
            each.unwrap()

    app = machine.app(main)
    await app.run(main(), run_id="r")
    mended = True
    assert ((await app.retry("r")).status, sorted(paid)) == ("ok", list(range(6)))
