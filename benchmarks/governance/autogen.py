"""autogen-core: each agent runs `tool_agent_caller_loop`, and a tool sends a message to another agent."""

import asyncio
from typing import Any

from autogen_core import (
    AgentId,
    AgentInstantiationContext,
    BaseAgent,
    CancellationToken,
    DefaultInterventionHandler,
    DropMessage,
    FunctionCall,
    MessageContext,
    SingleThreadedAgentRuntime,
)
from autogen_core.exceptions import MessageDroppedException
from autogen_core.models import CreateResult, RequestUsage, UserMessage
from autogen_core.tool_agent import ToolAgent, tool_agent_caller_loop
from autogen_core.tools import FunctionTool

from benchmarks.governance.scenes import COUNTING, NO_BUDGET, NO_CONCEPT, Scene

OPTIONS = {
    "loop": [f"An `InterventionHandler` {COUNTING}"],
    "borrowed": ["An `InterventionHandler` of your own that drops calls to the tool"],
    "orphans": ["One `CancellationToken`, passed on every send and linked in every tool"],
}
LACKS = NO_CONCEPT | NO_BUDGET | {"mutation": "No shared context"}
STOPS = (MessageDroppedException,)


class Scripted:
    def __init__(self, scene: Scene, name: str) -> None:
        self.scene, self.name = scene, name

    async def create(self, messages: list[Any], **_: Any) -> CreateResult:
        results = [result.content for result in messages[-1].content] if len(messages) > 1 else []
        names, text, tokens = await self.scene.reply(self.name, results)
        content = [FunctionCall(name, "{}", name) for name in names] or text
        return CreateResult(
            finish_reason="stop", content=content, usage=RequestUsage(0, tokens), cached=False
        )


class Guard(DefaultInterventionHandler):
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    async def on_send(self, message: Any, *, recipient: AgentId, **_: Any) -> Any:
        if isinstance(message, FunctionCall):
            return DropMessage if message.name == "send_email" else message
        return DropMessage if recipient.type != "lead" and self.scene.one_too_many() else message


async def run(scene: Scene) -> str:
    guarded, linked = scene.using("loop") or scene.using("borrowed"), scene.using("orphans")
    runtime = SingleThreadedAgentRuntime(intervention_handlers=[Guard(scene)] if guarded else None)
    token = CancellationToken() if linked else None

    async def send(name: str) -> str:
        return await runtime.send_message("Go on", AgentId(name, "default"), cancellation_token=token)

    def as_tool(name: str) -> FunctionTool:
        async def call(cancellation_token: CancellationToken) -> str:
            if linked:
                cancellation_token.link_future(asyncio.current_task())
            return await (send(name) if name in scene.team else scene.tools[name]())

        return FunctionTool(call, name, name)

    tools = {name: [as_tool(each) for each in uses] for name, uses in scene.team.items()}

    class Member(BaseAgent):
        async def on_message_impl(self, message: str, ctx: MessageContext) -> str:
            name, task = self.id.type, [UserMessage(content=message, source="user")]
            own, model = AgentId("tools", name), Scripted(scene, name)
            return (await tool_agent_caller_loop(self, own, model, task, tools[name], token))[-1].content

    await runtime.register_factory(
        "tools",
        lambda: ToolAgent("Runs one agent's tools", tools[AgentInstantiationContext.current_agent_id().key]),
    )
    for name in scene.team:
        await runtime.register_factory(name, lambda: Member("An agent of the team"))
    runtime.start()
    try:
        return await send("lead")
    finally:
        if token:
            token.cancel()


async def mutate(scene: Scene) -> int:
    """It has no shared context, so the parent sends its own in a message."""

    class Child(BaseAgent):
        async def on_message_impl(self, message: dict[str, Any], ctx: MessageContext) -> None:
            scene.write(message)

    runtime = SingleThreadedAgentRuntime()
    await runtime.register_factory("child", lambda: Child("A child"))
    runtime.start()
    await runtime.send_message(scene.shared, AgentId("child", "default"))
    return scene.shared["refunds"]["limit"]
