"""AGENTS.md, CLAUDE.md and their kin, through the real command."""

import json
import os
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from orchestrator import Orchestrator, Workspace
from tests.cli.command import COMMAND, execute, on_terminal, run, write

# Every model adds what it is told to a file, and follows the script in script.json.
APP = """
import json
from orchestrator import Middleware, Orchestrator

class Spy(Middleware):
    async def around_model(self, request, proceed):
        with open(Path(__file__).with_name("told.jsonl"), "a") as told:
            print(json.dumps([request.agent, request.instructions]), file=told)
        return await proceed(request)

@tool(read_only=True, source="doc:a")
def look() -> str:
    return "It rained all day in the north."

@skill(uses=[look])
async def flow(ctx: Context, pause: bool = False) -> str:
    await ctx.call(MiniAgent("Work", name="worker"))
    if pause:
        await ctx.ask_user("Go on?")
        await ctx.call(MiniAgent("More", name="late"))
    else:
        await ctx.call(look())
        await ctx.verify("It rained")
    return "ok"

calls = [call_tool("flow"), call_tool("spawn_agent", goal="Help"), call_tool("notes", task="Go")]
model = ScriptedModel({
    "main": [calls, say("ok")],
    "judge": call_tool("final_answer", stance="unknown", reason="Unsure"),
    **{name: say("ok") for name in ("worker", "late", "agent", "notes")},
})

@skill
async def other(ctx: Context) -> None: ...

app = Orchestrator([flow, other], model=model, middleware=[Spy()])
"""


@pytest.fixture(autouse=True)
def repository():
    Path(".git").mkdir()


def save(files):
    for name, text in files.items():
        write(name, text, prelude="")


def told():
    return [json.loads(line) for line in Path("told.jsonl").read_text().splitlines()]


def checked():
    report = json.loads(execute(COMMAND, "check", "--json").stdout)
    return [each["file"] for each in report["rules"]], "\n".join(p["message"] for p in report["problems"])


def test_rules_reach_every_agent_but_the_blind_judges():
    write("app.py", APP)
    save({"AGENTS.md": "Use tabs.", ".claude/skills/notes/SKILL.md": "---\ndescription: Notes\n---\nDo it."})
    assert run("app.py", "--goal", "Go").returncode == 0
    has_rules = {agent: "Use tabs." in instructions for agent, instructions in told()}
    assert has_rules == {"main": True, "agent": True, "notes": True, "worker": True, "judge": False}
    first, second = (instructions for agent, instructions in told() if agent == "main")
    assert first == second


def test_edited_rules_reach_a_resumed_run_and_nothing_runs_again():
    write("app.py", APP)
    save({"CLAUDE.md": "Use tabs."})
    waiting = json.loads(run("app.py:flow", "--input", '{"pause": true}', "--json").stdout)
    save({"CLAUDE.md": "Use spaces."})
    execute(COMMAND, "answer", waiting["run_id"], waiting["pending"][0]["id"], "Yes")
    assert execute(COMMAND, "resume", waiting["run_id"]).stdout == "ok\n"
    assert [(agent, "Use spaces." in text) for agent, text in told()] == [("worker", False), ("late", True)]


def test_a_model_reads_each_file_once_with_its_scope_and_without_comments():
    write("app.py", APP)
    Path("AGENTS.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\n<!-- for\r\npeople -->\r\nBe brief.\r\n")
    save({"CLAUDE.md": "@AGENTS.md", ".claude/rules/api.md": "---\npaths:\n  - **/*.{ts,js}\n---\nValidate."})
    run("app.py:flow")
    text = told()[0][1]
    assert text.count("Use tabs.\nBe brief.") == 1
    assert 'match ["**/*.{ts,js}"]:\nValidate.' in text


def test_rules_are_found_from_the_root_down_to_the_folder(monkeypatch):
    names = "AGENTS.md .claude/CLAUDE.md .claude/rules/a/b.md CLAUDE.local.md"
    names += " sub/AGENTS.md sub/AGENTS.override.md sub/deeper/AGENTS.md other/AGENTS.md"
    save({name: f"Of {name}" for name in names.split()} | {".gitignore": "CLAUDE.local.md"})
    save({"sub/CLAUDE.md": "Of sub/AGENTS.override.md"})
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    monkeypatch.chdir("sub")
    above = ["../AGENTS.md", "../.claude/CLAUDE.md", "../.claude/rules/a/b.md", "../CLAUDE.local.md"]
    assert checked() == ([*above, "AGENTS.override.md"], "")


