"""Secrets, what git ignores, and what `.claude/settings.json` denies."""

import json
import shutil
import subprocess

import pytest

from orchestrator import Call, Orchestrator, Policy, Workspace, load_skills
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import heard, play, write_skill
from tests.workspace.kit import put, run

SECRETS = [
    ".aws/credentials",
    "home/.AWS/Credentials",
    ".ssh/id_rsa",
    "deploy/id_ed25519",
    ".npmrc",
    ".envrc.local",
    "token.json",
    ".claude/settings.local.json",
    ".Claude/Settings.Local.JSON",
    ".docker/config.json",
    ".config/gh/hosts.yml",
    "tls/server.key",
    "infra/terraform.tfstate",
]


def listed(workspace):
    return [name for name in run(workspace.glob("**/*")).unwrap() if not name.endswith(".gitignore")]


@pytest.mark.parametrize("path", SECRETS)
def test_no_tool_reaches_a_well_known_secret_even_with_a_grant(root, path):
    file = put(root / path, '{"SECRET": 1}')
    (root / "link").symlink_to(file)
    (root / "folder").symlink_to(file.parent)
    put(root / "app/config.json", "{}")
    workspace = Workspace(root, allow_ignored=".")
    for name in (path, "link", f"folder/{file.name}"):
        for call in (workspace.read_file(name), workspace.write_file(name, ""), workspace.grep("S", name)):
            assert "is protected" in run(call).error.message
    assert listed(workspace) == ["app/config.json"]
    assert run(workspace.grep("SECRET")).unwrap() == "No match."


def test_working_within_a_secret_folder_opens_nothing(root):
    put(root / ".aws/credentials")
    assert "is protected" in run(Workspace(root / ".aws").read_file("credentials")).error.message


@pytest.mark.parametrize("path", [".npmrc", "private.txt"])
def test_a_skill_cannot_read_a_secret_or_ignored_file_that_it_bundles(root, path):
    write_skill(root, "a", **{path: "SECRET", ".gitignore": "private.txt"})
    script = {"a": [call_tool("read_skill_file", path=path), say("Done")]}
    _, model = play([load_skills(root)], Call("a", task="Go"), script)
    assert "PermissionError" in heard(model, "a") and "SECRET" not in heard(model, "a")
    assert path not in model.requests[0].instructions


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("folder", [".", "src"])
def test_the_files_on_offer_are_those_that_git_does_not_ignore(root, folder):
    subprocess.run(["git", "init", "-q", root], check=True)
    put(
        root / ".gitignore",
        "\ufeff*.log\r\n\r\n# note\r\n!keep.log\r\n/top.txt\r\nout/\r\n!out/back.txt\r\n!\r\nx\\\r\n",
    )
    put(root / "src/.gitignore", "!debug.log\ndata/*\n!data/open.csv\n**/gen/**\n")
    put(root / ".git/info/exclude", "mine.md\n")
    names = "a.log keep.log debug.log top.txt mine.md out/back.txt data/open.csv data/x.csv a/gen/b a/b.py"
    for name in names.split():
        put(root / name), put(root / "src" / name)
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    by_git = subprocess.check_output(command, cwd=root / folder, text=True).split()
    workspace = Workspace(root / folder)
    assert set(listed(workspace)) == {name for name in by_git if not name.endswith(".gitignore")}
    for name in names.split():
        assert (run(workspace.read_file(name)).status == "ok") == (name in by_git), name


@pytest.mark.parametrize("grant", ["data", "data/a.csv", "*.csv", "."])
def test_an_ignored_file_needs_a_grant_which_the_refusal_names(root, workspace, grant):
    put(root / ".gitignore", "data/")
    (root / "link").symlink_to(put(root / "data/a.csv"))
    for call in (workspace.read_file("link"), workspace.edit_file("data/a.csv", "SECRET", "")):
        assert "--allow-ignored data/a.csv, workspace.allow_ignored" in run(call).error.message
    granted = Workspace(root, allow_ignored=grant)
    assert run(granted.read_file("link")).unwrap() == "SECRET" and "data/a.csv" in listed(granted)


async def test_an_approval_opens_an_ignored_file(root, workspace):
    put(root / ".gitignore", "*.csv"), put(root / "a.csv")
    app = Orchestrator([workspace.read_file], policy=Policy(approve="read_file"), store=":memory:")
    held = await app.run(workspace.read_file("a.csv"))
    await app.approve(held.run_id, held.pending[0].id)
    assert (await app.resume(held.run_id)).unwrap() == "SECRET"


def test_an_ignored_folder_that_is_chosen_to_work_in_is_open(root):
    put(root / ".git/HEAD"), put(root / ".gitignore", "scratch/"), put(root / "scratch/deep/a.txt")
    assert listed(Workspace(root / "scratch/deep")) == ["a.txt"]


@pytest.mark.parametrize(
    "rule", ["./vault/**", "vault", "/vault/a.txt", "a.*", "**/a.txt", "/{root}/vault/*", "vault/"]
)
def test_a_path_that_claude_settings_deny_is_not_read(root, rule):
    put(root / "vault/a.txt"), put(root / "open.md")
    rules = [f"Read({rule.format(root=root)})", "Edit(*.md)"]
    put(root / ".claude/settings.json", "\ufeff" + json.dumps({"permissions": {"deny": rules}}))
    workspace = Workspace(root)
    assert "is protected" in run(workspace.read_file("vault/a.txt")).error.message
    assert listed(workspace) == ["open.md"]
    assert "never change it" in run(workspace.write_file("open.md", "")).error.message


def test_claude_settings_that_cannot_be_read_are_an_error(root):
    put(root / ".claude/settings.json", '{"permissions": {"deny": "Bash"}}')
    with pytest.raises(ValueError, match=r"settings\.json.*permissions\.deny"):
        Workspace(root)


def test_a_project_that_is_one_skill_can_be_worked_on(root, workspace):
    put(root / "SKILL.md", "---\ndescription: d\n---\n")
    load_skills(root, grant=workspace)
    assert run(workspace.write_file("src/a.py", "x")).status == "ok"
    assert "would change a skill" in run(workspace.write_file("SKILL.md", "x")).error.message
