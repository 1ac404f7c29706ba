"""What a policy says of read_file also holds for grep, which shows the same text."""

import pytest

from orchestrator import MiniAgent, Orchestrator, Policy, Workspace, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.workspace.kit import put


def is_private(path):
    return path.startswith("private")


ENTRIES = [
    ["read_file"],
    ["read_*"],
    {"read_file": is_private},
    {"read_*": "path.startsWith('private')"},
    {"read_file": is_private, "*": lambda **_: False},
]


@pytest.fixture
def workspace(root):
    put(root / "private/a.txt"), put(root / "open/b.txt", "SECTION")
    return Workspace(root)


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize("entries", ENTRIES)
def test_denying_read_file_denies_grep(workspace, entries, registered):
    app = Orchestrator(workspace if registered else (), policy=Policy(deny=entries))
    error = app.run_sync(workspace.grep("SEC")).error
    assert error.rule == "denied" and "read_" in error.message
    assert app.run_sync(workspace.glob("open/*")).unwrap() == ["open/b.txt"]


@pytest.mark.parametrize("entries", ENTRIES)
async def test_holding_read_file_holds_grep(workspace, entries):
    app = Orchestrator(policy=Policy(approve=entries), store=":memory:")
    [item] = (await app.run(workspace.grep("SEC"), run_id="r")).pending
    await app.approve("r", item.id)
    assert "SECRET" in (await app.resume("r")).unwrap()


def test_a_model_gets_no_text_through_grep(workspace):
    model = ScriptedModel([call_tool("grep", pattern="SEC"), say("Done")])
    app = Orchestrator(model=model, policy=Policy(deny="read_file"))
    result = app.run_sync(MiniAgent("Look", workspace.read_only))
    assert result.unwrap() == "Done" and "SECRET" not in str(result.messages)


def test_a_condition_of_its_own_lets_grep_run(workspace):
    policy = Policy(deny={"read_file": is_private, "grep": lambda path: path != "open"})
    app = Orchestrator(workspace, policy=policy)
    assert "SECTION" in app.run_sync(workspace.grep("SEC", "open")).unwrap()
    assert app.run_sync(workspace.grep("SEC")).error.rule == "denied"


def test_another_tool_named_grep_is_left_alone():
    @tool(read_only=True)
    def grep() -> str:
        return "Mine"

    assert Orchestrator(policy=Policy(deny="read_file")).run_sync(grep()).unwrap() == "Mine"
