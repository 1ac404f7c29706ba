import asyncio

import pytest

from orchestrator import (
    Call,
    Limits,
    MiniAgent,
    Model,
    ModelError,
    Orchestrator,
    Price,
    ReplyStream,
    Restart,
    TokenUsage,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import echo, nap, now, other_tasks, run, traced, value_of

pytestmark = pytest.mark.looptime


@tool(read_only=True)
async def look(seconds: float = 0) -> str:
    await asyncio.sleep(seconds)
    return "nothing"


def chain(length):
    """Skills s0 to sN, of which each calls the next and the last calls a tool."""

    def link(callee, name):
        async def body(ctx):
            return await ctx.call(callee())

        return skill(uses=[callee, look], name=name)(body)

    head = look
    for number in reversed(range(length)):
        head = link(head, f"s{number}")
    return head


async def test_max_depth_2_lets_depth_2_run_and_tools_add_none():
    app = Orchestrator(limits=Limits(max_depth=2))
    assert (await app.run(chain(3)())).status == "ok"
    error = (await app.run(chain(4)())).error
    assert (error.rule, error.path) == ("max_depth", ("s0", "s1", "s2", "s3"))
    assert "max_depth=2" in error.message


async def test_a_very_deep_tree_can_be_cancelled():
    async def stand_in():
        await asyncio.sleep(9)

    head = chain(1_500)
    app = Orchestrator([head], limits=Limits(max_depth=2_000, max_calls=2_000, timeout=1))
    with app.override(tools={look: stand_in}):
        assert (await app.run(head())).status == "timed_out"
    assert not other_tasks()


async def test_the_defaults_and_a_runs_limits_override_the_apps_field_by_field():
    @skill
    async def left(ctx):
        return ctx.remaining

    assert (await Orchestrator().run(left())).value == Limits(8, 1_000, 20_000_000, None, 1_800, 16)
    app = Orchestrator(limits=Limits(max_calls=5, max_cost=1))
    assert (await app.run(left(), limits=Limits(max_calls=9))).value == Limits(8, 9, None, 1, 1_800, 16)


async def test_a_child_can_only_tighten_and_counts_from_itself():
    @skill(limits=Limits(max_depth=3, max_tokens=50))
    async def left(ctx):
        return ctx.remaining

    async def main(ctx):
        return await ctx.call(left().options(limits=Limits(max_calls=99, max_depth=5, max_tokens=40)))

    limits = await value_of(main, [left], limits=Limits(max_calls=10))
    assert (limits.max_depth, limits.max_calls, limits.max_tokens) == (3, 9, 40)


async def test_max_calls_counts_admitted_calls_below_the_root_tools_included():
    async def main(ctx):
        results = await ctx.gather([Call("nowhere"), echo(1, 2), look(), echo(), look()])
        return [result.status == "ok" or result.error.rule for result in results]

    result = await run(main, [echo, look], limits=Limits(max_calls=2))
    assert result.value == ["undeclared", "invalid_arguments", True, True, "max_calls"]
    assert result.usage.calls == 2


async def test_a_gather_has_one_budget_which_does_not_bind_later_calls():
    async def main(ctx):
        results = await ctx.gather([echo() for _ in range(3)], limits=Limits(max_calls=2))
        await ctx.call(echo())
        return [result.status for result in results]

    assert await value_of(main, [echo]) == ["ok", "ok", "refused"]


async def test_a_loop_is_refused_at_its_third_call():
    bodies = []

    @skill(uses=["b"])
    async def a(ctx):
        bodies.append("a")
        await ctx.call(b())

    @skill(uses=[a])
    async def b(ctx):
        bodies.append("b")
        await ctx.call(a())

    result = await Orchestrator([a, b]).run(a())
    assert bodies == ["a", "b"] and result.error.message.startswith("Refused (cycle): a > b > a\n")


async def test_diamonds_and_repeats_are_no_cycle():
    @skill(uses=[echo])
    async def side(ctx):
        return await ctx.call(echo(1)) + await ctx.call(echo(1))

    async def main(ctx):
        return [result.value for result in await ctx.gather([side(), side(), echo(1)])]

    assert await value_of(main, [side, echo]) == [2, 2, 1]


async def test_max_concurrency_counts_tools_and_requests_and_nests():
    async def main(ctx):
        await ctx.gather([look(1), look(1), MiniAgent("Wait"), MiniAgent("Wait"), nap(1)])
        first = now()
        await ctx.gather([look(1), look(1)], limits=Limits(max_concurrency=1))
        return first, now()

    model = ScriptedModel(lambda _: say("done").options(delay=1))
    assert await value_of(main, [look, nap], model=model, limits=Limits(max_concurrency=2)) == (2, 4)


async def test_agents_that_keep_spawning_stop_at_the_depth_limit():
    def spawn_three(request):
        return [call_tool("spawn_agent", goal="Dig")] * 3 if len(request.messages) == 1 else say("done")

    @skill
    async def main(ctx):
        return await ctx.call(MiniAgent("Dig", can_spawn=True))

    app = Orchestrator(model=ScriptedModel(spawn_three), limits=Limits(max_depth=3, max_concurrency=1))
    result, ends = await traced(app, main())
    outcomes = [end.status == "ok" or end.error.rule for end in ends[:-1]]
    assert (result.status, outcomes.count(True), outcomes.count("max_depth")) == ("ok", 13, 27)


async def test_a_cost_cap_deep_down_ends_the_run_with_its_rule_and_path():
    @skill(uses=[look])
    async def middle(ctx):
        return await ctx.call(MiniAgent("Search", uses=[look], name="searcher"))

    @skill(uses=[middle.with_tools])
    async def main(ctx):
        return await ctx.call(middle())

    step = call_tool(look).options(usage=TokenUsage(input=10, output=1_000))
    app = Orchestrator(model=ScriptedModel(lambda _: step, price=Price(0, 20)))
    result, _ = await traced(app, main(), limits=Limits(max_cost=0.05))
    assert (result.error.rule, result.error.path) == ("max_cost", ("main", "middle", "searcher"))
    assert 0.04 <= result.usage.cost <= 0.05


async def test_cached_tokens_count():
    step = call_tool(look).options(usage=TokenUsage(input=100_010, output=50, cache_write=100_000))
    model = ScriptedModel(lambda _: step, price=Price(3, 15, cache_write=3.75))
    result = await Orchestrator(model=model).run(MiniAgent("Read", [look]), limits=Limits(max_tokens=150_000))
    assert (result.error.rule, result.usage.tokens, len(model.requests)) == ("max_tokens", 100_060, 1)
    assert result.usage.cost == pytest.approx(0.375 + 10 * 3e-6 + 50 * 15e-6)


@pytest.mark.parametrize("limits", [Limits(max_tokens=1_000), Limits(max_cost=0.001)])
async def test_concurrent_agents_cannot_overshoot_together(limits):
    async def main(ctx):
        return [
            r.status == "ok" or r.error.status for r in await ctx.gather(MiniAgent("Write") for _ in range(9))
        ]

    step = say("text").options(delay=1, usage=TokenUsage(input=50, output=250))
    result = await run(main, model=ScriptedModel(lambda _: step, price=Price(1, 1)), limits=limits)
    assert result.value == [True] * 3 + ["refused"] * 6
    assert result.usage.tokens <= 1_000 and result.usage.cost <= 0.001


async def test_requests_that_would_wait_on_one_budget_share_it_through_smaller_caps():
    async def main(ctx):
        return [result.status for result in await ctx.gather(MiniAgent("Write") for _ in range(6))], now()

    model = ScriptedModel(lambda _: say("text").options(delay=1))
    assert await value_of(main, model=model, limits=Limits(max_tokens=20_000)) == (["ok"] * 6, 1)
    caps = [request.max_output_tokens for request in model.requests]
    assert caps[:2] == [8_192] * 2 and min(caps) > 700 and sum(caps) < 20_000


async def test_a_reply_that_a_shared_cap_cut_off_is_asked_for_again_with_its_full_cap():
    async def main(ctx):
        return await ctx.gather([*(MiniAgent("Say hi") for _ in range(5)), MiniAgent("Write an essay")])

    essay = say("Essay").options(delay=1, usage=TokenUsage(10, 6_000))
    model = ScriptedModel({"essay": lambda _: essay, "hi": lambda _: say("Hi").options(delay=1)})
    result = await run(main, model=model, limits=Limits(max_tokens=20_000))
    assert [each.unwrap() for each in result.value] == ["Hi"] * 5 + ["Essay"]
    first, second = (request.max_output_tokens for request in model.requests if "essay" in request.goal)
    assert first < 6_000 and second == 8_192 and result.usage.tokens < 20_000


async def test_sixteen_tiny_agents_run_at_once_under_a_small_cost_limit():
    async def main(ctx):
        return {result.status for result in await ctx.gather(MiniAgent("Say hi") for _ in range(16))}, now()

    model = ScriptedModel(lambda _: say("Hi").options(delay=1), price=Price(3, 15))
    assert await value_of(main, model=model, limits=Limits(max_cost=0.20)) == ({"ok"}, 1)


async def test_once_a_reply_was_short_the_others_share_a_budget_that_one_whole_cap_fills():
    async def main(ctx):
        return {result.status for result in await ctx.gather(MiniAgent("Say hi") for _ in range(16))}, now()

    model = ScriptedModel(lambda _: say("Hi").options(delay=1), price=Price(3, 15))
    model.max_output = 64_000
    assert await value_of(main, model=model, limits=Limits(max_cost=0.20)) == ({"ok"}, 2)


async def test_a_cap_that_providers_would_reject_is_a_refusal():
    class Counting(ScriptedModel):
        async def count_tokens(self, request):
            return 93

    model = Counting([])
    result = await Orchestrator(model=model).run(
        MiniAgent("Hi", input="x" * 99), limits=Limits(max_tokens=100)
    )
    assert result.error.rule == "max_tokens" and not model.requests


@pytest.mark.parametrize(
    ("allowed", "cap"), [(None, 8_192), (4_096, 4_096), (16_384, 16_384), (128_000, 32_000)]
)
async def test_the_output_cap_is_what_the_model_allows_up_to_32_000(allowed, cap):
    model = ScriptedModel([say("Hi")])
    model.max_output = allowed
    await Orchestrator(model=model).run(MiniAgent("Greet"))
    assert model.requests[0].max_output_tokens == cap


async def test_ten_dollars_is_the_default_only_if_neither_tokens_nor_cost_is_limited():
    step = call_tool(look).options(usage=TokenUsage(input=10, output=8_000))
    app = Orchestrator(model=ScriptedModel(lambda _: step, price=Price(0, 100)))
    result = await app.run(MiniAgent("Look", [look]))
    assert result.error.rule == "max_cost" and 9 < result.usage.cost <= 10
    result = await app.run(MiniAgent("Look", [look]), limits=Limits(max_tokens=1_000_000))
    assert result.error.rule == "max_turns" and result.usage.cost > 15


async def test_the_provider_is_asked_to_count_before_a_refusal():
    class Counting(ScriptedModel):
        async def count_tokens(self, request):
            return 1_100

    for model, status in ((ScriptedModel([say("ok")]), "refused"), (Counting([say("ok")]), "ok")):
        agent = MiniAgent("Read", input="word " * 800)
        assert (await Orchestrator(model=model).run(agent, limits=Limits(max_tokens=2_000))).status == status
    assert model.requests[0].max_output_tokens == 900


async def test_an_error_response_is_free_and_a_request_cut_short_is_charged_its_input():
    async def main(ctx):
        refused = await ctx.attempt(MiniAgent("refused"))
        dropped = await ctx.attempt(MiniAgent("dropped"))
        late = await ctx.attempt(MiniAgent("late").options(limits=Limits(timeout=1)))
        return [result.usage.tokens for result in (refused, dropped, late)], ctx.remaining.max_tokens

    scripts = {
        "refused": [ModelError("400")],
        "dropped": [ModelError("reset", cut_short=True)],
        "late": [say("text").options(delay=30)],
    }
    tokens, left = await value_of(main, model=ScriptedModel(scripts))
    assert tokens[0] == 0 and all(0 < each < 200 for each in tokens[1:]) and left == 20_000_000 - sum(tokens)


@pytest.mark.parametrize(("reasons", "output"), [(False, 30), (True, 30 + 2 * 500)])
async def test_a_stopped_reply_is_charged_what_arrived_and_what_may_have_been_reasoned(reasons, output):
    class Slow(Model):
        name = "slow"

        async def request(self, request, on_text):
            stream = ReplyStream.of(on_text)
            stream.usage = TokenUsage(input=7)
            for report in (stream, stream.reasoning, stream.arguments):
                report("word" * 10)
            await asyncio.sleep(99)

    model = Slow()
    model.reasons = reasons
    result = await Orchestrator(model=model).run(MiniAgent("Write"), limits=Limits(timeout=2))
    assert (result.status, result.usage.tokens) == ("timed_out", 7 + output)


async def test_an_unknown_price_is_never_zero():
    model = ScriptedModel(lambda _: say("text"), price=None)
    app = Orchestrator(model=model)
    result = await app.run(MiniAgent("Write"), limits=Limits(max_cost=5))
    assert result.error.rule == "max_cost" and "unknown" in result.error.message and not model.requests
    assert (await app.run(MiniAgent("Write"))).usage.cost is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: Limits(max_depth=-1),
        lambda: Limits(max_calls=1.5),
        lambda: Limits(max_tokens="9"),
        lambda: Limits(max_cost=float("nan")),
        lambda: Limits(timeout=0),
        lambda: Limits(max_concurrency=0),
        lambda: Limits(max_calls=True),
        lambda: Restart(-1),
        lambda: MiniAgent("Write", max_turns=0),
    ],
)
async def test_a_nonsensical_limit_names_the_setting(make):
    with pytest.raises(ValueError, match=r"\w+=\) must be a"):
        make()
