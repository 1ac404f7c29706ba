"""The project as a user gets it: built, and installed far from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.cli.command import execute, write
from tests.services.process import require

ROOT = Path(__file__).parent.parent
PACKAGES = ("actors", "supervisors", "orchestrator")
FLOW = """
    from actors import NAME

    @skill
    async def greet(ctx: Context) -> str:
        return f"hello {NAME} from {sys.modules['orchestrator'].__file__}"
"""
HEAVY = {
    *("anthropic", "openai", "google", "pydantic_ai", "genai_prices", "pydantic"),
    *("opentelemetry", "grpc", "sqlite3", "redis", "temporalio"),
    *("httpx", "requests", "urllib3", "starlette", "uvicorn", "mcp", "a2a"),
    *("typer", "click", "rich"),
}


def must(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def install(requirement, folder):
    must(require("uv"), "venv", "--python", sys.executable, folder, cwd=folder.parent)
    must(require("uv"), "pip", "install", "--python", folder, requirement, cwd=folder.parent)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    must(require("uv"), "build", "--out-dir", folder, ROOT)  # by way of the source distribution
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel") / "venv")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """A repository of the files as they are now, so that this tests no older commit."""
    repository = tmp_path_factory.mktemp("repository")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = require("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        must(*git, *step, cwd=repository)
    return install(f"git+{repository.as_uri()}", tmp_path_factory.mktemp("git") / "venv")


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("actors.py", "NAME = 'Ada'", prelude="")
    write("flow.py", FLOW)


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_the_installed_command_runs_a_users_file(origin, request, users_folder):
    venv = request.getfixturevalue(origin)
    done = execute(venv / "bin" / "orchestrator", "run", "flow.py:greet")
    assert done.stdout.startswith(f"hello Ada from {venv}"), done.stderr


def test_the_wheel_is_typed_and_licensed_and_holds_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {f"{package}/py.typed" for package in PACKAGES} <= set(names)
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == set(PACKAGES)


def test_without_the_extra_a_model_gives_the_install_command(from_wheel, users_folder):
    done = execute(from_wheel / "bin" / "orchestrator", "run", "flow.py", "--model", "anthropic:some-model")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert "'models' extra" in done.stderr
    assert "pip install" in done.stderr


def test_importing_the_library_loads_nothing_heavy():
    """Here, where every extra is installed and so could be loaded."""
    probe = "import sys; old = {*sys.modules}; import orchestrator; print(*{*sys.modules} - old)"
    loaded = {name.partition(".")[0] for name in execute(sys.executable, "-c", probe).stdout.split()}
    assert "msgspec" in loaded
    assert loaded & HEAVY == set()
