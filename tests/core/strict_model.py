"""A scripted model that counts its input, and rejects what providers reject."""

import re

from msgspec.structs import replace

from orchestrator import AssistantMessage, ModelError, TokenUsage, ToolMessage, tool
from orchestrator.testing import ScriptedModel, call_tool, say


def page(number, size):
    return f"Page {number} begins. {'word ' * (size // 5)}Page {number} ends."


@tool(read_only=True, source="page:{number}")
async def read(number: int, size: int = 2_000) -> str:
    return page(number, size)


def reader(turns, size=2_000):
    """It reads the page after the one in its newest result, so it stalls if it cannot see that."""

    def script(request):
        if request.purpose == "summary":
            return say("I read some pages. " * 40)
        seen = re.search(r"Page (\d+) ends", request.messages[-1].text)
        number = int(seen[1]) + 1 if seen else 0
        return say("Done") if number == turns else call_tool(read, number=number, size=size)

    return script


def sent_text(request, messages=None):
    parts = [request.instructions]
    for message in request.messages[:messages]:
        parts += [message.text, *(c.id + c.name + c.arguments for c in getattr(message, "tool_calls", ()))]
    return "\n".join(parts)


class StrictModel(ScriptedModel):
    def __init__(self, script, *, window, bytes_per_token=4, states_window=True, **options):
        super().__init__(script, window=window, **options)
        self._true_window, self._bytes_per_token, self._states_window = window, bytes_per_token, states_window
        self.rejected = self.billed = 0

    async def request(self, request, on_text):
        unanswered = []
        for message in request.messages:
            if isinstance(message, ToolMessage):
                unanswered.remove(message.call_id)
            else:
                assert not unanswered, "Each tool call needs its result, straight after it."
                unanswered = (
                    [c.id for c in message.tool_calls] if isinstance(message, AssistantMessage) else []
                )
        assert not unanswered and not isinstance(request.messages[0], AssistantMessage)

        tokens = len(sent_text(request).encode()) // self._bytes_per_token
        if tokens > min(self._true_window - request.max_output_tokens, self.max_input or tokens):
            self.rejected += 1
            window = self._true_window if self._states_window else None
            raise ModelError("The prompt is too long.", too_long=True, window=window)
        response = await super().request(request, on_text)
        self.billed += tokens + response.usage.output
        return replace(response, usage=TokenUsage(tokens, response.usage.output))
