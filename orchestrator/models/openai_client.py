"""OpenAI's client, without its walk over the whole conversation on every request.

The SDK checks each message against its type annotations, to rename keys and to encode dates and files.
pydantic-ai's messages are plain JSON already, and that walk took a third of a turn's CPU time. The SDK sends
`extra_body` as it is, so the messages go there.
"""

from functools import cached_property
from typing import Any

from openai import AsyncOpenAI
from openai.resources.chat import AsyncChat, AsyncCompletions


class OpenAIClient(AsyncOpenAI):
    @cached_property
    def chat(self) -> AsyncChat:
        return _Chat(self)


class _Chat(AsyncChat):
    @cached_property
    def completions(self) -> AsyncCompletions:
        return _Completions(self._client)


class _Completions(AsyncCompletions):
    async def create(self, *, messages: Any, extra_body: Any = None, **options: Any) -> Any:
        return await super().create(
            messages=[], extra_body={**(extra_body or {}), "messages": messages}, **options
        )
