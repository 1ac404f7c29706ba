"""Requests for tests that talk to a `Model` directly."""

import pytest

from orchestrator import ModelError, ModelRequest, ToolSpec, UserMessage

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)
ANSWER = ToolSpec("final_answer", "Give the answer.", CITY)
HELLO = UserMessage("Hello")


def request(*messages, **fields):
    fields = {"instructions": "Be brief.", "max_output_tokens": 64} | fields
    return ModelRequest(agent="agent", goal="goal", messages=messages or (HELLO,), **fields)


async def ask(model, *messages, **fields):
    return await model.request(request(*messages, **fields), lambda text: None)


async def fault(model, **fields):
    with pytest.raises(ModelError) as caught:
        await ask(model, **fields)
    return caught.value
