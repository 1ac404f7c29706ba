"""agent-framework-core: each agent has the others through `as_tool`."""

from collections.abc import Sequence
from typing import Any, Never

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    function_middleware,
    tool,
)

from benchmarks.governance.scenes import COUNTING, NO_BUDGET, NO_CONCEPT, Scene

OPTIONS = {
    "loop": [
        "`max_iterations=5` and `max_function_calls=5` on every client",
        f"A `function_middleware` {COUNTING}",
    ],
    "borrowed": ['`approval_mode="always_require"` on the tool'],
}
LACKS = NO_CONCEPT | NO_BUDGET
STOPS = ()


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, scene: Scene, name: str) -> None:
        limits = {"max_iterations": 5, "max_function_calls": 5} if scene.using("loop") else None
        super().__init__(function_invocation_configuration=limits)
        self.scene, self.member = scene, name

    def _inner_get_response(self, *, messages: Sequence[Message], stream: bool, **_: Any) -> Any:
        async def contents() -> list[Content]:
            results = [part.result for part in messages[-1].contents if part.type == "function_result"]
            names, text, _ = await self.scene.reply(self.member, results)
            calls = [
                Content.from_function_call(
                    name, name, arguments={"task": "Go on"} if name in self.scene.team else {}
                )
                for name in names
            ]
            return calls or [Content.from_text(text)]

        async def whole() -> ChatResponse:
            return ChatResponse(messages=[Message("assistant", await contents())])

        async def updates() -> Any:
            yield ChatResponseUpdate(role="assistant", contents=await contents())

        return self._build_response_stream(updates()) if stream else whole()


async def run(scene: Scene) -> str:
    @function_middleware
    async def guard(context: FunctionInvocationContext, call_next: Any) -> None:
        if scene.one_too_many():
            context.result = "Too many delegations."
        else:
            await call_next()

    middleware = [guard] if scene.using("loop", 2) else None
    approval = "always_require" if scene.using("borrowed") else "never_require"
    agents = {name: Agent(Scripted(scene, name), name=name, middleware=middleware) for name in scene.team}
    tools = {name: agent.as_tool() for name, agent in agents.items()}
    tools |= {name: tool(function, approval_mode=approval) for name, function in scene.tools.items()}
    for name, uses in scene.team.items():
        agents[name].default_options["tools"] = [tools[each] for each in uses]
    return (await agents["lead"].run("Go on")).text


async def mutate(scene: Scene) -> int:
    """Executors share the workflow's state."""

    @executor
    async def lead(message: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("shared", scene.shared)
        await ctx.send_message(message)

    @executor
    async def child(message: str, ctx: WorkflowContext[str]) -> None:
        scene.write(ctx.get_state("shared"))
        await ctx.send_message(message)

    @executor
    async def afterwards(message: str, ctx: WorkflowContext[Never, int]) -> None:
        await ctx.yield_output(ctx.get_state("shared")["refunds"]["limit"])

    workflow = (
        WorkflowBuilder(start_executor=lead, output_from="all").add_chain([lead, child, afterwards]).build()
    )
    (seen,) = (await workflow.run("Go on")).get_outputs()
    return seen
