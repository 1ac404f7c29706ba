"""What models really send, and tools as people really write them."""

import json
import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

import numpy
import pytest
from pydantic import BaseModel

from orchestrator import Call, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, Step, call_tool, say


@dataclass
class Line:
    sku: str
    count: int


class Sum(BaseModel, strict=True):
    kind: Literal["sum"]
    of: "Sum | Product | int"


class Product(BaseModel, strict=True):
    kind: Literal["product"]
    of: "Sum | Product | int"


class Order(BaseModel, strict=True):
    lines: list[int]


class Level(IntEnum):
    HIGH = 2


def taking(hint):
    received = []

    def take(value):
        received.append(value)

    take.__annotations__ = {"value": hint}
    return tool(take), received


async def play(*steps, uses=(), **options):
    model = ScriptedModel(list(steps))
    result = await Orchestrator(uses, model=model).run(MiniAgent("Do it", uses, **options))
    return result, model


CONVERTED = [
    (int, "3", 3),
    (int, 3.0, 3),
    (int, "3.0", 3),
    (float, "2.5", 2.5),
    (float, "2", 2.0),
    (bool, "true", True),
    (bool, "False", False),
    (str, 1042, "1042"),
    (int | None, "null", None),
    (Literal[1, 2], "2", 2),
    (Level, "2", Level.HIGH),
    (list[str], '["a", "b"]', ["a", "b"]),
    (list[int] | None, '["1", 2.0]', [1, 2]),
    (tuple[int, str], ["1", "2"], (1, "2")),
    (dict[str, int], '{"a": "1"}', {"a": 1}),
    (list[Line], ['{"sku": "7", "count": "2"}'], [Line("7", 2)]),
    (Order, {"lines": "[1]"}, Order(lines=[1])),
    (Sum | Product, {"kind": "sum", "of": "4"}, Sum(kind="sum", of=4)),
]
UNTOUCHED = [
    (str, "3", "3"),
    (str, '["a"]', '["a"]'),
    (int | str, "3", "3"),
    (str | None, "null", "null"),
    (list[str] | str, '["a"]', '["a"]'),
    (list[int] | list[str], ["1"], ["1"]),
    (Any, "true", "true"),
    (dict[str, Any], {"a": "1"}, {"a": "1"}),
]


@pytest.mark.parametrize(("hint", "sent", "meant"), CONVERTED + UNTOUCHED)
async def test_an_argument_with_one_reading_arrives_as_that(hint, sent, meant):
    take, received = taking(hint)
    await play(call_tool(take, value=sent), say("Done"), uses=[take])
    assert repr(received) == repr([meant])


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (int, 3.5),
        (int, "three"),
        (int, "1,000"),
        (int, "true"),
        (int, 1e30),
        (float, "NaN"),
        (bool, 1),
        (bool, "yes"),
        (str, 1.10),
        (str, True),
        (list[str], "a, b"),
    ],
)
async def test_an_argument_that_would_need_a_guess_goes_back_to_the_model(hint, sent):
    take, received = taking(hint)
    _, model = await play(call_tool(take, value=sent), say("Done"), uses=[take])
    assert not received and "invalid_arguments" in model.requests[1].messages[-1].text


async def test_a_word_that_may_be_a_choice_or_a_null_is_neither():
    take, received = taking(Literal["none", "gzip"] | None)
    result, _ = await play(call_tool(take, value="None"), say("Done"), uses=[take])
    assert not received and result.messages[2].is_error


async def test_the_error_names_the_part_that_has_no_reading():
    take, _ = taking(list[int])
    _, model = await play(call_tool(take, value='["1", "two"]'), say("Done"), uses=[take])
    assert "at [1]" in model.requests[1].messages[-1].text


async def test_arguments_that_were_encoded_twice_are_read():
    take, received = taking(int)
    await play(Step(calls=(("take", json.dumps('{"value": 3}')),)), say("Done"), uses=[take])
    assert received == [3]


