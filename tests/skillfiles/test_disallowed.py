"""`disallowed-tools`, and header fields that have no effect."""

import pytest

from orchestrator import BlockedRouteWarning, Call, Context, Workspace, load_skills, skill
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import heard, offered, play, write_skill


@pytest.mark.parametrize(
    "header",
    [
        "disallowed-tools: Bash",
        "disallowedTools: [Bash, WebFetch]",
        "disallowed-tools: Bash(rm *",
        "allowed-tools: Bash Read\ndisallowed-tools: Bash",
    ],
)
def test_a_disallowed_tool_is_withheld_though_granted(tmp_path, header):
    write_skill(tmp_path, "a", header)
    skills = load_skills(tmp_path, grant=Workspace(tmp_path))
    _, model = play(
        [skills], Call("a", task="Go"), {"a": [call_tool("bash", command="touch ran"), say("No")]}
    )
    assert "read_file" in offered(model, "a") and not {"bash", "run_script"} & offered(model, "a")
    assert not (tmp_path / "ran").exists() and skills["a"].lacks == ()


def test_it_cannot_be_caused_through_another_skill_file(tmp_path):
    write_skill(tmp_path, "a", "disallowed-tools: Bash\nmetadata:\n  uses: b")
    write_skill(tmp_path, "b")
    scripts = {
        "a": [call_tool("b", task="Go"), say("No")],
        "b": [call_tool("bash", command="touch ran"), say("No")],
    }
    with pytest.warns(BlockedRouteWarning):
        _, model = play([load_skills(tmp_path, grant=Workspace(tmp_path))], Call("a", task="Go"), scripts)
    assert "may not cause 'bash'" in heard(model, "b") and not (tmp_path / "ran").exists()


def test_a_grant_that_takes_in_a_disallowed_tool_is_withheld_and_reported(tmp_path):
    @skill(uses=[Workspace(tmp_path).bash])
    async def build(ctx: Context) -> None: ...

    write_skill(tmp_path, "a", "disallowed-tools: Bash mcp__git__reset")
    skills = load_skills(tmp_path, grant=[build.with_tools, "git.*", "time.*"])
    assert skills["a"].uses == ("time.*",)
    assert [problem.cause.split()[0] for problem in skills.unheeded] == ["'build'", "'git.*'"]


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("hooks:\n  PreToolUse: []", "not enforced"),
        ("model: opus", "'model' has no effect"),
        ("disallowed-tools: Wirte", "Did you mean Write?"),
        ("disalowed-tools: Bash", "Did you mean disallowed-tools?"),
    ],
)
def test_a_field_without_effect_is_reported(tmp_path, header, words):
    write_skill(tmp_path, "a", f"license: MIT\n{header}")
    [problem] = load_skills(tmp_path).unheeded
    assert words in problem.cause
