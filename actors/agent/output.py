"""A MiniAgent's typed output: how it is asked for and how it is read."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from actors.agent.conversion import converted
from actors.agent.toolbox import FINAL_ANSWER, read_arguments
from actors.calls.result import Halt
from actors.model.protocol import ToolSpec
from actors.values.copying import BadValue, copied
from actors.values.schema import object_schema
from actors.values.validation import checker

# A closing fence ends its line, which backticks within a JSON string cannot do.
_FENCED = re.compile(r"```(?:json)?(.*?)```[ \t\r]*$", re.DOTALL | re.IGNORECASE | re.MULTILINE)


class AnswerFormat:
    def __init__(self, output: Any) -> None:
        self._check = checker(output)
        try:
            schema = object_schema({"value": output}, ["value"])
        except TypeError as error:
            raise Halt("failed", f"MiniAgent(output=) needs a type that JSON can carry: {error}.") from None
        inner = schema["properties"]["value"]
        named = schema.get("$defs", {})
        self.has_citations = any(name.endswith("Citation") for name in named)
        inner = named[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner
        # Tool arguments are always an object, so any other type is wrapped in one.
        self._wrapped = "properties" not in inner
        if not self._wrapped:
            refers = "$ref" in msgspec.json.encode(inner).decode()
            schema = inner | {"$defs": named} if refers else inner
        self.spec = ToolSpec(FINAL_ANSWER, "Give your answer. Call this alone, once you are done.", schema)

    def from_arguments(self, text: str) -> Any:
        return self._checked(read_arguments(text))

    def from_text(self, text: str) -> Any:
        value = _json_in(text)
        if not self._wrapped:
            return self._checked(value)
        try:
            return self._checked({"value": value})
        except BadValue:
            # The model saw the schema with its wrapper, and may have written that too.
            if isinstance(value, dict) and value.keys() == {"value"}:
                return self._checked(value)
            raise

    def _checked(self, answer: Any) -> Any:
        answer = converted(answer, self.spec.parameters)
        if self._wrapped and "value" not in answer:
            raise BadValue("the argument 'value' is missing")
        return self._check(copied(answer["value"] if self._wrapped else answer))


def _json_in(text: str) -> Any:
    """The whole text as JSON, or else its one fenced block, or else the one object among its words."""
    braced = text[text.find("{") : text.rfind("}") + 1]
    for candidates in ([text], _FENCED.findall(text), [braced]):
        values = []
        for candidate in candidates:
            with suppress(ValueError, RecursionError):
                values.append(msgspec.json.decode(candidate))
        if any(value != values[0] for value in values):
            raise BadValue("it holds more than one block of JSON")
        if values:
            return values[0]
    raise BadValue("it is not JSON")


answer_format = lru_cache(maxsize=256)(AnswerFormat)
