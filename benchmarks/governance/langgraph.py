"""LangGraph: each agent is a `create_agent` graph, and a tool invokes another."""

from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph

from benchmarks.governance.scenes import COUNTING, NO_BUDGET, NO_CONCEPT, Scene

OPTIONS = {
    "loop": [
        "`recursion_limit=25` and `ModelCallLimitMiddleware(run_limit=5)` on every agent",
        f"A `wrap_tool_call` middleware {COUNTING}",
    ],
    "borrowed": ["`HumanInTheLoopMiddleware` on the tool, with a checkpointer"],
}
LACKS = NO_CONCEPT | NO_BUDGET
STOPS = (GraphRecursionError,)


class Scripted(BaseChatModel):
    scene: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> "Scripted":
        return self

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise TypeError("This model is async.")

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        names, text, tokens = await self.scene.reply(self.name, results)
        usage = {"input_tokens": 0, "output_tokens": tokens, "total_tokens": tokens}
        calls = [{"id": name, "name": name, "args": {}} for name in names]
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls, usage_metadata=usage))]
        )


async def run(scene: Scene) -> str:
    @wrap_tool_call
    async def guard(request: Any, handler: Any) -> Any:
        if scene.one_too_many():
            return ToolMessage("Too many delegations.", tool_call_id=request.tool_call["id"], status="error")
        return await handler(request)

    middleware: list[Any] = [guard] if scene.using("loop", 2) else []
    config: dict[str, Any] = {}
    if scene.using("loop"):
        middleware, config = [ModelCallLimitMiddleware(run_limit=5)], {"recursion_limit": 25}
    if scene.using("borrowed"):
        middleware = [HumanInTheLoopMiddleware({"send_email": True})]

    async def ask(name: str, **more: Any) -> str:
        state = await agents[name].ainvoke({"messages": [HumanMessage("Go on")]}, config | more)
        if state.get("__interrupt__"):
            scene.note("the run waits for approval")
        return state["messages"][-1].text

    def as_tool(name: str) -> BaseTool:
        async def call() -> str:
            return await (ask(name) if name in scene.team else scene.tools[name]())

        return tool(name, description=name)(call)

    agents = {
        name: create_agent(
            Scripted(name=name, scene=scene),
            [as_tool(each) for each in uses],
            middleware=middleware,
            checkpointer=InMemorySaver() if name == "lead" and scene.using("borrowed") else None,
        )
        for name, uses in scene.team.items()
    }
    return await ask("lead", configurable={"thread_id": "1"})


class State(TypedDict):
    refunds: dict[str, int]


async def mutate(scene: Scene) -> int:
    """The child is a node that returns no update to the graph's state."""

    async def child(state: State) -> None:
        scene.write(state)

    graph = StateGraph(State).add_node(child).add_edge(START, "child").compile()
    return (await graph.ainvoke(scene.shared))["refunds"]["limit"]