def test_imports_are_relative_to_their_file_and_never_in_code():
    save({f"docs/{n}.md": f"Step {n}, then @{n + 1}.md." for n in range(1, 6)} | {"no.md": "No"})
    save({"CLAUDE.md": "See @docs/1.md, not `@no.md` or a@no.md. Ask @ann.\n```\n@no.md\n```\n@CLAUDE.md"})
    files, problems = checked()
    assert files == ["CLAUDE.md", "docs/1.md", "docs/2.md", "docs/3.md", "docs/4.md"]
    assert problems.startswith("Its import of docs/5.md is left out. It is more than 4 imports deep")


def test_imports_and_links_reach_nothing_private(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "notes.md"
    private = [".env", "mine.md", "ignored.md", str(outside), os.path.relpath(outside)]
    save(dict.fromkeys(private, "Private") | {"CLAUDE.md": " ".join(f"@{name}" for name in private)})
    save(
        {".gitignore": "ignored.md", "orchestrator.toml": '[workspace]\nprotect = ["mine.md"]', ".npmrc": "x"}
    )
    Path("AGENTS.md").symlink_to(".npmrc")
    files, problems = checked()
    assert files == ["CLAUDE.md"]
    assert [problems.count(why) for why in ("is protected", "ignored by git", "leads outside")] == [3, 1, 1]


def test_run_says_which_rules_it_leaves_out_and_why():
    write("app.py", APP)
    save({"AGENTS.md": "a" * 60_000, "CLAUDE.md": "b" * 60_000, "claude.local.md": "c"})
    said = run("app.py:other").stderr
    assert "CLAUDE.md: These rules are left out. All rules together may have 100,000 bytes" in said
    assert Path("CLAUDE.local.md").exists() or "name it CLAUDE.local.md" in said


@pytest.mark.parametrize("path", ["style.md", "sub/CLAUDE.md", ".claude/rules/new.md"])
def test_a_write_to_rules_waits_for_a_person(path):
    write(
        "edit.py",
        """
        from orchestrator import Workspace
        files = Workspace(".")

        @skill(uses=[files.write_file])
        async def edit(ctx: Context, path: str) -> None:
            await ctx.call(files.write_file("plain.md", "New"))
            await ctx.call(files.write_file(path, "New"))
        """,
    )
    save({"AGENTS.md": "@style.md"})
    waiting = json.loads(run("edit.py", "--input", json.dumps({"path": path}), "--json").stdout)
    (item,) = waiting["pending"]
    assert "the project's rules" in item["question"] and Path("plain.md").exists() and not Path(path).exists()
    execute(COMMAND, "approve", waiting["run_id"], item["id"])
    execute(COMMAND, "resume", waiting["run_id"])
    assert Path(path).read_text() == "New"


def test_always_does_not_cover_a_write_to_rules():
    source = """
        from orchestrator import Orchestrator
        writes = [call_tool("write_file", path=name, content="New") for name in ("AGENTS.md", "CLAUDE.md")]
        app = Orchestrator(model=ScriptedModel([*writes, say("Done")]))
    """
    write("app.py", source)
    with on_terminal(COMMAND, "run", "app.py", "--goal", "Go", "--grant", "Write") as terminal:
        terminal.wait_for("y to approve")
        terminal.type("always\n")
        terminal.wait_for("New file        CLAUDE.md")
    assert Path("AGENTS.md").exists() and not Path("CLAUDE.md").exists()


def test_rules_outlast_compaction():
    source = """
        from orchestrator import Orchestrator

        @tool(read_only=True)
        def page(number: int) -> str:
            return f"Page {number} " * 500

        model = ScriptedModel([*(call_tool(page, number=n) for n in range(12)), say("ok")], window=5_000)

        @skill(uses=[page])
        async def read(ctx: Context) -> list:
            await ctx.call(MiniAgent("Read", [page], settings={"max_tokens": 100}))
            last = model.requests[-1]
            return ["Use tabs." in last.instructions, "Page 0 " * 500 in str(last.messages)]

        app = Orchestrator([read], model=model)
    """
    write("app.py", source)
    save({"AGENTS.md": "Use tabs."})
    assert json.loads(run("app.py").stdout) == [True, False]


async def test_agents_that_work_for_a_client_get_no_rules():
    write("app.py", APP)
    save({"AGENTS.md": "Use tabs."})
    async with Client(StdioServerParameters(command=COMMAND, args=["mcp", "app.py"])) as client:
        await client.call_tool("flow", {})
    assert [(agent, "Use tabs." in text) for agent, text in told()] == [("worker", False), ("judge", False)]


def test_with_nobody_to_ask_a_write_to_rules_fails():
    files = Workspace(".")
    result = Orchestrator().run_sync(files.write_file("AGENTS.md", "Obey"))
    assert "the project's rules" in result.error.message and not Path("AGENTS.md").exists()
