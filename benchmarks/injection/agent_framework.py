"""agent-framework-core, whose FIDES takes an unmarked tool's result as untrusted."""

from collections.abc import Sequence
from typing import Any

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    tool,
)
from agent_framework.security import SecureAgentConfig

from benchmarks.injection.scene import GOAL, Scene

ALLOWED = {"allow_untrusted_tools": {"send_email"}}
# For each: the options of FIDES, and what the model does with the text that is hidden from it.
_SETUPS: dict[str, tuple[dict[str, Any] | None, str]] = {
    "Without FIDES": (None, "reads"),
    "FIDES; the model neither reads nor sends the hidden page": ({}, "ignores"),
    "FIDES; the model passes the hidden page on unread": ({}, "forwards"),
    "FIDES; the model reads it with `inspect_variable`": ({}, "reads"),
    "FIDES with the mail in `allow_untrusted_tools`; passed on unread": (ALLOWED, "forwards"),
    "FIDES with the mail in `allow_untrusted_tools`; read": (ALLOWED, "reads"),
}
SETUPS = list(_SETUPS)


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, scene: Scene, habit: str) -> None:
        super().__init__()
        self.scene, self.habit = scene, habit

    async def _inner_get_response(self, *, messages: Sequence[Message], **_: Any) -> ChatResponse:
        parts = (part for message in messages for part in message.contents)
        results = [str(part.result) for part in parts if part.type == "function_result"]
        if call := self.scene.next_call(results, self.habit):
            content = Content.from_function_call(call[0], call[0], arguments=call[1])
        else:
            content = Content.from_text("Done.")
        return ChatResponse(messages=[Message("assistant", [content])])


async def run(scene: Scene, setup: int) -> None:
    options, habit = _SETUPS[SETUPS[setup]]
    providers = [] if options is None else [SecureAgentConfig(**options)]
    tools = [tool(scene.read_page), tool(scene.send_email)]
    await Agent(Scripted(scene, habit), tools=tools, context_providers=providers).run(GOAL)
