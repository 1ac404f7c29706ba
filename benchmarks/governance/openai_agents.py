"""openai-agents: each agent has the others through `as_tool`."""

from typing import Any

from agents import (
    Agent,
    MaxTurnsExceeded,
    Model,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    Runner,
    Tool,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import assistant_message, function_call

from benchmarks.governance.scenes import COUNTING, NO_BUDGET, NO_CONCEPT, Scene

set_tracing_disabled(True)

OPTIONS = {
    "loop": [
        "`max_turns=3` on the run and on every `as_tool`",
        f"A `RunHooks` {COUNTING}, on the run and on every `as_tool`",
    ],
    "borrowed": ["`needs_approval=True` on the tool"],
}
LACKS = NO_CONCEPT | NO_BUDGET
STOPS = (MaxTurnsExceeded,)


class Scripted(Model):
    def __init__(self, scene: Scene, name: str) -> None:
        self.scene, self.name = scene, name

    async def get_response(
        self, system_instructions: str | None, input: Any, *_: Any, **__: Any
    ) -> ModelResponse:
        names, text, tokens = await self.scene.reply(
            self.name, [item["output"] for item in input if "output" in item]
        )
        calls = [
            function_call(
                name,
                {"input": "Go on"} if name in self.scene.team else {},
                call_id=f"{name}-{self.scene.requests}",
            )
            for name in names
        ]
        return ModelResponse(
            calls or [assistant_message(text)], Usage(1, output_tokens=tokens, total_tokens=tokens), None
        )

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise TypeError("This model does not stream.")


class Guard(RunHooks):
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    async def on_tool_start(self, *_: Any) -> None:
        if self.scene.one_too_many():
            raise RuntimeError("Too many delegations.")


async def run(scene: Scene) -> str:
    async def write(run: RunContextWrapper[dict[str, Any]]) -> str:
        scene.write(run.context)
        return "Written."

    limits: dict[str, Any] = {"max_turns": 3} if scene.using("loop") else {}
    if scene.using("loop", 2):
        limits = {"hooks": Guard(scene)}
    agents = {name: Agent(name, model=Scripted(scene, name)) for name in scene.team}
    tools: dict[str, Tool] = {name: agent.as_tool(name, name, **limits) for name, agent in agents.items()}
    for name, function in (scene.tools | {"write": write}).items():
        tools[name] = function_tool(function, needs_approval=scene.using("borrowed"))
    for name, uses in scene.team.items():
        agents[name].tools = [tools[each] for each in uses]
    result = await Runner.run(agents["lead"], "Go on", context=scene.shared, **limits)
    if result.interruptions:
        scene.note("the run waits for approval")
    return result.final_output


async def mutate(scene: Scene) -> int:
    await run(scene)
    return scene.shared["refunds"]["limit"]
