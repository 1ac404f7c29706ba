import os

import pytest

from orchestrator import Workspace, load_skills
from tests.workspace.kit import put, run

HIDDEN = [
    "../outside.txt",
    "../project-two/a.txt",
    ".env",
    ".ENV",
    ".env.local",
    "deploy/prod.env",
    ".git/config",
    "vendor/lib/.Git/config",
    ".orchestrator/runs.db",
    "Orchestrator.TOML",
    ".mcp.json",
    "data/runs.db",
    "data/runs.db-wal",
    "keys/a.pem",
]


@pytest.mark.parametrize("path", HIDDEN)
def test_no_tool_reaches_a_hidden_file_by_any_name(root, path):
    file = put(root / path)
    (root / "link").symlink_to(file)
    (root / "folder").symlink_to(file.parent)
    put(root / "open.txt", "No SECRET here")
    workspace = Workspace(root, protect=["data/runs.db", root / "keys"])
    for name in (path, str(file), "link", f"folder/{file.name}", f"missing/../{path}"):
        for call in (
            workspace.read_file(name),
            workspace.write_file(name, "x"),
            workspace.edit_file(name, "SECRET", "x"),
            workspace.grep("S", name),
            workspace.glob("*", name),
        ):
            assert "PermissionError" in run(call).error.message
    assert run(workspace.glob("**/*")).unwrap() == ["open.txt"]
    assert run(workspace.grep("SECRET")).unwrap() == "open.txt\n1: No SECRET here"
    assert file.read_text() == "SECRET"


@pytest.mark.parametrize("folder", [".", "service"])
def test_a_secret_is_hidden_under_its_other_names(root, workspace, folder):
    here = root / folder
    put(here / "settings.txt")
    (here / ".env").symlink_to("settings.txt")
    os.link(put(here / ".mcp.json"), here / "copy.txt")
    for name in ("settings.txt", "copy.txt"):
        assert "protected" in run(workspace.read_file(f"{folder}/{name}")).error.message
    assert run(workspace.grep("SECRET")).unwrap() == "No match."


def test_links_lead_no_write_outside(root, workspace):
    outside = put(root.parent / "outside.txt")
    os.link(outside, root / "hard")
    (root / "dangling").symlink_to(root.parent / "new.txt")
    (root / "loop").symlink_to("loop")
    (root / "up").symlink_to(root.parent)
    run(workspace.write_file("hard", "x")).unwrap()
    for path in ("dangling", "loop/../up/new.txt"):
        assert run(workspace.write_file(path, "x")).status == "failed"
    assert outside.read_text() == "SECRET" and not (root.parent / "new.txt").exists()


@pytest.mark.parametrize(
    "path",
    [
        "mine/pdf/SKILL.md",
        "mine/pdf/scripts/new.py",
        "mine/new/Skill.MD",
        "docs/linked.md",
        ".claude/skills/new/run.py",
        ".Agents/Skills/new/run.py",
        "sub/.claude/skills",
    ],
)
def test_nothing_is_written_into_a_skill(root, workspace, path):
    put(root / "mine/pdf/SKILL.md", "---\ndescription: d\n---\n")
    (root / "mine/linked").mkdir()
    (root / "mine/linked/SKILL.md").symlink_to(put(root / "docs/linked.md", "---\ndescription: d\n---\n"))
    load_skills(root / "mine", grant=workspace)
    before = sorted(root.rglob("*"))
    assert "would change a skill" in run(workspace.write_file(path, "x")).error.message
    assert sorted(root.rglob("*")) == before
    assert run(workspace.write_file("docs/other.md", "x")).status == "ok"


def test_a_pipe_is_never_opened(root, workspace):
    os.mkfifo(root / "pipe")
    for call in (workspace.read_file("pipe"), workspace.write_file("pipe", "x")):
        assert "not a regular file" in run(call).error.message
    assert run(workspace.grep(".")).unwrap() == "No match."
