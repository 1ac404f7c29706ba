"""OpenAI's client, with less work on the whole conversation in every request. It sends the same bytes.

The SDK walks each message and tool along its type annotations, to rename keys and to encode dates and files.
pydantic-ai's are plain JSON already, and that walk took a third of a turn's CPU time. The SDK does not walk
`extra_body`, so they go there.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from openai import AsyncOpenAI, Omit

_HISTORY = "messages", "input"
_PLAIN = *_HISTORY, "tools", "stream_options"


def openai_client(api: str, **options: Any) -> AsyncOpenAI:
    """For the Responses API if `api` is "openai", or else chat completions. Only that one is imported."""
    client = _Client(**options)
    resource: Any = client.responses if api == "openai" else client.chat.completions
    resource.create = partial(_create, resource.create)
    return client


def _create(create: Callable[..., Any], extra_body: Any = None, **arguments: Any) -> Any:
    moved = {name: arguments[name] for name in _PLAIN if isinstance(arguments.get(name), list | dict)}
    # None stays behind for each, which keeps its place in the body.
    return create(**arguments | dict.fromkeys(moved), extra_body=moved | (extra_body or {}))


class _Client(AsyncOpenAI):
    async def post(self, path: str, *, body: Any = None, options: Any = None, **rest: Any) -> Any:
        options = dict(options or {})
        fields = {**(body or {}), **options.pop("extra_json", {})}
        # Given only the path, the SDK would parse it, join the two, and parse the whole.
        url = str(self.base_url).removesuffix("/") + path
        return await super().post(url, content=_encoded(fields), options=options, **rest)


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
