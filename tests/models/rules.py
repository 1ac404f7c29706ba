"""What each API rejects, by its documentation and by public reports of its errors.

The chat completions rules are those of OpenAI and of the stricter compatible servers together.
"""

import re

from jsonschema import Draft202012Validator, SchemaError

UNIONS = {"anyOf", "oneOf", "allOf"}


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def nodes(schema):
    require(isinstance(schema, dict), "a schema must be an object")
    yield schema
    children = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
    children += [each for key in (*UNIONS, "prefixItems") for each in schema.get(key, [])]
    children += [schema["items"]] if "items" in schema else []
    children += [each for each in [schema.get("additionalProperties")] if isinstance(each, dict)]
    for child in children:
        yield from nodes(child)


def check_schema(schema, strict=False):
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise Rejected(f"JSON schema is invalid: {error.message}") from None
    require(schema.get("type") == "object", "the root must be of type 'object'")
    require(not schema.keys() & {*UNIONS, "enum", "not"}, "no oneOf, allOf or anyOf at the top level")
    for node in nodes(schema):
        types = node.get("type", [])
        require(types or node.keys() & {*UNIONS, "$ref"}, "each schema must have a 'type' key")
        require(not (types and "anyOf" in node), "type should be defined in anyOf items")
        require("array" not in types or "items" in node, "array schema missing items")
        if strict and "object" in types:
            require(node.get("additionalProperties") is False, "'additionalProperties' must be false")
            require(
                set(node.get("required", ())) == set(node["properties"]), "'required' must list every key"
            )


def check_tools(body, tools, schema_key):
    require(body.get("tools") != [], "'tools' is an empty array")
    require(tools or "tool_choice" not in body, "'tool_choice' is only allowed when 'tools' are specified")
    require(len({tool["name"] for tool in tools}) == len(tools), "Tool names must be unique")
    for tool in tools:
        require(
            re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "A tool's name does not match the pattern"
        )
        check_schema(tool[schema_key], tool.get("strict"))


def check_pairs(calls, results):
    require(sorted(calls) == sorted(results), "Each tool call must be followed by exactly one result")


def chat(body):
    check_tools(body, [tool["function"] for tool in body.get("tools", ())], "parameters")
    if answer := body.get("response_format", {}).get("json_schema"):
        check_schema(answer["schema"], answer.get("strict"))
    messages = body["messages"]
    for message in messages:
        require(
            message["role"] == "tool" or message.get("content") or message.get("tool_calls"), "Empty message"
        )
    check_pairs(
        [call["id"] for message in messages for call in message.get("tool_calls", ())],
        [message["tool_call_id"] for message in messages if message["role"] == "tool"],
    )


def responses(body):
    check_tools(body, body.get("tools", []), "parameters")
    if "schema" in (answer := body.get("text", {}).get("format", {})):
        check_schema(answer["schema"], answer.get("strict"))
    check_pairs(
        *(
            [item["call_id"] for item in body["input"] if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
    )


def anthropic(body):
    tools = body.get("tools", [])
    check_tools(body, [tool | {"strict": False} for tool in tools], "input_schema")
    for key in (key for tool in tools for key in tool["input_schema"].get("properties", ())):
        require(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII), "Property keys should match the pattern")
    if answer := body.get("output_config", {}).get("format"):
        check_schema(answer["schema"])
        for node in nodes(answer["schema"]):
            require(node.get("type") != "object" or node.get("additionalProperties") is False, "Open object")
    system = body.get("system", [])
    blocks = [{"type": "text", "text": system}] if isinstance(system, str) else list(system)
    for message in body["messages"]:
        require(message["content"], "All messages must have non-empty content")
        blocks += message["content"]
    require(all(b["text"].strip() for b in blocks if b["type"] == "text"), "Text blocks must be non-empty")
    require(
        sum("cache_control" in each for each in (body, *tools, *blocks)) <= 4, "At most 4 cache breakpoints"
    )
    check_pairs(
        [block["id"] for block in blocks if block["type"] == "tool_use"],
        [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
    )
    if body.get("thinking", {}).get("type") == "enabled":
        require(
            body["thinking"]["budget_tokens"] < body["max_tokens"], "max_tokens must exceed budget_tokens"
        )
        require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "Thinking with a forced tool")


def gemini(body):
    tools = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    for tool in tools:
        require(re.fullmatch(r"[A-Za-z_][\w.:-]{0,63}", tool["name"], re.ASCII), "Invalid function name")
        check_schema(tool.get("parametersJsonSchema") or tool["parameters_json_schema"])
    require(tools or "functionCallingConfig" not in body.get("toolConfig", {}), "A config without functions")
    if answer := body.get("generationConfig", {}).get("responseJsonSchema"):
        check_schema(answer)
    turns = [*body["contents"], *filter(None, [body.get("systemInstruction")])]
    require(all(turn.get("parts") for turn in turns), "contents.parts must not be empty")
    parts = [part for turn in turns for part in turn["parts"]]
    check_pairs(
        *([p[kind]["name"] for p in parts if kind in p] for kind in ("functionCall", "functionResponse"))
    )


RULES = {"/chat/completions": chat, "/responses": responses, "/messages": anthropic, "/models/": gemini}


def rejection(path, body):
    """Why the provider would answer 400, or None."""
    try:
        next(rules for mark, rules in RULES.items() if mark in path)(body)
    except Rejected as reason:
        return str(reason)
    return None
