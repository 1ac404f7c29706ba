"""What a client is told of the tools: one for each skill, and one that collects a run that had to wait."""

from collections.abc import Container
from contextlib import suppress
from typing import Any, get_args, get_origin, get_type_hints

from mcp import types

from actors.definitions.skill import Skill
from actors.values import records
from actors.values.copying import Portable
from actors.values.file import File
from actors.values.schema import object_schema

_ANY_RESULT = {"type": "object", "properties": {"result": {}}, "required": ["result"]}
_COLLECTING = {
    "type": "object",
    "properties": {
        "run_id": {"type": "string", "description": "The id that the waiting result gave."},
        "question_id": {"type": "string", "description": "The question that `answer` is for."},
        "answer": {"type": "string", "description": "The user's own answer. Ask them; do not make one up."},
        "wait": {
            "type": "number",
            "minimum": 0,
            "maximum": 300,
            "description": "Seconds to wait for the operator's decision. Default: 0.",
        },
    },
    "required": ["run_id"],
    "additionalProperties": False,
}


def collecting_tool(taken: Container[str]) -> types.Tool:
    """A skill keeps its name, so this tool gives way."""
    name = "collect_result"
    while name in taken:
        name = f"orchestrator_{name}"
    return types.Tool(
        name=name,
        description=(
            "Get the result of an earlier call to this server that had to wait or was interrupted. "
            "It carries that same run on and never starts another, so it is safe to call again. "
            "It can pass on the user's answer to a question. It cannot approve anything."
        ),
        input_schema=_COLLECTING,
        output_schema=_ANY_RESULT,
    )


def tool_for(skill: Skill[..., Any]) -> types.Tool:
    return types.Tool(
        name=skill.name,
        description=skill.description or None,
        input_schema=skill.signature.schema,
        output_schema=_output_schema(skill.signature.hints.get("return", Any)),
    )


def _output_schema(hint: Any) -> dict[str, Any]:
    """A client throws away a result that does not fit, so no schema is better than a doubtful one."""
    with suppress(Exception):
        if _written_as_read(hint, set()):
            return object_schema({"result": hint}, ["result"])
    return _ANY_RESULT


def _written_as_read(hint: Any, seen: set[type]) -> bool:
    """Our schemas say what a type accepts. Claims and models with aliases are written differently."""
    parts, cls = list(get_args(hint)), get_origin(hint) or hint
    if isinstance(cls, type) and cls not in seen:
        seen.add(cls)
        if issubclass(cls, Portable):
            return cls is File
        if records.needs_pydantic(hint):
            schema = records.pydantic_adapter(hint).json_schema
            return bool(schema() == schema(mode="serialization", by_alias=False))
        parts += get_type_hints(cls).values()
    return all(_written_as_read(part, seen) for part in parts)
