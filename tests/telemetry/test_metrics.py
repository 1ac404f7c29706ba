import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from orchestrator import Call, Context, MiniAgent, Orchestrator, skill
from tests.telemetry.program import Counting, send_email


@pytest.fixture
def reader():
    return InMemoryMetricReader()


@pytest.fixture
def run(reader):
    provider = MeterProvider([reader], shutdown_on_exit=False)
    return lambda call, *skills, model: Orchestrator(skills, model=model, meter_provider=provider).run(call)


def points(reader):
    [resource] = reader.get_metrics_data().resource_metrics
    return {metric.name: metric.data.data_points for metric in resource.scope_metrics[0].metrics}


async def test_tokens_and_durations_are_recorded(run, reader):
    await run(MiniAgent("Go", uses=[send_email]), model=Counting(("send_email", '{"text": "a"}')))

    found = points(reader)
    tokens = {each.attributes["gen_ai.token.type"]: each.sum for each in found["gen_ai.client.token.usage"]}
    assert tokens == {"input": 200, "output": 14}
    [request] = found["gen_ai.client.operation.duration"]
    [agent] = found["gen_ai.invoke_agent.duration"]
    [tool] = found["gen_ai.execute_tool.duration"]
    assert (request.count, request.attributes["gen_ai.request.model"]) == (2, "counting")
    assert (tool.count, tool.attributes["gen_ai.tool.name"]) == (1, "send_email")
    assert agent.sum > request.sum + tool.sum > 0


async def test_a_refusal_counts_once_however_far_it_travels(run, reader):
    @skill
    async def inner(ctx: Context) -> None:
        await ctx.attempt(Call("send_email", text="a"))
        await ctx.call(MiniAgent("Go", max_turns=1))

    @skill(uses=[inner])
    async def outer(ctx: Context) -> None:
        await ctx.call(inner())

    assert (await run(outer(), outer, model=Counting(("any", "{}")))).status == "refused"

    refusals = points(reader)["orchestrator.refusals"]
    counts = {each.attributes["orchestrator.rule"]: each.value for each in refusals}
    assert counts == {"undeclared": 1, "max_turns": 1}


async def test_names_that_a_model_invents_make_no_series(run, reader):
    spawn = '{"goal": "Go", "name": "invented_agent"}'

    class Inventive(Counting):
        async def request(self, request, on_text):
            script = Counting(("invented_tool", "{}"), ("spawn_agent", spawn))
            return await (script if request.agent == "agent" else Counting()).request(request, on_text)

    await run(MiniAgent("Start", can_spawn=True), model=Inventive())

    assert "invented" not in reader.get_metrics_data().to_json()
    found = points(reader)
    assert [each.count for each in found["gen_ai.invoke_agent.duration"]] == [2]
    assert [each.value for each in found["orchestrator.refusals"]] == [1]
