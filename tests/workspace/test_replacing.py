"""A model replaces only what it has seen."""

import pytest

from orchestrator import MiniAgent
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import heard, play
from tests.workspace.kit import put, run

READ = call_tool("read_file", path="a.txt")
EDIT = call_tool("edit_file", path="a.txt", old_string="one", new_string="1")
WRITE = call_tool("write_file", path="./a.txt", content="new")


def attempt(workspace, *turns):
    _, model = play([], MiniAgent("Go", workspace), [*turns, say("Done")])
    return heard(model, "agent")


@pytest.mark.parametrize(
    "before",
    [[], [EDIT], [call_tool("read_file", path="a.txt", limit=1)], [call_tool("read_file", path="copy.txt")]],
    ids=["unread", "edited unread", "read in part", "read another"],
)
def test_a_file_that_was_not_read_in_full_is_kept(root, workspace, before):
    file, _ = put(root / "a.txt", "one\ntwo\n"), put(root / "copy.txt", "one\ntwo\n")
    assert "was not replaced" in attempt(workspace, *before, WRITE)
    assert "two" in file.read_text()


@pytest.mark.parametrize(
    "before",
    [
        [READ],
        [call_tool("read_file", path="a.txt", limit=2)],
        [READ, EDIT],
        [READ, call_tool("write_file", path="a.txt", content="draft")],
    ],
)
def test_a_file_that_is_as_the_model_last_saw_it_is_replaced(root, workspace, before):
    file = put(root / "a.txt", '\ufeffone "é"\r\ntwo\r\n')
    attempt(workspace, *before, WRITE)
    assert file.read_text() == "new"


def test_a_file_that_changed_since_it_was_read_is_kept(root, workspace):
    file = put(root / "a.txt", "one\n")
    assert "changed since" in attempt(workspace, READ, call_tool("bash", command="echo two >> a.txt"), WRITE)
    assert file.read_text() == "one\ntwo\n"


def test_python_code_replaces_a_file_without_reading_it(root, workspace):
    file = put(root / "a.txt")
    assert run(workspace.write_file("a.txt", "new")).unwrap() == "Wrote a.txt" and file.read_text() == "new"


def test_a_model_can_go_on_with_an_ignored_file_that_it_made(root, workspace):
    put(root / ".gitignore", "*.txt")
    assert "ERROR" not in attempt(workspace, call_tool("write_file", path="a.txt", content="one"), EDIT, READ)
    assert (root / "a.txt").read_text() == "1"


def test_a_model_can_add_to_gitignore_but_not_lift_a_rule(root, workspace):
    file = put(root / ".gitignore", "*.txt\n")
    edits = ("", "*.txt\n!a.txt", "*.txt\n*.log")
    attempt(
        workspace,
        *(call_tool("edit_file", path=".gitignore", old_string="*.txt", new_string=e) for e in edits),
    )
    assert file.read_text() == "*.txt\n*.log\n"
