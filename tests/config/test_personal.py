"""What depends on who runs the command: their own skills, and whether they can be asked."""

import json
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, execute, on_terminal, run, write
from tests.config.project import skill_file

APP = """
from orchestrator import Orchestrator

app = Orchestrator(model=ScriptedModel([call_tool("ask_user", question="Which city?"), say("Booked")]))
"""


@pytest.fixture
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


def test_personal_skills_win_as_in_claude_code_and_lose_elsewhere(home):
    for base in Path(), home:
        skill_file("claude", folder=base / ".claude/skills")
        skill_file("shared", folder=base / ".agents/skills")
        write(base / ".claude/agents/critic.md", "---\ndescription: Reviews.\n---\nReview.", prelude="")
    skill_file("codex", folder=home / ".codex/skills")
    skill_file("bundled", folder=home / ".codex/skills/.system")
    write(home / ".claude/commands/old.md", "Do it.", prelude="")
    report = json.loads(execute(COMMAND, "check", "--json", HOME=str(home)).stdout)
    is_personal = {skill["name"]: skill["file"].startswith(str(home)) for skill in report["skills"]}
    assert is_personal == {"claude": True, "shared": False, "critic": False, "codex": True}
    assert [p["file"] for p in report["problems"] if p["kind"] == "unread"] == [f"{home}/.claude/commands"]


@pytest.mark.parametrize("command", ["serve", "mcp"])
def test_personal_skills_are_never_offered_to_others(home, command):
    skill_file("mine", folder=home / ".claude/skills")
    assert "no entry point to offer" in execute(COMMAND, command, HOME=str(home)).stderr


def test_the_main_agent_asks_at_a_terminal():
    write("app.py", APP)
    with on_terminal(COMMAND, "run", "app.py", "--goal", "Book a trip") as terminal:
        terminal.wait_for("type the answer")
        terminal.type("Oslo\n")
        terminal.wait_for("Booked")
        assert terminal.finish()[0] == 0


@pytest.mark.parametrize(
    ("flags", "code"),
    [([], 0), (["--grant", "AskUserQuestion"], 3), (["--grant", "ask_user", "--store", ":memory:"], 0)],
)
def test_with_no_terminal_it_asks_only_by_grant_and_if_the_question_is_kept(flags, code):
    write("app.py", APP)
    assert run("app.py", "--goal", "Book a trip", *flags).returncode == code
