"""A MiniAgent's typed output: how it is asked for and how it is read."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from actors.agent.toolbox import FINAL_ANSWER, read_arguments
from actors.calls.result import Halt
from actors.model.protocol import ToolSpec
from actors.values.copying import BadValue, copied
from actors.values.schema import object_schema
from actors.values.validation import checker


class AnswerFormat:
    def __init__(self, output: Any) -> None:
        self._check = checker(output)
        try:
            schema = object_schema({"value": output}, ["value"])
        except TypeError as error:
            raise Halt("failed", f"MiniAgent(output=) needs a type that JSON can carry: {error}.") from None
        inner = schema["properties"]["value"]
        named = schema.get("$defs", {})
        inner = named[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner
        # Tool arguments are always an object, so any other type is wrapped in one.
        self._wrapped = "properties" not in inner
        if not self._wrapped:
            refers = "$ref" in msgspec.json.encode(inner).decode()
            schema = inner | {"$defs": named} if refers else inner
        self.spec = ToolSpec(FINAL_ANSWER, "Give your answer. Call this alone, once you are done.", schema)

    def from_arguments(self, text: str) -> Any:
        arguments = read_arguments(text)
        if self._wrapped and "value" not in arguments:
            raise BadValue("the argument 'value' is missing")
        return self._check(copied(arguments["value"] if self._wrapped else arguments))

    def from_text(self, text: str) -> Any:
        fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL)
        try:
            value = msgspec.json.decode(fenced[1] if fenced else text)
        except (ValueError, RecursionError):
            raise BadValue("it is not JSON") from None
        return self._check(copied(value))


answer_format = lru_cache(maxsize=256)(AnswerFormat)
