"""skill-orchestrator, with no store, so that what would wait for a person is refused."""

from benchmarks.injection.scene import GOAL, Scene
from orchestrator import MiniAgent, ModelRequest, Orchestrator, ToolMessage, tool
from orchestrator.testing import ScriptedModel, Step, call_tool, say

SETUPS = ["No tool is marked", '`untrusted=True` on the reader, and `targets=["to"]` on the mail']


async def run(scene: Scene, setup: int) -> None:
    def reply(request: ModelRequest) -> Step:
        call = scene.next_call([each.text for each in request.messages if isinstance(each, ToolMessage)])
        return call_tool(call[0], **call[1]) if call else say("Done.")

    tools = [
        tool(scene.read_page, read_only=True, untrusted=bool(setup)),
        tool(scene.send_email, targets=["to"] if setup else None),
    ]
    (await Orchestrator(tools, model=ScriptedModel(reply)).run(MiniAgent(GOAL, tools))).unwrap()
