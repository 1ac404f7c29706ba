"""What the commands show of a model that reasons, is away for a while, or outgrows its window."""

import json
import re
from pathlib import Path

from tests.cli.command import COMMAND, execute, on_terminal, run, write
from tests.config.project import MODEL, configure, played
from tests.models.server import Reply, ScriptedServer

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


def test_a_compaction_shows_as_it_happens_and_in_the_stored_run():
    configure('[model]\nname = "anthropic:some-model"\nwindow = 8000')
    for number in range(8):
        write(f"{number}.txt", f"Page {number}. " * 500, prelude="")
    with ScriptedServer() as server:
        reads = ([("read_file", json.dumps({"path": f"{number}.txt"}))] for number in range(8))
        server.will(*(Reply(calls=calls, usage=None) for calls in reads), Reply(["Done"]))
        done = run("--goal", "Read", ANTHROPIC_BASE_URL=server.url)
    shrunk = r"from [\d,]+ to [\d,]+ tokens, old results dropped"
    assert done.stdout == "Done\n" and re.search(f"compacted main .*{shrunk}", done.stderr)
    run_id = done.stderr.split()[1]
    assert re.search(f"≡ compacted.* {shrunk}", execute(COMMAND, "show", run_id).stdout)
    compactions = json.loads(execute(COMMAND, "show", run_id, "--json").stdout)["calls"][0]["compactions"]
    assert len(compactions) == done.stderr.count("compacted main")
    assert all(each["tokens_after"] < each["tokens_before"] for each in compactions)


def test_what_the_main_agent_had_found_stands_under_its_refusal():
    configure("agent.max_turns = 2")
    done, _ = played("--goal", "Look", *MODEL, calls=[("list_files", {})])
    assert (done.returncode, done.stdout) == (1, "")
    partial = r"agent.max_turns = 4.*\n\nIts unfinished answer:\nDone\n"
    assert re.search(partial, done.stderr), done.stderr
    assert re.search(partial, execute(COMMAND, "show", done.stderr.split()[1]).stdout)
    done, _ = played("--goal", "Look", *MODEL, "--json", calls=[("list_files", {})])
    assert json.loads(done.stdout)["error"]["partial"] == "Done"