async def test_python_callers_get_no_conversion():
    take, received = taking(int)
    result = await Orchestrator([take]).run(take("3"))
    assert result.error.rule == "invalid_arguments" and not received


async def test_a_spawner_may_give_its_list_of_tools_as_text():
    take, received = taking(int)
    model = ScriptedModel(
        {
            "Lead": [call_tool("spawn_agent", goal="Help", uses='["take"]', name="助手"), say("Done")],
            "助手": [call_tool(take, value=1), say("Helped")],
        }
    )
    await Orchestrator([take], model=model).run(MiniAgent("Lead", [take], can_spawn=True))
    assert received == [1]


@pytest.mark.parametrize(
    ("output", "step", "meant"),
    [
        (Line, say('Here it is:\n```json\n{"sku": "a", "count": 2}\n```\nAnything else?'), Line("a", 2)),
        (Line, say('Sure.\r\n```JSON\r\n{"sku": "```", "count": "2"}\r\n```\r\n'), Line("```", 2)),
        (Line, say('The line is {"sku": "a", "count": 2.0}.'), Line("a", 2)),
        (Line, call_tool("final_answer", sku="a", count="2"), Line("a", 2)),
        (list[int], say("I found:\n```\n[1, 2]\n```"), [1, 2]),
        (list[int], say({"value": [1, 2]}), [1, 2]),
        (list[int], call_tool("final_answer", value="[1, 2]"), [1, 2]),
        (dict[str, int], say({"value": 1}), {"value": 1}),
    ],
)
async def test_a_typed_answer_with_one_reading_is_accepted_at_once(output, step, meant):
    result, _ = await play(step, output=output)
    assert repr(result.unwrap()) == repr(meant)


async def test_an_answer_with_two_different_blocks_goes_back_to_the_model():
    result, model = await play(say("Either\n```\n[1]\n```\nor\n```\n[2]\n```"), say([2]), output=list[int])
    assert result.unwrap() == [2] and "more than one" in model.requests[1].messages[-1].text


async def test_a_callable_object_is_described_by_its_call_or_else_its_class():
    @dataclass
    class Search:
        index: str

        def __call__(self, query: str) -> str:
            """Search the index."""

    class Count:
        """Count the entries."""

        def __call__(self) -> int: ...

    _, model = await play(say("Done"), uses=[tool(Search("a"), name="search"), tool(Count(), name="count")])
    described = {spec.name: spec.description for spec in model.requests[0].tools}
    assert described == {"search": "Search the index.", "count": "Count the entries."}


async def test_numpy_numbers_in_a_result_are_numbers(tmp_path):
    @tool
    def measure() -> dict[str, Any]:
        data = numpy.array([1, 2, 3])
        return {
            "sum": data.sum(),
            "mean": data.mean(),
            "half": numpy.float32(0.5),
            "any": data.any(),
            "all": data,
        }

    @tool
    def count() -> int:
        return numpy.int64(3)

    async def main(ctx):
        return [await ctx.call(measure()), await ctx.call(count())]

    app = Orchestrator([skill(uses=[measure, count])(main)], store=tmp_path / "runs.db")
    expected = [{"sum": 6, "mean": 2.0, "half": 0.5, "any": True, "all": [1, 2, 3]}, 3]
    assert repr((await app.run(Call("main"))).unwrap()) == repr(expected)


async def test_tools_named_in_any_script_are_told_apart_whatever_else_is_offered():
    tools = [tool(lambda name=name: None, name=name) for name in ("查询天气", "发送邮件", "météo")]
    _, alone = await play(say("Done"), uses=tools[:1])
    label = alone.requests[0].tools[0].name
    result, model = await play(call_tool(label), say("Done"), uses=tools)
    specs = {spec.description: spec.name for spec in model.requests[0].tools}
    assert specs["查询天气"] == label != specs["发送邮件"] and specs["météo"].startswith("meteo_")
    assert all(re.fullmatch(r"[a-zA-Z][\w-]{0,63}", name, re.ASCII) for name in specs.values())
    assert not result.messages[-2].is_error
