"""A scripted model that counts its input, and rejects what providers reject."""

from msgspec.structs import replace

from orchestrator import AssistantMessage, ModelError, TokenUsage, ToolMessage
from orchestrator.testing import ScriptedModel


def page(number, size):
    return f"Page {number} begins. {'word ' * (size // 5)}Page {number} ends."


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
