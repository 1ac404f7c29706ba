import pytest

from orchestrator import Workspace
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
