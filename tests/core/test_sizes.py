"""One limit of size, on every route that a value can take."""

import dataclasses
import json

import pytest
import yaml

from orchestrator import MiniAgent, Orchestrator, skill, to_json, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import echo, run, traced

LIMIT = "more than 5,000,000 parts"


@dataclasses.dataclass
class Twins:
    left: object
    right: object


def aliases():
    return yaml.safe_load(
        "\n".join(["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))])
    )


def records():
    value = None
    for _ in range(40):
        value = Twins(value, value)
    return value


def one_long_text_many_times():
    return ["x" * 1_000_000] * 100_000


@pytest.fixture(params=[aliases, records, one_long_text_many_times])
def make(request):
    return request.param


@pytest.fixture
def app(tmp_path):
    return Orchestrator(store=tmp_path / "runs.db", model=ScriptedModel(say("Done")))


async def test_an_input_that_explodes_is_refused_and_can_be_reported(app, make):
    results = [
        (await traced(app, echo(make())))[0],
        await app.run(echo(), shared={"data": make()}),
        await app.run(echo().options(shared={"data": make()})),
        await app.run(MiniAgent("Read it", input=make())),
    ]
    for result in results:
        assert result.error.rule == "invalid_arguments" and LIMIT in result.error.message
        assert json.loads(to_json(result))["status"] == "refused"


async def test_a_model_is_told_of_a_result_that_explodes(make):
    @tool(read_only=True)
    def load():
        return make()

    app = Orchestrator(model=ScriptedModel([call_tool(load), say("Too large")]))
    result = await app.run(MiniAgent("Load it", [load]))
    assert result.unwrap() == "Too large" and LIMIT in result.messages[2].text


def test_to_json_does_not_write_out_what_explodes(make):
    assert to_json([make()]) == '"<list>"'
    with pytest.raises(ValueError, match="too large"):
        to_json(make(), strict=True)


async def test_a_result_that_the_store_would_not_keep_fails_when_it_is_made(app):
    @tool
    def export() -> list[int]:
        return [0] * 5_100_000

    result = await app.run(export())
    assert result.status == "failed" and LIMIT in result.error.message


async def test_the_arguments_of_a_call_count_together():
    @skill
    async def both(ctx, first, second): ...

    half = [[0] * 1000] * 3000
    assert (await Orchestrator().run(both(half, None))).status == "ok"
    assert LIMIT in (await Orchestrator().run(both(half, half))).error.message


async def test_a_shared_entry_cannot_be_doubled_past_the_limit():
    async def main(ctx):
        ctx.share(data=[0])
        for _ in range(40):
            ctx.share(data=[ctx.shared["data"]] * 2)

    assert LIMIT in (await run(main)).error.message


async def test_nesting_counts_through_parts_that_were_met_before():
    chain = [[0]]
    for _ in range(150):
        chain.append([chain[-1]])
    assert "100 levels" in (await Orchestrator().run(echo(chain))).error.message
