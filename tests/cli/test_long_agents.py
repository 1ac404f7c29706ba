"""What the commands show of a model that reasons, is away for a while, or outgrows its window."""

import re
from pathlib import Path

from tests.cli.command import COMMAND, on_terminal, run, write

SLOW = """
    from orchestrator import AssistantMessage, Model, ModelError, ModelResponse, Orchestrator, ReplyStream

    async def until(name):
        while not Path(name).exists():
            await asyncio.sleep(0.01)

    class Thinker(Model):
        name = "thinker"
        faults = [ModelError("HTTP 529: overloaded", retry=True, retry_after=1)]

        async def request(self, request, on_text):
            if self.faults:
                raise self.faults.pop()
            ReplyStream.of(on_text).reasoning("perhaps this")
            await until("speak")
            on_text("so that")
            await until("end")
            return ModelResponse(AssistantMessage("so that is it"), None)

    @skill
    async def ask(ctx: Context) -> str:
        return await ctx.call(MiniAgent("Think"))

    app = Orchestrator([ask], model=Thinker())
"""


def test_the_tree_counts_down_a_wait_and_tells_reasoning_from_the_reply():
    write("app.py", SLOW)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        terminal.wait_for("thinking: perhaps this")
        Path("speak").touch()
        terminal.wait_for("so that")
        Path("end").touch()
        code, screen = terminal.finish()
    assert code == 0 and "perhaps" not in screen
    assert re.search(r"asking the model again in [\d.]+m?s: HTTP 529: overloaded", terminal.raw)
    assert "thisso" not in terminal.raw and "thinking: so" not in terminal.raw


def test_a_log_has_the_wait_and_no_output_has_the_reasoning():
    write("app.py", SLOW)
    Path("speak").touch()
    Path("end").touch()
    done = run("app.py")
    assert done.stdout == "so that is it\n"
    assert "retrying  ask > agent" in done.stderr and "perhaps" not in done.stderr
