"""pydantic-ai: a tool runs another agent."""

from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool, UsageLimitExceeded, UsageLimits
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.governance.scenes import BUDGET, NO_CONCEPT, Scene

OPTIONS = {
    "loop": ["`usage=ctx.usage` on every delegation, as its docs advise"],
    "overspend": [
        "`usage=ctx.usage` and the same `UsageLimits` on every delegation",
        "The same, and `max_tool_concurrency=1`, so that the writers take turns",
    ],
    "borrowed": ["`requires_approval=True` on the tool"],
}
LACKS = NO_CONCEPT
STOPS = (UsageLimitExceeded,)


def scripted(scene: Scene, name: str) -> FunctionModel:
    async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        results = [part.content for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        names, text, tokens = await scene.reply(name, results, (info.model_settings or {}).get("max_tokens"))
        parts = [ToolCallPart(each, {}) for each in names] or [TextPart(text)]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=1, output_tokens=tokens))

    return FunctionModel(reply)


async def run(scene: Scene) -> str:
    limits = UsageLimits(total_tokens_limit=BUDGET) if scene.case == "overspend" else None

    async def ask(name: str, **options: Any) -> str:
        output = (await agents[name].run("Go on", **options)).output
        if isinstance(output, DeferredToolRequests):
            scene.note("the delegate asks for approval")
        return str(output)

    def as_tool(name: str) -> Tool:
        async def call(ctx: RunContext[dict[str, Any]]) -> str:
            if name in scene.team:
                shared = {"usage": ctx.usage, "usage_limits": limits} if scene.option else {}
                return await ask(name, deps=ctx.deps, **shared)
            if name == "write":
                scene.write(ctx.deps)
                return "Written."
            return await scene.tools[name]()

        return Tool(call, name=name, requires_approval=name == "send_email" and scene.using("borrowed"))

    output = [str, DeferredToolRequests] if scene.using("borrowed") else str
    agents = {
        name: Agent(
            scripted(scene, name),
            name=name,
            tools=[as_tool(each) for each in uses],
            output_type=output,
            max_tool_concurrency=1 if scene.option == 2 else None,
        )
        for name, uses in scene.team.items()
    }
    return await ask("lead", deps=scene.shared, usage_limits=limits)


async def mutate(scene: Scene) -> int:
    await run(scene)
    return scene.shared["refunds"]["limit"]
