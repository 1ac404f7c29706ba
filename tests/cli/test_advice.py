"""What the commands say about a newcomer's mistakes is in their own terms, and helps if it is followed."""

import re
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, execute, on_terminal, write
from tests.cli.payroll import stored

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

TOO_MANY = """
    @tool
    def ping() -> str:
        return "pong"

    @skill(uses=[ping])
    async def pings(ctx: Context) -> list[str]:
        return [(await ctx.attempt(ping())).status for _ in range(3)]
"""
JUDGED = """
    from orchestrator import Orchestrator
    from orchestrator.testing import verdict

    @tool(read_only=True, source="{name}")
    def read(name: str) -> str:
        return {"archive": "It opened in 1932.", "museum": "A ribbon from 1932."}[name]

    @skill(uses=[read])
    async def check(ctx: Context, require: int, names: list[str]) -> None:
        await ctx.gather(read(name) for name in names)
        await ctx.verify("The bridge is old")
        ctx.decide("The bridge is old", require=require)

    app = Orchestrator([check], model=ScriptedModel({"archive": verdict("for", "opened in 1932")}))
"""


@pytest.mark.parametrize("view", ["lines", "tree", "show"])
def test_progress_names_a_limit_as_the_config_file_does(view):
    write("app.py", TOO_MANY)
    Path("orchestrator.toml").write_text("limits.max_calls = 2")
    if view == "tree":
        with on_terminal(COMMAND, "run", "app.py") as terminal:
            _, said = terminal.finish()
    else:
        said = execute(COMMAND, "run", "app.py").stderr
    if view == "show":
        said = execute(COMMAND, "show", stored()[0]["run_id"]).stdout
    assert "limits.max_calls in orchestrator.toml" in said and "Limits(" not in said


@pytest.fixture
def notes_skill():
    text = "---\ndescription: Writes notes.\nallowed-tools: Read Write\n---\nWrite NOTES.md.\n"
    write(".claude/skills/notes/SKILL.md", text, prelude="")
    write(
        "app.py",
        "from orchestrator import Orchestrator\napp = Orchestrator(model=ScriptedModel([say('Hi')]))",
    )


@pytest.mark.usefixtures("notes_skill")
def test_a_skill_that_runs_without_a_tool_it_asks_for_says_how_to_grant_it():
    done = execute(COMMAND, "run", "app.py:notes", "--goal", "Today")
    assert done.returncode == 0 and "'notes' runs without write_file" in done.stderr
    [grant] = re.findall(r'"notes" = .*', done.stderr)
    Path("orchestrator.toml").write_text(f"[grants]\n{grant}")
    done = execute(COMMAND, "run", "app.py:notes", "--goal", "Today")
    assert done.returncode == 0 and "runs without" not in done.stderr


@pytest.mark.usefixtures("notes_skill")
@pytest.mark.parametrize("path", [".claude/skills/notes/SKILL.md", ".claude/skills/notes"])
def test_the_path_of_a_skill_file_is_not_read_as_python(path):
    done = execute(COMMAND, "run", path, "--goal", "Today")
    assert done.returncode == 2 and "orchestrator run NAME" in done.stderr


def test_why_needs_no_statement_if_the_run_has_only_one():
    write("app.py", JUDGED)
    assert (
        execute(COMMAND, "run", "app.py", "--input", '{"require": 1, "names": ["archive"]}').returncode == 0
    )
    done = execute(COMMAND, "why", stored()[0]["run_id"])
    assert done.returncode == 0 and done.stdout.startswith("The bridge is old\n")
    assert "Decided by check" in done.stdout


def test_a_decision_that_falls_short_mentions_a_judge_that_failed():
    write("app.py", JUDGED)
    done = execute(COMMAND, "run", "app.py", "--input", '{"require": 2, "names": ["archive", "museum"]}')
    assert "Judges failed on 1 of the sources." in done.stderr
