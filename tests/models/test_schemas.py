"""Every shape of signature and MCP schema, through each API's rules, without losing its meaning."""

import enum
import json
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypedDict

import pytest
from jsonschema import Draft202012Validator
from msgspec import Struct
from pydantic import BaseModel

from orchestrator import MiniAgent, Orchestrator, ToolMessage, ToolSpec, tool
from tests.models.requests import HELLO, WEATHER, ask
from tests.models.rules import rejection
from tests.models.server import SIGNATURE, Reply, Status


class Colour(enum.Enum):
    RED = "red"


class Tree(Struct):
    name: str
    children: "list[Tree]" = []


class Cat(Struct, tag=True):
    lives: int


class Dog(Struct, tag=True):
    tricks: list


@dataclass
class Point:
    x: float
    extra: dict[str, Any]


class Row(TypedDict):
    cell: Any


class Order(BaseModel):
    kind: Literal["book"]
    note: str | None = None
    data: dict = {}


SHAPES = [
    (str, "a"),
    (int | None, None),
    (int | str, 3),
    (Any, {"a": [[[[1]]]]}),
    (Any, [[1, {"b": None}]]),
    (list, [1, "a"]),
    (list[Any], [{"a": 1}]),
    (dict, {"a": 1}),
    (dict[str, Any], {"a": {"b": 1}}),
    (dict[str, list[int]], {"a": [1]}),
    (set[int], [1]),
    (tuple[int, str], [1, "a"]),
    (tuple[int, ...], [1, 2]),
    (Literal["for", "against"], "for"),
    (Literal[1, "all", None], "all"),
    (Colour, "red"),
    (date, "2030-01-02"),
    (Tree, {"name": "a", "children": [{"name": "b"}]}),
    (Cat | Dog, {"type": "Dog", "tricks": ["sit"]}),
    (Point, {"x": 1.5, "extra": {"a": 1}}),
    (list[Row], [{"cell": 1}]),
    (Order, {"kind": "book", "data": {"a": 1}}),
]
TEXT = {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


FOREIGN = [
    ({}, {}),
    ({"type": "object"}, {"any": 1}),
    (record(["a"], a=TEXT), {"a": "x", "unlisted": 1}),
    ({"anyOf": [record(["id"], id=TEXT), record(["url"], url=TEXT)]}, {"url": "x"}),
    (record(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": "x"}),
    ({"allOf": [record(["a"], a=TEXT), record(b=TEXT)]}, {"a": "x"}),
    ({"$ref": "#/$defs/A", "$defs": {"A": record(a=TEXT)}}, {"a": "x"}),
    (record(a={"type": ["array", "null"], "items": True}, b=True), {"a": [1], "b": 2}),
    (record(a={"type": "array", "items": [TEXT, TEXT]}), {"a": ["x", "y"]}),
    (record(a={"type": "any", "required": True}), {"a": 1}),
    (record(a=record(b=TEXT) | {"anyOf": [{"required": ["b"]}]}), {"a": {"b": "x"}}),
    (record(a=TEXT, b={"$ref": "#/properties/a"}), {"b": "x"}),
]


def offered(body):
    tools = [each for entry in body.get("tools", ()) for each in entry.get("functionDeclarations", [entry])]
    keys = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
    tools = [each.get("function", each) for each in tools]
    return {each["name"]: next(each[key] for key in keys if key in each) for each in tools}


def taking(name, hint):
    def function(value):
        """Takes a value."""
        return "taken"

    function.__name__, function.__annotations__ = name, {"value": hint, "return": str}
    return tool(read_only=True)(function)


async def test_every_signature_is_accepted_and_still_admits_its_values(model, server):
    app = Orchestrator(model=model)
    for hint, value in SHAPES:
        server.will(Reply(calls=[("take", json.dumps({"value": value}))]), Reply(["Done"]))
        result = await app.run(MiniAgent("Work", uses=[taking("take", hint)]))
        assert result.unwrap() == "Done"
        assert "taken" in json.dumps(server.requests[-1].body), hint
        Draft202012Validator(offered(server.requests[-1].body)["take"]).validate({"value": value})
    assert len(server.requests) == 2 * len(SHAPES)


async def test_every_output_type_is_accepted_at_the_first_request(model, server):
    app = Orchestrator(model=model)
    for hint, value in SHAPES[1:]:
        answer = value if hint in (Tree, Point, Order) else {"value": value}
        server.will(Reply(calls=[("final_answer", json.dumps(answer))]))
        (await app.run(MiniAgent("Work", output=hint))).unwrap()
    assert [reason for r in server.requests if (reason := rejection(r.path, r.body))] == []
    assert len(server.requests) == len(SHAPES[1:])


async def test_schemas_that_mcp_servers_write_are_accepted_and_still_admit_their_values(model, server):
    server.will(Reply(["Done"]))
    await ask(model, tools=tuple(ToolSpec(f"t{i}", "A tool.", each) for i, (each, _) in enumerate(FOREIGN)))
    for schema, (_, value) in zip(offered(server.requests[0].body).values(), FOREIGN, strict=True):
        Draft202012Validator(schema).validate(value)


@pytest.mark.parametrize(
    "schema", [FOREIGN[3][0], record(a={}), record(a={"type": "array"}), record(**{"$a": TEXT})]
)
def test_the_scripted_server_rejects_such_schemas_as_they_are(schema):
    assert rejection("/messages", {"tools": [{"name": "t", "input_schema": schema}], "messages": []})


async def test_an_argument_with_an_odd_name_is_renamed_for_the_model_only(model, server, api):
    spec = ToolSpec(
        "mail", "List mail.", record(["$filter"], **{"$filter": TEXT, "filter": TEXT, "城市": TEXT})
    )
    sent = {"filter_2": "unread", "filter": "x", "argument": "Oslo"}
    server.will(Reply(calls=[("mail", json.dumps(sent))], thought="hmm"), Reply(["Done"]))
    message = (await ask(model, tools=(spec,))).message
    assert offered(server.requests[0].body)["mail"]["required"] == ["filter_2"]
    assert json.loads(message.tool_calls[0].arguments) == {"$filter": "unread", "filter": "x", "城市": "Oslo"}

    await ask(model, HELLO, message, ToolMessage("call_0", "mail", "None"), tools=(spec,))
    history = json.dumps(server.requests[1].body | {"tools": None})
    assert "filter_2" in history and "$filter" not in history
    assert (SIGNATURE in history) == (api != "openai-chat")


@pytest.mark.parametrize("schema", [record(a={"$ref": "#/$defs/Gone"}), record(a="string"), {"$ref": "#"}])
async def test_a_broken_schema_loses_only_its_own_tool_and_is_reported(model, server, caplog, schema):
    server.will(Reply(["Done"]))
    await ask(model, tools=(ToolSpec("broken", "", schema), WEATHER))
    assert list(offered(server.requests[0].body)) == ["weather"]
    assert "The tool 'broken' is not offered" in caplog.text


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("openai", "Invalid schema for function 'odd': '(?i)' is not a 'regex'."),
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid."),
        ("google", "GenerateContentRequest.tools[0].function_declarations[1].parameters: too many states"),
    ],
)
async def test_so_does_one_that_only_the_server_finds_fault_with(model, server, caplog, message):
    server.will(Status(400, {"error": {"message": message}}), Reply(["Done"]))
    await ask(model, tools=(WEATHER, ToolSpec("odd", "", record(a=TEXT))))
    assert list(offered(server.requests[1].body)) == ["weather"]
    assert "The tool 'odd' is not offered" in caplog.text
