"""The shell's flags and keys, through the real command."""

import json
from pathlib import Path

from orchestrator.cli.commands.check_setup import full_report
from orchestrator.cli.project.assemble import Setup, assemble
from tests.cli.command import COMMAND, execute, write
from tests.config.project import MODEL, configure, played, skill_file
from tests.services.process import require_sandbox


def commands(*texts):
    return [("bash", {"command": text}) for text in texts]


def test_a_granted_pattern_allows_just_those_commands():
    calls = commands("touch a", "touch b; mkdir c", "mkdir d")
    _, requests = played("--goal", "Go", "--grant", "bash(touch:*)", *MODEL, calls=calls)
    assert [name for name in "abcd" if Path(name).exists()] == ["a"]
    assert "only bash(touch:*)" in json.dumps(requests[-1])


def test_an_agent_file_gets_the_commands_that_it_asks_for():
    write(".claude/agents/a.md", "---\ndescription: d\ntools: Read, Bash(touch a)\n---\nDo it.", prelude="")
    played("a", "--grant", "Bash(touch *)", *MODEL, calls=commands("touch a", "touch b"))
    assert Path("a").exists() and not Path("b").exists()


def test_the_configuration_widens_the_sandbox_and_check_says_that_it_works(tmp_path_factory):
    require_sandbox()
    out = tmp_path_factory.mktemp("out")
    configure(f'agent.tools = "bash"\n[workspace.sandbox]\nwrite = "{out}"\nenv = "STAGE"\nnetwork = true')
    played("--goal", "Go", *MODEL, calls=commands(f"echo $STAGE > {out}/a"), STAGE="test")
    assert (out / "a").read_text() == "test\n"
    assert "Shell sandbox  works, with the network" in execute(COMMAND, "check").stdout


def test_check_says_what_is_wrong_with_the_sandbox_and_which_pattern_is_lacking(monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.shell.why_no_sandbox", lambda: "The sandbox needs Linux.")
    skill_file("a", "allowed-tools: Bash(git log:*) Bash(npm test)")
    report = full_report(assemble(Setup(grants=("bash(git:*)",))), False)
    notes = {problem.kind: f"{problem.message} {problem.fix}" for problem in report.problems}
    assert report.sandbox == "unavailable" and "needs Linux" in notes["sandbox"]
    assert notes["lacks"].endswith('"a" = ["bash(npm test)"]')


def test_the_configuration_holds_for_the_python_files_own_workspace():
    configure('workspace.sandbox = false\nworkspace.untrusted = "files"\nworkspace.trusted = "shell"')
    code = "from orchestrator import Orchestrator, Workspace\ntools = Workspace()\napp = Orchestrator(tools)"
    made = assemble(Setup(file=str(write("app.py", code, prelude=""))))
    tools = made.module.tools
    assert full_report(made, False).sandbox == "off"
    assert tools.read_file.untrusted and not tools.bash.untrusted and tools.bash.targets == ("command",)
