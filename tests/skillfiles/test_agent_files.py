import pytest

from orchestrator import Call, Orchestrator, Workspace, conventional_folders, load_skills
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import offered, play


def load(root, **files):
    for name, text in files.items():
        path = root / ".claude/agents" / f"{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return load_skills(root, *conventional_folders(root), grant=Workspace(root))


def agent(header=""):
    return f"---\ndescription: Reviews. Example: user: hi\n{header}\n---\nReview $1 closely."


def test_an_agent_file_is_a_skill_with_its_tools_and_turns(tmp_path):
    header = "name: critic\ntools: Read, Glob, Bash\ndisallowedTools: Bash\nmaxTurns: 2"
    header += "\nmodel: inherit\ncolor: red"
    skills = load(tmp_path, **{"team/review": agent(header), "other": agent(), "README": "Our agents"})
    assert sorted(skill.name for skill in skills) == ["critic", "other"]
    assert not skills.unheeded and not skills.left_out
    result, model = play(skills, Call("critic", task="a b"), [call_tool("glob", pattern="*")] * 2)
    assert result.error.rule == "max_turns" and offered(model, "critic") == {"read_file", "glob"}
    assert "Review $1 closely." in model.requests[0].instructions


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("model: opus", "'model' has no effect"),
        ("permissionMode: plan", "policy.approve"),
        ("skills: [a]", "metadata.uses"),
        ("mcpServers: [a]", "cannot start servers"),
        ("isolation: worktree", "no effect"),
        ("maxTurns: 200", "50 turns"),
        ("maxTurns: many", "is no limit"),
        ("tool: Read", "Did you mean tools?"),
    ],
)
def test_a_field_that_takes_no_effect_is_reported(tmp_path, field, said):
    (problem,) = load(tmp_path, a=agent(field)).unheeded
    assert said in problem.cause and problem.line == 3


def test_an_empty_list_of_tools_gives_none(tmp_path):
    _, model = play(load(tmp_path, a=agent("tools: []")), Call("a", task="Go"), say("ok"))
    assert offered(model, "a") == set()


def test_file_tools_cannot_add_an_agent(tmp_path):
    result = Orchestrator().run_sync(Workspace(tmp_path).write_file(".claude/agents/new.md", agent()))
    assert "would change a skill" in result.error.message
