import pytest

from orchestrator import Workspace
from orchestrator.workspace.sandbox.system import why_no_sandbox


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def workspace(root):
    """Its shell runs unasked on any machine, and in the sandbox where there is one."""
    return Workspace(root, sandbox=why_no_sandbox() is None)
