"""skill-orchestrator: each agent is a skill that runs a MiniAgent."""

import json
from collections.abc import Callable

from benchmarks.governance.scenes import BUDGET, PAGE, Scene
from orchestrator import (
    AssistantMessage,
    Call,
    CallEnded,
    Context,
    Limits,
    MiniAgent,
    Model,
    ModelRequest,
    ModelResponse,
    Orchestrator,
    Policy,
    Skill,
    TokenUsage,
    ToolCall,
    ToolMessage,
    skill,
    tool,
)

OPTIONS: dict[str, list[str]] = {}
LACKS: dict[str, str] = {}
STOPS = ()


class Scripted(Model):
    name = "scripted"

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        results = [message.text for message in request.messages if isinstance(message, ToolMessage)]
        names, text, tokens = await self.scene.reply(request.goal, results, request.max_output_tokens)
        if request.agent == "judge" and not names:
            text = json.dumps({"stance": "for", "quote": PAGE, "reason": ""})
        calls = tuple(ToolCall(name, name, "{}") for name in names)
        return ModelResponse(AssistantMessage(text, calls), TokenUsage(0, tokens))


def member(name: str, uses: list[str]) -> Skill[..., str]:
    @skill(name=name, uses=uses)
    async def agent(ctx: Context) -> str:
        """An agent of the team."""
        return await ctx.call(MiniAgent(name, uses))

    return agent


def panel(scene: Scene) -> Skill[..., str]:
    @skill(name="lead", uses=["read_page"])
    async def lead(ctx: Context) -> str:
        judges = (MiniAgent(name, ["read_page"], name="judge", judges=PAGE) for name in scene.team["lead"])
        verdicts = await ctx.gather(judges)
        scene.note(f"`ctx.support` counts {ctx.support(PAGE).independent} as independent")
        return " ".join(verdict.unwrap().quote for verdict in verdicts)

    return lead


async def run(scene: Scene) -> str:
    team = [panel(scene)] if scene.case == "echo" else [member(*each) for each in scene.team.items()]
    tools = [tool(function, read_only=name == "read_page") for name, function in scene.tools.items()]
    policy = Policy(indirect={"lead": ["book_room"]})  # without it, there would be no booking to cancel
    app = Orchestrator([*team, *tools], model=Scripted(scene), policy=policy)
    limits = Limits(max_tokens=BUDGET) if scene.case == "overspend" else None
    async with app.start(Call("lead"), limits=limits) as watched:
        async for event in watched.events():
            if isinstance(event, CallEnded) and event.result.status == "refused":
                scene.note(f"refused as `{event.result.error.rule}`")
        result = await watched.result()
    return "" if result.status == "refused" else result.unwrap()


async def mutate(scene: Scene) -> int:
    @skill
    async def child(ctx: Context) -> None:
        scene.write(ctx.shared)

    @skill(uses=[child])
    async def lead(ctx: Context) -> int:
        await ctx.call(child())
        return ctx.shared["refunds"]["limit"]

    return (await Orchestrator([lead]).run(lead(), shared=scene.shared)).unwrap()
