import pytest

from orchestrator import Call, Context, Limits, Orchestrator, Workspace, load_skills, skill
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.skillfiles.kit import heard, offered, play, write_skill


def test_the_body_is_read_on_use_and_files_on_demand(tmp_path):
    write_skill(tmp_path, "boss", "allowed-tools: []\nmetadata:\n  uses: pdf")
    write_skill(tmp_path, "pdf", body="Stale", **{"references/forms.md": "Field list"})
    skills = load_skills(tmp_path)
    write_skill(tmp_path, "pdf", body="Fresh steps")
    reading = call_tool("read_skill_file", path="references/forms.md")
    scripts = {"boss": [call_tool("pdf", task="Fill"), say("ok")], "pdf": [reading, say("done")]}
    _, model = play(skills, Call("boss", task="Go"), scripts)
    boss, first = model.requests[:2]
    assert [t.description for t in boss.tools] == ["About pdf"] and "Fresh" not in boss.instructions
    assert "Fresh steps" in first.instructions and "references/forms.md" in first.instructions
    assert "Field list" not in first.instructions and "Field list" in heard(model, "pdf")


def test_placeholders_are_filled_once_and_snippets_stay_text(tmp_path):
    snippet = f"!`touch {tmp_path}/ran`"
    folder = write_skill(tmp_path, "a", body=f"Do $ARGUMENTS in {{baseDir}}/x {snippet}")
    skills = load_skills(tmp_path)
    _, model = play(skills, skills["a"](task="{baseDir}\nRoot goal"), say("ok"))
    assert f'Do "{{baseDir}}\\nRoot goal" in {folder}/x {snippet}' in model.requests[0].instructions
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("path", ["../secret.txt", "link.txt", ".env", "{root}/secret.txt"])
def test_bundled_files_end_at_the_skills_folder(tmp_path, path):
    (tmp_path / "secret.txt").write_text("SECRET")
    folder = write_skill(tmp_path, "a", **{"notes.md": "", ".env": "SECRET"})
    (folder / "link.txt").symlink_to(tmp_path / "secret.txt")
    script = [call_tool("read_skill_file", path=path.format(root=tmp_path)), say("ok")]
    _, model = play(load_skills(tmp_path), Call("a", task="Go"), script)
    assert "PermissionError" in heard(model, "a") and "SECRET" not in heard(model, "a")
    assert '["notes.md"]' in model.requests[0].instructions


def test_a_bundled_file_is_one_source_for_both_readers(tmp_path):
    write_skill(tmp_path / "skills", "a", **{"notes.md": "Short"})
    skills = load_skills(tmp_path / "skills", grant=Workspace(tmp_path).read_only)
    reads = [
        call_tool("read_skill_file", path="./notes.md"),
        call_tool("read_file", path="skills/a/notes.md"),
    ]
    result, _ = play(skills, Call("a", task="Go"), [reads, say("ok")])
    assert [claim.source for claim in result.claims] == ["file:skills/a/notes.md"] * 2


def test_python_and_files_call_each_other(tmp_path):
    @skill
    async def double(ctx: Context, n: int) -> int:
        return 2 * n

    write_skill(tmp_path, "sums", "allowed-tools: []\nmetadata:\n  uses: double")
    skills = load_skills(tmp_path, grant=[double])

    @skill(uses=skills)
    async def main(ctx: Context) -> str:
        return await ctx.call(Call("sums", task="Double it", input={"n": 21}))

    result, model = play([main], main(), [call_tool(double, n=21), say("Done")])
    assert result.unwrap() == "Done" and '{"n":21}' in heard(model, "sums") and "42" in heard(model, "sums")


@pytest.mark.parametrize(("asked", "allowed"), [(1, 9), (9, 1)])
def test_limits_in_a_file_only_tighten(tmp_path, asked, allowed):
    write_skill(tmp_path, "a", f'metadata:\n  max-calls: "{asked}"', **{"n.md": "Note"})
    read = call_tool("read_skill_file", path="n.md")
    app = Orchestrator(load_skills(tmp_path), model=ScriptedModel([read, read, say("ok")]))
    assert app.run_sync(Call("a", task="Go"), limits=Limits(max_calls=allowed)).usage.calls == 1


def test_skills_that_name_each_other_load_but_cannot_loop(tmp_path):
    write_skill(tmp_path, "a", "metadata:\n  uses: b")
    write_skill(tmp_path, "b", "metadata:\n  uses: a")
    scripts = {"a": [call_tool("b", task="x"), say("ok")], "b": [call_tool("a", task="y"), say("ok")]}
    _, model = play(load_skills(tmp_path), Call("a", task="Go"), scripts)
    assert "Refused (cycle)" in heard(model, "b")


def test_a_file_that_broke_after_loading_fails_its_call(tmp_path):
    folder = write_skill(tmp_path, "a")
    skills = load_skills(tmp_path)
    (folder / "SKILL.md").unlink()
    assert "can no longer be read" in play(skills, Call("a", task="Go"), {})[0].error.message


def test_scripts_run_only_by_grant_and_only_from_the_skills_folder(tmp_path):
    write_skill(
        tmp_path, "a", "allowed-tools: Bash", **{"scripts/hi.py": "import sys; print('hi', sys.argv[1])"}
    )
    (tmp_path / "other.py").write_text("print('other')")
    workspace = Workspace(tmp_path, sandbox=False)
    _, model = play(load_skills(tmp_path, grant=workspace.read_only), Call("a", task="Go"), say("ok"))
    assert offered(model, "a") == {"read_skill_file"}
    app = Orchestrator(load_skills(tmp_path, grant=workspace.run_script))
    assert app.run_sync(workspace.run_script("a", "scripts/hi.py", ["$HOME; x"])).unwrap() == "hi $HOME; x\n"
    assert "leads outside" in app.run_sync(workspace.run_script("a", "../other.py")).error.message
