"""Files that claim a name, or a tool, that is not theirs."""

import pytest

from orchestrator import SkillFileWarning, Workspace, load_skills
from tests.skillfiles.kit import write_skill
from tests.skillfiles.test_grants import notify, send


def claim(root, folder, name):
    file = write_skill(root, folder) / "SKILL.md"
    file.write_text(f"---\nname: {name}\ndescription: d\n---\n")
    return file


def test_the_folder_that_bears_a_name_wins_it(tmp_path):
    claimant, own = claim(tmp_path, "a/pdf", "deploy"), claim(tmp_path, "b/deploy", "deploy")
    skills = load_skills(tmp_path / "a", tmp_path / "b", grant=send)
    assert (skills["deploy"].path, skills["deploy"].uses) == (own, (send,))
    assert [(each.path, each.severity) for each in skills.left_out] == [(claimant, "warning")]


@pytest.mark.parametrize("key", ["deploy", "dep*"])
def test_a_contested_name_gets_only_what_all_get(tmp_path, key):
    claim(tmp_path, "a/deploy", "deploy"), claim(tmp_path, "b/deploy", "deploy")
    with pytest.warns(SkillFileWarning, match="neither gets the grants"):
        assert load_skills(tmp_path, grant={key: "bash", "*": send})["deploy"].uses == (send,)


def test_a_broken_file_does_not_leave_its_grants_to_a_claimant(tmp_path):
    claim(tmp_path, "pdf", "deploy"), claim(tmp_path, "deploy", "deploy").write_text("No header")
    with pytest.warns(SkillFileWarning, match="may mean"):
        assert not load_skills(tmp_path, grant={"deploy": send})


def test_a_bundled_file_takes_no_grant_unless_its_folder_is_named(tmp_path):
    write_skill(tmp_path, "a")
    inner = write_skill(tmp_path, "a/examples/deploy")
    with pytest.warns(SkillFileWarning, match="from within the skill"):
        assert "deploy" not in load_skills(tmp_path, grant={"deploy": send})
    assert load_skills(tmp_path, inner, grant={"deploy": send})["deploy"].uses == (send,)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("word", ["bash", "ba*"])
def test_uses_adds_skills_but_no_tool_to_the_ceiling(tmp_path, by_name, word):
    write_skill(tmp_path, "a", f"allowed-tools: Read\nmetadata:\n  uses: {word} notify")
    tools = Workspace(tmp_path)
    skills = load_skills(tmp_path, grant=[tools.read_file, "bash" if by_name else tools.bash, notify])
    assert skills["a"].uses == (tools.read_file, notify)
    assert "cannot add to allowed-tools" in skills.problems[0].cause


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        ("max-calls: 1", "metadata.max-calls"),
        ("allowed-tool: Read", "allowed-tools"),
        ("metadata:\n  max-call: 1", "metadata.max-calls"),
        ("metadata:\n  use: b", "metadata.uses"),
        ("metadata:\n  allowed-tools: Read", "allowed-tools, outside metadata"),
    ],
)
def test_a_stray_restriction_is_reported(tmp_path, header, meant):
    write_skill(tmp_path, "a", f"model: x\nshell: zsh\n{header}")
    *others, problem = load_skills(tmp_path).problems
    assert [other.cause.endswith("has no effect here.") for other in others] == [True, True]
    assert problem.cause.endswith(f"Did you mean {meant}?")
