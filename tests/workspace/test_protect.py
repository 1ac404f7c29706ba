import pytest

from orchestrator import Orchestrator, Workspace, skill
from tests.workspace.kit import put, run


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("*.pem", "k.pem"),
        ("*.{key,pem}", "deep/er/K.PEM"),
        ("secrets/*", "secrets/more/a"),
        ("**/id_*", "id_rsa"),
        ("other", ".vscode/mcp.json"),
        ("other", ".mcp.json.bak"),
    ],
)
def test_what_is_protected_is_not_read_listed_or_written(tmp_path, glob, path):
    root = tmp_path / "project [old]"
    put(root / "open.txt")
    (root / "link").symlink_to(put(root / path))
    workspace = Workspace(root, protect=glob)
    for call in (workspace.read_file(path), workspace.read_file("link"), workspace.write_file(path, "x")):
        assert "is protected" in run(call).error.message
    assert run(workspace.glob("**")).value == ["open.txt"]


def test_a_frozen_file_is_read_but_not_written(root):
    put(root / "flow.py", "deny")
    workspace = Workspace(root, freeze="flow.py")
    assert "never change it" in run(workspace.edit_file("flow.py", "deny", "")).error.message
    assert run(workspace.read_file("flow.py")).value == "deny"


@pytest.mark.parametrize("path", ["infra/terraform.tfvars", "auth.json", "deploy/Credentials"])
def test_credentials_are_out_of_reach_by_default(root, workspace, path):
    put(root / "credentials/loader.py")
    (root / "link").symlink_to(put(root / path))
    for call in (workspace.read_file(path), workspace.read_file("link"), workspace.write_file(path, "x")):
        assert "is protected" in run(call).error.message
    assert run(workspace.glob("**")).value == ["credentials/loader.py"]
    assert run(workspace.read_file("credentials/loader.py")).status == "ok"


@pytest.mark.parametrize("registered", [True, False])
def test_the_apps_own_store_is_out_of_reach_by_default(root, registered):
    workspace = Workspace(root, allow_ignored=".")

    @skill(uses=[workspace.write_file, workspace.glob])
    async def tidy(ctx, path: str):
        await ctx.call(workspace.write_file(path, "x"))
        return await ctx.call(workspace.glob("**"))

    app = Orchestrator([tidy] if registered else [], store=root / "runs.db")
    assert app.run_sync(tidy("notes.txt")).value == [".gitignore", "notes.txt"]
    for path in ("runs.db", "runs.db-wal", "runs.db-owners/x", "runs.db-secret/key"):
        assert "is protected" in app.run_sync(workspace.write_file(path, "x")).error.message
