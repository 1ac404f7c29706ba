"""OpenAI's client, with less work on the whole conversation in every request. It sends the same bytes.

The SDK walks each message and tool along its type annotations, to rename keys and to encode dates and files.
pydantic-ai's are plain JSON already, and that walk took a third of a turn's CPU time. The SDK does not walk
`extra_body`, so they go there.
"""

import json
from functools import cached_property
from typing import Any

import msgspec
from openai import AsyncOpenAI, Omit
from openai.resources.chat import AsyncChat, AsyncCompletions
from openai.resources.responses import AsyncResponses

_HISTORY = "messages", "input"


class OpenAIClient(AsyncOpenAI):
    @cached_property
    def chat(self) -> AsyncChat:
        return _Chat(self)

    @cached_property
    def responses(self) -> AsyncResponses:
        return _Responses(self)

    async def post(self, path: str, *, body: Any = None, options: Any = None, **rest: Any) -> Any:
        options = dict(options or {})
        fields = {**(body or {}), **options.pop("extra_json", {})}
        return await super().post(path, content=_encoded(fields), options=options, **rest)


class _Chat(AsyncChat):
    @cached_property
    def completions(self) -> AsyncCompletions:
        return _Completions(self._client)


class _Completions(AsyncCompletions):
    async def create(self, **arguments: Any) -> Any:
        return await super().create(**_unwalked(arguments))


class _Responses(AsyncResponses):
    async def create(self, **arguments: Any) -> Any:
        return await super().create(**_unwalked(arguments))


def _unwalked(arguments: dict[str, Any]) -> dict[str, Any]:
    """An empty list stays behind for each, which keeps its place in the body."""
    moved = {name: arguments[name] for name in (*_HISTORY, "tools") if isinstance(arguments.get(name), list)}
    extra_body = {**(arguments.get("extra_body") or {}), **moved}
    return arguments | {name: [] for name in moved} | {"extra_body": extra_body}


def _encoded(fields: dict[str, Any]) -> bytes:
    """msgspec is far faster at text. The other fields may hold floats, which it would spell differently."""
    return msgspec.json.encode(
        {
            name: value if name in _HISTORY else _standard_json(value)
            for name, value in fields.items()
            if not isinstance(value, Omit)
        }
    )


def _standard_json(value: object) -> msgspec.Raw:
    return msgspec.Raw(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False))
