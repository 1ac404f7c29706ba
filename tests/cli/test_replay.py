"""`replay`, `fork` and `export`, through the real command."""

import json
import shutil
from pathlib import Path

from tests.cli.command import COMMAND, execute, run, write

FLOW = """
from orchestrator import Orchestrator

@tool
def pay(amount: int) -> str:
    with open("paid", "a") as ledger:
        ledger.write(f"{amount};")
    return "paid"

@skill(uses=[pay])
async def refund(ctx: Context) -> str:
    return await ctx.call(pay(%d))

app = Orchestrator([refund], model=ScriptedModel(lambda _: say("Hello.")))
"""


def command(*arguments):
    done = execute(COMMAND, *arguments, "--json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_change_is_found_by_replay_and_tried_by_fork():
    write("flow.py", FLOW % 4)
    first = json.loads(run("flow.py:refund", "--json").stdout)["run_id"]
    assert command("replay", first[:8])[0] == 0
    write("flow.py", FLOW % 50)
    code, replay = command("replay", first)
    assert (code, replay["same"], replay["divergence"]["path"]) == (1, False, ["refund", "pay"])
    assert [call["id"] for call in command("fork", first)[1]] == ["0", "0.0"]
    code, fork = command("fork", first, "--at", replay["divergence"]["call"])
    assert (code, Path("paid").read_text()) == (3, "4;")
    command("approve", fork["run_id"], fork["pending"][0]["id"])
    assert (command("resume", fork["run_id"])[0], Path("paid").read_text()) == (0, "4;50;")
    assert command("show", fork["run_id"])[1]["status"] == "ok"


def test_an_export_of_the_main_agent_replays_in_another_folder_until_its_rules_change(monkeypatch):
    for folder in ("here", "there"):
        write(f"{folder}/flow.py", (FLOW % 4).replace("[refund]", "[pay]"))
        Path(folder, "AGENTS.md").write_text("Be brief.")
    monkeypatch.chdir("here")
    first = json.loads(run("flow.py", "--goal", "Greet", "--json").stdout)["run_id"]
    assert "holds a run's data" in command("export", first, "../there/run.json")[1]["notice"]
    monkeypatch.chdir("../there")
    shutil.rmtree("../here")
    refused = execute(COMMAND, "replay", "run.json")
    assert (refused.returncode, "--file FILE.py" in refused.stderr) == (2, True)
    assert command("replay", "run.json", "--file", "flow.py")[1]["divergence"] is None
    assert not Path(".orchestrator").exists()
    Path("AGENTS.md").write_text("Be thorough.")
    assert command("replay", "run.json", "--file", "flow.py")[1]["divergence"]["kind"] == "changed_prompt"
